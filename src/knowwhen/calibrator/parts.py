"""The parts of an answer, each with a confidence of its own, and what trimming leaves."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace

from knowwhen.calibrator.manifest import CONFIDENCE_DECIMALS
from knowwhen.evidence.quotation import Quotation
from knowwhen.methods.parts.scorer import ScoredPart
from knowwhen.records.record import Row
from knowwhen.records.structure import Field
from knowwhen.text.sentences import without_sentences

UNCERTIFIED_THRESHOLD = 0.5
UNCERTIFIED_RANK = 0.1


@dataclass(frozen=True, slots=True)
class Part:
    """One sentence, field or argument of an answer, and how likely it is to be right.

    Attributes:
        confidence: The probability that this part is right.
        start: Where a sentence starts, in code points, so that `answer[start:end]` is its text.
        end: Where it ends.
        path: Where a field lies, such as "tool_calls[0].arguments.city" or "answer.total".
        evidence: The stretch of a passage or sample that is nearest to it, with its `source` and
            `text`, or None if none is near.
        doubtful: Whether its confidence is below the certified threshold, so that trimming drops
            it. Without `max_part_risk` the threshold is 0.5, or 0.1 if confidences only rank.
        calibrated: False if parts were fitted without labels. The confidence is then the share of
            the log's sentences that this one outranks.

    Example:
        >>> part = knowwhen.Part(0.97, start=0, end=18)
        >>> "Austen wrote Emma. She was French."[part.start : part.end]
        'Austen wrote Emma.'
    """

    confidence: float
    start: int | None = None
    end: int | None = None
    path: str | None = field(default=None, kw_only=True)
    evidence: Quotation | None = field(default=None, kw_only=True)
    doubtful: bool = field(default=False, kw_only=True)
    calibrated: bool = field(default=True, kw_only=True)


def parts_of(
    scored: Sequence[ScoredPart], threshold: float | None, factor: float, *, calibrated: bool
) -> tuple[Part, ...]:
    """Make the parts that users see, with confidences that are multiplied by `factor`."""
    if threshold is None:
        threshold = UNCERTIFIED_THRESHOLD if calibrated else UNCERTIFIED_RANK
    parts = []
    for each in scored:
        place, confidence = each.place, round(each.confidence * factor, CONFIDENCE_DECIMALS)
        part = Part(
            confidence,
            evidence=each.evidence,
            doubtful=confidence < threshold,
            calibrated=calibrated,
        )
        if isinstance(place, Field):
            parts.append(replace(part, path=place.path))
        else:
            parts.append(replace(part, start=place.start, end=place.end))
    return tuple(parts)


def trimmed_answer(answer: str, parts: Sequence[Part]) -> str:
    """Return an answer without its doubtful sentences. One with fields stays whole, or goes."""
    doubtful = [part for part in parts if part.doubtful]
    if doubtful and (doubtful[0].path or len(doubtful) == len(parts)):
        return ""
    return without_sentences(answer, {part.start for part in doubtful})


def part_fields(part: Part) -> Row:
    """Return a part as JSON fields, leaving out those that do not apply."""
    fields: Row = {"path": part.path} if part.path else {"start": part.start, "end": part.end}
    fields |= {"confidence": part.confidence, "doubtful": part.doubtful}
    if not part.calibrated:
        fields["calibrated"] = False
    if part.evidence:
        fields["evidence"] = asdict(part.evidence)
    return fields
