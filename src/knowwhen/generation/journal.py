"""The file that holds every finished call of a run: its settings, then one line for each event."""

import json
import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from knowwhen.errors import InputError, count, flag_name, warn
from knowwhen.models.interface import Reply
from knowwhen.storage.files import write_whole

FORMAT_VERSION = 1
FORMAT_KEY = "knowwhen_journal"
SYNC_SECONDS = 1.0
FLAGS = {"chat": "--no-chat", "params": "--param"}
# Signals that take calls of their own, which a later run can add.
MAY_CHANGE = frozenset({"confidence", "samples", "p_true"})


@dataclass(frozen=True, slots=True)
class Call:
    row: str
    purpose: str
    reply: Reply
    room: int | None = None  # The tokens given for thinking. None: it was not known to think.


@dataclass(frozen=True, slots=True)
class _Failed:
    failed_row: str


@dataclass(frozen=True, slots=True)
class _Written:
    wrote_output: bool


Event = Call | _Failed | _Written
EVENTS: TypeAdapter[Event] = TypeAdapter(Event)


class Journal:
    """Reads what earlier runs left. It changes nothing on disk until it is `writing`."""

    def __init__(self, path: Path, settings: Mapping[str, Any], address: str) -> None:
        self.path = path
        self.calls: dict[str, list[Call]] = defaultdict(list)
        self.failed_rows: set[str] = set()
        self.wrote_output = False
        self._settings, self._address = json.loads(json.dumps(settings)), address
        self._whole_bytes = 0  # Up to the end of the last whole line.
        self._file: BinaryIO | None = None
        self._open = False
        self._lock = threading.Lock()
        self._synced = 0.0

    def read(self) -> None:
        if not self.path.exists():
            return
        with self.path.open("rb") as stream:
            first = stream.readline()
            if not first.strip():
                return
            header, self._whole_bytes, damaged = self._header(first), len(first), 0
            for line in stream:
                if line.endswith(b"\n"):  # A kill can cut the last line short.
                    self._whole_bytes += len(line)
                    try:
                        self._note(EVENTS.validate_json(line))
                    except ValidationError:
                        damaged += 1
        if damaged:
            warn(f"{self.path} has {count(damaged, 'damaged line')}. What was lost is asked again.")
        if self.calls:
            self._compare(header)
        elif header["settings"] != self._settings:  # Nothing was paid for, so start afresh.
            self._whole_bytes, self.failed_rows = 0, set()

    @contextmanager
    def writing(self) -> Iterator[None]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path.with_name(f".{self.path.name}.lock"), timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"Another run is writing {self.path}. Let it finish, or choose another output."
            ) from None
        try:
            self.read()
            self._open = True
            yield
        finally:
            with self._lock:
                self._open = False
                if self._file:
                    # On a full disk this fails as the last write did, which has been raised.
                    with suppress(OSError), self._file:
                        os.fsync(self._file.fileno())
            with suppress(OSError):  # Windows keeps an open file, and removes it on release.
                Path(lock.lock_file).unlink()
            lock.release()

    def add_call(self, call: Call) -> None:
        self._add(call)

    def add_failure(self, row: str) -> None:
        if row not in self.failed_rows:
            self._add(_Failed(row))

    def add_output(self) -> None:
        if not self.wrote_output:
            self._add(_Written(wrote_output=True))

    def _add(self, event: Event) -> None:
        line = EVENTS.dump_json(event, exclude_defaults=True) + b"\n"
        with self._lock:
            if not self._open:  # A call that outlasted an interrupted run.
                return
            try:
                self._append(line)
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(self.path)) from None
            self._note(event)

    def _append(self, line: bytes) -> None:
        self._file = self._file or self._start_file()
        self._file.write(line)
        self._file.flush()
        if time.monotonic() - self._synced > SYNC_SECONDS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def _start_file(self) -> BinaryIO:
        if self._whole_bytes:
            os.truncate(self.path, self._whole_bytes)
        else:
            header = {FORMAT_KEY: FORMAT_VERSION, "settings": self._settings, "at": self._address}
            write_whole(self.path, f"{json.dumps(header)}\n".encode())
        return self.path.open("ab")

    def _note(self, event: Event) -> None:
        if isinstance(event, Call):
            self.calls[event.row].append(event)
        elif isinstance(event, _Failed):
            self.failed_rows.add(event.failed_row)
        else:
            self.wrote_output = True

    def _header(self, line: bytes) -> dict[str, Any]:
        try:
            header: dict[str, Any] = json.loads(line)
            is_newer = header[FORMAT_KEY] > FORMAT_VERSION
            is_whole = is_newer or (isinstance(header["settings"], dict) and "at" in header)
        except (ValueError, KeyError, TypeError):
            is_whole = False
        if not is_whole:
            raise InputError(
                f"{self.path}, row 1: this is not the start of a journal. Move the file away, or "
                "choose another output."
            )
        if is_newer:
            raise InputError(f"{self.path} was written by a newer knowwhen. Upgrade to resume it.")
        return header

    def _compare(self, header: Mapping[str, Any]) -> None:
        before, now = header["settings"], self._settings
        fixed = (name for name in now | before if name not in MAY_CHANGE)
        if changed := [name for name in fixed if before.get(name) != now.get(name)]:
            differences = "; ".join(
                _difference(name, before.get(name), now.get(name)) for name in changed
            )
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
    flag = FLAGS.get(name, flag_name(name))
    if name == "local":
        return "it used a local model" if before else "it used an endpoint"
    if isinstance(before, bool) or isinstance(now, bool):
        return f"{flag} was {'given' if before is (name != 'chat') else 'not given'}"
    if name in ("template", "examples", "system") and before and now:
        return f"{flag} had other content"
    shown = ["not given" if value is None else json.dumps(value) for value in (before, now)]
    return f"{flag} was {shown[0]} and is now {shown[1]}"
