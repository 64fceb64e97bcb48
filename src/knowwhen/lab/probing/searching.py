"""What every search shares: training and held-out facts, a relation at a time, and resuming."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean, mode
from typing import Any, Literal

from knowwhen.errors import InputError, check_range, count, look_up, setting, warn
from knowwhen.generation.prompt_files import (
    EVERY_RELATION,
    RelationPrompt,
    by_relation,
    searched_on,
)
from knowwhen.lab.probing.facts import Fact, WordLists, shuffled
from knowwhen.lab.probing.inquiry import Inquiry, Templates
from knowwhen.lab.probing.prober import Prober, identity_of, warn_of_unpredictable
from knowwhen.models.specs import Control, Model
from knowwhen.records.record import Row
from knowwhen.records.writing import check_format, write_rows
from knowwhen.storage import checkpoints
from knowwhen.storage.files import StrPath, check_distinct, check_writable, is_file, is_stream
from knowwhen.storage.fingerprints import fingerprint
from knowwhen.terminal.progress import progress
from knowwhen.terminal.tables import format_table

HELD_OUT_SPLITS = ("dev", "validation", "valid", "val")
ONE_IN_SO_MANY_HELD_OUT = 5
FEWEST_FACTS = 5
FACTS_IN_A_STEP = 16  # For which a gradient is computed at once.
CONTROLS: dict[str, Literal["weights", "embeddings"]] = {
    "random-weights": "weights",
    "random-embeddings": "embeddings",
}
# What a checkpoint's name takes of a prompt, in this order. A change orphans stored checkpoints.
HASHED_PROMPT_FIELDS = (
    *("relation", "template", "label", "source", "weight", "backward_weight", "triggers", "labels"),
    *("model", "control", "seed", "fitted_on", "vectors", "prefix"),
)


@dataclass(frozen=True, slots=True)
class Found:
    """What a search for prompts found and wrote.

    Attributes:
        rows: The rows of the prompts file.
        held_out: The accuracy of each method and baseline on the training facts that were held
            out, as a mean over the relations. Mining and paraphrasing leave it empty.
        summary: What the command prints.

    Example:
        >>> rows = [{"subject": "Dante", "object": "Italy", "sentence": "Dante lived in Italy."}]
        >>> found = knowwhen.mine_prompts(rows, "mined.jsonl", method="middle-words")
        >>> len(found.rows), found.held_out
        (1, {})
    """

    rows: list[Row] = field(repr=False)
    held_out: dict[str, float]
    summary: str


@dataclass(frozen=True, slots=True)
class RelationSplit:
    """A relation's facts to search on, those held out to judge the result, and its template."""

    relation: str
    manual: RelationPrompt | None
    train: list[Fact]
    held_out: list[Fact]


# The prompts found for a relation, and the held-out accuracy of each method.
SearchOutcome = tuple[list[RelationPrompt], dict[str, float]]


class Search(Inquiry):
    """A search with a model, which runs a relation at a time and resumes after the last one."""

    def __init__(
        self,
        model: Model | StrPath,
        facts: list[Fact],
        templates: Templates,
        words: WordLists,
        control: str | None,
        limit: int | None,
        seed: int,
    ) -> None:
        check_range(setting("limit"), limit, FEWEST_FACTS, 10**9)
        check_range(setting("seed"), seed, 0, 2**32 - 1)
        randomised = Control(look_up("control", control, CONTROLS), seed) if control else None
        super().__init__(model, facts, templates, words, randomised)
        self._limit, self._seed = limit, seed

    def _split(self, is_usable: Callable[[Fact], bool]) -> list[RelationSplit]:
        """Split each relation's facts, leaving out test facts and relations that have too few."""
        facts = [fact for fact in self.facts if fact.split != "test"]
        unusable = [fact for fact in facts if not is_usable(fact)]
        warn_of_unpredictable(unusable, len(facts), "are not trained on")
        most_held_out = self._limit and max(self._limit // (ONE_IN_SO_MANY_HELD_OUT - 1), 1)
        splits, scarce = [], []
        for relation, group in by_relation(facts).items():
            train, held_out = _hold_out(shuffled(filter(is_usable, group), self._seed))
            if len(train) + len(held_out) < FEWEST_FACTS or not train or not held_out:
                scarce.append(group[0])
                continue
            train, held_out = train[: self._limit], held_out[:most_held_out]
            splits.append(RelationSplit(relation, self.templates.manual(relation), train, held_out))
        if scarce or not splits:
            named = f"{scarce[0].place}: {scarce[0].relation!r}" if scarce else "The file"
            problem = f"{named} has too few training facts: a search takes {FEWEST_FACTS} subjects."
            if not splits:
                raise InputError(f"{problem} Give more; a few hundred are good.")
            warn(f"{problem} Left out: {count(len(scarce), 'relation')}.")
        return splits

    def run(
        self,
        is_usable: Callable[[Fact], bool],
        learn: Callable[[RelationSplit], SearchOutcome],
        settings: Mapping[str, str],
        output: Path,
        remark: str,
    ) -> Found:
        """Learn each relation's prompts from its usable facts, and write them all.

        `settings` has each relation's settings as text, to name its checkpoint by. `remark` goes
        into the summary.
        """
        splits, rows, figures = self._split(is_usable), [], []
        with checkpoints.kept_beside(None if is_stream(output) else output) as folder:
            saved = checkpoints.Checkpoints(folder)
            with progress("Searching", total=len(splits), unit="relations") as bar:
                for split in splits:
                    name = self._checkpoint_name(split, settings[split.relation])
                    if (done := saved.load(name, _parse_checkpoint)) is None:
                        prompts, accuracies = learn(split)
                        done = self._rows(prompts, split), accuracies
                        saved.write(name, json.dumps(done).encode())
                    rows += done[0]
                    figures.append(done[1])
                    bar.update()
            write_rows(output, rows)
        methods = [name for name in figures[0] if all(name in others for others in figures)]
        held_out = {name: fmean(relation[name] for relation in figures) for name in methods}
        trained = sum(len(split.train) for split in splits)
        held = sum(len(split.held_out) for split in splits)
        control = f", with random {self.control.kind}" if self.control else ""
        table = format_table([[name, f"{share:6.1%}"] for name, share in held_out.items()])
        summary = (
            f"Searched {count(len(splits), 'relation')} with {self.model.name}{control}, on "
            f"{count(trained, 'fact')}. Accuracy on {held:,} more that were held out:\n\n{table}"
            f"\n\n{remark} Test on other facts with `probe --prompts`.\nWrote {output}"
        )
        return Found(rows, held_out, summary)

    def _checkpoint_name(self, split: RelationSplit, settings: str) -> str:
        """Hash all that bears on a relation's outcome."""
        control = _spelled("Control", asdict(self.control)) if self.control else "None"
        words = _spelled("WordLists", asdict(self.words))
        shared = [identity_of(self.model), control, self._seed, words]
        facts = [[fact.row for fact in side] for side in (split.train, split.held_out)]
        prompts = ", ".join(map(_spelled_prompt, self.templates.every(split.relation)))
        return f"relation-{fingerprint(shared, repr(facts), f'({settings}, [{prompts}])')}.json"

    def _rows(self, prompts: Sequence[RelationPrompt], split: RelationSplit) -> list[Row]:
        """Mark prompts with their origin. The first lists every fact that went into any of them."""
        origin = {"model": self.model.name, "seed": self._seed, "fitted_on": ""}
        origin["control"] = self.control and self.control.kind
        marked = [prompt.but(relation=split.relation, **origin) for prompt in prompts]
        seen = [*searched_on(prompts), *(fact.hash for fact in (*split.train, *split.held_out))]
        marked[0] = marked[0].but(fitted_on=" ".join(dict.fromkeys(seen)))
        return [prompt.as_row() for prompt in marked]


def spelled_settings(settings: Any) -> str:
    """Write a search's dataclass of settings as it goes into the name of a checkpoint."""
    return _spelled("Plan", asdict(settings))


def _spelled(label: str, fields: Mapping[str, object]) -> str:
    """Write fields as `label(name=value, ...)`, to be hashed.

    The labels and the names of the fields are part of the format of checkpoints. They are given
    apart from the names of classes, so that those are free to change.
    """
    return f"{label}({', '.join(f'{name}={value!r}' for name, value in fields.items())})"


def _spelled_prompt(prompt: RelationPrompt) -> str:
    fields = {name: getattr(prompt, name) for name in HASHED_PROMPT_FIELDS}
    # Messages name this setting differently in Python, but the checkpoint is the same.
    place = "--template" if prompt.place == setting("template") else prompt.place
    return _spelled("Prompt", fields | {"place": place})


def checked_output(output: StrPath, inputs: Iterable[object]) -> Path:
    """Refuse, before any work, an output that cannot be written or is one of the inputs."""
    path = Path(output)
    check_distinct((Path(given) for given in inputs if is_file(given)), [path])
    check_format(path)
    check_writable(path)
    return path


def write_templates(rows: list[Row], origin: str, output: Path) -> Found:
    """Write templates that are not weighed yet, and list the first few in the summary."""
    write_rows(output, rows)
    relations, first = {row["relation"] for row in rows}, rows[0]["relation"]
    whose = "" if first == EVERY_RELATION else f" for {first}"
    listed = "\n".join([f"  {row['template']}" for row in rows if row["relation"] == first][:5])
    summary = (
        f"Kept {count(len(rows), 'template')} for {count(len(relations), 'relation')}, {origin}. "
        f"The first{whose}:\n\n{listed}\n\nWeigh them with `prompts select`.\nWrote {output}"
    )
    return Found(rows, {}, summary)


def baselines(prober: Prober, split: RelationSplit) -> dict[str, float]:
    """Return the held-out accuracy of the commonest training object, and of the manual template."""
    commonest = mode(sorted(fact.objects[0] for fact in split.train))
    figures = {"majority object": fmean(commonest in fact.objects for fact in split.held_out)}
    if split.manual and not prober.why_unusable(split.manual, split.held_out):
        figures["manual"] = prober.accuracy([split.manual], split.held_out)
    return figures


def _hold_out(facts: Sequence[Fact]) -> tuple[list[Fact], list[Fact]]:
    """Hold out the file's own development split, or else every fifth subject."""
    held = {fact for fact in facts if fact.split in HELD_OUT_SPLITS}
    if not 0 < len(held) < len(facts):
        subjects = set(list(dict.fromkeys(f.subject for f in facts))[::ONE_IN_SO_MANY_HELD_OUT])
        held = {fact for fact in facts if fact.subject in subjects}
    return [fact for fact in facts if fact not in held], [fact for fact in facts if fact in held]


def _parse_checkpoint(content: bytes) -> tuple[list[Row], dict[str, float]]:
    rows, accuracies = json.loads(content)
    return list(rows), dict(accuracies)
