"""The file in which people's verdicts are kept, each as soon as it is given."""

import json
from pathlib import Path

from knowwhen.errors import InputError, warn
from knowwhen.records.record import Record
from knowwhen.storage.fingerprints import fingerprint
from knowwhen.storage.journal import Journal

FORMAT_VERSION = 1


def key_of(record: Record) -> str:
    """Return the key under which the verdict on an answer is kept.

    It depends on the text alone, so a verdict follows its answer when the file is sorted or grows,
    and covers the answer's repeats.
    """
    return fingerprint(record.question, record.context, record.choices, record.answer)


def store_path(output: Path) -> Path:
    """Return the file that keeps the verdicts for an output file."""
    return output.with_name(f"{output.name}.verdicts")


class LabelStore:
    """A journal of people's verdicts.

    Attributes:
        path: The file. It does not exist until the first verdict is saved.
        verdicts: The latest verdict under each key. None marks an answer that was skipped.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._journal = path, Journal(path)
        stored = self._journal.read(self._parse)
        self.verdicts = dict(stored.entries)
        for number in filter(None, [*stored.damaged_lines, stored.torn_line]):
            warn(f"{path}, line {number} is damaged, so its answer may be asked again.")

    def save(self, record: Record, verdict: bool | None) -> None:
        """Append a verdict to the file, and wait until it is on the disk."""
        entry = {"format_version": FORMAT_VERSION, "answer": key_of(record), "correct": verdict}
        self._journal.append(f"\n{json.dumps(entry)}".encode())
        self.verdicts[key_of(record)] = verdict

    def _parse(self, line: bytes) -> tuple[str, bool | None]:
        entry = json.loads(line)
        if entry["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a newer knowwhen. Upgrade knowwhen.")
        return str(entry["answer"]), {True: True, False: False}.get(entry["correct"])
