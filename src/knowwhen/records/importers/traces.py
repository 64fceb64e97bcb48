"""One record from the calls of a trace, as tracing tools keep them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from knowwhen.records.actions import ACTION_FIELDS
from knowwhen.records.fields import is_blank
from knowwhen.records.importers.log import ToolLog
from knowwhen.records.importers.messages import as_text
from knowwhen.records.importers.payloads import (
    answered,
    asked,
    decoded,
    passages,
    together,
    unlabelled_text,
)
from knowwhen.records.importers.scores import ScoredRow
from knowwhen.records.importers.spool import Spool
from knowwhen.records.record import Row

MODEL_CALL, RETRIEVAL = "model", "retrieval"


@dataclass(frozen=True, kw_only=True)
class TraceSpan:
    """A trace, or one call inside it."""

    id: str
    depth: int  # 0 is the trace itself, 1 its outermost call, and 2 anything inside that.
    kind: str | None = None
    start: str = ""
    input: object = None
    output: object = None
    model: str | None = None
    has_failed: bool = False
    scores: Row = field(default_factory=dict)
    metadata: Row = field(default_factory=dict)


def grouped(log: ToolLog, keyed: Iterable[tuple[object, Row]]) -> Iterator[list[Row]]:
    """Yield the rows of each trace together. An export has them in any order."""
    keys: dict[str, list[int]] = defaultdict(list)
    with Spool() as spool:
        for trace, row in keyed:
            keys[str(trace)].append(spool.add([log.place, row]))
        for group in keys.values():
            kept = [spool.get(key) for key in group]
            log.place = kept[0][0]
            yield [row for _, row in kept]


def answers(log: ToolLog, traces: Iterable[list[TraceSpan]]) -> Iterator[ScoredRow]:
    """Yield each trace's final answer. From an export of model calls alone, each call's."""
    has_only_calls, rootless = True, 0
    with Spool() as loose:
        for spans in traces:
            has_only_calls &= all(span.kind == MODEL_CALL for span in spans)
            if any(span.depth < 2 for span in spans):
                yield from _of_trace(log, spans)
                continue
            rootless += 1
            if has_only_calls:
                loose.add([log.place, [vars(span) for span in spans]])
        if not has_only_calls:  # The rest of such a trace is in another file, which has its answer.
            log.skip("from traces whose outermost call is not in this file", rootless)
            return
        for place, calls in loose:
            log.place = place
            yield from _of_trace(log, [TraceSpan(**call) for call in calls])


def _of_trace(log: ToolLog, spans: list[TraceSpan]) -> Iterator[ScoredRow]:
    """Yield one answer for a trace with one root, and otherwise one for each model call."""
    spans = sorted(spans, key=lambda span: (span.depth, span.start))
    calls = [span for span in spans if span.kind == MODEL_CALL]
    roots = [span for span in spans if span.depth < 2]
    if len(roots) == 1 or (roots and roots[0].depth == 0):
        parts = [(roots, spans)]
    else:
        parts = [([span], [span]) for span in calls or roots]
    for outer, inner in parts:
        if any(span.has_failed for span in outer):
            log.skip("failed")
        elif scored := _answer(outer, inner):
            yield scored
        else:
            log.skip("with no answer")


def _answer(outer: list[TraceSpan], spans: list[TraceSpan]) -> ScoredRow | None:
    """Return the record and scores of the `outer` spans' final answer, or None without one."""
    calls = sorted((span for span in spans if span.kind == MODEL_CALL), key=lambda s: s.start)
    replies = [(call, {} if call.has_failed else answered(call.output)) for call in calls]
    # A trace without an output of its own ends with its last model call.
    endings = [answered(span.output) for span in outer] + [reply for _, reply in replies[-1:]]
    final = next((reply for reply in endings if "answer" in reply), None)
    if final is None:
        return None
    # The last call may be a judge or a guard, so the answer's author is found by its text.
    authors = [pair for pair in replies if _text(pair[1]) == _text(final)]
    author, reply = authors[-1] if authors else (None, {})
    request, prompt = _first_request(outer), asked(author.input) if author else {}
    inputs = (span.input for span in outer if not is_blank(span.input))
    unknown = [unlabelled_text(given, is_input=True) for given in inputs]
    questions = [each.get("question") for each in (request, final, _first_request(calls))]
    question = next(filter(None, questions + unknown), None)
    context = _with_retrieved(final.get("context") or request.get("context") or [], spans)
    models = {call.model for call in calls}
    model = author.model if author else models.pop() if len(models) == 1 else None
    row = {
        "id": outer[0].id,
        "question": question,
        "context": context or prompt.get("context"),
        "answer": final["answer"],
    }
    acted = {name: prompt[name] for name in ACTION_FIELDS & prompt.keys()}
    extras = {"model": model} | dict(sorted(acted.items())) | _given(final) | _given(reply)
    scores: Row = {}
    for span in [*([author] if author else []), *reversed(outer)]:
        scores |= span.scores
    return row | {k: v for k, v in extras.items() if k not in row} | outer[0].metadata, scores


def _with_retrieved(context: list[Any], spans: list[TraceSpan]) -> list[Any]:
    """Add to a context the retrieved passages that it does not hold yet."""
    known = [item["content"] if isinstance(item, dict) else item for item in context]
    outputs = (decoded(span.output) for span in spans if span.kind == RETRIEVAL)
    found = dict.fromkeys(text for output in outputs for text in passages(output))
    return together(context, [text for text in found if not any(text in seen for seen in known)])


def _first_request(spans: list[TraceSpan]) -> Row:
    requests = (asked(span.input) for span in spans)
    return next((request for request in requests if "question" in request), {})


def _text(reply: Row) -> str | None:
    return as_text(reply["answer"]).strip() if "answer" in reply else None


def _given(row: Row) -> Row:
    return {name: value for name, value in row.items() if value}
