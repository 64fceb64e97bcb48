"""How good the confidences of sentences are, and what trimming leaves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from knowwhen.errors import count, warn
from knowwhen.methods.parts.table import fairly_marked
from knowwhen.records.details import has_scored_parts, written_sentences
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Bools, Ints
from knowwhen.stats.estimates import estimate_auroc, estimate_brier, estimate_ece
from knowwhen.stats.intervals import UNDEFINED, Estimate, bootstrap, proportion
from knowwhen.stats.metrics import average_precision


@dataclass(frozen=True, slots=True)
class SentenceFigures:
    """Figures for the sentences of answers with `wrong_spans`. Intervals resample questions."""

    n: int
    answers: int
    accuracy: Estimate
    auroc: Estimate
    average_precision: Estimate
    brier: Estimate  # This and the next are undefined where the confidences only rank.
    ece: Estimate
    right_kept: Estimate | None = None  # These two are None where no answer was trimmed.
    still_wrong: Estimate | None = None

    def title(self) -> str:
        return f"{count(self.n, 'sentence')} in {count(self.answers, 'answer')}"

    def figures(self) -> list[tuple[str, Estimate, str]]:
        """List the figures that apply, each with its title and its meaning."""
        every = [
            ("Accuracy", self.accuracy, "share of sentences that are right"),
            ("AUROC", self.auroc, "right outranks wrong; 0.5 is chance"),
            ("Precision", self.average_precision, "on average, in finding wrong ones"),
            ("Brier", self.brier, "mean squared error; lower is better"),
            ("ECE", self.ece, "how far confidence is from accuracy"),
            ("Right kept", self.right_kept, "right sentences left by trimming"),
            ("Still wrong", self.still_wrong, "trimmed answers with a wrong one"),
        ]
        return [(title, e, meaning) for title, e, meaning in every if e and e.value is not None]


def measure_sentences(records: Sequence[Record], groups: Ints) -> SentenceFigures | None:
    """Measure the `parts` of graded records, if they have any and some wrong spans are marked."""
    unseen = np.array([not record.seen_in_training for record in records])
    found = {row: written_sentences(r.row, r.answer) for row, r in enumerate(records)}
    if misfits := [
        r for row, r in enumerate(records) if found[row] is None and has_scored_parts(r.row)
    ]:
        warn(
            f"{misfits[0].place}: its 'parts' do not fit its answer. Such rows are left out of the "
            f"figures for sentences: {len(misfits):,}. Score them again."
        )
    scored = [row for row in found if found[row] is not None and (unseen[row] or not unseen.any())]
    rows = np.array(scored, dtype=np.int64)[fairly_marked([records[row] for row in scored])]
    sentences = [(row, sentence) for row in rows.tolist() for sentence in found[row] or ()]
    if not sentences:
        return None
    right = np.array([not records[row].is_marked_wrong(s.start, s.end) for row, s in sentences])
    confidence = np.array([sentence.confidence for _, sentence in sentences])
    answer_of = np.array([row for row, _ in sentences])
    labels, calibrated = (right, groups[answer_of]), all(s.calibrated for _, s in sentences)
    right_kept = still_wrong = None
    if all(records[row].row.get("trimmed_answer") is not None for row in rows):
        kept: Bools = np.array([not sentence.doubtful for _, sentence in sentences])
        right_kept = proportion(kept[right], groups[answer_of[right]])
        still_wrong = proportion(np.isin(rows, answer_of[kept & ~right]), groups[rows])
    return SentenceFigures(
        n=len(sentences),
        answers=len(rows),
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
