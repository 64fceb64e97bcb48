"""The file that holds every finished call of a run: its settings, then one line for each event."""

import json
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from knowwhen.errors import InputError, count, setting, warn
from knowwhen.models.interface import Reply
from knowwhen.models.specs import no_chat_setting
from knowwhen.storage import journal
from knowwhen.storage.files import write_whole

FORMAT_VERSION = 1
FORMAT_KEY = "knowwhen_journal"
SYNC_SECONDS = 1.0
# Signals that take calls of their own, which a later run can add.
MAY_CHANGE = frozenset({"confidence", "samples", "p_true"})
# These bear on the samples alone, so they bind a run only once it has drawn some.
OF_SAMPLES = frozenset({"sample_temperature"})
OF_SAMPLES_OF_KEPT_ANSWERS = OF_SAMPLES | {"template", "shots", "examples"}
OF_SAMPLES_OF_KEPT_ANSWERS |= {"cot", "stop", "max_tokens"}


@dataclass(frozen=True, slots=True)
class Call:
    """A finished call. Its fields, and those of its reply, are the journal's format."""

    row: str  # The key of the row that it was made for.
    purpose: str
    reply: Reply
    room: int | None = None  # The token budget for thinking. None: it was not known to think.


@dataclass(frozen=True, slots=True)
class _RowFailed:
    failed_row: str


@dataclass(frozen=True, slots=True)
class _OutputWritten:
    wrote_output: bool


RunEvent = Call | _RowFailed | _OutputWritten
EVENTS: TypeAdapter[RunEvent] = TypeAdapter(RunEvent)


class RunJournal:
    """The calls of this run and of earlier ones. Nothing on disk changes until one is added."""

    def __init__(self, path: Path, settings: Mapping[str, Any], address: str) -> None:
        self.path = path
        self.calls: dict[str, list[Call]] = defaultdict(list)
        self.failed_rows: set[str] = set()
        self.wrote_output = False
        self._settings, self._address = json.loads(json.dumps(settings)), address
        self._file = journal.Journal(path, sync_seconds=SYNC_SECONDS)
        self._has_header = self._is_open = False
        self._lock = threading.Lock()

    def read(self) -> None:
        """Take in what earlier runs left, and refuse calls that were made with other settings."""
        if (header := self._read_header()) is None:
            return
        contents = self._file.read(EVENTS.validate_json, skip=1)
        for event in contents.entries:
            self._note(event)
        if damaged := len(contents.damaged_lines):
            warn(f"{self.path} has {count(damaged, 'damaged line')}. What was lost is asked again.")
        self._has_header = True
        if self.calls:
            self._compare(header)
        elif header["settings"] != self._settings:  # Nothing was paid for, so start afresh.
            self._has_header, self.failed_rows = False, set()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Read the journal, and keep other runs out of it while events are added."""
        self._file.lock(
            self.path.with_name(f".{self.path.name}.lock"),
            f"Another run is writing {self.path}. Let it finish, or choose another output.",
        )
        try:
            self.read()
            self._is_open = True
            yield
        finally:
            with self._lock:
                self._is_open = False
                self._file.unlock()

    def add_failure(self, row: str) -> None:
        if row not in self.failed_rows:
            self.add(_RowFailed(row))

    def add_output(self) -> None:
        """Note that the output file is this run's, so that a partial result may replace it."""
        if not self.wrote_output:
            self.add(_OutputWritten(wrote_output=True))

    def add(self, event: RunEvent) -> None:
        """Append an event. Any thread may call this."""
        line = EVENTS.dump_json(event, exclude_defaults=True) + b"\n"
        with self._lock:
            if not self._is_open:  # A call that outlasted an interrupted run.
                return
            if not self._has_header:
                self._write_header()
            self._file.remove_torn_line()
            self._file.append(line)
            self._note(event)

    def _write_header(self) -> None:
        """Start the file with this run's settings. The calls that it holds stay."""
        header = {FORMAT_KEY: FORMAT_VERSION, "settings": self._settings, "at": self._address}
        events = self.path.read_bytes().partition(b"\n")[2] if self.calls else b""
        write_whole(self.path, f"{json.dumps(header)}\n".encode() + events)
        self._has_header = True

    def _note(self, event: RunEvent) -> None:
        if isinstance(event, Call):
            self.calls[event.row].append(event)
        elif isinstance(event, _RowFailed):
            self.failed_rows.add(event.failed_row)
        else:
            self.wrote_output = True

    def _read_header(self) -> dict[str, Any] | None:
        """Return the first line's content, or None if the journal has not been started."""
        if not self.path.exists():
            return None
        with self.path.open("rb") as stream:
            line = stream.readline()
        if not line.strip():
            return None
        try:
            header: dict[str, Any] = json.loads(line)
            is_newer = header[FORMAT_KEY] > FORMAT_VERSION
            is_valid = is_newer or (isinstance(header["settings"], dict) and "at" in header)
        except (ValueError, KeyError, TypeError):
            is_valid = False
        if not is_valid:
            raise InputError(
                f"{self.path}, row 1: this is not the start of a journal. Move the file away, or "
                "choose another output."
            )
        if is_newer:
            raise InputError(f"{self.path} was written by a newer knowwhen. Upgrade to resume it.")
        return header

    def _compare(self, header: Mapping[str, Any]) -> None:
        """Refuse settings that differ from the header's, and warn of another address."""
        before, now = header["settings"], self._settings
        changed = [name for name in now | before if before.get(name) != now.get(name)]
        free = MAY_CHANGE
        purposes = (call.purpose for calls in self.calls.values() for call in calls)
        if not now.get("samples") or not any(name.startswith("samples") for name in purposes):
            of_samples = OF_SAMPLES_OF_KEPT_ANSWERS if now.get("keep_answers") else OF_SAMPLES
            free |= of_samples
            if now.get("samples") and of_samples.intersection(changed):
                self._has_header = False  # The first samples settle how they are drawn.
        refused = ["keep_answers"] if "keep_answers" in changed else changed
        differences = "; ".join(
            _difference(name, before.get(name), now.get(name))
            for name in refused
            if name not in free
        )
        if differences:
            raise InputError(
                f"{self.path} holds a run with other settings: {differences}. Resume with the same "
                "settings, choose another output, or delete the journal to start again."
            )
        if header["at"] != self._address:
            warn(
                f"This run began at {header['at']} and goes on at {self._address}. Make sure that "
                "both serve the same model."
            )


def _difference(name: str, before: object, now: object) -> str:
    """Say how a setting has changed since the journal was started."""
    if name == "local":
        return "it used a local model" if before else "it used an endpoint"
    if name == "chat":
        return f"{no_chat_setting()} was {'not given' if before else 'given'}"
    option = setting(name, flag="--param" if name == "params" else None)
    if isinstance(before, bool) or isinstance(now, bool):
        return f"{option} was {'given' if before is True else 'not given'}"
    if name in ("template", "examples", "system") and before and now:
        return f"{option} had other content"
    old, new = ("not given" if value is None else json.dumps(value) for value in (before, now))
    return f"{option} was {old} and is now {new}"
