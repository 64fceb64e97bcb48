"""Warnings about rows that differ from those that a calibrator was fitted on."""

import json
import math
import reprlib
from collections import Counter
from collections.abc import Iterable
from typing import Any

from knowwhen.calibrator.cascade import is_an_answer
from knowwhen.calibrator.groups import value_of
from knowwhen.calibrator.manifest import Manifest
from knowwhen.calibrator.scope import Standing, is_other_model, other_settings
from knowwhen.errors import count, warn
from knowwhen.evidence.signals import describe
from knowwhen.records.fields import is_blank
from knowwhen.records.record import Record

RARE = 0.01
FEWEST_ROWS_TO_COMPARE = 20
SUSPECT_RISE_IN_CERTAINTY = 0.4
# Another model has a warning of its own, and the others leave the kind of answer as it is.
SETTINGS_NOT_COMPARED = frozenset({"model", "seed", "thinking_tokens"})


def settings_seen(records: Iterable[Record]) -> dict[str, list[Any]]:
    """Collect the values of each setting of `generate` that the rows name."""
    seen: dict[str, list[Any]] = {}
    for record in records:
        for name, value in record.generation_settings.items():
            if name not in SETTINGS_NOT_COMPARED and value not in seen.setdefault(name, []):
                seen[name].append(value)
    return seen


def unknown_value(manifest: Manifest, record: Record) -> str | None:
    """Say what becomes of a row whose value of `by` has no calibration of its own."""
    if not manifest.by or (value := value_of(record, manifest.by.column)) in manifest.by.values:
        return None
    column = manifest.by.column
    is_certified_by_value = manifest.guarantee and manifest.guarantee.by_value
    cause = f"the calibrator has seen too few rows whose {column!r} is {reprlib.repr(value)}"
    return (
        f"{cause if value else f'there is no {column!r}'}. Such rows get the pooled confidence"
        f"{', and are abstained on' if is_certified_by_value else ''}. "
        f"{'Fit again with such rows, or check the spelling' if value else 'Give it'}."
    )


def warn_of_doubt(manifest: Manifest, in_doubt: int, rows: int) -> None:
    """Warn that a cascade ran out of samples, if it did."""
    if in_doubt and manifest.cascade:
        fate = "are scored from what they have"
        if manifest.guarantee:
            fate = "are abstained on. The guarantee is for a cascade that gets its samples"
        warn(
            f"The cascade ran out of samples in {in_doubt:,} of {count(rows, 'row')}. Such rows "
            f"are marked 'in_doubt', and {fate}. It may want up to "
            f"{manifest.cascade.most_samples} 'samples' for a row."
        )


class Watch:
    """Notices what is amiss in rows as they are scored, and warns of each thing once."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._rows = self._certain = self._in_doubt = self._unfamiliar = 0
        self._lacking: Counter[str] = Counter()
        self._reported_signals: set[str] = set()
        self._first_row_with: dict[str, str] = {}  # The place of each remark.
        self._unknown_value = ""  # The remark on the first row with such a value.
        self._first_unfamiliar = ""  # The place of the first such row, and how it is so.
        self._other_settings: dict[str, tuple[str, Any]] = {}  # Each one's first place and value.

    def add(self, record: Record, standing: Standing, *, in_doubt: bool = False) -> None:
        manifest = self._manifest
        self._rows += 1
        self._certain += record.likelihood == 1
        self._in_doubt += in_doubt
        if standing.missing_signals and is_an_answer(record):  # A refusal has none to give.
            self._lacking.update(standing.missing_signals)
        remarks = {
            "the calibrator was not fitted on answers of this 'model', so its confidences may not "
            "hold. Fit it on that model's answers.": is_other_model(manifest, record),
            "there is no 'answer' field. Such rows are scored as empty answers.": (
                not record.has_answer
            ),
            "the 'confidence' or 'decision' that is already there is replaced. To keep a column "
            "of your own, rename it; the model's own confidence goes in 'stated_confidence'.": (
                not all(is_blank(record.row.get(name)) for name in ("confidence", "decision"))
            ),
        }
        for remark, applies in remarks.items():
            if applies:
                self._first_row_with.setdefault(remark, record.place)
        if not self._unknown_value and (unknown := unknown_value(manifest, record)):
            self._unknown_value = f"{record.place}: {unknown}"
        if standing.unfamiliar_because:
            self._unfamiliar += 1
            if not self._first_unfamiliar:
                self._first_unfamiliar = f"{record.place}: {standing.unfamiliar_because}"
        for name, value in other_settings(manifest, record).items():
            self._other_settings.setdefault(name, (record.place, value))

    def warn_of_missing_signals(self) -> None:
        """Warn as soon as rows lack a signal more often than in training, once for each signal."""
        guarantee = self._manifest.guarantee
        lacking = [
            name
            for name in self._lacking.keys() - self._reported_signals
            if self._lacks_unusually(name)
        ]
        if not lacking:
            return
        self._reported_signals.update(lacking)
        most = max(self._lacking[name] for name in lacking)
        sentences = [
            f"The calibrator relies on signals that are missing here: {describe(sorted(lacking))} "
            f"(in up to {most:,} of {count(self._rows, 'row')} so far). Those rows are scored from "
            "what they have."
        ]
        if "context" in lacking:
            sentences.append("Without passages, an unfaithful answer can score high.")
        if guarantee and guarantee.missing is None and guarantee.is_certified:
            sentences.append("The guarantee does not cover them.")
        elif self._manifest.is_certified:
            sentences.append(
                "They are abstained on, unless a threshold is certified for such rows."
            )
        warn(" ".join([*sentences, "Supply the signals, or fit without them."]))

    def warn(self) -> None:
        """Warn of all that was noticed, at the end of a run of rows."""
        manifest = self._manifest
        for remark, place in self._first_row_with.items():
            warn(f"{place}: {remark}")
        if self._unknown_value:
            warn(self._unknown_value)
        self._warn_of_settings()
        warn_of_doubt(manifest, self._in_doubt, self._rows)
        self.warn_of_missing_signals()
        if self._unfamiliar > RARE * self._rows:
            fate = " and are abstained on" if manifest.decides else ""
            warn(
                f"{self._first_unfamiliar}. Rows that are unlike any in training get a low "
                f"confidence{fate}: {self._unfamiliar:,} of {self._rows:,}. If they are sound, "
                "fit again with such rows."
            )
        if "likelihood" in manifest.signals and self._rows >= FEWEST_ROWS_TO_COMPARE:
            share = self._certain / self._rows
            if share > manifest.certain_share + SUSPECT_RISE_IN_CERTAINTY:
                warn(
                    f"{share:.0%} of these rows have a likelihood of exactly 1, against "
                    f"{manifest.certain_share:.0%} in training. If those are placeholders, the "
                    "confidences are too high: set their log-probabilities to null."
                )

    def _warn_of_settings(self) -> None:
        if not self._other_settings:
            return
        first_place, _ = next(iter(self._other_settings.values()))
        fitted = self._manifest.generation_settings
        differences = "; ".join(
            f"{name} is {json.dumps(value)}, not {' or '.join(map(json.dumps, fitted[name]))}"
            for name, (_, value) in self._other_settings.items()
        )
        warn(
            f"{first_place}: answers were generated with other settings than the calibrator was "
            f"fitted on ({differences}), so its confidences may not hold. Use the same settings, "
            "or fit again."
        )

    def _lacks_unusually(self, signal: str) -> bool:
        """As many rows may lack a signal as did in training, give or take chance."""
        usual = 1 - self._manifest.signals[signal]
        chance = usual if usual < RARE else 2 * math.sqrt(usual * (1 - usual) / self._rows)
        return self._lacking[signal] > (usual + chance) * self._rows
