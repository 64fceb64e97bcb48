"""How many planted near repeats are grouped, how many distinct questions are merged, and how fast.

Repeats are planted among the questions of training splits. The wrappers in `UNLISTED` are on no
list in the package, so they can only be learned from the log.
"""

import random
import string
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from common import data_parser, print_header, print_row, read

import knowwhen
from knowwhen.records.grouping import bare_questions, group_numbers
from knowwhen.records.record import Record
from knowwhen.records.wrappers import plain_form

Disguise = Callable[[str, random.Random], str]

DEMO = Path(knowwhen.__file__).parent / "demo" / "answers.jsonl.gz"
PLANTED_IN = {
    "TriviaQA": "answers/tq-llama2",
    "NQ": "answers/nq-chatgpt",
    "GSM8K": "answers/gsm-175b",
    "MMLU-Pro": "answers/mmlupro-8b",
    "14 languages": "claims/mushroom",
    "Chinese": "repeats/facteval-zh",
}
QUESTIONS, COPIES = 300, (1, 2, 2, 3, 6, 12)
TICKETS = ("Ticket {n}: {q}", "[#{n}] {q}", "SUP-{k} - {q}", "{q} (ref {n})", "Case {hex} | {q}")
TIMES = ("[2026-03-{d} {t}] {q}", "2026-03-{d}T{t}:07Z {q}", "{d}/03/2026 {t} - {q}", "{t} | {q}")
NAMES = ("{first}: {q}", "{first} {last} asks: {q}", "@{user} {q}", "<{user}> {q}", "{q} - {first}")
GREETINGS = (
    *("Hi, {q}", "Hello team,\n\n{q}", "hey {q}", "Good morning! I'm {first}. {q}"),
    *("Bonjour, {q}", "Hallo zusammen, {q}", "你好，{q}", "Dear Dr. {last}, quick question: {q}"),
)
SIGNATURES = (
    *("{q} Thanks, {first}", "{q}\n\nKind regards,\n{first} {last}\nAcme Ltd", "{q} thx"),
    *("{q}\n-- \n{first} {last}\n+44 20 7946 {k}", "{q} Sent from my phone", "{q} Merci !"),
)
UNLISTED = (
    *("Kia ora, {q}", "Me again, sorry. {q}", "{first} from billing needs this: {q}"),
    *("Pratica {n} aperta da {first}: {q}", "{q} Much obliged, {first}", "[web/{user}] {q}"),
    "{q}\n\n{first} {last}\nThis message is confidential and meant only for its addressee.",
)


def wrapped_in(forms: Sequence[str]) -> Disguise:
    def wrap(question: str, rng: random.Random) -> str:
        first, last = made_up_word(rng).title(), made_up_word(rng).title()
        return rng.choice(forms).format(
            q=question,
            n=rng.randrange(10**4, 10**7),
            k=rng.randrange(1000, 10**4),
            hex=f"{rng.getrandbits(32):08x}",
            d=rng.randrange(10, 29),
            t=f"{rng.randrange(24):02}:{rng.randrange(60):02}",
            first=first,
            last=last,
            user=f"{first[0]}{last}".lower(),
        )

    return wrap


def made_up_word(rng: random.Random) -> str:
    return "".join(rng.choice("bdklmnrst") + rng.choice("aeiou") for _ in range(rng.randint(2, 4)))


def mistyped(question: str, rng: random.Random) -> str:
    """Swap, drop, double or replace a letter anywhere. One copy in three stays as it is."""
    places = [n for n in range(len(question) - 1) if question[n : n + 2].isalpha()]
    if not places or rng.random() < 1 / 3:
        return question
    place = rng.choice(places)
    one, two = question[place : place + 2]
    other = rng.choice(string.ascii_lowercase if two.isascii() else question[places[0] :][:2])
    typed = rng.choice([two + one, one, one + two + two, one + other])
    return question[:place] + typed + question[place + 2 :]


def several(question: str, rng: random.Random) -> str:
    for forms in (SIGNATURES, GREETINGS, NAMES, TICKETS, TIMES):
        if rng.random() < 0.5:
            question = wrapped_in(forms)(question, rng)
    return question


DISGUISES: dict[str, Disguise] = {
    "Ticket": wrapped_in(TICKETS),
    "Time": wrapped_in(TIMES),
    "Name": wrapped_in(NAMES),
    "Greeting": wrapped_in(GREETINGS),
    "Signature": wrapped_in(SIGNATURES),
    "Unlisted": wrapped_in(UNLISTED),
    "Several": several,
    "Typo": mistyped,
    "Several and a typo": lambda question, rng: several(mistyped(question, rng), rng),
}


def distinct_questions(path: Path) -> list[str]:
    return list({plain_form(row["question"]): row["question"] for row in read(path)}.values())


def planted(questions: Sequence[str], disguise: Disguise, seed: int) -> tuple[float, int]:
    """Return the share of repeats that join their question's main group, and the false merges."""
    rng = random.Random(seed)
    drawn = rng.sample(questions, min(QUESTIONS, len(questions)))
    origins = [number for number in range(len(drawn)) for _ in range(rng.choice(COPIES))]
    keys = bare_questions([disguise(drawn[number], rng) for number in origins])
    sizes = Counter(zip(origins, keys, strict=True))
    largest = dict(sorted((origin, size) for (origin, _), size in sizes.items()))
    found = (sum(largest.values()) - len(drawn)) / (len(origins) - len(drawn))
    return found, len(sizes) - len(set(keys))


def print_planted(data: Path, seed: int) -> None:
    logs = {name: data / folder / "train.jsonl.gz" for name, folder in PLANTED_IN.items()}
    print_header("Repeats found", *DISGUISES, "False merges")
    for name, path in (logs | {"The demo": DEMO}).items():
        questions = distinct_questions(path)
        results = [planted(questions, disguise, seed) for disguise in DISGUISES.values()]
        print_row(name, *(found for found, _ in results), sum(wrong for _, wrong in results))


def print_untouched(data: Path, show: bool) -> None:
    paths = [*sorted(data.glob("answers/*/train.jsonl.gz")), DEMO]
    paths += [data / PLANTED_IN[name] / "train.jsonl.gz" for name in ("14 languages", "Chinese")]
    print_header("Untouched log", "Distinct questions", "Merged")
    for path in paths:
        questions, groups = distinct_questions(path), defaultdict(list)
        for question, key in zip(questions, bare_questions(questions), strict=True):
            groups[key].append(question)
        print_row(path.parent.name, len(questions), len(questions) - len(groups))
        for group in groups.values():
            if show and len(group) > 1:
                print(*(f"    {question[:300]!r}" for question in group), "", sep="\n")


def large_logs(data: Path, size: int) -> Iterator[tuple[str, list[str]]]:
    rng = random.Random(0)
    real = distinct_questions(data / PLANTED_IN["TriviaQA"] / "train.jsonl.gz")

    def spliced() -> str:
        return " ".join(rng.choice(real).split()[:6] + rng.choice(real).split()[6:])

    yield "Short questions", [spliced() for _ in range(size)]
    asked = [spliced() for _ in range(size // 4)]
    disguise = DISGUISES["Several and a typo"]
    yield "Wrapped and mistyped", [disguise(rng.choice(asked), rng) for _ in range(size)]
    yield "One template, numbers", [f"What is item {number}?" for number in range(size)]
    yield "One template, words", [f"Where is {made_up_word(rng)} made?" for _ in range(size)]
    yield "2,000 characters", [" ".join(rng.choices(real, k=25)) for _ in range(size)]


def print_times(data: Path, sizes: Sequence[int]) -> None:
    print_header("Log", "Rows", "Groups", "Processor seconds")
    group_numbers([Record("Load the libraries first.")])
    for size in sizes:
        for name, questions in large_logs(data, size):
            records = [Record(question) for question in questions]
            start = time.process_time()
            groups = group_numbers(records)
            print_row(name, size, groups.max() + 1, f"{time.process_time() - start:.2f}")


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("part", choices=["planted", "untouched", "time"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", type=int, nargs="+", default=[2000, 20_000, 200_000])
    parser.add_argument("--show", action="store_true", help="print the merged questions")
    arguments = parser.parse_args()
    if arguments.part == "planted":
        print_planted(arguments.data, arguments.seed)
    elif arguments.part == "untouched":
        print_untouched(arguments.data, arguments.show)
    else:
        print_times(arguments.data, arguments.rows)


if __name__ == "__main__":
    main()
