"""The rows that a service scored, as JSON Lines that `fit` can read at any moment.

Each line starts with its id and a label five bytes wide. So feedback finds a row without an index
and changes it in place, and the file never holds a row twice.
"""

import json
import os
import random
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from knowwhen.chat.drawing import CALLS_FIELD
from knowwhen.errors import InputError, check_range, warn
from knowwhen.records.audits import AUDIT
from knowwhen.records.fields import is_blank, parse_label, parse_text, parse_texts
from knowwhen.records.formats.extensions import LINES
from knowwhen.records.limits import LONGEST_ROW, MEGABYTE
from knowwhen.records.record import Row
from knowwhen.serving import DEFAULT_AUDIT_SHARE
from knowwhen.storage.files import check_writable, is_stream

OPENING, LABEL = b'{"id": ', b', "correct": '
LABELS = {True: b"true ", False: b"false", None: b"null "}
FIRST_LINE = re.compile(rb'\{"id": "(?:[^"\\]|\\.)*+", "correct": +\w+ ?, "audit": ')
ALWAYS = ("confidence", "decision", "samples_used", "in_doubt", CALLS_FIELD)
UNLOGGED: Row = {"logged": False}
LONGEST_OPENING = 2**20
SECTOR = 512  # A write within one is all or nothing.


class ScoreLog:
    def __init__(
        self, path: Path, log_fields: str | None = None, audit_share: float = DEFAULT_AUDIT_SHARE
    ) -> None:
        check_range("--audit-share", audit_share, 0, 1)
        check_writable(path)
        if path.suffix.lower() not in LINES or is_stream(path):
            raise InputError(f"--log is {path}, but a log is plain JSON Lines. End it in .jsonl.")
        self.path, self._audit_share = path, audit_share
        named = (log_fields or "").replace(",", " ").split()
        self._fields = None if log_fields is None else {*named, *ALWAYS}
        if self._fields and not self._fields >= {"question", "answer"}:
            warn("--log-fields lacks question or answer, so `fit` cannot learn from the log.")
        path.parent.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(f"{path}.lock", timeout=0)
        try:
            self._lock.acquire()
        except Timeout:
            raise InputError(f"Another service writes {path}. Give each its own --log.") from None
        try:
            with self._opened() as stream:
                self._mend(stream)
        except InputError:
            self._lock.release()
            raise

    def append(self, rows: Sequence[Row], calibrator: str) -> list[Row]:
        """Return each row's `id` and `audit`, once all of them are on disk."""
        now, receipts = datetime.now(UTC).isoformat(timespec="milliseconds"), []
        with self._opened() as stream:
            end = stream.seek(0, os.SEEK_END)
            stream.seek(max(end - 1, 0))
            # Half a row that could not be taken back must not spoil the next.
            lines = bytearray(b"" if stream.read(1) in (b"", b"\n") else b"\n")
            for row in rows:
                name = _new_id() if is_blank(row.get("id")) else parse_text(row["id"])
                is_audited = random.random() < self._audit_share
                own = {AUDIT: is_audited, "time": now, "calibrator": calibrator}
                head, tail = _head(name), self._tail(row, own)
                room = -(end + len(lines) + len(head)) % SECTOR
                label = b" " * room * (room < len(LABELS[None])) + LABELS[label_of(row)]
                if len(head) + len(label) + len(tail) > LONGEST_ROW:
                    warn(f"A row of over {LONGEST_ROW:,} characters is too long to be logged.")
                    receipts.append(UNLOGGED)
                    continue
                lines += head + label + tail.encode(errors="backslashreplace")
                receipts.append({"id": name, AUDIT: is_audited})
            try:
                with memoryview(lines) as left:
                    while len(left):
                        left = left[stream.write(left) :]
                os.fsync(stream.fileno())
            except OSError:
                stream.truncate(end)
                raise
        if not end:
            _sync_folder(self.path.parent)
        return receipts

    def label(self, name: str, correct: bool | None) -> bool:
        """Label the newest row of that id, and tell whether there is one."""
        with self._opened() as stream:
            if (start := _last_line_with(stream, head := _head(name))) is None:
                return False
            stream.seek(start + len(head))
            padded = stream.read(2 * len(LABELS[None]) + 1).partition(b",")[0]
            if padded[-len(LABELS[None]) :] not in LABELS.values():
                raise InputError(f"{self.path} has been rewritten, so it takes no feedback.")
            stream.seek(start + len(head) + len(padded) - len(LABELS[None]))
            stream.write(LABELS[correct])
            os.fsync(stream.fileno())
        return True

    def latest(self, most_bytes: int) -> Iterator[Row]:
        with self.path.open("rb") as stream:
            if (start := stream.seek(0, os.SEEK_END) - most_bytes) > 0:
                stream.seek(start)
                stream.readline()
            else:
                stream.seek(0)
            for line in stream:
                with suppress(ValueError):
                    if line.startswith(OPENING):
                        yield json.loads(line)

    def _tail(self, row: Row, own: Row) -> str:
        rest = {name: cell for name, cell in row.items() if self._keeps(name) and name not in own}
        try:
            parse_texts(rest.get("references"))
        except ValueError:  # Scoring never reads them, but `fit` would refuse the log.
            warn("A record's 'references' are no list of texts, and are not logged.")
            del rest["references"]
        return f", {json.dumps(own | rest, ensure_ascii=False)[1:]}\n"

    def _keeps(self, field: str) -> bool:
        return field not in ("id", "correct") and (self._fields is None or field in self._fields)

    def _opened(self) -> BinaryIO:
        """Opened for each use, so that the file can be moved away while the service runs."""
        return os.fdopen(os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0)

    def _mend(self, stream: BinaryIO) -> None:
        first = stream.read(LONGEST_OPENING)
        if not (size := stream.seek(0, os.SEEK_END)):
            return
        if not FIRST_LINE.match(first):
            raise InputError(f"{self.path} is not a log that `serve` wrote. Name another --log.")
        stream.seek(size - 1)
        if stream.read(1) != b"\n":
            start = _last_line_with(stream, b"") or 0
            stream.seek(start)
            try:
                json.loads(stream.read())
                stream.write(b"\n")
            except ValueError:
                stream.truncate(start)
                warn(f"{self.path} ended in half a row, never acknowledged. It is removed.")


def label_of(row: Mapping[str, object]) -> bool | None:
    try:
        return None if is_blank(label := row.get("correct")) else parse_label(label)
    except ValueError:
        warn("A record's 'correct' is no grade, and is left out. Use true or false.")
        return None


def _sync_folder(folder: Path) -> None:
    """A new file is lost with the power until its name is on disk too."""
    with suppress(OSError):  # Windows cannot open a folder.
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def _new_id() -> str:
    return f"kw-{secrets.token_hex(10)}"


def _head(name: str) -> bytes:
    return OPENING + json.dumps(name).encode() + LABEL


def _last_line_with(stream: BinaryIO, head: bytes) -> int | None:
    """Search backwards, since feedback is mostly on recent rows."""
    wanted, end = b"\n" + head, stream.seek(0, os.SEEK_END)
    while end > 0:
        start = stream.seek(max(end - MEGABYTE, 0))
        block = stream.read(end - start + len(head))
        if (found := block.rfind(wanted)) >= 0:
            return start + found + 1
        if not start and block.startswith(head):
            return 0
        end = start
    return None
