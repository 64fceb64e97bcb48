"""The `.verdicts` file, in which people's verdicts are kept, each as soon as it is given.

It is a journal of JSON lines, which several runs may append to at once. A line of version 2 either
gives a label and has an `id`, or `withdraws` the label of that id. A line of version 1 has no id,
and replaces the earlier line on its answer.
"""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from filelock import FileLock

from knowwhen.errors import InputError, warn
from knowwhen.records.fields import Span, parse_spans
from knowwhen.records.record import Record
from knowwhen.storage.fingerprints import fingerprint
from knowwhen.storage.journal import Journal

FORMAT_VERSION = 2


@dataclass(frozen=True, slots=True)
class Label:
    """What a person said of one answer."""

    id: str
    correct: bool | None  # None: the person skipped the answer.
    note: str = ""
    labeller: str = ""
    sample: str = ""  # Why the answer was asked about, if it was not drawn at random.
    wrong_spans: tuple[Span, ...] = ()  # The sentences that the person marked.

    @property
    def is_skip(self) -> bool:
        return self.correct is None


def key_of(record: Record) -> str:
    """Return the key under which the verdict on an answer is kept.

    It depends on the text alone, so a verdict follows its answer when the file is sorted or grows,
    and covers the answer's repeats.
    """
    actions = [list(map(str, acts)) for acts in (record.tool_calls, record.steps) if acts]
    return fingerprint(record.question, record.context, record.choices, record.answer, *actions)


def store_path(output: Path) -> Path:
    """Return the file that keeps the verdicts for an output."""
    return output.with_name(f"{output.name}.verdicts")


class VerdictStore:
    """People's verdicts on answers.

    Of several verdicts on one answer the first stands, so that no run can hide another's label or
    change one that a guarantee has counted. The later ones stay in the file.

    Attributes:
        path: The file. It does not exist until the first label is added.
        is_shared: Whether another run has added to the file since this one opened it.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.is_shared = path, False
        self._journal = Journal(path)
        self._lock = FileLock(path.with_name(f".{path.name}.lock"))
        self._labels: dict[str, dict[str, Label]] = {}  # By the answer's key, and then by id.
        self._added: dict[str, list[str]] = {}  # The ids that this run added, by the answer's key.
        self._size = 0
        for number in self._read():
            warn(f"{path}, line {number} is damaged, so its answer may be asked again.")

    def get(self, record: Record) -> Label | None:
        """Return the verdict that stands on an answer, or else its last skip, or else None."""
        found = self.under(key_of(record))
        if found is None and (record.tool_calls or record.steps) and record.answer:
            # Verdicts that were given before records had actions are kept under the text alone.
            return self.under(key_of(replace(record, tool_calls=(), steps=())))
        return found

    def under(self, key: str) -> Label | None:
        """Do as `get`, for a caller that keeps the `key_of` each of many records."""
        labels = self.history(key)
        verdicts = (label for label in labels if not label.is_skip)
        return next(verdicts, labels[-1] if labels else None)

    def history(self, key: str) -> list[Label]:
        """Return every label on an answer that was not withdrawn, oldest first."""
        return list(self._labels.get(key, {}).values())

    def keys(self) -> list[str]:
        """Return the key of every answer that has a verdict or a skip."""
        return [key for key, labels in self._labels.items() if labels]

    def labels(self) -> dict[str, Label]:
        """Return what `get` would, for every answer that has a verdict or a skip, by its key."""
        return {key: label for key in self._labels if (label := self.under(key))}

    def add(
        self,
        record: Record,
        correct: bool | None,
        note: str = "",
        labeller: str = "",
        sample: str = "",
        wrong_spans: tuple[Span, ...] = (),
    ) -> Label:
        """Save a verdict, or a skip if `correct` is None, and wait until it is on the disk."""
        key = key_of(record)
        label = Label(uuid.uuid4().hex[:12], correct, note, labeller, sample, wrong_spans)
        given = {name: value for name, value in asdict(label).items() if value not in ("", ())}
        self._append(key, given)
        self._added.setdefault(key, []).append(label.id)
        return label

    def withdraw(self, record: Record) -> None:
        """Take back the last label that this run gave an answer. Other runs' labels stay."""
        key = key_of(record)
        if added := self._added.get(key):
            self._append(key, {"withdraws": added[-1]})
            added.pop()

    def refresh(self) -> None:
        """Take in what other runs have added."""
        if self._size_on_disk() > self._size:
            self.is_shared = True
            self._read()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Bring the store up to date, and keep other runs from writing until the block ends."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._lock:
            self.refresh()
            yield

    def _append(self, key: str, fields: dict[str, object]) -> None:
        line = json.dumps({"format_version": FORMAT_VERSION, "answer": key, **fields}).encode()
        with self.locked():
            self._journal.append(b"\n" + line)
            self._size = self._size_on_disk()
            self._take_in(line)

    def _read(self) -> list[int]:
        """Take in the whole file, and return the numbers of its damaged lines."""
        self._size, self._labels = self._size_on_disk(), {}
        contents = self._journal.read(self._take_in)
        return [*contents.damaged_lines, *filter(None, [contents.torn_line])]

    def _take_in(self, line: bytes) -> None:
        entry = json.loads(line)
        if entry["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a newer knowwhen. Upgrade knowwhen.")
        labels = self._labels.setdefault(str(entry["answer"]), {})
        if "withdraws" in entry:
            labels.pop(entry["withdraws"], None)
            return
        texts = {name: str(entry.get(name, "")) for name in ("id", "note", "labeller", "sample")}
        correct = {True: True, False: False}.get(entry["correct"])
        label = Label(
            correct=correct, wrong_spans=parse_spans(entry.get("wrong_spans", [])), **texts
        )
        labels[label.id] = label

    def _size_on_disk(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0
