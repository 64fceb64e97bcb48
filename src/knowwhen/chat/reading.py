"""Reading a chat's prompt and completion into the record that `generate` would have written."""

from collections.abc import Mapping
from typing import Any

from knowwhen.calibrator.calibrator import UNREAD
from knowwhen.calibrator.groups import value_of
from knowwhen.calibrator.manifest import Manifest
from knowwhen.chat.apis.interface import KNOWWHEN_FIELD, Prompt, Unscored
from knowwhen.errors import InputError
from knowwhen.generation.answers import answer_in, whole_answer
from knowwhen.generation.prompts import listed_choices, prompted_fields
from knowwhen.generation.rows import OF_THE_ANSWER, answer_fields
from knowwhen.generation.templates import Template
from knowwhen.records.completions import Completion
from knowwhen.records.record import LABEL_FIELDS, Record, Row
from knowwhen.storage.files import StrPath
from knowwhen.storage.fingerprints import fingerprint

FROM_THE_REQUEST = ("tools", "steps", "response_format")


def fitted_setting(manifest: Manifest, name: str, default: Any = None) -> Any:
    """Return the value that a setting of `generate` had in the training rows, if only one."""
    values = manifest.generation_settings.get(name, ())
    return values[0] if len(values) == 1 else default


class ChatReader:
    """Finds the fields of a record in a chat, with a template of the prompt if there is one."""

    def __init__(self, template: StrPath | None = None, *, whole_replies: bool = False) -> None:
        barred = LABEL_FIELDS | OF_THE_ANSWER
        self._template = Template(template, needs="question", barred=barred) if template else None
        self._whole_replies = whole_replies

    def finds(self, column: str) -> bool:
        """Tell whether the template has a place for a column."""
        return self._template is not None and column in self._template.places

    def prompt_fields(self, prompt: Prompt, given: object, manifest: Manifest) -> Row:
        """Return the fields that are known before the reply, or raise InputError.

        `given` is what the request has under `knowwhen`. It overrides what is read from the chat.
        """
        place = repr(KNOWWHEN_FIELD)
        if not isinstance(given, Mapping):
            raise InputError(f"{place} is not an object. Give fields of a record in it.")
        if barred := given.keys() & {"answer", "reasoning", "tool_calls", *UNREAD}:
            raise InputError(
                f"{place} has {min(barred)!r}, which only the reply can tell. Remove it."
            )
        value_of(Record.from_row(given, place), manifest.by_column)  # Refuses faulty values.
        row: Row = {"question": prompt.chat.get("question", "")}
        systems = manifest.generation_settings.get("system", ())  # `generate` records these apart.
        turns = prompt.chat.get("context", ())
        if context := [turn for turn in turns if fingerprint(turn["content"]) not in systems]:
            row["context"] = context
        row |= {name: prompt.chat[name] for name in FROM_THE_REQUEST if name in prompt.chat}
        return row | self._fields_in(row["question"]) | dict(given)

    def _fields_in(self, text: str) -> Row:
        """Take the user's turn apart, if it has the form of the template or of `generate`."""
        if not self._template or (parts := self._template.parts_of(text)) is None:
            return prompted_fields(text) or {}
        row: Row = {name: part for name, part in parts.items() if part and name != "examples"}
        if "choices" in row:
            row["choices"] = listed_choices(row["choices"])
        return row

    def record(
        self, fields: Row, model: str, completion: Completion, manifest: Manifest
    ) -> Record | Unscored:
        """Join the prompt's fields with the answer, which is read as the training rows' were."""
        if completion.call_fields and not manifest.reads_calls:
            return Unscored("the reply is a tool call", is_answer=False)
        if not str(fields["question"] or "").strip():
            return Unscored("the request has no question in text")
        cot = fitted_setting(manifest, "cot") is True
        stop = tuple(fitted_setting(manifest, "stop") or ())
        is_whole = self._whole_replies or fitted_setting(manifest, "whole_replies") is True
        if is_whole or completion.call_fields:
            answer = whole_answer(completion)
        else:
            answer = answer_in(completion, stop, cot=cot, lettered=bool(fields.get("choices")))
        if answer.steps and not answer.text:  # Here `generate` would spend another call.
            return Unscored("the reasoning ends without a final answer")
        row = fields | answer_fields(completion, answer, model)
        if completion.call_fields:
            row = {name: cell for name, cell in row.items() if name != "answer_status"}
            row |= completion.call_fields
        if isinstance(given := fields.get("signals"), Mapping):
            row["signals"] = {**row["signals"], **given}
        if cot or stop:  # So that a calibrator fitted on the log reads replies alike.
            row["generation_settings"] = {"cot": cot, "stop": list(stop) or None}
        if is_whole:
            row["generation_settings"] = {"whole_replies": True}
        try:
            return Record.from_row(row, "The reply", UNREAD)
        except InputError as error:
            return Unscored(str(error))
