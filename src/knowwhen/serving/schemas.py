"""The JSON that clients send: its schemas for the docs, and its reading."""

import json
from typing import Annotated, Any, NoReturn, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from knowwhen.calibrator.calibrator import UNREAD
from knowwhen.calibrator.pipeline import in_batches
from knowwhen.chat.apis.interface import Json
from knowwhen.errors import InputError
from knowwhen.records.fields import is_blank
from knowwhen.records.limits import DEEPEST_NESTING, is_too_deep
from knowwhen.records.record import Record
from knowwhen.serving.errors import HttpError

Body = TypeVar("Body", bound=BaseModel)
EXAMPLE = {"question": "Who wrote Emma?", "answer": "Jane Austen"}


class ScoreRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    records: Annotated[
        list[dict[str, Any]],
        Field(description="Each has `question`, `answer` and any signals.", examples=[[EXAMPLE]]),
    ]
    explain: Annotated[bool, Field(description="Add the reasons for each score.")] = False
    trial: Annotated[bool, Field(description="Keep these out of the log and the gauges.")] = False


class ScoredPart(BaseModel):
    start: int | None = None
    end: Annotated[int | None, Field(description="Both count code points in the answer.")] = None
    path: Annotated[str | None, Field(description="For a field, in place of those.")] = None
    confidence: float
    doubtful: Annotated[bool, Field(description="Trimming drops it.")]
    calibrated: Annotated[bool | None, Field(description="False if it only ranks.")] = None
    evidence: Annotated[dict[str, str] | None, Field(description="Its `source` and `text`.")] = None


class ScoreResult(BaseModel):
    confidence: float
    decision: Annotated[str | None, Field(description="If fitted with a risk.")] = None
    guaranteed: Annotated[
        bool | None, Field(description="Beside `decision`: whether the guarantee covers this row.")
    ] = None
    not_guaranteed_because: Annotated[str | None, Field(description="If it does not.")] = None
    promised_risk: Annotated[float | None, Field(description="If it does: its `max_risk`.")] = None
    missing_signals: Annotated[
        list[str] | None, Field(description="Those that the calibrator uses and the row lacks.")
    ] = None
    seen_in_training: Annotated[
        bool | None, Field(description="True if the calibrator was fitted on this question.")
    ] = None
    calibrated: Annotated[
        bool | None, Field(description="False if `confidence` is a rank, and no probability yet.")
    ] = None
    samples_used: Annotated[int | None, Field(description="If it is a cascade.")] = None
    in_doubt: Annotated[bool | None, Field(description="It wants another sample.")] = None
    in_documents: Annotated[
        str | None, Field(description="With documents: `supported`, `differs` or `not_covered`.")
    ] = None
    evidence: Annotated[
        list[dict[str, str]] | None, Field(description="With those and `explain`: the passages.")
    ] = None
    parts: Annotated[list[ScoredPart] | None, Field(description="If fitted with parts.")] = None
    trimmed_answer: Annotated[str | None, Field(description="If fitted to trim.")] = None
    confidence_drivers: list[dict[str, Any]] | None = None
    least_supported: dict[str, Any] | None = None
    id: Annotated[str | None, Field(description="The record's own, or the log's.")] = None
    audit: Annotated[bool | None, Field(description="If logged: a label is wanted.")] = None
    logged: Annotated[bool | None, Field(description="False if the log failed.")] = None


class ScoreResponse(BaseModel):
    results: list[ScoreResult]
    calibrator: str
    judge: Annotated[
        str | None, Field(description="If a judge made the labels: the guarantee is as it sees it.")
    ] = None


class Feedback(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    id: Annotated[str | int, Field(description="As the score came with it.")]
    correct: Annotated[bool | None, Field(description="Null takes a label back.")]


def documented(schema: Json) -> Json:
    """Describe a request's body to /docs, since the routes read their bodies themselves."""
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def decoded(body: bytes) -> Json:
    """Decode a body that must be a JSON object, or raise a 400."""

    def no_number(word: str) -> NoReturn:
        raise ValueError(f"{word} is no number of JSON's; send null")

    try:
        content = json.loads(body, parse_constant=no_number)
        if body.count(b"[") + body.count(b"{") > DEEPEST_NESTING and is_too_deep(content):
            raise RecursionError
    except (ValueError, RecursionError) as error:
        cause = (
            f"it nests over {DEEPEST_NESTING} levels" if type(error) is RecursionError else error
        )
        raise HttpError(400, "malformed_json", f"The body is not JSON: {cause}.") from None
    if not isinstance(content, dict):
        raise HttpError(400, "malformed_json", "The body is not a JSON object. See /docs.")
    return content


def parsed(kind: type[Body], body: bytes) -> Body:
    """Decode and validate a body, or raise a 422 that names the first faulty field."""
    try:
        return kind.model_validate(decoded(body))
    except ValidationError as error:
        first = error.errors()[0]
        field, *inside = first["loc"] or ("body",)
        place = f"{field}{''.join(f'[{step}]' for step in inside if isinstance(step, int))}"
        known = ", ".join(kind.model_fields)
        message = f"{place!r}: {first['msg'].lower()}. The body's fields are: {known}."
        raise HttpError(422, "invalid_field", message, place) from None


def records_in(request: ScoreRequest, max_batch: int) -> list[Record]:
    """Return a request's rows as they are to be scored, or raise an error that names one."""
    if len(request.records) > max_batch:
        message = (
            f"'records' has over {max_batch:,} items. Send fewer at once, or raise --max-batch."
        )
        raise HttpError(413, "batch_too_large", message, "records")
    records = []
    for number, row in enumerate(request.records):
        place = f"records[{number}]"
        has_answer = "answer" in row or row.get("tool_calls") or row.get("steps")
        if is_blank(row.get("question")) or not has_answer:
            name = "answer" if not has_answer and "question" in row else "question"
            message = f"{place}: there is no {name!r}. Add it."
            raise HttpError(422, "invalid_field", message, f"{place}.{name}")
        try:
            records.append(Record.from_row(row, place, UNREAD))
        except InputError as error:
            raise HttpError(422, "invalid_field", str(error), place) from None
    return [record for batch in in_batches(records) for record in batch]
