"""The examples behind the figures: all of them, or as many as a page can hold."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from knowwhen.records.system_files import Entry
from knowwhen.report.analysis.bucketing import Bucketing
from knowwhen.report.analysis.encoding import as_json
from knowwhen.report.analysis.results import Example, Finding, Output
from knowwhen.report.analysis.scoring import Contestant
from knowwhen.report.tasks.task import Measured, Passage
from knowwhen.stats.arrays import Floats, Ints
from knowwhen.text.words import without_middle

LONGEST_SHOWN = 900
GAP = " […] "
# For each example that a bucket gets, a finding gets this many, and a success counts this little.
WEIGHT_OF_A_FINDING, WEIGHT_OF_A_SUCCESS = 5, 1 / 3


@dataclass(frozen=True, slots=True)
class Shown:
    """What the examples say of one system."""

    contestant: Contestant
    entries: Sequence[Entry]
    findings: Sequence[Finding]
    cells: Ints | None


def choose_examples(
    systems: Sequence[Shown],
    measured: Measured,
    bucketings: Sequence[Bucketing],
    gold: Sequence[Entry],
    most_bytes: int,
) -> list[Example]:
    """Return examples in the file's order."""
    ids = [entry.fields.get("id") for entry in gold]
    uses = Counter(ids)
    chosen: dict[int, Example] = {}
    for item in np.argsort(_turns(systems, bucketings), kind="stable").tolist():
        buckets: list[int | list[int]] = [
            [int(own[item]) for own in b.buckets] if b.summary.is_own else int(b.buckets[0][item])
            for b in bucketings
        ]
        owner = int(measured.owners[item])
        outputs = [_output(system, item, owner) for system in systems]
        name = ids[owner] if uses[ids[owner]] == 1 else None
        name = name or gold[owner].place.rpartition(", ")[2]
        example = Example(_short(name), _trimmed(measured.shown(item)), outputs, buckets)
        most_bytes -= _size(example)
        if most_bytes < 0:
            break
        chosen[item] = example
    return [chosen[item] for item in sorted(chosen)]


def _size(example: Example) -> int:
    """A little over its bytes as JSON, which would take much longer to write out."""
    passages = [*example.passages, *(part for own in example.outputs for part in own.passages)]
    text = "".join([example.id, *(f"{p.title}{p.text}{p.marked}{p.after}" for p in passages)])
    frames = sum(46 if part.marked else 23 for part in passages) + 105 * len(example.outputs)
    return len(as_json(text).encode()) + frames + len(str(example.buckets)) + 50


def _turns(systems: Sequence[Shown], bucketings: Sequence[Bucketing]) -> Floats:
    """Every bar, cell and finding takes its turn to pick an example, so that none is left bare."""
    size = len(systems[0].contestant.failed)
    order = np.random.default_rng(0).permutation(size)
    failures = np.array([system.contestant.failed for system in systems])
    turns = _place_in_line(np.unique(failures, axis=1, return_inverse=True)[1].ravel(), order)
    for number, system in enumerate(systems):
        failed = system.contestant.failed
        weights = np.where(failed, 1, WEIGHT_OF_A_SUCCESS)
        buckets = {own.summary.name: own.buckets[number] for own in bucketings}
        lines = list(buckets.values())
        if system.cells is not None:
            lines.append(system.cells @ [system.cells.max() + 2, 1])
        for line in lines:
            turns = np.minimum(turns, _place_in_line(2 * line + failed, order) / weights)
        for finding in system.findings:
            inside = np.all([np.isin(buckets[c.feature], c.buckets) for c in finding.conditions], 0)
            places = _place_in_line(2 * inside + failed, order) / weights / WEIGHT_OF_A_FINDING
            turns = np.where(inside, np.minimum(turns, places), turns)
        surest_first = np.argsort(-system.contestant.confidence, kind="stable")
        places = _place_in_line(failed.astype(np.int64), surest_first) / WEIGHT_OF_A_FINDING
        is_a_sure_mistake = failed & ~np.isnan(system.contestant.confidence)
        turns = np.where(is_a_sure_mistake, np.minimum(turns, places), turns)
    return turns


def _place_in_line(lines: Ints, order: Ints) -> Floats:
    """Number the items of each line from 0, in the given order."""
    queue = order[np.argsort(lines[order], kind="stable")]
    places = np.empty(len(lines))
    places[queue] = np.arange(len(lines)) - np.searchsorted(lines[queue], lines[queue])
    return places


def _output(system: Shown, item: int, owner: int) -> Output:
    contestant = system.contestant
    row, column = (-1, -1) if system.cells is None else system.cells[item].tolist()
    return Output(
        passages=_trimmed(contestant.outcome.said(item), keep_first=True),
        score=_rounded(contestant.scores[item]),
        failed=bool(contestant.failed[item]),
        confidence=_rounded(contestant.confidence[item]),
        withheld=system.entries[owner].fields.get("decision") == "abstain",
        cell=None if row < 0 else (row, column),
    )


def _rounded(value: float) -> float | None:
    return None if math.isnan(value) else round(float(value), 6)


def _trimmed(passages: Iterable[Passage], *, keep_first: bool = False) -> list[Passage]:
    return [
        _shortened(own)
        for number, own in enumerate(passages)
        if own.text or own.marked or (keep_first and number == 0)
    ]


def _shortened(passage: Passage) -> Passage:
    """What is marked stays in view, and the text on its two sides shares the room."""
    room = LONGEST_SHOWN // 2 if passage.marked else LONGEST_SHOWN
    before, after = (_short(side, room) for side in (passage.text, passage.after))
    return Passage(passage.title, before, _short(passage.marked), after)


def _short(text: str, longest: int = LONGEST_SHOWN) -> str:
    return without_middle(text, longest, GAP)
