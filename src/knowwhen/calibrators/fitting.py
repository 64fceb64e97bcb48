"""From a log of graded answers to a calibrator."""

import sys
from collections import Counter
from collections.abc import Sequence
from itertools import compress

import numpy as np

from knowwhen.calibrators import DEFAULT_DELTA, DEFAULT_ENCODER, DEFAULT_METHOD, NO_ENCODER
from knowwhen.calibrators.calibrator import Calibrator, confidences, rounded
from knowwhen.calibrators.encoder import Encoder
from knowwhen.calibrators.held_out import judge
from knowwhen.calibrators.manifest import Guarantee, Manifest
from knowwhen.calibrators.method import Training
from knowwhen.calibrators.methods import METHODS
from knowwhen.calibrators.signals import signals_of
from knowwhen.calibrators.splits import FOLDS, assign_folds, one_row_per_group, reserve
from knowwhen.calibrators.watch import settings_seen
from knowwhen.errors import InputError, count, look_up
from knowwhen.files import StrPath
from knowwhen.grading import labelled
from knowwhen.records.fields import PARSERS
from knowwhen.records.grouping import group_numbers
from knowwhen.records.placeholders import without_placeholders
from knowwhen.records.record import SCORE_FIELDS, Record
from knowwhen.records.sources import Source, read_records, source_name
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.stats.risk_control import certify, lowest_risk, reserved_rows_needed
from knowwhen.version import __version__

FEWEST_ROWS = 30
FEWEST_GROUPS = 2 * FOLDS
# Judging a stack leaves out two folds at a time, and what remains needs both outcomes.
FEWEST_OF_EACH_OUTCOME = 3


def fit(
    data: Source,
    *,
    method: str = DEFAULT_METHOD,
    max_risk: float | None = None,
    delta: float = DEFAULT_DELTA,
    encoder: StrPath | None = DEFAULT_ENCODER,
    group_by: str | None = None,
    features: Sequence[str] = (),
    seed: int = 0,
) -> Calibrator:
    """Train a calibrator on a path, dicts, a DataFrame or a Dataset of answers.

    Rows need `question`, `answer`, and `correct` or `references`. Any signals they have are used.

    Args:
        max_risk: Certify a threshold at or above which at most this share of answers is wrong.
            A third of the questions is then reserved for that test.
        delta: The chance allowed that this guarantee fails.
        encoder: A hub name or folder with an ONNX sentence encoder. None needs no download.
        group_by: A column, such as a conversation's id, whose rows are never split.
        features: Further columns to learn from. They must be known when scoring too.
        seed: The same data and seed give the same calibrator.
    """
    features = (features,) if isinstance(features, str) else tuple(features)
    fit_method = look_up("method", method, METHODS).fit
    _check_settings(max_risk, delta, features, seed)
    name = source_name(data)
    columns = ["question", "answer", *features, *([group_by] if group_by else [])]
    graded = labelled(read_records(data, columns=columns, unread=SCORE_FIELDS), name)
    records = list(without_placeholders(graded, look_ahead=sys.maxsize))
    correct = np.array([record.correct for record in records], dtype=bool)
    groups = group_numbers(records, group_by)
    _check_size(name, correct, groups)

    rng = np.random.default_rng(seed)
    reserved = reserve(groups, rng) if max_risk else np.zeros(len(records), dtype=bool)
    used = ~reserved
    _check_outcomes(name, correct[used], groups[used], bool(max_risk))
    opened = None if encoder is None or encoder == NO_ENCODER else Encoder(str(encoder))
    folds = np.full(len(records), FOLDS)
    folds[used] = assign_folds(groups[used], correct[used], rng)
    fitted = fit_method(
        Training(_pick(records, used), correct[used], folds[used], features, opened, seed)
    )

    confidence = np.full(len(records), np.nan)
    confidence[used] = rounded(fitted.held_out)
    guarantee = None
    if max_risk:
        confidence[reserved] = confidences(fitted.scorer, _pick(records, reserved))
        guarantee = _certify(confidence, correct, groups, reserved, max_risk, delta, rng)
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
        signals={signal: present[signal] / len(records) for signal in fitted.scorer.signals},
        certain_share=float(np.mean([record.likelihood == 1 for record in records])),
        encoder=opened.identity if opened else None,
        guarantee=guarantee,
        held_out=judge(
            _pick(records, judged),
            confidence[judged],
            base_rates[folds[judged]],
            correct[judged],
            groups[judged],
        ),
    )
    return Calibrator(manifest, fitted.scorer)


def _certify(
    confidence: Floats,
    correct: Bools,
    groups: Ints,
    reserved: Bools,
    max_risk: float,
    delta: float,
    rng: np.random.Generator,
) -> Guarantee:
    drawn = one_row_per_group(groups, rng)
    drawn = drawn[~np.isnan(confidence[drawn])]
    tested, planning = drawn[reserved[drawn]], drawn[~reserved[drawn]]
    passed = certify(confidence[planning], confidence[tested], correct[tested], max_risk, delta)
    more_rows = None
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
        one_row_per_group=len(tested) < int(reserved.sum()),
        lowest_risk=lowest_risk(confidence[drawn], correct[drawn]),
        more_rows_needed=more_rows,
    )


def _pick(records: Sequence[Record], wanted: Bools) -> list[Record]:
    return list(compress(records, wanted))


def _check_settings(
    max_risk: float | None, delta: float, features: tuple[str, ...], seed: int
) -> None:
    for flag, value in (("--max-risk", max_risk), ("--delta", delta)):
        if value is not None and not 1e-9 <= value < 1:
            raise InputError(
                f"{flag} is {value:g}, but must lie between 0 and 1. For 10%, give 0.1."
            )
    if seed < 0:
        raise InputError(f"--seed is {seed}, but must not be negative. Give 0 or more.")
    for name in features:
        if name in PARSERS or name in SCORE_FIELDS:
            raise InputError(
                f"--feature {name} names a field of the record. Signals are used without asking, "
                "and labels and scores never are. Name only columns of your own."
            )


def _check_size(source: str, correct: Bools, groups: Ints) -> None:
    if len(correct) < FEWEST_ROWS:
        raise InputError(
            f"{source} has {count(len(correct), 'graded row')}, too few to fit on. Give at least "
            f"{FEWEST_ROWS}; a few hundred work much better."
        )
    if correct.all() or not correct.any():
        raise InputError(
            f"{source}: all {len(correct):,} answers are {'right' if correct[0] else 'wrong'}, so "
            "labels of one class leave nothing to tell apart. Check the labels, or add both kinds."
        )
    if (distinct := len(np.unique(groups))) < FEWEST_GROUPS:
        raise InputError(
            f"{source} has only {count(distinct, 'distinct question')} or groups, too few to hold "
            f"any out. Give at least {FEWEST_GROUPS}. What tells rows apart belongs in their "
            "'question' or 'context'."
        )


def _check_outcomes(source: str, correct: Bools, groups: Ints, has_reserve: bool) -> None:
    for outcome, rows in (("right", correct), ("wrong", ~correct)):
        if (found := len(np.unique(groups[rows]))) < FEWEST_OF_EACH_OUTCOME:
            where = " outside the rows reserved for --max-risk" if has_reserve else ""
            raise InputError(
                f"{source} has {count(found, 'question')} with a {outcome} answer{where}, too few "
                f"to learn from. Add rows until there are at least {FEWEST_OF_EACH_OUTCOME}."
            )
