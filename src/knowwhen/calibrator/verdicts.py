"""The verdict on an answer, and the fields that it adds to a row."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field

from knowwhen.calibrator.manifest import Manifest
from knowwhen.calibrator.parts import Part, part_fields
from knowwhen.calibrator.summary import NOT_PROBABILITIES, judge_caveat
from knowwhen.errors import count
from knowwhen.evidence.least_supported import LeastSupported
from knowwhen.evidence.looking_up import NOT_COVERED, Finding
from knowwhen.evidence.quotation import Quotation
from knowwhen.methods.method import Driver
from knowwhen.records.details import with_scores
from knowwhen.records.overwriting import Output
from knowwhen.records.record import IN_DOCUMENTS, Decision, Record, Row
from knowwhen.records.writing import write_rows
from knowwhen.terminal.wrapping import wrap

SUMMED_FIELDS = frozenset({"confidence", "samples_used", "seen_in_training"})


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
        guaranteed: Whether the guarantee covers this row, or None if there is neither a decision
            nor a trimmed answer. With both, it is true only if both guarantees cover the row.
        not_guaranteed_because: Why it does not, if it does not.
        promised_risk: If it does, the `max_risk` that the decision was certified for.
        seen_in_training: Whether the calibrator was fitted on this question, which flatters it.
        calibrated: False if the calibrator has seen no label. The confidence then only ranks
            answers, and is not yet a probability.
        parts: The sentences that claim something or, of a call or JSON, the fields. Each has its
            own confidence. It is None if the calibrator was fitted without `parts`.
        trimmed_answer: The answer without its doubtful sentences, or None if the calibrator was
            fitted without `max_part_risk`.
        in_documents: With `documents`: "supported", "differs" if they cover the question and do
            not say this, or "not_covered".
        evidence: With `documents` and `explain`, the passages that fit best, each with its
            `source` and `text`.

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
    guaranteed: bool | None = field(default=None, kw_only=True)
    not_guaranteed_because: str | None = field(default=None, kw_only=True)
    promised_risk: float | None = field(default=None, kw_only=True)
    seen_in_training: bool = field(default=False, kw_only=True)
    calibrated: bool = field(default=True, kw_only=True)
    parts: tuple[Part, ...] | None = field(default=None, kw_only=True)
    trimmed_answer: str | None = field(default=None, kw_only=True)
    in_documents: Finding | None = field(default=None, kw_only=True)
    evidence: tuple[Quotation, ...] = field(default=(), kw_only=True)


def scored_row(record: Record, verdict: Verdict, *, explain: bool = False) -> Row:
    """Return the record's row with the verdict's fields, in place of any earlier verdict's."""
    return with_scores(record.row, score_fields(verdict, explain=explain))


def score_fields(verdict: Verdict, *, explain: bool = False) -> Row:
    """Return a verdict as JSON fields, leaving out those that do not apply."""
    fields: Row = {"confidence": verdict.confidence}
    if not verdict.calibrated:
        fields["calibrated"] = False
    if verdict.decision:
        fields["decision"] = verdict.decision
    if verdict.decision or verdict.trimmed_answer is not None:
        fields["guaranteed"] = verdict.guaranteed
    if verdict.promised_risk is not None:
        fields["promised_risk"] = verdict.promised_risk
    if verdict.not_guaranteed_because:
        fields["not_guaranteed_because"] = verdict.not_guaranteed_because
    if verdict.seen_in_training:
        fields["seen_in_training"] = True
    fields |= cascade_fields(verdict)
    if verdict.in_documents:
        fields[IN_DOCUMENTS] = verdict.in_documents
    if verdict.in_documents and explain:
        fields["evidence"] = list(map(asdict, verdict.evidence))
    if verdict.parts is not None:
        fields["parts"] = list(map(part_fields, verdict.parts))
    if verdict.trimmed_answer is not None:
        fields["trimmed_answer"] = verdict.trimmed_answer
    if explain:
        fields["confidence_drivers"] = [asdict(driver) for driver in verdict.drivers]
    if verdict.least_supported:
        fields["least_supported"] = asdict(verdict.least_supported)
    return fields


def cascade_fields(verdict: Verdict) -> Row:
    if verdict.samples_used is None:
        return {}
    return {"samples_used": verdict.samples_used, "in_doubt": verdict.in_doubt}


def write_scored(scored: Iterable[Row], manifest: Manifest, output: Output) -> str:
    """Write any number of scored rows, and return a summary of them."""
    guarantee, trimming = manifest.decides, manifest.part_guarantee
    totals, reasons = defaultdict[str, float](int), Counter[str]()

    def counted() -> Iterator[Row]:
        for row in scored:
            totals["rows"] += 1
            totals["answered"] += row.get("decision") == "answer"
            totals["only_ranked"] += row.get("calibrated") is False
            for name in row.keys() & SUMMED_FIELDS:
                totals[name] += row[name]
            totals[str(row.get(IN_DOCUMENTS))] += 1
            if manifest.parts:
                doubtful = sum(part["doubtful"] for part in row["parts"])
                totals["parts"] += len(row["parts"])
                totals["doubtful"] += doubtful
                totals["with_doubt"] += bool(doubtful)
                totals["emptied"] += bool(doubtful) and row.get("trimmed_answer") == ""
            if "not_guaranteed_because" in row:
                reasons[row["not_guaranteed_because"]] += 1
            yield row

    write_rows(output, counted())
    rows, answered = int(totals["rows"]), int(totals["answered"])
    mean = totals["confidence"] / rows
    sentences = [f"Scored {count(rows, 'row')}, at a mean confidence of {mean:.1%}."]
    if totals["only_ranked"]:
        sentences = [f"Scored {count(rows, 'row')}.", NOT_PROBABILITIES]
    if guarantee and not guarantee.is_certified:
        sentences.append("All are marked abstain, as `fit` could certify no threshold.")
    elif guarantee:
        sentences.append(
            f"Answer {answered:,} ({answered / rows:.0%}); "
            f"{'escalate' if manifest.loss_guarantee else 'abstain on'} {rows - answered:,}."
        )
    if manifest.documents:
        sentences.append(
            f"The documents support {totals['supported']:,}, differ from {totals['differs']:,}, "
            f"and do not cover {totals[NOT_COVERED]:,}."
        )
    if manifest.parts:
        sentences.append(
            _doubtful_parts(totals, manifest.parts.noun, is_trimmed=trimming is not None)
        )
    if reasons and (manifest.is_certified or trimming):
        ((reason, _),) = reasons.most_common(1)
        mostly = "most often " if len(reasons) > 1 else ""
        sentences.append(
            f"The guarantee does not cover {count(reasons.total(), 'row')}, "
            f"{mostly}because {reason}."
        )
    if manifest.judge and (manifest.is_certified or manifest.certifies_trimming):
        sentences.append(judge_caveat(manifest.judge))
    if "samples_used" in totals:
        sentences.append(f"The cascade used {totals['samples_used'] / rows:.1f} samples a row.")
    if seen := int(totals["seen_in_training"]):
        sentences.append(
            f"The calibrator was fitted on {seen:,} of these questions. They are marked "
            "'seen_in_training', and their scores flatter it."
        )
    return wrap(" ".join(sentences))


def _doubtful_parts(totals: Mapping[str, float], noun: str, *, is_trimmed: bool) -> str:
    found = (
        f"Of {count(int(totals['parts']), noun)}, {totals['doubtful']:,} are doubtful, "
        f"in {count(int(totals['with_doubt']), 'answer')}."
    )
    trimmed = f" 'trimmed_answer' is without them, and is empty in {totals['emptied']:,} of those."
    return found + trimmed if is_trimmed else found
