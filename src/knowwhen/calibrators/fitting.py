"""From a log of graded answers to a calibrator."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from knowwhen.calibrators import DEFAULT_DELTA, DEFAULT_ENCODER, DEFAULT_METHOD
from knowwhen.calibrators.approach import Approach, check_all_is_used, check_seed, checked_features
from knowwhen.calibrators.apricot.settings import FineTuning
from knowwhen.calibrators.calibrator import Calibrator, confidences, rounded
from knowwhen.calibrators.held_out import judge
from knowwhen.calibrators.log import FEWEST_ROWS, Log, check_outcomes, read_log, with_validation
from knowwhen.calibrators.manifest import Guarantee, Manifest
from knowwhen.calibrators.raw_signals import STATED, success_rate
from knowwhen.calibrators.signals import signals_of
from knowwhen.calibrators.splits import FOLDS, one_row_per_group, reserve
from knowwhen.calibrators.traffic import Traffic
from knowwhen.calibrators.watch import settings_seen
from knowwhen.collect.fingerprints import fingerprint
from knowwhen.errors import InputError
from knowwhen.files import StrPath
from knowwhen.records.audits import is_volunteered
from knowwhen.records.sources import Source
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.stats.risk_control import certify, lowest_risk, reserved_rows_needed
from knowwhen.version import __version__


def fit(
    data: Source,
    *,
    method: str = DEFAULT_METHOD,
    max_risk: float | None = None,
    delta: float = DEFAULT_DELTA,
    encoder: StrPath | None = DEFAULT_ENCODER,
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
        encoder: A hub name or folder with an ONNX sentence encoder. None needs no download.
        group_by: A column, such as a conversation's id, whose rows are never split.
        features: Further columns to learn from. They must be known when scoring too.
        validation: Your own rows on which to check a model as it is fine-tuned.
        fine_tuning: Settings of the methods that fine-tune a model.
        seed: The same data and seed give the same calibrator.
    """
    features = checked_features(features)
    approach = Approach.of(method, encoder, features, fine_tuning)
    check_all_is_used([method], features, fine_tuning, validation is not None)
    _check_shares(max_risk, delta)
    check_seed(seed)
    if lack := approach.lack_here():
        raise InputError(f"--method {method} cannot be fitted: {lack}.")
    log = read_log(data, features, group_by)
    if validation is not None:
        log = with_validation(log, validation, features, group_by)
    if lack := approach.lack_in(log):
        raise InputError(
            f"--method {method} cannot be fitted: {lack}. Collect that with `knowwhen generate`, "
            "or choose another method."
        )
    records, correct, groups = log.records, log.correct, log.groups

    rng = np.random.default_rng(seed)
    reserved = np.zeros(len(records), dtype=bool)
    fair = np.array([not is_volunteered(record) for record in records])
    if max_risk:
        own = ~log.from_validation
        if not fair[own].any():
            raise InputError(
                f"{log.name} has only volunteered labels, on which no guarantee can rest. Label "
                "the rows marked 'audit', or leave out --max-risk."
            )
        reserved[own] = reserve(groups[own], fair[own], rng)
    used = ~reserved
    check_outcomes(log.take(used & ~log.from_validation), bool(max_risk))
    training = approach.training(log.take(used), seed, rng)
    fitted = approach.method.fit(training)

    confidence = np.full(len(records), np.nan)
    confidence[used] = rounded(fitted.held_out)
    guarantee = None
    if max_risk:
        confidence[reserved] = confidences(fitted.scorer, log.take(reserved).records, "reserved")
        guarantee = _certify(log, confidence, reserved, fair, max_risk, delta, rng)
    folds = np.full(len(records), FOLDS)
    folds[used] = training.folds
    base_rates = np.array([correct[used & (folds != fold)].mean() for fold in range(FOLDS + 1)])
    judged = ~np.isnan(confidence)
    present = Counter(signal for record in records for signal in signals_of(record, features))
    manifest = Manifest(
        package_version=__version__,
        method=method,
        rows=len(records),
        accuracy=float(correct.mean()),
        seed=seed,
        group_by=group_by,
        features=features,
        models=tuple(sorted({record.model for record in records} - {""})),
        generation_settings=settings_seen(records),
        texts=fitted.texts,
        signals={signal: present[signal] / len(records) for signal in fitted.scorer.signals},
        certain_share=float(np.mean([record.likelihood == 1 for record in records])),
        success_rate=success_rate(records) if approach.method.signal is STATED else None,
        encoder=training.encoder.identity if training.encoder else None,
        fine_tuned=fitted.fine_tuned,
        guarantee=guarantee,
        held_out=judge(log.take(judged), confidence[judged], base_rates[folds[judged]]),
    )
    drawn = _drawn(groups, fair if fair.sum() >= FEWEST_ROWS else np.ones_like(fair), rng)
    traffic = Traffic.of([records[number].question for number in drawn], confidence[drawn])
    name = fingerprint(manifest.model_dump(mode="json"), traffic.model_dump(mode="json"))
    return Calibrator(manifest.model_copy(update={"id": name[:12]}), fitted.scorer, traffic)


def _drawn(groups: Ints, wanted: Bools, rng: np.random.Generator) -> Ints:
    return np.flatnonzero(wanted)[one_row_per_group(groups[wanted], rng)]


def _certify(
    log: Log,
    confidence: Floats,
    reserved: Bools,
    fair: Bools,
    max_risk: float,
    delta: float,
    rng: np.random.Generator,
) -> Guarantee:
    correct, drawn = log.correct, _drawn(log.groups, fair | ~reserved, rng)
    drawn = drawn[~np.isnan(confidence[drawn])]
    tested, planning = drawn[reserved[drawn]], drawn[~reserved[drawn]]
    passed = certify(confidence[planning], confidence[tested], correct[tested], max_risk, delta)
    more_rows, drawn = None, drawn[fair[drawn]]
    if passed is None:
        size = reserved_rows_needed(confidence[drawn], correct[drawn], len(tested), max_risk, delta)
        more_rows = size and round(len(correct) * (size / len(tested) - 1))
    return Guarantee(
        max_risk=max_risk,
        delta=delta,
        threshold=passed.threshold if passed else None,
        reserved=len(tested),
        answered=passed.answered if passed else 0,
        errors=passed.errors if passed else 0,
        one_row_per_group=len(tested) < int((reserved & fair).sum()),
        lowest_risk=lowest_risk(confidence[drawn], correct[drawn]),
        more_rows_needed=more_rows,
    )


def _check_shares(max_risk: float | None, delta: float) -> None:
    for flag, value in (("--max-risk", max_risk), ("--delta", delta)):
        if value is not None and not 1e-9 <= value < 1:
            raise InputError(
                f"{flag} is {value:g}, but must lie between 0 and 1. For 10%, give 0.1."
            )
