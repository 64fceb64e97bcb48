"""The parts of an answer, each with a confidence of its own, and what trimming leaves."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from knowwhen.calibrator.manifest import CONFIDENCE_DECIMALS
from knowwhen.evidence.quotation import Quotation
from knowwhen.methods.parts.scorer import ScoredSentence
from knowwhen.records.record import Row
from knowwhen.text.sentences import without_sentences

UNCERTIFIED_THRESHOLD = 0.5
UNCERTIFIED_RANK = 0.1


@dataclass(frozen=True, slots=True)
class Part:
    """One sentence of an answer, and how likely it is to be right.

    Attributes:
        confidence: The probability that this part is right.
        start: Where it starts, in code points, so that `answer[start:end]` is its text.
        end: Where it ends.
        path: Where it lies in a structured answer. It is None for a sentence.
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
    sentences: Sequence[ScoredSentence], threshold: float | None, factor: float, *, calibrated: bool
) -> tuple[Part, ...]:
    """Make parts of scored sentences, whose confidences are multiplied by `factor`."""
    if threshold is None:
        threshold = UNCERTIFIED_THRESHOLD if calibrated else UNCERTIFIED_RANK
    return tuple(
        Part(
            confidence := round(scored.confidence * factor, CONFIDENCE_DECIMALS),
            scored.sentence.start,
            scored.sentence.end,
            evidence=scored.evidence,
            doubtful=confidence < threshold,
            calibrated=calibrated,
        )
        for scored in sentences
    )


def trimmed_answer(answer: str, parts: Sequence[Part]) -> str:
    """Return an answer without its doubtful sentences."""
    return without_sentences(answer, {part.start for part in parts if part.doubtful})


def part_fields(part: Part) -> Row:
    """Return a part as JSON fields, leaving out those that do not apply."""
    fields: Row = {"path": part.path} if part.path else {"start": part.start, "end": part.end}
    fields |= {"confidence": part.confidence, "doubtful": part.doubtful}
    if not part.calibrated:
        fields["calibrated"] = False
    if part.evidence:
        fields["evidence"] = asdict(part.evidence)
    return fields
