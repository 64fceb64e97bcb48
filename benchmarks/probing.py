"""LAMA with manual prompts and with each search. DIR has `lama`.

Prompts are kept in --work, so a second run goes on from the first. --full is for a GPU.
"""

import warnings
from dataclasses import dataclass
from pathlib import Path

from common import data_parser, print_header, print_row

import knowwhen
from knowwhen.records.sources import placed_rows

BERT, SECOND, GENERATOR = (
    "google-bert/bert-base-cased",
    "FacebookAI/roberta-base",
    "openai-community/gpt2",
)


@dataclass(frozen=True)
class Budget:
    """Facts are for each relation, and None means all of them."""

    every: int  # Gradient searches and the side rows take every so-manieth relation.
    test_facts: int | None
    facts_to_select_on: int | None
    race: bool
    autoprompt: dict
    optiprompt: dict
    prefix: dict


TWO_CORES = Budget(
    every=4,
    test_facts=100,
    facts_to_select_on=160,
    race=True,
    autoprompt={"steps": 24, "facts_in_a_step": 32, "limit": 200},
    optiprompt={"epochs": 2, "learning_rate": 1e-2, "limit": 640},
    prefix={"epochs": 1, "limit": 480},
)
FULL = Budget(1, None, None, False, {"steps": 1000, "facts_in_a_step": 56}, {}, {})


class Bench:
    def __init__(self, lama: Path, work: Path, budget: Budget, parser: str) -> None:
        self.lama, self.work, self.budget, self.parser = lama, work, budget, parser
        self.train, self.test = lama / "trex-train.jsonl.gz", lama / "trex-test.jsonl.gz"
        self.relations, self.published = lama / "relations.jsonl", lama / "lpaqa-prompts.jsonl.gz"
        self.shared = {"relations": self.relations, "vocab": lama / "common-vocab-cased.txt.gz"}
        rows = (row for _, row in placed_rows(self.relations))
        self.some = [row["relation"] for row in rows if row["dataset"] == "trex"][:: budget.every]

    def show(self, title: str, model: str = BERT, facts: Path | None = None, **settings) -> None:
        if "prompts" in settings:
            settings["limit"] = self.budget.test_facts
        found = knowwhen.probe(facts or self.test, model=model, **self.shared, **settings)

        def points(share: float | None, form: str = ".1f") -> str:
            return "-" if share is None else f"{100 * share:{form}}"

        gain = "-"
        if found.gain:
            ends = (points(end, "+.1f") for end in (found.gain.low, found.gain.high))
            gain = f"{points(found.gain.value, '+.1f')} ({' to '.join(ends)})"
        print_row(
            *(title, len(found.relations), f"{found.n:,}", points(found.micro_accuracy)),
            *(points(found.manual_accuracy), gain, points(found.macro_accuracy)),
            *(points(found.manual_macro_accuracy), points(found.majority_accuracy)),
        )

    def made(self, name: str, search, source: Path, **settings) -> Path:
        if not (path := self.work / f"{name}.jsonl").exists():
            search(source, path, **settings)
        return path

    def searched(self, name: str, search, model: str = BERT, **settings) -> Path:
        settings = {"only": self.some, **self.shared, **settings}
        return self.made(name, search, self.train, model=model, **settings)

    def selected(self, name: str, prompts, model: str = BERT, **settings) -> Path:
        budget = {"limit": self.budget.facts_to_select_on, "race": self.budget.race}
        return self.searched(
            name, knowwhen.select_prompts, model, prompts=prompts, **budget, **settings
        )

    def manual(self) -> None:
        self.show("Manual, T-REx")
        self.show("Manual, LAMA-UHN", uhn=True)
        self.show("Manual, Google-RE", facts=self.lama / "google-re.jsonl.gz")

    def selection(self) -> None:
        for method in ("ensemble", "top-1", "top-k"):  # The later ones find their scores cached.
            prompts = self.selected(method, self.published, method=method, only=())
            self.show(f"LPAQA's templates, {method}", prompts=prompts)

    def autoprompt(self) -> None:
        prompts = self.searched("autoprompt", knowwhen.autoprompt, **self.budget.autoprompt)
        self.show("AutoPrompt", prompts=prompts, only=self.some)

    def optiprompt(self, control: str | None = None) -> None:
        prompts = self.searched(
            control or "optiprompt",
            knowwhen.tune_prompts,
            control=control,
            **self.budget.optiprompt,
        )
        self.show(
            f"OptiPrompt{', random weights' * bool(control)}", prompts=prompts, only=self.some
        )

    def control(self) -> None:
        self.optiprompt("random-weights")

    def own_prompts(self) -> Path:
        sentences, only, parser = self.lama / "sentences.jsonl.gz", self.some, self.parser
        with_text = sorted({row["relation"] for _, row in placed_rows(sentences)} & set(only))
        files = [
            self.made("mined", knowwhen.mine_prompts, sentences, parser=parser, only=with_text),
            self.made("paraphrased", knowwhen.paraphrase_prompts, self.relations, only=only),
        ]
        return self.selected("own", files)

    def own(self) -> None:
        title = "Mined and paraphrased here, ensemble"
        self.show(title, prompts=self.own_prompts(), only=self.some)

    def transfer(self) -> None:
        self.show("That ensemble, on RoBERTa", SECOND, prompts=self.own_prompts(), only=self.some)

    def prefix(self) -> None:
        rows = (row for _, row in placed_rows(self.relations) if row["relation"] in self.some)
        only = [row["relation"] for row in rows if row["template"].endswith("[Y] .")]
        prompts = self.searched(
            "prefix", knowwhen.tune_prompts, GENERATOR, only=only, **self.budget.prefix
        )
        self.show("Prefix tuning, on GPT-2", GENERATOR, prompts=prompts, only=only)


PARTS = ["manual", "selection", "autoprompt", "optiprompt", "control", "own", "transfer", "prefix"]


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--full", action="store_true", help="all facts, and the papers' steps")
    parser.add_argument("--parser", default="en_core_web_sm", help="a spaCy model or its folder")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", knowwhen.KnowwhenWarning)
    budget = FULL if arguments.full else TWO_CORES
    arguments.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(arguments.data / "lama", arguments.work, budget, arguments.parser)
    print_header(
        *("Prompts", "Relations", "Facts", "Micro", "Manual", "Gain"),
        *("Macro", "Manual's macro", "Majority"),
    )
    for part in arguments.parts:
        getattr(bench, part)()


if __name__ == "__main__":
    main()
