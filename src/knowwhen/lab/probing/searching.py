"""What every search shares: training and held-out facts, a relation at a time, and resuming."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Literal

from knowwhen.errors import InputError, check_range, count, look_up, warn
from knowwhen.generation.prompt_files import Prompt, by_relation, searched_on
from knowwhen.lab.probing.facts import Fact, shuffled
from knowwhen.lab.probing.prober import Prober, identity_of, warn_of_unreachable
from knowwhen.lab.probing.word_lists import WordLists
from knowwhen.models.specs import Control, Model
from knowwhen.records.record import Row
from knowwhen.records.writing import check_format, write_rows
from knowwhen.storage import checkpoints
from knowwhen.storage.files import StrPath, check_distinct, check_writable, is_file, is_stream
from knowwhen.storage.fingerprints import fingerprint
from knowwhen.terminal.progress import progress

HELD_OUT_SPLITS = ("dev", "validation", "valid", "val")
ONE_IN_SO_MANY_HELD_OUT = 5
FEWEST_FACTS = 5
CONTROLS: dict[str, Literal["weights", "embeddings"]] = {
    "random-weights": "weights",
    "random-embeddings": "embeddings",
}


@dataclass(frozen=True, slots=True)
class Found:
    """What a search wrote, with the accuracy of each method on the held-out training facts."""

    rows: list[Row] = field(repr=False)
    held_out: dict[str, float]
    summary: str


@dataclass(frozen=True, slots=True)
class Lesson:
    relation: str
    train: list[Fact]
    held_out: list[Fact]


Outcome = tuple[list[Prompt], dict[str, float]]


@dataclass(frozen=True, slots=True)
class Search:
    model: Model
    words: WordLists
    control: Control | None
    limit: int | None
    seed: int
    output: Path

    @classmethod
    def of(
        cls,
        model: Model,
        words: WordLists,
        control: str | None,
        limit: int | None,
        seed: int,
        output: Path,
    ) -> "Search":
        check_range("--limit", limit, FEWEST_FACTS, 10**9)
        check_range("--seed", seed, 0, 2**32 - 1)
        drawn = Control(look_up("control", control, CONTROLS), seed) if control else None
        return cls(model, words, drawn, limit, seed, output)

    def lessons(self, facts: Sequence[Fact], is_usable: Callable[[Fact], bool]) -> list[Lesson]:
        facts = [fact for fact in facts if fact.split != "test"]
        beyond = [fact for fact in facts if not is_usable(fact)]
        warn_of_unreachable(beyond, len(facts), "are not trained on")
        lessons, scarce = [], []
        for relation, own in by_relation(facts).items():
            train, held_out = _sides(shuffled(filter(is_usable, own), self.seed))
            if len(train) + len(held_out) < FEWEST_FACTS or not train or not held_out:
                scarce.append(own[0])
                continue
            fewer = self.limit and max(self.limit // (ONE_IN_SO_MANY_HELD_OUT - 1), 1)
            lessons.append(Lesson(relation, train[: self.limit], held_out[:fewer]))
        if scarce or not lessons:
            named = f"{scarce[0].place}: {scarce[0].relation!r}" if scarce else "The file"
            problem = f"{named} has too few training facts: a search takes {FEWEST_FACTS} subjects."
            if not lessons:
                raise InputError(f"{problem} Give more; a few hundred are good.")
            warn(f"{problem} Left out: {count(len(scarce), 'relation')}.")
        return lessons

    def carry_out(
        self,
        lessons: Sequence[Lesson],
        learn: Callable[[Lesson], Outcome],
        settings: Callable[[str], object],
        caveat: str,
    ) -> Found:
        """`settings` gives all else that bears on a relation's outcome."""
        folder = None if is_stream(self.output) else checkpoints.beside(self.output)
        kept, rows, figures = checkpoints.Checkpoints(folder), [], []
        shared = [identity_of(self.model), repr(self.control), self.seed, repr(self.words)]
        with progress("Searching", total=len(lessons), unit="relations") as bar:
            for lesson in lessons:
                facts = [[fact.row for fact in own] for own in (lesson.train, lesson.held_out)]
                key = fingerprint(shared, repr(facts), repr(settings(lesson.relation)))
                if (done := _recall(kept, f"relation-{key}.json")) is None:
                    prompts, accuracies = learn(lesson)
                    done = self._rows(prompts, lesson), accuracies
                    kept.write(f"relation-{key}.json", json.dumps(done).encode())
                rows += done[0]
                figures.append(done[1])
                bar.update()
        write_rows(self.output, rows)
        if folder:
            checkpoints.clear(folder)
        shared_methods = [name for name in figures[0] if all(name in own for own in figures)]
        held_out = {name: fmean(own[name] for own in figures) for name in shared_methods}
        return Found(rows, held_out, self._summary(lessons, held_out, caveat))

    def _rows(self, prompts: Sequence[Prompt], lesson: Lesson) -> list[Row]:
        origin = {"model": self.model.name, "seed": self.seed, "fitted_on": ""}
        origin["control"] = self.control and self.control.kind
        first, *rest = (own.but(relation=lesson.relation, **origin) for own in prompts)
        seen = [*searched_on(prompts), *(fact.hash for fact in (*lesson.train, *lesson.held_out))]
        return [own.as_row() for own in (first.but(fitted_on=" ".join(dict.fromkeys(seen))), *rest)]

    def _summary(self, lessons: Sequence[Lesson], held_out: Mapping[str, float], more: str) -> str:
        trained = sum(len(own.train) for own in lessons)
        held = sum(len(own.held_out) for own in lessons)
        control = f", with random {self.control.kind}" if self.control else ""
        width = max(map(len, held_out))
        return "\n".join(
            [
                f"Searched {count(len(lessons), 'relation')} with {self.model.name}{control}, on "
                f"{count(trained, 'fact')}. Accuracy on {held:,} more that were held out:\n",
                *(f"  {name:<{width}}  {share:6.1%}" for name, share in held_out.items()),
                f"\n{more} Test on other facts with `probe --prompts`.",
                f"Wrote {self.output}",
            ]
        )


def checked_output(output: StrPath, inputs: Iterable[object]) -> Path:
    path = Path(output)
    check_distinct((Path(own) for own in inputs if is_file(own)), [path])
    check_format(path)
    check_writable(path)
    return path


def accuracy(prober: Prober, prompts: Sequence[Prompt], facts: Sequence[Fact]) -> float:
    return fmean(answer.is_right for answer in prober.answer(prompts, facts))


def baselines(prober: Prober, manual: Prompt | None, lesson: Lesson) -> dict[str, float]:
    objects = [fact.objects[0] for fact in lesson.train]
    commonest = max(sorted(set(objects)), key=objects.count)
    figures = {"majority object": fmean(commonest in fact.objects for fact in lesson.held_out)}
    if manual and not prober.objection(manual, lesson.held_out):
        figures["manual"] = accuracy(prober, [manual], lesson.held_out)
    return figures


def _sides(facts: Sequence[Fact]) -> tuple[list[Fact], list[Fact]]:
    """Hold out the file's own development split, or else every fifth subject."""
    held = {fact for fact in facts if fact.split in HELD_OUT_SPLITS}
    if not 0 < len(held) < len(facts):
        subjects = set(list(dict.fromkeys(f.subject for f in facts))[::ONE_IN_SO_MANY_HELD_OUT])
        held = {fact for fact in facts if fact.subject in subjects}
    return [fact for fact in facts if fact not in held], [fact for fact in facts if fact in held]


def _recall(kept: checkpoints.Checkpoints, name: str) -> tuple[list[Row], dict[str, float]] | None:
    if (content := kept.read(name)) is None:
        return None
    try:
        rows, figures = json.loads(content)
        return list(rows), dict(figures)
    except (ValueError, TypeError):
        kept.warn_of_damage(name)
        return None
