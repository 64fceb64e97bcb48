"""Trials: a trial fits one method with one seed, notes its cost, and scores the test rows."""

import hashlib
import logging
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel

from knowwhen.calibrator.pipeline import Pipeline
from knowwhen.errors import warn
from knowwhen.methods.apricot.training import Apricot
from knowwhen.methods.dataset import Dataset
from knowwhen.methods.method import Method
from knowwhen.methods.raw_signals import was_asked_how_sure
from knowwhen.methods.stacked.training import Stacked
from knowwhen.records.record import LABEL_FIELDS, Record
from knowwhen.stats.splits import Folds
from knowwhen.storage.checkpoints import Checkpoints
from knowwhen.storage.files import StrPath
from knowwhen.storage.fingerprints import fingerprint
from knowwhen.version import __version__

MeteredResult = TypeVar("MeteredResult")


class EnergyMeter:
    """Measures the energy of jobs. After one failure it warns, and measures no more."""

    def __init__(self) -> None:
        self._works = find_spec("codecarbon") is not None

    def measure(
        self, work: Callable[[], MeteredResult]
    ) -> tuple[MeteredResult, float, float | None]:
        """Do the work, and return its result, its seconds, and its kilowatt-hours if known."""
        tracker = self._attempt(_started_tracker)
        started = time.perf_counter()
        try:
            result, seconds = work(), time.perf_counter() - started
        finally:
            energy = self._attempt(lambda: _energy_on_stopping(tracker))
        return result, seconds, energy

    def _attempt(self, step: Callable[[], MeteredResult]) -> MeteredResult | None:
        try:
            return step() if self._works else None
        except Exception as error:  # It reads hardware in many ways, and none may cost a fit.
            self._works = False
            warn(f"CodeCarbon failed ({error}), so energy is not measured.")
            return None


def _started_tracker() -> Any:
    import codecarbon

    logging.getLogger("codecarbon").setLevel(logging.CRITICAL)
    is_recent = hasattr(codecarbon, "OutputMethod")
    no_files: dict[str, Any] = {"output_methods": []} if is_recent else {"save_to_file": False}
    # The offline tracker looks up no location. The country sets only emissions, which go unused.
    tracker = codecarbon.OfflineEmissionsTracker(
        **no_files,
        country_iso_code="USA",
        emissions_endpoint=None,
        tracking_mode="process",
        log_level="critical",
    )
    tracker.start()
    return tracker


def _energy_on_stopping(tracker: Any) -> float:
    tracker.stop()
    return float(tracker.final_emissions_data.energy_consumed)


class TrialResult(BaseModel, frozen=True):
    """A trial's confidences in the test rows, and what it cost. Checkpoints hold it as JSON."""

    confidences: list[float]
    seconds: float
    energy_kwh: float | None
    extra_llm_calls: float


class Bench:
    """Runs trials on one set of test rows, whose labels it never shows to a method.

    Finished trials are kept, and reused. One that was cut short starts again from the beginning, so
    that its time and energy are those of a whole fit.
    """

    def __init__(self, test: Sequence[Record], checkpoints: StrPath | None) -> None:
        self._test = [_without_labels(record) for record in test]
        self._checkpoints, self._meter = Checkpoints(checkpoints), EnergyMeter()
        self._done: dict[str, TrialResult] = {}

    def trial(self, title: str, method: Method, data: Dataset, seed: int) -> TrialResult:
        """Run a trial, or reuse an earlier one. `title` names it in the progress messages."""
        if isinstance(method, Apricot):
            method = replace(method, plan=replace(method.plan, keeps_steps=False))
        name = f"trial-{self._key(method, data, seed)}.json"
        trial = self._done.get(name)
        trial = trial or self._checkpoints.load(name, TrialResult.model_validate_json)
        if method.is_random:
            verb = "Reusing the earlier fit of" if trial else "Fitting"
            print(f"{verb} {title}, seed {seed}", file=sys.stderr)
        if trial is None:
            trial = self._run(method, data, seed)
            if method.is_random:
                self._checkpoints.write(name, trial.model_dump_json().encode())
        return self._done.setdefault(name, trial)

    def _run(self, method: Method, data: Dataset, seed: int) -> TrialResult:
        rng = np.random.default_rng(seed)
        folds = Folds.draw(data.groups, data.correct, data.from_validation, rng)
        # A copy opens its models anew, so that no seed profits from another's work.
        fitted, seconds, energy = self._meter.measure(
            lambda: replace(method).fit(data, folds, seed)
        )
        return TrialResult(
            confidences=Pipeline(fitted.scorer).confidences(self._test, "test").tolist(),
            seconds=seconds,
            energy_kwh=energy,
            extra_llm_calls=_extra_calls(fitted.scorer.signals, self._test),
        )

    def _key(self, method: Method, data: Dataset, seed: int) -> str:
        """Hash all that a trial depends on. Stored checkpoints are named by this."""
        rows = hashlib.sha256()
        for record in (*data.records, *self._test):
            rows.update(ascii(record.row).encode())
        stack = method if isinstance(method, Stacked) else Stacked(name=method.name)
        settings: list[object] = [method.name, stack.features]
        settings += map(_identity, (stack.model_names.encoder, stack.model_names.entailment))
        if isinstance(method, Apricot):
            recipe = method.plan.recipe
            settings += [recipe.model_dump(), method.plan.trials, method.plan.device]
            settings += map(_identity, (recipe.backbone, recipe.cluster_encoder))
        split = data.groups.tolist(), data.from_validation.tolist()
        return fingerprint(__version__, *settings, rows.hexdigest(), *split, seed)


def _identity(model: str | None) -> object:
    """Return what identifies a model: its name, or the sizes and times of its folder's files."""
    if model is None or not (folder := Path(model).expanduser()).is_dir():
        return model
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files]


def _without_labels(record: Record) -> Record:
    row = {name: cell for name, cell in record.row.items() if name not in LABEL_FIELDS}
    return replace(record, correct=None, references=(), row=row)


def _extra_calls(signals: Sequence[str], records: Sequence[Record]) -> float:
    """Count a call for each sample and each request for a confidence that the method relies on."""
    samples = sum(len(record.samples) for record in records) if "samples" in signals else 0
    requests = sum(map(was_asked_how_sure, records)) if "stated_confidence" in signals else 0
    return (samples + requests) / len(records)
