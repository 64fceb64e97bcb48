"""Cues for an answer that is a call or JSON: those of its fields, summed up, and a few more."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Self

from knowwhen.evidence.actions.fields import (
    origin_cues,
    schema_cues,
    structure_sample_cues,
    tool_fits,
)
from knowwhen.evidence.actions.origins import Origin, identifier_roots, unused_shares
from knowwhen.evidence.actions.schemas import violations
from knowwhen.evidence.cues import AGREEMENT, FAIR, STRONG, WEAK, CueSet, Topic
from knowwhen.evidence.parsed import Cues, ParsedRecord
from knowwhen.evidence.signals import FEWEST_ROWS_WITH_A_SIGNAL
from knowwhen.evidence.source import EvidenceSource, SourceSettings
from knowwhen.records.actions import shown
from knowwhen.records.structure import json_in
from knowwhen.text.terms import is_number
from knowwhen.text.words import sentences

ANOTHER_TASK = re.compile(
    r"(?i)\b(?:also|then|additionally|finally|next|lastly|as well|after that)\b"
)
SEVERAL = re.compile(r"(?i)\b(?:each|both|respectively|two|three|four|different|second|third)\b")

ORIGIN_DIRECTIONS = {
    **dict.fromkeys(("from_nowhere_most", "not_json_most"), -STRONG),
    **dict.fromkeys(("unused_figures", "placeholder_most", "repeated_calls"), -FAIR),
    **dict.fromkeys(("unused_names", "unused_quotations", "tasks_beyond_calls"), -WEAK),
    "word_for_word_mean": WEAK,
}
SCHEMA_DIRECTIONS = dict.fromkeys(("breaks_schema_most", "unknown_most"), -STRONG)
TOOL_DIRECTIONS = {
    **SCHEMA_DIRECTIONS,
    **dict.fromkeys(("fit_without_a_call", "behind_best_tool_most"), -FAIR),
    "tool_fit_least": FAIR,
}


def summed_up(fields: Iterable[Cues]) -> dict[str, float]:
    """Return the mean of each cue over the fields, and its extremes: one bad field spoils all."""
    values = defaultdict[str, list[float]](list)
    for cues in fields:
        for name, value in cues.items():
            values[name].append(value)
    summed: dict[str, float] = {}
    for name, found in values.items():
        summed |= {
            f"{name}_mean": fmean(found),
            f"{name}_most": max(found),
            f"{name}_least": min(found),
        }
    return summed


def value_cues(parsed: ParsedRecord) -> Cues:
    """Measure where the values come from, and what the request names that none of them uses."""
    calls, question = parsed.tool_calls, parsed.question
    cues = {"fields": math.log1p(len(parsed.fields)), "calls": math.log1p(len(calls))}
    if parsed.fields:
        used = Origin(*(shown(field.value) for field in parsed.fields))
        cues |= summed_up(origin_cues(parsed)) | unused_shares(question, used)
        cues["request_used"] = used.share_of(question)
    if calls:
        tasks = 1 + len(ANOTHER_TASK.findall(question))
        cues |= {
            "repeated_calls": len(calls) > len(set(map(str, calls))),
            "one_call": len(calls) == 1,
            "tasks_beyond_calls": min(max(tasks - len(calls), 0), 3),
            "several_for_one_call": len(calls) == 1 and bool(SEVERAL.search(question)),
            "sentences_a_call": math.log1p(len(sentences(question)) / len(calls)),
            "lists_a_call": math.log1p(
                (question.count(",") + question.count(" and ")) / len(calls)
            ),
            "has_text": bool(parsed.given_answer.strip()),
        }
    return cues


def tool_cues(parsed: ParsedRecord) -> Cues:
    """Measure how the calls fit their schemas, and whether a tool fits the request at all."""
    fits, called = tool_fits(parsed), {call.name for call in parsed.tool_calls}
    asked = {root for root in identifier_roots(parsed.question) if not is_number(root)}
    offered = identifier_roots(" ".join(f"{t.name} {t.description}" for t in parsed.tools))
    cues = {
        "tools": math.log(len(parsed.tools)),
        "no_call": not called,
        "best_fit": max(fits.values()),
        "request_in_tools": len(asked & offered) / max(len(asked), 1),
        "fit_without_a_call": 0 if called else max(fits.values()),
        "figures_without_a_call": 0 if called else math.log1p(len(parsed.question_numbers)),
        "best_unused_fit": max(
            (fit for name, fit in fits.items() if name not in called), default=0
        ),
    }
    return cues | (summed_up(schema_cues(parsed)) if called else {})


def format_cues(parsed: ParsedRecord) -> Cues:
    """Measure how a JSON answer fits its `response_format`."""
    broken = violations(json_in(parsed.given_answer), parsed.schema)
    cues = summed_up(schema_cues(parsed)) if not parsed.tool_calls else {}
    return cues | ({} if broken is None else {"breaks_schema_most": bool(broken)})


def has_structure(rows: Sequence[ParsedRecord]) -> bool:
    return sum(bool(row.fields or row.tools) for row in rows) >= FEWEST_ROWS_WITH_A_SIGNAL


class StructureSource(EvidenceSource):
    """Tool calls and JSON, set against the request, their schemas and the samples."""

    name = "structure"
    cue_sets: Mapping[str, CueSet] = {
        "values": CueSet(
            Topic("where the values come from", direct=True), value_cues, ORIGIN_DIRECTIONS
        ),
        "tools": CueSet(
            Topic("the fit with the tools", "tools", direct=True), tool_cues, TOOL_DIRECTIONS
        ),
        "format": CueSet(
            Topic("the fit with the schema", "response_format", direct=True),
            format_cues,
            SCHEMA_DIRECTIONS,
        ),
        "sampled_structure": CueSet(
            AGREEMENT,
            lambda parsed: summed_up(structure_sample_cues(parsed)),
            {"same_least": STRONG, "same_mean": FAIR},
        ),
    }

    @classmethod
    def set_up(cls, settings: SourceSettings, training: Sequence[ParsedRecord]) -> Self | None:
        return cls() if has_structure(training) else None
