"""The rows that a service scored, as JSON Lines that `fit` can read at any moment.

Each line starts with its id and a label five bytes wide, and that of an escalated chat has a
second. So feedback finds a row without an index and changes it in place, and the file never holds
a row twice.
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

from knowwhen.chat.collecting import SAMPLE_CALLS
from knowwhen.chat.usage import ACTION, USAGE
from knowwhen.errors import InputError, check_range, warn
from knowwhen.records.fields import is_blank, parse_answers, parse_label, parse_text
from knowwhen.records.formats.extensions import LINES
from knowwhen.records.limits import LONGEST_ROW, MEGABYTE
from knowwhen.records.record import AUDIT, FALLBACK_CORRECT, SCORE_FIELDS, Row
from knowwhen.records.service_logs import is_service_log
from knowwhen.serving import DEFAULT_AUDIT_SHARE
from knowwhen.storage.files import check_writable, is_stream
from knowwhen.storage.journal import Journal
from knowwhen.storage.locks import is_live_log, log_lock

OPENING, LABEL = b'{"id": ', b', "correct": '
LABELS = {True: b"true ", False: b"false", None: b"null "}
FALLBACK_LABEL = f', "{FALLBACK_CORRECT}": '.encode()
LABEL_WIDTH = 5
# What follows the head of a line. Spaces may pad a label into the next sector.
SLOTS = re.compile(rb" *(true |false|null )(?:%b *(true |false|null ))?," % FALLBACK_LABEL)
NEW_ID = re.compile("kw-[0-9a-f]{20}")
ALWAYS_LOGGED = SCORE_FIELDS | {SAMPLE_CALLS, ACTION, USAGE}
UNLOGGED: Row = {"logged": False}
SECTOR = 512  # A write within one is all or nothing.


class ScoreLog:
    """A log that one service appends to, and whose rows it labels when feedback comes."""

    def __init__(
        self, path: Path, log_fields: str | None = None, audit_share: float = DEFAULT_AUDIT_SHARE
    ) -> None:
        check_range("--audit-share", audit_share, 0, 1)
        busy = f"Another service writes {path}. Give each its own --log."
        if is_live_log(path):
            raise InputError(busy)
        check_writable(path)
        if path.suffix.lower() not in LINES or is_stream(path):
            raise InputError(f"--log is {path}, but a log is plain JSON Lines. End it in .jsonl.")
        self.path, self._audit_share = path, audit_share
        named = (log_fields or "").replace(",", " ").split()
        self._fields = None if log_fields is None else {*named, *ALWAYS_LOGGED}
        if self._fields and not self._fields >= {"question", "answer"}:
            warn("--log-fields lacks question or answer, so `fit` cannot learn from the log.")
        self._journal = Journal(path, permissions=0o600)
        self._journal.lock(log_lock(path), busy)
        with self._journal.open() as stream:
            is_empty = not stream.read(1)
        if not is_empty and not is_service_log(path):
            self._journal.unlock()
            raise InputError(f"{path} is not a log that `serve` wrote. Name another --log.")
        if self._journal.remove_torn_line():
            warn(f"{path} ended in half a row, never acknowledged. It is removed.")

    def append(self, rows: Sequence[Row], calibrator: str) -> list[Row]:
        """Log scored rows, and return each one's `id` and `audit` once all are on disk."""
        now, receipts = datetime.now(UTC).isoformat(timespec="milliseconds"), []
        with self._journal.appending() as (size, lines):
            for row in rows:
                given_id = row.get("id")
                row_id = (
                    f"kw-{secrets.token_hex(10)}" if is_blank(given_id) else parse_text(given_id)
                )
                is_audited = random.random() < self._audit_share
                start = size + len(lines)
                head = _with_label(_head(row_id), label_of(row), start)
                if row.get(ACTION) == "escalated":
                    head = _with_label(head + FALLBACK_LABEL, None, start)
                    row = {name: cell for name, cell in row.items() if name != FALLBACK_CORRECT}
                tail = self._tail(row, {AUDIT: is_audited, "time": now, "calibrator": calibrator})
                if len(head) + len(tail) > LONGEST_ROW:
                    warn(f"A row of over {LONGEST_ROW:,} characters is too long to be logged.")
                    receipts.append(UNLOGGED)
                else:
                    lines.extend(head + tail.encode(errors="backslashreplace"))
                    receipts.append({"id": row_id, AUDIT: is_audited})
        return receipts

    def label(self, row_id: str, correct: bool | None, *, of_fallback: bool = False) -> int:
        """Label the newest row with that id. Return 0, 1, or 2 if several have it."""
        with self._journal.open() as stream:
            head = _head(row_id)
            if (start := _last_line_with(stream, head, stream.seek(0, os.SEEK_END))) is None:
                return 0
            stream.seek(start + len(head))
            if not (slots := SLOTS.match(stream.read(SECTOR))):
                raise InputError(f"{self.path} has been rewritten, so it takes no feedback.")
            if (place := slots.start(1 + of_fallback)) < 0:
                return 0
            stream.seek(start + len(head) + place)
            stream.write(LABELS[correct])
            stream.flush()
            os.fsync(stream.fileno())
            if NEW_ID.fullmatch(row_id):  # No other row has it, so the rest need not be read.
                return 1
            return 1 + (_last_line_with(stream, head, max(start - 1, 0)) is not None)

    def latest(self, most_bytes: int) -> Iterator[Row]:
        """Yield the whole rows among the log's last bytes, oldest first."""
        with self.path.open("rb") as stream:
            if stream.seek(max(self.path.stat().st_size - most_bytes, 0)):
                stream.readline()  # It may begin in the middle of a row.
            for line in stream:
                with suppress(ValueError):
                    if line.startswith(OPENING):
                        yield json.loads(line)

    def _tail(self, row: Row, added: Row) -> str:
        """Return the rest of a line after its label: the log's added fields, then the row's."""
        rest = {name: cell for name, cell in row.items() if self._keeps(name) and name not in added}
        try:
            parse_answers(rest.get("references"))
        except ValueError:  # Scoring never reads them, but `fit` would refuse the log.
            warn("A record's 'references' are no list of texts, and are not logged.")
            del rest["references"]
        return f", {json.dumps(added | rest, ensure_ascii=False)[1:]}\n"

    def _keeps(self, field: str) -> bool:
        return field not in ("id", "correct") and (self._fields is None or field in self._fields)


def label_of(row: Mapping[str, object]) -> bool | None:
    """Return the label that a client sent with a row, if that is a grade."""
    try:
        return None if is_blank(label := row.get("correct")) else parse_label(label)
    except ValueError:
        warn("A record's 'correct' is no grade, and is left out. Use true or false.")
        return None


def _head(row_id: str) -> bytes:
    """Return the start of a line, up to its label."""
    return OPENING + json.dumps(row_id).encode() + LABEL


def _with_label(opening: bytes, label: bool | None, line_start: int) -> bytes:
    """Add a label to the opening of a line, padded so that it lies within one sector."""
    left_in_sector = -(line_start + len(opening)) % SECTOR
    return opening + b" " * (left_in_sector if left_in_sector < LABEL_WIDTH else 0) + LABELS[label]


def _last_line_with(stream: BinaryIO, head: bytes, end: int) -> int | None:
    """Find the last line that starts with `head`, back from `end`, as most feedback is recent."""
    wanted = b"\n" + head
    while end > 0:
        start = stream.seek(max(end - MEGABYTE, 0))
        block = stream.read(end - start + len(head))
        if (found := block.rfind(wanted)) >= 0:
            return start + found + 1
        if not start and block.startswith(head):
            return 0
        end = start
    return None
