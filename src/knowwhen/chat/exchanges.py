"""A chat request and its reply, as the record that `generate` would have written."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from knowwhen.calibrator.calibrator import UNREAD
from knowwhen.calibrator.manifest import Manifest
from knowwhen.calibrator.refining.values import value_of
from knowwhen.errors import InputError
from knowwhen.generation.answers import answer_in, whole_answer
from knowwhen.generation.prompts import listed_choices, prompted_fields
from knowwhen.generation.rows import OF_THE_ANSWER, answer_fields
from knowwhen.generation.templates import Template
from knowwhen.models.remote.responses import read_response
from knowwhen.records.importers.messages import from_messages
from knowwhen.records.record import LABEL_FIELDS, Record, Row
from knowwhen.storage.files import StrPath
from knowwhen.storage.fingerprints import fingerprint

OWN_KEY = "knowwhen"  # In a request, fields of the record. In a response, what was found and done.
CALLS = ("tool_calls", "function_call")
MEDIA = ("audio", "images")

Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Unscored:
    reason: str
    is_answer: bool = True  # A tool call is none, so no policy holds it back.


def setting(manifest: Manifest, name: str, default: Any = None) -> Any:
    """Return the value that a setting of `generate` had, if it had only one."""
    values = manifest.generation_settings.get(name, ())
    return values[0] if len(values) == 1 else default


class Reader:
    def __init__(self, template: StrPath | None = None, *, whole_replies: bool = False) -> None:
        barred = LABEL_FIELDS | OF_THE_ANSWER
        self._template = Template(template, needs="question", barred=barred) if template else None
        self._whole_replies = whole_replies

    def finds(self, column: str) -> bool:
        return self._template is not None and column in self._template.places

    def asked(self, request: Json, manifest: Manifest) -> Row:
        """Return the fields that are known before the reply. Bad ones raise InputError."""
        messages, given = request.get("messages"), request.get(OWN_KEY) or {}
        if not isinstance(messages, list) or not all(isinstance(m, Mapping) for m in messages):
            raise InputError("'messages' is not a list of messages. Give one with a user's turn.")
        if not isinstance(given, Mapping):
            raise InputError(f"'{OWN_KEY}' is not an object. Give fields of a record in it.")
        for name in sorted(given.keys() & {"answer", "reasoning", *UNREAD}):
            raise InputError(f"'{OWN_KEY}' has {name!r}, which only the reply can tell. Remove it.")
        value_of(Record.from_row(given, f"'{OWN_KEY}'"), manifest.by_column)
        chat = from_messages(messages)
        systems = manifest.generation_settings.get("system", ())  # `generate` records these apart.
        turns = [t for t in chat.get("context", ()) if fingerprint(t["content"]) not in systems]
        row: Row = {"question": chat.get("question", "")} | ({"context": turns} if turns else {})
        return row | self._parts(row["question"]) | dict(given)

    def _parts(self, prompt: str) -> Row:
        if not self._template or (parts := self._template.parts_of(prompt)) is None:
            return prompted_fields(prompt) or {}
        row: Row = {name: text for name, text in parts.items() if text and name != "examples"}
        return row | ({"choices": listed_choices(row["choices"])} if "choices" in row else {})

    def answered(
        self, asked: Row, model: str, body: Json, choice: Json, manifest: Manifest
    ) -> Record | Unscored:
        message = choice.get("message")
        said = message if isinstance(message, Mapping) else {}
        if any(map(said.get, CALLS)):
            return Unscored("the reply is a tool call", is_answer=False)
        if any(map(said.get, MEDIA)):
            return Unscored("the reply is not text alone")
        if not (reply := read_response({"usage": body.get("usage"), "choices": [choice]})):
            return Unscored("the reply could not be read")
        if not str(asked["question"] or "").strip():
            return Unscored("the request has no question in text")
        (completion,), cot = reply.completions, setting(manifest, "cot") is True
        stop = tuple(setting(manifest, "stop") or ())
        if self._whole_replies:
            answer = whole_answer(completion)
        else:
            answer = answer_in(completion, stop, cot=cot, lettered=bool(asked.get("choices")))
        if answer.steps and not answer.text:  # Here `generate` would spend another call.
            return Unscored("the reasoning ends without a final answer")
        row = asked | answer_fields(completion, answer, model)
        if isinstance(given := asked.get("signals"), Mapping):
            row["signals"] = {**row["signals"], **given}
        if cot or stop:  # So that a calibrator fitted on the log reads replies alike.
            row["generation_settings"] = {"cot": cot, "stop": list(stop) or None}
        try:
            return Record.from_row(row, "The reply", UNREAD)
        except InputError as error:
            return Unscored(str(error))
