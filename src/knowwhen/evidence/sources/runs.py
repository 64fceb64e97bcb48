"""Cues in an agent's run: errors, repeats, empty results, and claims that no result supports."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice
from statistics import fmean
from typing import Self

from knowwhen.evidence.actions.origins import (
    MOST_VALUES,
    Origin,
    identifier_roots,
    plain_values,
    unused_shares,
)
from knowwhen.evidence.cues import FAIR, STRONG, WEAK, CueSet, Topic
from knowwhen.evidence.parsed import Cues, ParsedRecord
from knowwhen.evidence.source import EvidenceSource, SourceSettings
from knowwhen.records.actions import Step, shown
from knowwhen.text.names import name_terms
from knowwhen.text.terms import is_number, terms

ERROR = re.compile(r"(?i)\A.{0,120}?(?:error|exception|traceback|not found|failed|invalid|denied)")
EMPTY = re.compile(r"(?i)\W*(?:none|null|no results?.*)?\W*")
GIVES_UP = re.compile(
    r"(?i)\b(?:unable|cannot|can't|couldn't|could not|not able|unfortunately|sorry|apolog\w+|failed"
    r"|don't have|do not have|no (?:\w+ )?(?:was |were )?found)\b"
)
HANDS_BACK = re.compile(
    r"(?i)\b(?:please (?:provide|confirm|specify|check|verify|try)"
    r"|(?:could|can) you|would you like)\b"
)
PROMISES = re.compile(r"(?i)\b(?:i will|i'll|let me (?!know)|let's)")
CLAIMS_SUCCESS = re.compile(r"(?i)\b(?:success\w*|ha(?:s|ve) been|i have|i've|done)\b")
SENTENCE_OPENING = re.compile(r"(?i)(?:^|[.!?,:]\s+|\b(?:and|then|please|also) )(?=(\w+))")

DIRECTIONS = {
    **dict.fromkeys(("ends_in_error", "gives_up", "no_call"), -STRONG),
    **dict.fromkeys(("error_share", "repeat_share", "hands_back", "no_reply"), -FAIR),
    **dict.fromkeys(("arguments_from_nowhere", "reply_figures_unsupported", "empty_share"), -FAIR),
    **dict.fromkeys(("unused_quotations", "unused_figures", "promises"), -WEAK),
}


def run_cues(parsed: ParsedRecord) -> Cues:
    """Measure how a run went, how far its values are grounded, and how its last reply reads."""
    steps, reply = parsed.steps, parsed.given_answer
    calls = [call for step in steps for call in step.calls]
    results = [step for step in steps if step.role == "tool"]
    errors = [step.is_error or bool(ERROR.match(step.text)) for step in results]
    empty = [bool(EMPTY.fullmatch(step.text[:200])) for step in results]
    tools = Counter(call.name for call in calls)
    of_tools = identifier_roots(" ".join(tools))
    verbs = identifier_roots(" ".join(SENTENCE_OPENING.findall(parsed.question)))
    asked, last_tool = (
        identifier_roots(parsed.question),
        identifier_roots(calls[-1].name if calls else ""),
    )
    used = Origin(*(shown(call.arguments) for call in calls))
    known, novelty = _grounding(parsed.question, parsed.context, steps)
    cues = {
        "calls": math.log1p(len(calls)),
        "turns": math.log1p(sum(bool(step.calls) for step in steps)),
        "tools": math.log1p(len(tools)),
        "no_call": not calls,
        "most_at_once": math.log1p(max(len(step.calls) for step in steps)),
        "most_of_one_tool": math.log1p(max(tools.values(), default=0)),
        "repeat_share": 1 - len(set(map(str, calls))) / len(calls) if calls else 0,
        "errors": math.log1p(sum(errors)),
        "error_share": fmean(errors or [0]),
        "ends_in_error": any(errors[-1:]),
        "empty_share": fmean(empty or [0]),
        "ends_empty": any(empty[-1:]),
        "first_call_fails": any(errors[:1]),
        "tools_in_request": len(of_tools & asked) / max(len(of_tools), 1),
        "last_tool_in_request": len(last_tool & asked) / max(len(last_tool), 1),
        "orders_in_tools": len(verbs & of_tools) / max(len(verbs), 1),
        "calls_an_order": math.log1p(len(calls) / max(len(verbs), 1)),
        "request_used": used.share_of(parsed.question),
        "arguments_from_nowhere": fmean(novelty or [0]),
        "worst_argument": max(novelty, default=0),
        "wholly_from_nowhere": math.log1p(novelty.count(1)),
        "last_arguments_from_nowhere": fmean(novelty[-3:] or [0]),
        "result_length": math.log1p(sum(len(step.text) for step in results)),
        "thinks_aloud": math.log1p(sum(len(step.text) for step in steps if step.calls)),
        "no_reply": not reply.strip(),
        **unused_shares(parsed.question, used),
    }
    return {**cues, **_reply_cues(parsed.reply, known)} if reply.strip() else cues


def _grounding(
    question: str, context: Sequence[str], steps: Sequence[Step]
) -> tuple[Origin, list[float]]:
    """Return all that the agent was told, and the share of each argument that it had not been."""
    known, novelty = Origin(question, *context), list[float]()
    for step in steps:
        values = (value for call in step.calls for value in plain_values(call.arguments))
        given = (value for value in values if value not in (None, "") and type(value) is not bool)
        novelty += (1 - known.share_of(value) for value in islice(given, MOST_VALUES))
        if step.role != "assistant":
            known.add(step.text)
    return known, novelty


def _reply_cues(reply: str, known: Origin) -> Cues:
    figures = set(filter(is_number, terms(reply)))
    named = set(name_terms(reply))
    return {
        "gives_up": bool(GIVES_UP.search(reply)),
        "hands_back": bool(HANDS_BACK.search(reply)),
        "asks": "?" in reply[-200:],
        "promises": bool(PROMISES.search(reply)),
        "claims_success": bool(CLAIMS_SUCCESS.search(reply)),
        "reply_unsupported": 1 - known.share_of(reply),
        "reply_figures_unsupported": math.log1p(sum(not known.share_of(each) for each in figures)),
        "reply_names_unsupported": math.log1p(sum(not known.share_of(each) for each in named)),
    }


class RunSource(EvidenceSource):
    """The steps that an agent took."""

    name = "runs"
    cue_sets: Mapping[str, CueSet] = {
        "run": CueSet(Topic("how the run went", "steps", direct=True), run_cues, DIRECTIONS)
    }

    @classmethod
    def set_up(cls, settings: SourceSettings, training: Sequence[ParsedRecord]) -> Self | None:
        return cls() if any("steps" in parsed.signals for parsed in training) else None
