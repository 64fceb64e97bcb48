"""Add signals to the answers that a log already has, and lose nothing of its rows."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import Any

from knowwhen.errors import InputError, count, setting, warn
from knowwhen.generation.answers import Answer
from knowwhen.generation.ledger import Heard, Ledger, PromptedRow, tasks_for
from knowwhen.generation.protocol import SAMPLES, AnswerProtocol
from knowwhen.generation.remarks import Remarks
from knowwhen.generation.rows import MANY_TRUNCATED, describe_signals, judgement_fields
from knowwhen.generation.sample_prompts import (
    SamplePrompt,
    SamplePrompter,
    is_generated,
    length_of,
    logged_answer,
    messages_of,
)
from knowwhen.generation.token_signals import P_TRUE
from knowwhen.models.interface import Request
from knowwhen.records.completions import WITHHELD
from knowwhen.records.fields import is_blank, unpack
from knowwhen.records.record import Record, Row
from knowwhen.storage.fingerprints import fingerprint

# A row holds only hashes of these, so they must be given again to ask as it was asked.
NOT_STORED = ("template", "system", "shots", "examples")
MOST_LENGTH_RATIO = 3
AROUND_A_NAME = re.compile(r"^.*/|(?:-\d{4}-?\d\d-?\d\d|[-:]latest)$")


class KeptAnswers:
    """A run that asks only for the signals that each row lacks.

    `settings` are the run's, as its journal records them.
    """

    def __init__(
        self, records: Sequence[Record], prompter: SamplePrompter, settings: Mapping[str, Any]
    ) -> None:
        self._records, self._prompter, self._settings = records, prompter, settings
        self._protocol = prompter.protocol
        self._sample_prompts: dict[int, SamplePrompt] = {}  # By the record's identity.
        answered = [record for record in records if _is_an_answer(record)]
        for record in answered:
            if self._lacking(record).samples:
                self._check_can_sample(record)
                self._sample_prompts[id(record)] = prompter.prompt_for(record)
        # A row's key leaves out how samples are asked for, which its other calls do not depend on.
        self.tasks = tasks_for((record, _identity(record)) for record in answered)

    @property
    def samples_reason(self) -> bool:
        """Whether any sample is asked for with a chain of thought."""
        return any(asking.protocol.cot for asking in self._sample_prompts.values())

    def plan(self, record: Record, _: str, heard: Heard) -> Iterator[tuple[str, Request]]:
        """Yield the purpose and request of each call that a row needs, given what it has heard."""
        lacking = self._lacking(record)
        if asking := self._sample_prompts.get(id(record)):
            protocol = replace(asking.protocol, samples=lacking.samples)
            purpose = _purpose_of_samples(record, asking)
            yield from protocol.sample_calls(record, asking.request(), heard, purpose)
        yield from lacking.judgement_calls(record, self._answer(record))

    def finish(
        self, finished: Sequence[PromptedRow], ledger: Ledger, _: Remarks
    ) -> tuple[list[Row], list[str]]:
        """Return every row, with what was heard of it even if a call failed, and a summary."""
        heard = {id(task.record): ledger.heard(task) for task in self.tasks}
        calls = (call for task in self.tasks for call in ledger.calls(task))
        drawn = (call for call in calls if call.purpose.startswith(SAMPLES))
        has_temperature = not any("temperature" in call.reply.rejected for call in drawn)
        rows, pairs = [], []
        for record in self._records:
            samples = self._new_samples(record, heard.get(id(record), {}))
            pairs += [(record, sample) for sample in samples]
            row = self._with_signals(record, heard.get(id(record), {}), samples)
            if settings := self._settings_for(record, has_temperature):
                row["generation_settings"] = settings
            rows.append(row)
        _warn_if_unlike(pairs)
        gained = sum(bool(heard[id(task.record)]) for task in finished)
        sentences = [
            f"Kept {count(len(rows), 'row')}, and added signals from {self._settings['model']} "
            f"to {gained:,}."
        ]
        if complete := len(finished) - gained:
            sentences.append(f"{complete:,} had them already.")
        if unanswered := len(rows) - len(self.tasks):
            sentences.append(f"In {unanswered:,}, the answer is empty, refused or filtered.")
        return rows, sentences + describe_signals(rows, self._protocol, finished, ledger)

    def _lacking(self, record: Record) -> AnswerProtocol:
        """Return the run's protocol, less the signals that the row has."""
        protocol = self._protocol
        has_confidence = record.stated_confidence is not None or record.confidence_reply
        return replace(
            protocol,
            samples=max(protocol.samples - len(record.all_samples), 0),
            confidence=None if has_confidence else protocol.confidence,
            p_true=protocol.p_true and P_TRUE not in record.signals,
        )

    def _answer(self, record: Record) -> Answer:
        is_reasoned = self._prompter.protocol_for(record).cot
        return Answer(logged_answer(record), record.reasoning if is_reasoned else "")

    def _new_samples(self, record: Record, heard: Heard) -> list[Answer]:
        if not (asking := self._sample_prompts.get(id(record))):
            return []
        samples = asking.protocol.answers(record, heard, _purpose_of_samples(record, asking))
        return samples[: self._lacking(record).samples]

    def _with_signals(self, record: Record, heard: Heard, samples: Sequence[Answer]) -> Row:
        added = judgement_fields(self._lacking(record), heard, self._answer(record))
        if "signals" in added and not is_blank(cell := record.row.get("signals")):
            given = unpack(cell, "{")  # The typed field leaves out signals that are blank.
            added["signals"] = {**(given if isinstance(given, Mapping) else {}), **added["signals"]}
        if samples:
            added["samples"] = [*record.all_samples, *(sample.text for sample in samples)]
        return {**record.row, **added}

    def _settings_for(self, record: Record, has_temperature: bool) -> dict[str, Any]:
        """Return a row's settings, with how this run asked for its signals.

        Scoring holds these against training's, so none may vary with the row's content. The proxy
        reads replies by them, so none may claim what is not known of the answer.
        """
        lacking, run = self._lacking(record), self._settings
        other_model = None if _is_same_model(record.model, run["model"]) else run["model"]
        added: dict[str, Any] = {}
        if lacking.samples:
            added |= {
                "samples": run["samples"],
                "sample_temperature": run["sample_temperature"] if has_temperature else None,
                "sample_max_tokens": run["max_tokens"],
                "sample_model": other_model,
            }
        if lacking.confidence:
            added |= {"confidence": lacking.confidence, "confidence_model": other_model}
        if lacking.p_true:
            added |= {"p_true": True, "p_true_model": other_model}
        if not added:
            return {}
        asked = {} if is_generated(record) else self._how_asked(record)
        return {**record.generation_settings, **asked, **added}

    def _how_asked(self, record: Record) -> dict[str, Any]:
        """Return what the run's settings say of the prompt of an answer from elsewhere."""
        run = self._settings
        asked = {name: run[name] for name in ("cot", "stop") if run[name]}
        if self._prompter.is_whole_reply(record):
            asked["whole_replies"] = True
        # The proxy takes a recorded system message out of the context, where this row has it.
        if run["system"] and all(message.role != "system" for message in messages_of(record)):
            asked["system"] = run["system"]
        if self._lacking(record).samples:
            asked |= {name: run[name] for name in ("template", "shots", "examples", "params")}
        return asked

    def _check_can_sample(self, record: Record) -> None:
        """Refuse samples that would be unlike the row's answer, or unlike the samples it has."""
        stored, run = record.generation_settings, self._settings
        if is_generated(record):
            for name in (*NOT_STORED, *(name for name in ("cot", "stop") if run[name])):
                if (stored.get(name) or None) == (run[name] or None):
                    continue
                option = setting(name)
                cause = f"without {option}. Leave that out"
                if stored.get(name):
                    cause = f"with {'another ' if run[name] else ''}{option}. Give the same again"
                raise InputError(
                    f"{record.place}: this answer was generated {cause}, so that its samples are "
                    "asked for as it was."
                )
        if not record.all_samples or "sample_temperature" not in stored:
            return
        model = str(stored.get("sample_model") or record.model)
        temperature = stored["sample_temperature"]
        is_as_warm = temperature in (None, run["sample_temperature"])
        if not is_as_warm or not _is_same_model(model, run["model"]):
            raise InputError(
                f"{record.place}: its samples are from {model!r} at a temperature of "
                f"{json.dumps(temperature)}, and more of another kind would not match them. Give "
                f"that {setting('model')} and {setting('sample_temperature')}, or remove 'samples'."
            )


def check_can_keep(protocol: AnswerProtocol, for_samples: Mapping[str, object]) -> None:
    """Refuse settings that do nothing for kept answers. `for_samples` shape the samples alone."""
    option = setting("keep_answers")
    if protocol.margins:
        raise InputError(
            f"{setting('margins')} come with a new answer's tokens, and {option} asks for no "
            f"answer. Leave out one of them, or use {setting('p_true')}."
        )
    if protocol.temperature:
        raise InputError(
            f"{setting('temperature')} is for new answers, and {option} asks for none. For the "
            f"samples, give {setting('sample_temperature')}."
        )
    if not (protocol.samples or protocol.p_true or protocol.confidence):
        raise InputError(
            f"{option} has no signal to add. Give {setting('samples', 5)}, {setting('p_true')} or "
            f"{setting('confidence', 'percent')}."
        )
    if not protocol.samples and (idle := [name for name, given in for_samples.items() if given]):
        raise InputError(
            f"With {option}, {setting(idle[0])} is only for the samples. Add "
            f"{setting('samples')}, or leave it out."
        )


def _is_an_answer(record: Record) -> bool:
    return bool(logged_answer(record)) and record.answer_status not in WITHHELD


def _identity(record: Record) -> str:
    return json.dumps([record.question, record.context, record.choices, record.answer])


def _purpose_of_samples(record: Record, asking: SamplePrompt) -> str:
    """Name a row's call for samples. The name sets its seed, so new samples repeat no old draw."""
    return f"{SAMPLES} for {fingerprint(asking.history, asking.prompt, record.all_samples)}"


def _is_same_model(first: str, second: str) -> bool:
    """Tell whether two names are the same, but for a provider, a folder or a date."""
    return AROUND_A_NAME.sub("", first.lower()) == AROUND_A_NAME.sub("", second.lower())


def _warn_if_unlike(pairs: Sequence[tuple[Record, Answer]]) -> None:
    """Warn if samples were cut off, or are far longer or shorter than the answers."""
    if not pairs:
        return
    cut_off = sum(sample.truncated for _, sample in pairs)
    answers = median(length_of(logged_answer(record)) for record, _ in pairs)
    samples = median(length_of(sample.text) for _, sample in pairs)
    # One more word on each side keeps a name from being far longer than a surname.
    if max(answers, samples) + 1 > MOST_LENGTH_RATIO * (min(answers, samples) + 1):
        warn(
            f"A typical sample has {count(round(samples), 'word')} and a typical answer "
            f"{round(answers):,}, so they may differ in form alone. Give the prompt that the "
            f"answers came from, with {setting('system')} or {setting('template')}, and choose "
            "another output."
        )
    elif cut_off > MANY_TRUNCATED * len(pairs):
        warn(
            f"{cut_off:,} of {count(len(pairs), 'sample')} ran out of tokens. If they should be "
            f"longer, give {setting('max_tokens')} and choose another output."
        )
