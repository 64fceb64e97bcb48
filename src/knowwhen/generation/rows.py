"""From what a model said to the rows that `generate` writes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from knowwhen.errors import count, setting, warn
from knowwhen.generation.answers import Answer
from knowwhen.generation.confidence import parse_confidence
from knowwhen.generation.ledger import Heard, Ledger, PromptedRow
from knowwhen.generation.prompts import CONFIDENCE_REQUESTS
from knowwhen.generation.protocol import ANSWER, SAMPLES, VERDICT, AnswerProtocol
from knowwhen.generation.remarks import Remarks
from knowwhen.generation.token_signals import MARGINS, P_TRUE, margins, p_true
from knowwhen.models.interface import DEFAULT_TOP_P
from knowwhen.records.completions import Completion, answer_status, offset_fields
from knowwhen.records.details import without_scores
from knowwhen.records.fields import is_blank
from knowwhen.records.record import (
    LABEL_NOTE,
    LABEL_SAMPLE,
    LABELLER,
    RULING_FIELDS,
    SCORE_FIELDS,
    SIGNAL_FIELDS,
    Row,
    mean_probability,
)

# These describe an earlier answer, and would be wrong beside a new one.
RECORDED_REJECTIONS = frozenset({"temperature", "max_tokens", "stop", "logprobs", DEFAULT_TOP_P})
OF_THE_ANSWER = (
    SCORE_FIELDS
    | SIGNAL_FIELDS
    | {"answer", "reasoning", "model", "answer_status", "finish_reason", "generation_settings"}
    | {"correct", "wrong_spans", "grader", "judge_correct", "judge_reply", "judge_settings"}
    | RULING_FIELDS
    | {LABELLER, LABEL_NOTE, LABEL_SAMPLE}
)
SIGNIFICANT_DIGITS = 5
MANY_TRUNCATED = 0.1


def rows_of(
    protocol: AnswerProtocol,
    settings: Mapping[str, Any],
    tasks: Sequence[PromptedRow],
    ledger: Ledger,
    remarks: Remarks,
) -> list[Row]:
    """Return the row of each finished task, and remark on missing log-probabilities."""
    rows = [_row(protocol, settings, task, ledger) for task in tasks]
    # No real model is certain of every token of every answer.
    are_placeholders = not any(any(row.get("token_logprobs", ())) for row in rows)
    lacking = []
    for task, row in zip(tasks, rows, strict=True):
        if are_placeholders:
            _drop_likelihoods(row)
        if "token_logprobs" not in row and row.get("answer_status") in (None, "truncated"):
            lacking.append(task.record.place)
    remarks.lack_logprobs(lacking, len(rows))
    return rows


def _drop_likelihoods(row: Row) -> None:
    row.pop("token_logprobs", None)
    row.pop("token_offsets", None)
    row.pop("answer_probability", None)
    signals = row.pop("signals", {})
    if others := {name: value for name, value in signals.items() if name not in MARGINS}:
        row["signals"] = others


def _row(
    protocol: AnswerProtocol, settings: Mapping[str, Any], task: PromptedRow, ledger: Ledger
) -> Row:
    record, heard = task.record, ledger.heard(task)
    completion, answer = heard[ANSWER][0], protocol.answers(record, heard, ANSWER)[0]
    row = {
        name: cell for name, cell in without_scores(record.row).items() if name not in OF_THE_ANSWER
    }
    if record.answer:
        row["earlier_answer"] = record.row["answer"]
    row |= answer_fields(completion, answer, settings["model"])
    judgements = judgement_fields(protocol, heard, answer)
    if "signals" in judgements:
        judgements["signals"] = row.get("signals", {}) | judgements["signals"]
    row |= judgements
    if samples := protocol.answers(record, heard, SAMPLES)[: protocol.samples]:
        row["samples"] = [sample.text for sample in samples]
    row["generation_settings"] = _as_carried_out(settings, task, ledger)
    return row


def judgement_fields(protocol: AnswerProtocol, heard: Heard, answer: Answer) -> Row:
    """Return the fields that a row gets from asking about its answer."""
    row: Row = {}
    reply = protocol.confidence_reply(heard, answer)
    if protocol.confidence and reply is not None:
        stated = parse_confidence(reply, answer=answer.text, scale=protocol.confidence == "scale")
        if stated is not None:
            row["stated_confidence"] = stated
        row["confidence_request"] = CONFIDENCE_REQUESTS[protocol.confidence]
        row["confidence_reply"] = reply
    if (verdict := protocol.verdict(heard, answer)) and (share := p_true(verdict)) is not None:
        # Most of these lie next to 0 or 1, where the last digits rank them.
        row["signals"] = {P_TRUE: round(share, 9)}
    return row


def answer_fields(completion: Completion, answer: Answer, model: str) -> Row:
    """Return the fields that a row gets from its answer's completion."""
    row: Row = {"answer": answer.text, "model": model}
    # A reply may run out of tokens after its answer has ended.
    ending = completion.ending if completion.is_withheld else "stop"
    if status := answer_status("length" if answer.truncated else ending, answer.text):
        row["answer_status"] = status
    if reasoning := "\n\n".join(filter(None, (completion.thinking, answer.steps))):
        row["reasoning"] = reasoning
    if answer.logprobs:
        row["token_logprobs"] = [_rounded(logprob) for logprob in answer.logprobs]
        row |= offset_fields(completion, answer.text, answer.tokens)
        row["answer_probability"] = _rounded(mean_probability(answer.logprobs))
    if signals := margins(answer.tokens):
        row["signals"] = {name: _rounded(value) for name, value in signals.items()}
    return row


def _as_carried_out(
    settings: Mapping[str, Any], task: PromptedRow, ledger: Ledger
) -> dict[str, Any]:
    """Return the settings as they really held. One that the endpoint rejected is null."""
    actual, calls, rejected = dict(settings), ledger.calls(task), set[str]()
    for call in calls:
        rejected |= RECORDED_REJECTIONS.intersection(call.reply.rejected)
        if "temperature" in call.reply.rejected and call.purpose in (ANSWER, SAMPLES):
            actual["sample_temperature" if call.purpose == SAMPLES else "temperature"] = None
    if "max_tokens" in rejected:
        actual["max_tokens"] = None
    actual["thinking_tokens"] = max(call.room or 0 for call in calls) or None
    actual["served_model"] = calls[0].reply.served_model or None
    return actual | {"rejected": sorted(rejected)}


def _rounded(number: float) -> float:
    """Round to significant digits, so that near-certainty does not become a placeholder's 0."""
    return float(f"{number:.{SIGNIFICANT_DIGITS}g}")


def describe_answers(rows: Sequence[Row], model: str) -> list[str]:
    """Return a summary's sentences about the answers, and warn if many answers were cut off."""
    sentences = [f"{model} answered {count(len(rows), 'question')}."]
    statuses = Counter(row["answer_status"] for row in rows if "answer_status" in row)
    if statuses:
        listed = ", ".join(f"{number:,} {status}" for status, number in statuses.most_common())
        sentences.append(f"Among the answers: {listed}.")
    if statuses["truncated"] > MANY_TRUNCATED * len(rows):
        warn(
            f"{statuses['truncated']:,} of {count(len(rows), 'answer')} ran out of tokens. If they "
            f"should be longer, raise {setting('max_tokens')} and choose another output. If they "
            f"are the model's thinking, give {setting('thinking_tokens')}."
        )
    return sentences


def describe_signals(
    rows: Sequence[Row], protocol: AnswerProtocol, tasks: Sequence[PromptedRow], ledger: Ledger
) -> list[str]:
    """Return a summary's sentences about the signals, also those paid for but not written."""
    sentences = []
    asked = [row for row in rows if row.get("confidence_reply") is not None]
    if protocol.confidence and asked:
        read = sum(not is_blank(row.get("stated_confidence")) for row in asked)
        share = f"{read:,} of {len(asked):,} ({read / len(asked):.0%})"
        sentences.append(f"Read a stated confidence in {share}.")
    if protocol.p_true:
        read = sum(P_TRUE in (row.get("signals") or ()) for row in rows)
        sentences.append(f"Read P(True) for {read:,} of {len(rows):,}.")
    paid_for = {call.purpose.partition(" ")[0] for task in tasks for call in ledger.calls(task)}
    signals = {SAMPLES: "samples", VERDICT: "p_true", "confidence": "confidence"}
    if unasked := [
        setting(name)
        for purpose, name in signals.items()
        if purpose in paid_for and not getattr(protocol, name)
    ]:
        sentences.append(
            f"The journal also has the calls for {' and '.join(unasked)}, which are written only "
            "if you ask for them again."
        )
    return sentences
