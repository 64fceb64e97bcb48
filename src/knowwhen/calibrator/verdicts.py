"""The verdict on an answer, and the fields that it adds to a row."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from knowwhen.calibrator.manifest import Guarantee
from knowwhen.errors import count
from knowwhen.evidence.least_supported import LeastSupported
from knowwhen.methods.method import Driver
from knowwhen.records.record import SCORE_FIELDS, Decision, Record, Row
from knowwhen.records.writing import write_rows


@dataclass(frozen=True, slots=True)
class Verdict:
    """How likely an answer is to be right, and whether to give it.

    Attributes:
        confidence: The probability that the answer is right.
        decision: "answer" or "abstain", or None if the calibrator was fitted without a risk.
        drivers: With `explain`, the evidence that moved the confidence most, strongest first.
        samples_used: How many samples a cascade drew, or None if the calibrator is no cascade.
        in_doubt: Whether a cascade wanted another sample and got none.
        least_supported: With `explain` and passages, the sentence that they support least.

    Example:
        >>> verdict = knowwhen.load("calibrator").score("Who wrote Emma?", "")
        >>> verdict.confidence < 0.1, verdict.decision
        (True, 'abstain')
    """

    confidence: float
    decision: Decision | None
    drivers: tuple[Driver, ...] = ()
    samples_used: int | None = field(default=None, kw_only=True)
    in_doubt: bool = field(default=False, kw_only=True)
    least_supported: LeastSupported | None = field(default=None, kw_only=True)


def scored_row(record: Record, verdict: Verdict, *, explain: bool = False) -> Row:
    """Return the record's row with the verdict's fields, in place of any earlier verdict's."""
    row = {name: cell for name, cell in record.row.items() if name not in SCORE_FIELDS}
    return row | score_fields(verdict, explain=explain)


def score_fields(verdict: Verdict, *, explain: bool = False) -> Row:
    """Return a verdict as JSON fields, leaving out those that do not apply."""
    fields: Row = {"confidence": verdict.confidence}
    if verdict.decision:
        fields["decision"] = verdict.decision
    fields |= cascade_fields(verdict)
    if explain:
        fields["confidence_drivers"] = [asdict(driver) for driver in verdict.drivers]
    if verdict.least_supported:
        fields["least_supported"] = asdict(verdict.least_supported)
    return fields


def cascade_fields(verdict: Verdict) -> Row:
    if verdict.samples_used is None:
        return {}
    return {"samples_used": verdict.samples_used, "in_doubt": verdict.in_doubt}


def write_scored(scored: Iterable[Row], guarantee: Guarantee | None, output: Path) -> str:
    """Write any number of rows, and return a summary."""
    rows = answered = 0
    total = 0.0
    samples: int | None = None

    def counted() -> Iterator[Row]:
        nonlocal rows, answered, total, samples
        for row in scored:
            rows, total = rows + 1, total + row["confidence"]
            answered += row.get("decision") == "answer"
            if "samples_used" in row:
                samples = (samples or 0) + row["samples_used"]
            yield row

    write_rows(output, counted())
    sentences = [f"Scored {count(rows, 'row')}, at a mean confidence of {total / rows:.1%}."]
    if guarantee and not guarantee.is_certified:
        sentences.append("All are marked abstain, as `fit` could certify no threshold.")
    elif guarantee:
        sentences.append(
            f"Answer {answered:,} ({answered / rows:.0%}); abstain on {rows - answered:,}."
        )
    if samples is not None:
        sentences.append(f"The cascade used {samples / rows:.1f} samples a row.")
    return " ".join(sentences)
