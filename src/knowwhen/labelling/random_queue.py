"""The queue of `label`: answers in random order, so that any part of them is a fair sample."""

import secrets
from collections.abc import Sequence

from knowwhen.grading.labels import is_doubtful
from knowwhen.labelling.session import Queue, QueueProgress
from knowwhen.labelling.store import VerdictStore, key_of
from knowwhen.records.record import Record
from knowwhen.storage.fingerprints import fingerprint

ENOUGH_TO_FIT = 100


class RandomQueue(Queue):
    """Each distinct answer once, in random order.

    A service's audits go first, and then any answers that the rules were unsure of. Those that
    were skipped in an earlier sitting go last.
    """

    def __init__(self, records: Sequence[Record], store: VerdictStore, seed: int) -> None:
        self._store = store
        self._records = {key_of(record): record for record in records}
        self._audited = {key_of(record) for record in records if record.audit}
        self._doubtful = {key_of(record) for record in records if is_doubtful(record)}
        self._earlier = store.labels()
        self._order, self._is_reshuffled = self._shuffled(seed), False

    def next_record(self) -> Record | None:
        if self._store.is_shared and not self._is_reshuffled:
            # Another run is at work, perhaps with the same seed, and would get the same answers.
            self._order, self._is_reshuffled = self._shuffled(secrets.token_hex()), True
        return next((self._records[key] for key in self._order if self._is_due(key)), None)

    def progress(self) -> QueueProgress:
        labels = [label for key, label in self._store.labels().items() if key in self._records]
        verdicts = [label.correct for label in labels if label.correct is not None]
        total, skipped = len(self._records), len(labels) - len(verdicts)
        sentence = f"{len(verdicts):,} of {total:,} labelled, {sum(verdicts):,} right"
        sentence += f", {skipped:,} skipped." if skipped else "."
        if doubts := sum(map(self._is_due, self._doubtful)):
            sentence += f" Doubtful ones come first: {doubts:,} to go."
        elif not self._doubtful and len(verdicts) < ENOUGH_TO_FIT < total:
            sentence += f" {ENOUGH_TO_FIT} are enough for a start."
        return QueueProgress(sentence, len(verdicts) / max(total, 1))

    def sample_of(self, record: Record) -> str:
        return "doubtful" if key_of(record) in self._doubtful else ""

    def _is_due(self, key: str) -> bool:
        label = self._store.under(key)
        return label is None or (label.is_skip and label == self._earlier.get(key))

    def _shuffled(self, seed: int | str) -> list[str]:
        def rank(key: str) -> tuple[bool, bool, bool, str]:
            is_skipped, is_ordinary = key in self._earlier, key not in self._doubtful
            return is_skipped, key not in self._audited, is_ordinary, fingerprint(seed, key)

        return sorted(filter(self._is_due, self._records), key=rank)
