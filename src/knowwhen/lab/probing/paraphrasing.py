"""Templates from others, by translating them there and back."""

import re
from collections.abc import Sequence

from knowwhen.errors import InputError, check_range, count, look_up, warn
from knowwhen.generation.prompt_files import OBJECT, QUESTION, SLOT, SUBJECT, Prompt, read_prompts
from knowwhen.generation.templates import PLACE
from knowwhen.lab import probing
from knowwhen.lab.probing.mining import MOST_WORDS, listing
from knowwhen.lab.probing.searching import Found, checked_output
from knowwhen.lab.translation import BackTranslator, Paraphrasing
from knowwhen.models.torch.memory import within_memory
from knowwhen.records.sources import Source
from knowwhen.records.writing import write_rows
from knowwhen.storage.files import StrPath
from knowwhen.terminal.progress import progress
from knowwhen.text.words import words

# Translators drop brackets, but leave a capital letter as it is.
STAND_INS = "XYZQWVKJ"
PLACES = re.compile(f"{SLOT.pattern}|{PLACE.pattern}")


def paraphrase_prompts(
    prompts: Source,
    output: StrPath,
    *,
    paraphrase: Paraphrasing | None = None,
    keep: int = probing.DEFAULT_TEMPLATES_KEPT,
    only: Sequence[str] = (),
) -> Found:
    """Write each relation's first or heaviest template, and its most probable round trips."""
    path = checked_output(output, [prompts])
    check_range("--keep", keep, 1, 10**6)
    route = paraphrase or Paraphrasing(beams=probing.DEFAULT_BEAMS)
    given = read_prompts([prompts])
    only = [only] if isinstance(only, str) else only
    chosen = [look_up("relation", name, given) for name in only] or given.values()
    starts = [max(own, key=lambda prompt: prompt.weight or 0) for own in chosen]
    for start in starts:
        if not start.is_readable or len(_stand_ins(start.template)) < len(_places(start.template)):
            raise InputError(f"{start.place}: this template is not prose. Start from a plain one.")
    translator, rows, bare = BackTranslator(route, by_probability=True), [], []
    with within_memory(), progress("Translating", total=len(starts), unit="templates") as bar:
        for start in starts:
            found = _paraphrases(translator, start.template)[:keep]
            bare += [start] * (len(found) == 1 < keep)
            rows += [
                Prompt(relation=start.relation, template=own, source="paraphrased").as_row()
                for own in found
            ]
            bar.update()
    if bare:
        warn(
            f"{bare[0].place}: no round trip is new and keeps the slots. That goes for "
            f"{count(len(bare), 'relation')}. Raise --paraphrase-beams, or try another translator."
        )
    write_rows(path, rows)
    return Found(rows, {}, listing(rows, f"by way of {route.languages[1]}", path))


def _places(template: str) -> list[str]:
    return list(dict.fromkeys(place[0] for place in PLACES.finditer(template)))


def _stand_ins(template: str) -> dict[str, str]:
    free = [
        letter
        for letter in STAND_INS
        if letter not in re.findall(r"\w+", PLACES.sub(" ", template))
    ]
    places = sorted(
        _places(template), key=lambda own: (own not in (SUBJECT, QUESTION), own != OBJECT)
    )
    return dict(zip(places, free, strict=False))


def _paraphrases(translator: BackTranslator, template: str) -> list[str]:
    letters = _stand_ins(template)
    places, pattern = {v: k for k, v in letters.items()}, rf"\b[{''.join(letters.values())}]\b"
    text = re.sub(r" (?=[.,]|'s)", "", PLACES.sub(lambda place: letters[place[0]], template))
    longest = max(MOST_WORDS + len(letters), 2 * len(words(text)))
    found = {"".join(text.split()): template}
    for trip in translator.round_trips([text])[text]:
        is_whole = sorted(re.findall(pattern, trip)) == sorted(re.findall(pattern, text))
        if is_whole and len(letters) < len(words(trip)) <= longest and not PLACES.search(trip):
            found.setdefault("".join(trip.split()), re.sub(pattern, lambda m: places[m[0]], trip))
    return list(found.values())
