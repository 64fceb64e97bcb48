"""From a method's scores to verdicts, and from verdicts to rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from knowwhen.calibrator.manifest import Guarantee
from knowwhen.calibrator.refining.refiner import Case, Refiner
from knowwhen.calibrator.refining.samples import without_draws
from knowwhen.errors import count
from knowwhen.evidence.least_supported import LeastSupported
from knowwhen.methods.method import Driver, Scorer
from knowwhen.records.record import SCORE_FIELDS, Decision, Record, Row
from knowwhen.records.writing import write_rows
from knowwhen.stats.arrays import Floats
from knowwhen.terminal.progress import progress

BATCH_ROWS = 512
CONFIDENCE_DECIMALS = 6


@dataclass(frozen=True, slots=True)
class Verdict:
    """How likely an answer is to be right, and whether to give it."""

    confidence: float
    decision: Decision | None  # None: the calibrator was fitted without a risk.
    drivers: tuple[Driver, ...] = ()  # Filled on request, strongest first.
    samples_used: int | None = field(default=None, kw_only=True)  # None: it is no cascade.
    in_doubt: bool = field(default=False, kw_only=True)  # The cascade wanted another sample.
    # Filled on request, where there are passages.
    least_supported: LeastSupported | None = field(default=None, kw_only=True)


def open_cases(
    scorer: Scorer, refiner: Refiner, records: Sequence[Record], *, explain: bool = False
) -> list[Case]:
    """Score records as they are. No row's score depends on the others."""
    shown = list(map(without_draws, records)) if refiner.stopping else records
    drivers: Sequence[tuple[Driver, ...] | None]
    if explain:
        scores, drivers = scorer.explain(shown)
    else:
        scores, drivers = scorer.predict(shown), [None] * len(records)
    return [Case(refiner, *own) for own in zip(records, scores.tolist(), drivers, strict=True)]


def verdict_on(case: Case, guarantee: Guarantee | None) -> Verdict:
    confidence = round(case.confidence, CONFIDENCE_DECIMALS)
    decision = decide(guarantee, confidence, case.value, in_doubt=case.in_doubt)
    return Verdict(
        confidence,
        decision,
        case.drivers,
        samples_used=case.samples_used,
        in_doubt=case.in_doubt,
        least_supported=case.least_supported,
    )


def decide(
    guarantee: Guarantee | None, confidence: float, value: str, *, in_doubt: bool
) -> Decision | None:
    """A threshold is certified for cascades that ran to their end, and for no others."""
    if guarantee is None:
        return None
    threshold = guarantee.threshold_for(value)
    is_sure = threshold is not None and confidence >= threshold and not in_doubt
    return "answer" if is_sure else "abstain"


def scored_in_batches(
    scorer: Scorer, refiner: Refiner, records: Sequence[Record], kind: str
) -> list[Verdict]:
    """Score a list of records exactly as a calibrator would, but decide nothing."""
    found: list[Verdict] = []
    with progress(f"Scoring {kind} rows", total=len(records)) as bar:
        for start in range(0, len(records), BATCH_ROWS):
            cases = open_cases(scorer, refiner, records[start : start + BATCH_ROWS])
            found += (verdict_on(case, None) for case in cases)
            bar.update(len(cases))
    return found


def confidences(scorer: Scorer, records: Sequence[Record], kind: str) -> Floats:
    return np.array([own.confidence for own in scored_in_batches(scorer, Refiner(), records, kind)])


def scored_row(record: Record, verdict: Verdict, *, explain: bool = False) -> Row:
    # What an earlier calibrator wrote would contradict the new confidence.
    row = {name: cell for name, cell in record.row.items() if name not in SCORE_FIELDS}
    return row | score_fields(verdict, explain=explain)


def score_fields(verdict: Verdict, *, explain: bool = False) -> Row:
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
