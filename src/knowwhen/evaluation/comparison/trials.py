"""Fit one method with one seed, and score the test rows with it."""

import hashlib
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from knowwhen.calibrator.pipeline import Pipeline
from knowwhen.evaluation.comparison.energy import EnergyMeter
from knowwhen.methods.apricot.training import Apricot
from knowwhen.methods.dataset import Dataset
from knowwhen.methods.method import Fitted, Method
from knowwhen.methods.raw_signals import was_asked_how_sure
from knowwhen.methods.stacked.training import Stacked
from knowwhen.records.record import LABEL_FIELDS, Record
from knowwhen.stats.splits import Folds
from knowwhen.storage.checkpoints import Checkpoints
from knowwhen.storage.files import StrPath
from knowwhen.storage.fingerprints import fingerprint
from knowwhen.version import __version__


class Trial(BaseModel, frozen=True):
    confidences: list[float]
    seconds: float
    energy_kwh: float | None
    extra_llm_calls: float


class Bench:
    """Finished trials are kept. Training never resumes in its middle, so that its time is whole."""

    def __init__(self, test: Sequence[Record], checkpoints: StrPath | None) -> None:
        self._test = [_without_labels(record) for record in test]
        self._checkpoints, self._meter = Checkpoints(checkpoints), EnergyMeter()
        self._done: dict[str, Trial] = {}

    def trial(self, title: str, method: Method, log: Dataset, seed: int) -> Trial:
        if isinstance(method, Apricot):
            method = replace(method, plan=replace(method.plan, keeps_steps=False))
        name = f"trial-{self._key(method, log, seed)}.json"
        trial = self._done.get(name) or self._earlier(name)
        if method.is_random:
            verb = "Reusing the earlier fit of" if trial else "Fitting"
            print(f"{verb} {title}, seed {seed}", file=sys.stderr)
        if trial is None:
            trial = self._run(method, log, seed)
            if method.is_random:
                self._checkpoints.write(name, trial.model_dump_json().encode())
        return self._done.setdefault(name, trial)

    def _run(self, method: Method, log: Dataset, seed: int) -> Trial:
        def timed() -> tuple[Fitted, float]:
            started = time.perf_counter()
            folds = Folds.draw(
                log.groups, log.correct, log.from_validation, np.random.default_rng(seed)
            )
            # A copy opens its models anew, so that no seed profits from another's work.
            return replace(method).fit(log, folds, seed), time.perf_counter() - started

        (fitted, seconds), energy = self._meter.measure(timed)
        return Trial(
            confidences=Pipeline(fitted.scorer).confidences(self._test, "test").tolist(),
            seconds=seconds,
            energy_kwh=energy,
            extra_llm_calls=_extra_calls(fitted.scorer.signals, self._test),
        )

    def _earlier(self, name: str) -> Trial | None:
        content = self._checkpoints.read(name)
        try:
            return None if content is None else Trial.model_validate_json(content)
        except ValidationError:
            self._checkpoints.warn_of_damage(name)
            return None

    def _key(self, method: Method, log: Dataset, seed: int) -> str:
        rows = hashlib.sha256()
        for record in (*log.records, *self._test):
            rows.update(ascii(record.row).encode())
        stack = method if isinstance(method, Stacked) else Stacked(name=method.name)
        settings: list[object] = [method.name, stack.features]
        settings += map(_identity, (stack.model_names.encoder, stack.model_names.entailment))
        if isinstance(method, Apricot):
            plan = method.plan
            models = plan.recipe.backbone, plan.recipe.cluster_encoder
            settings += [
                plan.recipe.model_dump(),
                plan.trials,
                plan.device,
                *map(_identity, models),
            ]
        split = log.groups.tolist(), log.from_validation.tolist()
        return fingerprint(__version__, *settings, rows.hexdigest(), *split, seed)


def _identity(model: str | None) -> object:
    """Tell a model from another, also where a folder's files have changed."""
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
