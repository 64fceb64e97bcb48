"""The examples behind the figures: all of them, or as many as a page can hold."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from knowwhen.records.system_files import FileEntry
from knowwhen.report.analysis.buckets import Bucketing
from knowwhen.report.analysis.columns import as_texts
from knowwhen.report.analysis.results import ShownExample, ShownOutput, SystemResults, as_json
from knowwhen.report.analysis.scoring import ScoredSystem, SubsetScores
from knowwhen.report.tasks.task import Excerpt, Measurement
from knowwhen.stats.arrays import Floats, Ints
from knowwhen.text.refusals import is_refusal
from knowwhen.text.words import without_middle

# The page folds a long text away by itself, and searches all that it holds.
LONGEST_HELD, LONGEST_COLUMN, LONGEST_EVIDENCE = 12_000, 900, 300
MOST_DOUBTFUL = 5
ELLIPSIS = " […] "
# For each example that a bucket gets, a finding gets this many, and a success counts this little.
WEIGHT_OF_A_FINDING, WEIGHT_OF_A_SUCCESS = 5, 1 / 3


@dataclass(frozen=True, slots=True)
class StudiedSystem:
    """A system's results, with the detail by item that examples and comparisons are made from."""

    results: SystemResults
    scored: ScoredSystem
    in_buckets: dict[str, list[SubsetScores]]
    cells: Ints | None  # Each item's row and column in the confusion matrix.


class ExampleChooser:
    """Chooses the items of a dataset that a page shows, and lays each out as an example."""

    def __init__(
        self,
        systems: Sequence[StudiedSystem],
        measurement: Measurement,
        bucketings: Sequence[Bucketing],
        gold: Sequence[FileEntry],
        columns: Sequence[str],
    ) -> None:
        self._systems, self._measurement = systems, measurement
        self._bucketings, self._gold, self._columns = bucketings, gold, columns
        self._uses_of_id = Counter(entry.fields.get("id") for entry in gold)

    def most_telling(self, most_bytes: int) -> list[ShownExample]:
        """Return the most telling examples that fit in `most_bytes`, in the file's order."""
        priorities = _priorities(self._systems, self._bucketings)
        chosen: dict[int, ShownExample] = {}
        for item in np.argsort(priorities, kind="stable").tolist():
            example = self._example(item)
            most_bytes -= _size(example)
            if most_bytes < 0:
                break
            chosen[item] = example
        return [chosen[item] for item in sorted(chosen)]

    def most_doubtful(self) -> list[ShownExample]:
        """Return the few attempts with the lowest confidence. Refusals would fill the list."""
        scored = self._systems[0].scored

        def is_attempt(item: int) -> bool:
            answer = scored.outputs.entries[item].fields.get("answer", "")
            return bool(answer.strip()) and not is_refusal(answer)

        attempts = filter(is_attempt, np.argsort(scored.confidence, kind="stable").tolist())
        return list(map(self._example, islice(attempts, MOST_DOUBTFUL)))

    def _example(self, item: int) -> ShownExample:
        row_number = int(self._measurement.example_of[item])
        entry = self._gold[row_number]
        name = entry.fields.get("id")
        is_named = bool(name) and self._uses_of_id[name] == 1
        columns = as_texts(self._systems[0].scored.outputs.entries[row_number], self._columns)
        return ShownExample(
            id=_short(str(name), LONGEST_COLUMN) if is_named else entry.place.rpartition(", ")[2],
            passages=_trimmed(self._measurement.show_input(item)),
            outputs=[_output(system, item, row_number) for system in self._systems],
            buckets=[_bucket_of(item, bucketing) for bucketing in self._bucketings],
            is_named=is_named,
            columns={column: _short(text, LONGEST_COLUMN) for column, text in columns.items()},
        )


def _bucket_of(item: int, bucketing: Bucketing) -> int | list[int]:
    """Return an item's bucket, or its bucket for each system where they differ in the feature."""
    by_system = [int(buckets[item]) for buckets in bucketing.buckets]
    return by_system if bucketing.summary.is_own else by_system[0]


def _size(example: ShownExample) -> int:
    """Estimate an example's bytes as JSON from above. Writing it out would take much longer."""
    parts = [*example.passages, *(part for output in example.outputs for part in output.passages)]
    text = example.id + "".join(part.title + part.text + part.marked + part.after for part in parts)
    syntax = sum(46 if part.marked else 23 for part in parts) + 105 * len(example.outputs) + 80
    syntax += len(as_json(example.columns).encode())
    syntax += sum(len(as_json(part.sentences).encode()) for part in parts if part.sentences)
    return len(as_json(text).encode()) + len(str(example.buckets)) + syntax


def _priorities(systems: Sequence[StudiedSystem], bucketings: Sequence[Bucketing]) -> Floats:
    """Return a number for each item, where the lowest is the first to be shown.

    This is stratified sampling. Every bucket, confusion cell and finding ranks its failures and its
    successes at random, and an item takes its best rank. So none of them is left without examples.
    """
    size = len(systems[0].scored.failed)
    order = np.random.default_rng(0).permutation(size)
    failures = np.array([system.scored.failed for system in systems])
    _, pattern_of_failures = np.unique(failures, axis=1, return_inverse=True)
    priorities = _rank_within(pattern_of_failures.ravel(), order)
    for number, system in enumerate(systems):
        failed = system.scored.failed
        weights = np.where(failed, 1, WEIGHT_OF_A_SUCCESS)
        buckets = {bucketing.summary.name: bucketing.buckets[number] for bucketing in bucketings}
        strata = list(buckets.values())
        if system.cells is not None:
            strata.append(system.cells @ [system.cells.max() + 2, 1])
        for stratum in strata:
            priorities = np.minimum(priorities, _rank_within(2 * stratum + failed, order) / weights)
        for finding in system.results.findings:
            meets = [np.isin(buckets[part.feature], part.buckets) for part in finding.conditions]
            inside = np.all(meets, axis=0)
            ranks = _rank_within(2 * inside + failed, order) / weights / WEIGHT_OF_A_FINDING
            priorities = np.where(inside, np.minimum(priorities, ranks), priorities)
        # The page lists the surest mistakes or, without labels, the most doubtful answers.
        confidence = system.scored.confidence
        listed = np.argsort(-confidence if system.scored.has_labels else confidence, kind="stable")
        ranks = _rank_within(failed.astype(np.int64), listed) / WEIGHT_OF_A_FINDING
        is_listed = failed & ~np.isnan(confidence)
        priorities = np.where(is_listed, np.minimum(priorities, ranks), priorities)
    return priorities


def _rank_within(strata: Ints, order: Ints) -> Floats:
    """Number the items of each stratum from 0, in the given order."""
    sorted_items = order[np.argsort(strata[order], kind="stable")]
    sorted_strata, ranks = strata[sorted_items], np.empty(len(strata))
    ranks[sorted_items] = np.arange(len(strata)) - np.searchsorted(sorted_strata, sorted_strata)
    return ranks


def _output(system: StudiedSystem, item: int, row_number: int) -> ShownOutput:
    scored = system.scored
    row, column = (-1, -1) if system.cells is None else system.cells[item].tolist()
    return ShownOutput(
        passages=_trimmed(scored.outcome.show_output(item), keep_first=True),
        score=_rounded(scored.scores[item]),
        failed=bool(scored.failed[item]),
        confidence=_rounded(scored.confidence[item]),
        withheld=scored.outputs.entries[row_number].fields.get("decision") == "abstain",
        cell=None if row < 0 else (row, column),
    )


def _rounded(value: float) -> float | None:
    return None if math.isnan(value) else round(float(value), 6)


def _trimmed(excerpts: Iterable[Excerpt], *, keep_first: bool = False) -> list[Excerpt]:
    """Shorten the excerpts, and drop the empty ones."""
    return [
        _shortened(excerpt)
        for number, excerpt in enumerate(excerpts)
        if excerpt.text or excerpt.marked or (keep_first and number == 0)
    ]


def _shortened(excerpt: Excerpt, longest: int = LONGEST_HELD) -> Excerpt:
    """Shorten an excerpt. What is marked stays in view, and its two sides share the length."""
    if excerpt.sentences:  # Their offsets count from the start, so the end is cut.
        text = excerpt.text[:LONGEST_HELD] + ELLIPSIS * (len(excerpt.text) > LONGEST_HELD)
        shown = tuple(
            replace(each, evidence=each.evidence and _shortened(each.evidence, LONGEST_EVIDENCE))
            for each in excerpt.sentences
            if each.end <= LONGEST_HELD
        )
        return Excerpt(excerpt.title, text, sentences=shown)
    longest = longest // 2 if excerpt.marked else longest
    before, after = (_short(side, longest) for side in (excerpt.text, excerpt.after))
    return Excerpt(excerpt.title, before, _short(excerpt.marked), after)


def _short(text: str, longest: int = LONGEST_HELD) -> str:
    return without_middle(text, longest, ELLIPSIS)
