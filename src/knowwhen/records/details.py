"""The details that scoring may write beside a confidence: `parts`, `trimmed_answer` and `evidence`.

Users may have columns of these names too, which are told apart by their shape and never replaced.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from knowwhen.records.record import IN_DOCUMENTS, SCORE_FIELDS, Row

OF_PARTS = frozenset({"parts", "trimmed_answer"})
DETAIL_FIELDS = OF_PARTS | {"evidence"}
GIVEN = "given_"  # Before the name of a user's column that would be in the way.


@dataclass(frozen=True, slots=True)
class WrittenPart:
    """A part of a scored row: a field, or else a stretch of its answer."""

    path: str
    start: int
    end: int
    confidence: float
    doubtful: bool
    calibrated: bool
    source: str  # These two are of its evidence, and empty without any.
    quoted: str


def has_scored_parts(row: Mapping[str, Any]) -> bool:
    """Tell whether a row's `parts` are those that scoring wrote."""
    parts = row.get("parts")
    if not isinstance(parts, list) or (not parts and "confidence" not in row):
        return False
    return all(isinstance(part, Mapping) and "confidence" in part for part in parts)


def written_parts(row: Mapping[str, Any], answer: str) -> list[WrittenPart] | None:
    """Return the parts that scoring wrote, or None if there are none that fit this answer."""
    if not has_scored_parts(row):
        return None
    parts, position = [], 0
    for part in row["parts"]:
        path, confidence = str(part.get("path") or ""), part["confidence"]
        start, end = (0, 0) if path else (part.get("start"), part.get("end"))
        if not (type(start) is type(end) is int and isinstance(confidence, int | float)):
            return None
        if not 0 <= confidence <= 1 or not (path or position <= start < end <= len(answer)):
            return None
        evidence = part["evidence"] if isinstance(part.get("evidence"), Mapping) else {}
        flags = part.get("doubtful") is True, part.get("calibrated") is not False
        quotation = str(evidence.get("source") or ""), str(evidence.get("text") or "")
        parts.append(WrittenPart(path, start, end, confidence, *flags, *quotation))
        position = end
    return parts


def _has_scored_evidence(row: Mapping[str, Any]) -> bool:
    found = row.get("evidence")
    if IN_DOCUMENTS not in row or not isinstance(found, list):
        return False
    return all(isinstance(each, Mapping) and each.keys() == {"source", "text"} for each in found)


def written_evidence(row: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return the source and the text of each passage that scoring looked up and wrote."""
    quoted = row["evidence"] if _has_scored_evidence(row) else []
    return [(str(each["source"]), str(each["text"])) for each in quoted]


def without_scores(row: Mapping[str, Any]) -> Row:
    """Return a row without the fields of an earlier verdict."""
    stale = SCORE_FIELDS | OF_PARTS if has_scored_parts(row) else SCORE_FIELDS
    if _has_scored_evidence(row):
        stale |= {"evidence"}
    return {name: cell for name, cell in row.items() if name not in stale}


def with_scores(row: Mapping[str, Any], scores: Row) -> Row:
    """Return a row with these scores in place of any earlier ones."""
    in_the_way = DETAIL_FIELDS.intersection(scores)
    kept = without_scores(row).items()
    return {GIVEN + name if name in in_the_way else name: cell for name, cell in kept} | scores
