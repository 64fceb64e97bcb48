"""How good the confidences of sentences or fields are, and what trimming leaves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from knowwhen.errors import count, warn
from knowwhen.methods.parts.table import fairly_marked, wrong_paths
from knowwhen.records.details import WrittenPart, has_scored_parts, written_parts
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Ints
from knowwhen.stats.estimates import estimate_auroc, estimate_brier, estimate_ece
from knowwhen.stats.intervals import UNDEFINED, Estimate, bootstrap, proportion
from knowwhen.stats.metrics import average_precision


@dataclass(frozen=True, slots=True)
class PartMetrics:
    """Figures for the parts of answers whose wrong parts are known, with intervals by question."""

    n: int
    answers: int
    noun: str  # "sentence", "field", or "part" if there are both.
    accuracy: Estimate
    auroc: Estimate
    average_precision: Estimate
    brier: Estimate  # This and the next are undefined where the confidences only rank.
    ece: Estimate
    right_kept: Estimate | None = None  # These two are None where no answer was trimmed.
    still_wrong: Estimate | None = None

    def title(self) -> str:
        return f"{count(self.n, self.noun)} in {count(self.answers, 'answer')}"

    def figures(self) -> list[tuple[str, Estimate, str]]:
        """List the figures that apply, each with its title and its meaning."""
        every = [
            ("Accuracy", self.accuracy, f"share of {self.noun}s that are right"),
            ("AUROC", self.auroc, "right outranks wrong; 0.5 is chance"),
            ("Precision", self.average_precision, "on average, in finding wrong ones"),
            ("Brier", self.brier, "mean squared error; lower is better"),
            ("ECE", self.ece, "how far confidence is from accuracy"),
            ("Right kept", self.right_kept, f"right {self.noun}s left by trimming"),
            ("Still wrong", self.still_wrong, "trimmed answers with a wrong one"),
        ]
        return [(title, e, meaning) for title, e, meaning in every if e and e.value is not None]


def measure_parts(records: Sequence[Record], groups: Ints) -> PartMetrics | None:
    """Measure the `parts` of graded records, by their wrong spans or their references."""
    found = _parts_by_row(records)
    rows = np.array(list(found), dtype=np.int64)[fairly_marked([records[row] for row in found])]
    if not (parts := [part for row in rows for part in found[row]]):
        return None
    right = np.array([label for row in rows for label in _labels(records[row], found[row])])
    answer_of = np.repeat(rows, [len(found[row]) for row in rows])
    confidence = np.array([part.confidence for part in parts])
    labels, calibrated = (right, groups[answer_of]), all(part.calibrated for part in parts)
    right_kept = still_wrong = None
    if all(records[row].row.get("trimmed_answer") is not None for row in rows):
        kept = np.array([not part.doubtful for part in parts])
        is_field = np.array([bool(part.path) for part in parts])
        kept &= ~(is_field & np.isin(answer_of, answer_of[~kept]))  # Fields stay or go together.
        right_kept = proportion(kept[right], groups[answer_of[right]])
        still_wrong = proportion(np.isin(rows, answer_of[kept & ~right]), groups[rows])
    nouns = {"field" if part.path else "sentence" for part in parts}
    return PartMetrics(
        n=len(parts),
        answers=len(rows),
        noun=nouns.pop() if len(nouns) == 1 else "part",
        accuracy=proportion(*labels),
        auroc=estimate_auroc(confidence, *labels),
        average_precision=bootstrap(
            lambda drawn: average_precision(confidence[drawn], right[drawn]), groups[answer_of]
        ),
        brier=estimate_brier(confidence, *labels) if calibrated else UNDEFINED,
        ece=estimate_ece(confidence, *labels) if calibrated else UNDEFINED,
        right_kept=right_kept,
        still_wrong=still_wrong,
    )


def _parts_by_row(records: Sequence[Record]) -> dict[int, list[WrittenPart]]:
    """Return the parts of the rows that were not seen in training, or of all if every one was."""
    are_all_seen = all(record.seen_in_training for record in records)
    found, misfits = {}, []
    for row, record in enumerate(records):
        if (parts := written_parts(record.row, record.answer)) is None:
            misfits += [record.place] if has_scored_parts(record.row) else []
        elif are_all_seen or not record.seen_in_training:
            found[row] = parts
    if misfits:
        warn(
            f"{misfits[0]}: its 'parts' do not fit its answer. Such rows are left out of the "
            f"figures for parts: {len(misfits):,}. Score them again."
        )
    return found


def _labels(record: Record, parts: Sequence[WrittenPart]) -> list[bool]:
    wrong = wrong_paths(record)
    return [
        part.path not in wrong and not record.is_marked_wrong(part.start, part.end)
        for part in parts
    ]
