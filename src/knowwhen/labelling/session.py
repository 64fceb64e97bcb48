"""One person's sitting: a queue chooses the answers, and a store keeps the verdicts."""

from dataclasses import dataclass
from typing import Protocol

from knowwhen.labelling.store import VerdictStore
from knowwhen.records.fields import Span
from knowwhen.records.record import Record


@dataclass(frozen=True, slots=True)
class QueueProgress:
    """How far the work is: a short sentence for the person, and a share from 0 to 1."""

    sentence: str
    share: float


class Queue(Protocol):
    """The answers that want a verdict.

    A queue works everything out afresh from the store, which an undo or another run may have
    changed. A class that inherits from this one gets the defaults.
    """

    skip_warning: str = ""  # What a person must know before skipping an answer.

    def next_record(self) -> Record | None:
        """Return the answer to ask about, or None when there is none left."""

    def progress(self) -> QueueProgress:
        """Say how far the work is, in words that give no answer's confidence away."""

    def sample_of(self, record: Record) -> str:
        """Say why an answer is asked about, for the store, unless it was drawn at random."""
        return ""


class Session:
    """A sitting that the terminal or the page leads a person through.

    Attributes:
        current: The answer that the person is asked about, or None when there is none left.
    """

    def __init__(self, store: VerdictStore, queue: Queue) -> None:
        self.store, self.queue = store, queue
        self._done: list[Record] = []
        self.current = queue.next_record()

    @property
    def can_undo(self) -> bool:
        return bool(self._done)

    def mark(
        self,
        correct: bool | None,
        note: str = "",
        labeller: str = "",
        wrong_spans: tuple[Span, ...] = (),
    ) -> None:
        """Save a verdict on the current answer, and move on. None skips the answer."""
        if (record := self.current) is None:
            return
        sample = self.queue.sample_of(record)
        self.store.add(record, correct, note.strip(), labeller.strip(), sample, wrong_spans)
        self._done.append(record)
        self.current = self.queue.next_record()

    def undo(self) -> bool:
        """Take back this sitting's last verdict or skip, and tell whether there was one."""
        if not self._done:
            return False
        self.store.withdraw(self._done[-1])
        self.current = self._done.pop()
        return True
