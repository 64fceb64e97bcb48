"""From a log of graded answers to a calibrator."""

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from knowwhen.calibrator.calibrator import Calibrator
from knowwhen.calibrator.manifest import CurvePoint, HeldOut, Manifest
from knowwhen.calibrator.refining.samples import without_draws
from knowwhen.calibrator.refining.values import common_values, values_of
from knowwhen.calibrator.traffic import Traffic, question_hashes
from knowwhen.calibrator.verdicts import CONFIDENCE_DECIMALS, scored_in_batches
from knowwhen.calibrator.watch import settings_seen
from knowwhen.errors import InputError, check_range
from knowwhen.evidence.signals import signals_of
from knowwhen.fitting import DEFAULT_DELTA
from knowwhen.fitting.certifying import Certifier
from knowwhen.fitting.dataset import FEWEST_ROWS, Log, check_outcomes, read_log, with_validation
from knowwhen.fitting.held_out import judge, judge_cascade, judge_values
from knowwhen.fitting.learning_curve import curve_of
from knowwhen.fitting.refining import MOST_STAGES, fit_refiner, most_samples
from knowwhen.fitting.settings import (
    Approach,
    check_all_is_used,
    check_by,
    check_seed,
    checked_features,
)
from knowwhen.fitting.starting import Earlier
from knowwhen.methods import BY_QUALITY, DEFAULT_METHOD, DEFAULT_QUALITY
from knowwhen.methods.apricot.settings import FineTuning
from knowwhen.methods.method import Fitted, Training
from knowwhen.methods.raw_signals import AGREEMENT, STATED, success_rate
from knowwhen.methods.stacked.settings import ModelNames
from knowwhen.records.audits import is_volunteered
from knowwhen.records.sources import Source
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.stats.splits import FOLDS, one_row_per_group, reserve
from knowwhen.storage.files import StrPath
from knowwhen.storage.fingerprints import fingerprint
from knowwhen.version import __version__


def fit(
    data: Source,
    *,
    method: str = DEFAULT_METHOD,
    max_risk: float | None = None,
    delta: float = DEFAULT_DELTA,
    by: str | None = None,
    cascade: float | None = None,
    quality: str = DEFAULT_QUALITY,
    encoder: StrPath | None = BY_QUALITY,
    entailment: StrPath | None = None,
    start_from: Calibrator | StrPath | None = None,
    learning_curve: bool = False,
    group_by: str | None = None,
    features: Sequence[str] = (),
    validation: Source | None = None,
    fine_tuning: FineTuning | None = None,
    seed: int = 0,
) -> Calibrator:
    """Train a calibrator on a path, dicts, a DataFrame or a Dataset of answers.

    Rows need `question`, `answer`, and `correct` or `references`. Any signals they have are used.

    Args:
        method: "stacked", "apricot", "apricot-binary", "stacked-apricot" or a baseline.
        max_risk: Certify a threshold at or above which at most this share of answers is wrong.
            A third of the questions is then reserved for that test.
        delta: The chance allowed that this guarantee fails.
        by: A column, or "model". Each of its values is calibrated, and certified, on its own.
        cascade: Draw samples only while in doubt, and this many on average.
        quality: "fast", "balanced" or "best". It picks the two models below, unless you do.
        encoder: A hub name or folder with a sentence encoder. None needs no download.
        entailment: A hub name or folder with a model that checks answers against their
            passages and samples.
        start_from: An earlier calibrator, whose weights this one shrinks towards.
        learning_curve: Also fit on parts of the log, to show what more labels would buy.
        group_by: A column, such as a conversation's id, whose rows are never split.
        features: Further columns to learn from. They must be known when scoring too.
        validation: Your own rows on which to check a model as it is fine-tuned.
        fine_tuning: Settings of the methods that fine-tune a model.
        seed: The same data and seed give the same calibrator.
    """
    features = checked_features(features)
    models = ModelNames.of(quality, encoder, entailment)
    approach = Approach.of(method, models, features, fine_tuning)
    stack_flags = [*models.flags, *["--start-from"] * (start_from is not None)]
    check_all_is_used([method], stack_flags, features, fine_tuning, validation is not None)
    _check_shares(max_risk, delta)
    check_seed(seed)
    check_by(by, group_by)
    _check_approach(approach, cascade, learning_curve)
    earlier = None if start_from is None else Earlier.of(start_from)
    log = _read(data, validation, [*features, by] if by else features, group_by)
    shown = replace(log, records=list(map(without_draws, log.records))) if cascade else log
    _check_log(approach, log, shown)
    records, values = log.records, values_of(log.records, by)
    common = common_values(values, by, log.name) if by else []
    most = most_samples(log, cascade) if cascade else 0

    rng = np.random.default_rng(seed)
    fair = np.array([not is_volunteered(record) for record in records])
    testable = fair & earlier.unseen(log, bool(max_risk)) if earlier else fair
    reserved = _reserve(log, testable, rng) if max_risk else np.zeros(len(records), dtype=bool)
    used = ~reserved
    check_outcomes(log.take(used & ~log.from_validation), bool(max_risk))

    training = approach.training(shown.take(used), seed, rng)
    training = earlier.informing(training) if earlier else training
    fitted = approach.method.fit(training)
    curve = curve_of(approach.method, training, fitted.held_out) if learning_curve else ()

    confidence = np.full(len(records), np.nan)
    confidence[used] = fitted.held_out
    planning = ~np.isnan(confidence)
    certifier = None
    if max_risk:
        certifier = Certifier(log, reserved, testable, values, common, max_risk, delta, rng)
    refined = fit_refiner(
        log.take(planning),
        confidence[planning],
        by=by,
        common=common,
        cascade=cascade,
        most=most,
        aims=certifier.aims if certifier else None,
        seed=seed,
    )
    confidence[planning] = refined.held_out.round(CONFIDENCE_DECIMALS)

    guarantee, tested = None, []
    if certifier:
        reserve_rows = log.take(reserved).records
        tested = scored_in_batches(fitted.scorer, refined.refiner, reserve_rows, "reserved")
        confidence[reserved], in_doubt = [own.confidence for own in tested], reserved.copy()
        in_doubt[reserved] = [own.in_doubt for own in tested]
        guarantee = certifier.guarantee(confidence, in_doubt)

    manifest = Manifest(
        **_describe(log, approach, training, fitted),
        group_by=group_by,
        started_from=earlier.id if earlier else None,
        by=judge_values(log, confidence, by, values, common) if by else None,
        cascade=judge_cascade(refined, log.correct[planning], tested, cascade) if cascade else None,
        guarantee=guarantee,
        held_out=_judge(log, confidence, used, training.folds, curve),
    )
    seen = set[int]().union(*compress(question_hashes(records, log.groups), used))
    traffic = _traffic(log, confidence, fair, seen.union(earlier.questions if earlier else ()), rng)
    name = fingerprint(manifest.model_dump(mode="json"), traffic.model_dump(mode="json"))
    manifest = manifest.model_copy(update={"id": name[:12]})
    return Calibrator(manifest, fitted.scorer, refined.refiner, traffic)


def _check_approach(approach: Approach, cascade: float | None, learning_curve: bool) -> None:
    check_range("--cascade", cascade, 0.01, MOST_STAGES)
    if cascade and approach.method.signal is AGREEMENT:
        raise InputError("--cascade starts without samples, unlike --method agreement. Drop one.")
    if learning_curve and approach.plan:
        raise InputError("--learning-curve would fine-tune seven times. Draw it for `stacked`.")
    if lack := approach.lack_here():
        raise InputError(f"--method {approach.name} cannot be fitted: {lack}.")


def _read(
    data: Source, validation: Source | None, columns: Sequence[str], group_by: str | None
) -> Log:
    log = read_log(data, columns, group_by)
    return log if validation is None else with_validation(log, validation, columns, group_by)


def _check_log(approach: Approach, log: Log, shown: Log) -> None:
    """`shown` is the log as the method sees it: in a cascade, without samples."""
    if lack := approach.lack_in(log):
        raise InputError(
            f"--method {approach.name} cannot be fitted: {lack}. Collect that with `knowwhen "
            "generate`, or choose another method."
        )
    if shown is not log and approach.lack_in(shown):
        raise InputError(
            f"With --cascade, --entailment reads only passages, and {log.name} has too few rows "
            "with 'context'. Drop one of the two."
        )


def _describe(log: Log, approach: Approach, training: Training, fitted: Fitted) -> dict[str, Any]:
    """Return what the manifest says of the rows and the method."""
    records, features = log.records, approach.features
    present = Counter(signal for record in records for signal in signals_of(record, features))
    return {
        "package_version": __version__,
        "method": approach.name,
        "rows": len(records),
        "accuracy": float(log.correct.mean()),
        "seed": training.seed,
        "features": features,
        "models": tuple(sorted({record.model for record in records} - {""})),
        "generation_settings": settings_seen(records),
        "texts": fitted.texts,
        "signals": {signal: present[signal] / len(records) for signal in fitted.scorer.signals},
        "certain_share": float(np.mean([record.likelihood == 1 for record in records])),
        "success_rate": success_rate(records) if approach.method.signal is STATED else None,
        "encoder": training.encoder.identity if training.encoder else None,
        "entailment": training.entailment.identity.name if training.entailment else None,
        "fine_tuned": fitted.fine_tuned,
    }


def _judge(
    log: Log, confidence: Floats, used: Bools, used_folds: Ints, curve: Sequence[CurvePoint]
) -> HeldOut:
    """The constant is held out as the confidences are: the reserved rows are a further fold."""
    folds = np.full(len(used), FOLDS)
    folds[used] = used_folds
    base_rates = np.array([log.correct[used & (folds != own)].mean() for own in range(FOLDS + 1)])
    judged = ~np.isnan(confidence)
    return judge(log.take(judged), confidence[judged], base_rates[folds[judged]], curve)


def _traffic(
    log: Log, confidence: Floats, fair: Bools, seen: Set[int], rng: np.random.Generator
) -> Traffic:
    typical = fair if fair.sum() >= FEWEST_ROWS else np.ones_like(fair)
    drawn = one_row_per_group(log.groups, typical, rng)
    return Traffic.of([log.records[number].question for number in drawn], confidence[drawn], seen)


def _reserve(log: Log, fair: Bools, rng: np.random.Generator) -> Bools:
    own, reserved = ~log.from_validation, np.zeros(len(fair), dtype=bool)
    if not fair[own].any():
        raise InputError(
            f"{log.name} has only volunteered labels, on which no guarantee can rest. Label "
            "the rows marked 'audit', or leave out --max-risk."
        )
    reserved[own] = reserve(log.groups[own], fair[own], rng)
    return reserved


def _check_shares(max_risk: float | None, delta: float) -> None:
    for flag, value in (("--max-risk", max_risk), ("--delta", delta)):
        if value is not None and not 1e-9 <= value < 1:
            raise InputError(
                f"{flag} is {value:g}, but must lie between 0 and 1. For 10%, give 0.1."
            )
