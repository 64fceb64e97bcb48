"""`certify`: a guarantee for any calibrator, from a few labels that it asks a person for."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from knowwhen.calibrator.calibrator import (
    UNREAD,
    Calibrator,
    load,
    manifest_of,
    pipeline_of,
    revised,
    traffic_of,
)
from knowwhen.calibrator.guarantee import Guarantee
from knowwhen.calibrator.manifest import Certification
from knowwhen.calibrator.pipeline import Case, in_batches
from knowwhen.calibrator.scope import with_pattern
from knowwhen.calibrator.traffic import Traffic
from knowwhen.errors import InputError, check_range, count, setting, warn
from knowwhen.fitting import DEFAULT_BUDGET, DEFAULT_DELTA
from knowwhen.fitting.describing import describe_generation
from knowwhen.fitting.reading import FEWEST_ROWS
from knowwhen.fitting.settings import check_seed, check_share
from knowwhen.grading.labels import PERSON
from knowwhen.labelling.store import key_of
from knowwhen.records.grouping import group_numbers
from knowwhen.records.record import Record, Row
from knowwhen.records.sources import Source, read_records, source_name
from knowwhen.stats.arrays import Bools, Floats
from knowwhen.stats.few_labels import Progress, SequentialTest, fit_rising_map
from knowwhen.stats.judging import JudgeErrors, judge_errors
from knowwhen.stats.risk_control import fewest_answers
from knowwhen.storage.files import StrPath
from knowwhen.storage.fingerprints import fingerprint
from knowwhen.terminal.progress import progress

MOST_IN_DOUBT = 0.05  # The share of rows on which a cascade may run out of samples.
SHARE_WORTH_A_WORD = 0.1

Answers = Mapping[int, bool | None]  # What a person said of each row. None: they could not tell.


def certify(
    calibrator: Calibrator | StrPath,
    data: Source,
    *,
    max_risk: float,
    ask: Callable[[Row], bool | None],
    budget: int = DEFAULT_BUDGET,
    delta: float = DEFAULT_DELTA,
    seed: int = 0,
) -> Calibrator:
    """Give any calibrator a guarantee and honest probabilities, from a few of a person's labels.

    It chooses the rows to ask about, and may be stopped at any time with the guarantee intact. The
    same rows and seed give the same questions in the same order, so a higher budget goes on where
    a lower one ended.

    Args:
        calibrator: A calibrator or its folder. It may have been fitted without labels.
        data: A path, dicts, a DataFrame or a Dataset of answers like those that it will score.
            Questions that the calibrator was fitted on with labels are left out.
        max_risk: At most this share of the answers at or above the threshold may be wrong.
        ask: A function that gets a row as a dict, and returns whether its answer is right. None
            means that it cannot tell, and counts as wrong. Raise `StopIteration` to end early.
        budget: The most rows to ask about.
        delta: The chance allowed that the guarantee fails.
        seed: Sets the order of the rows. Trying seeds until one pleases you voids the guarantee.

    Returns:
        A new calibrator. If no threshold passed, it abstains on everything.

    Raises:
        InputError: A setting is wrong, a row cannot be read, or too few rows can serve the test.

    Example:
        >>> ranker = knowwhen.fit("graded.jsonl", labels=False)
        >>> calibrator = knowwhen.certify(
        ...     ranker, "graded.jsonl", max_risk=0.3, budget=60, ask=lambda row: row["correct"]
        ... )
        >>> calibrator.guarantee.threshold is not None
        True
    """
    check_settings(max_risk, delta, budget, seed)
    if not callable(ask):
        raise InputError(
            "`ask` is no function. Give one that says whether a row's answer is right."
        )
    calibrator = calibrator if isinstance(calibrator, Calibrator) else load(calibrator)
    test = ThresholdTest(Pool.of(calibrator, data, seed), max_risk, delta, seed)
    answers: dict[int, bool | None] = {}
    while len(answers) < budget and (row := test.progress(answers).next_row) is not None:
        try:
            answers[row] = _as_label(ask(dict(test.pool.records[row].row)))
        except StopIteration:
            break
    return test.result(answers)


def check_settings(max_risk: float, delta: float, budget: int, seed: int) -> None:
    """Refuse settings with which nothing could be certified, before anyone is asked."""
    check_share("max_risk", max_risk)
    check_share("delta", delta)
    check_seed(seed)
    check_range(setting("budget"), budget, 1, math.inf)
    if budget < (fewest := fewest_answers(max_risk, delta)):
        warn(
            f"A risk of {max_risk:.3g} takes at least {fewest:,} labels even if none is wrong, and "
            f"{setting('budget')} is {budget:,}. Raise it to go on afterwards."
        )


def _as_label(answer: object) -> bool | None:
    if answer is None:
        return None
    if isinstance(answer, int | float | np.bool_ | np.number) and answer in (0, 1):
        return bool(answer)
    raise InputError(f"`ask` returned {answer!r}. Return True, False, or None if you cannot tell.")


@dataclass(frozen=True, slots=True)
class Pool:
    """The rows of a log that can test a calibrator: one for each question, none that it knows."""

    calibrator: Calibrator  # Without any earlier certification, which a new one replaces.
    name: str
    records: list[Record]
    scores: Floats
    in_doubt: frozenset[int]  # Rows on which a cascade ran out of samples.
    missing: frozenset[str]  # The signals that all of them lack.

    @classmethod
    def of(
        cls, calibrator: Calibrator, data: Source, seed: int, planned: Sequence[str] = ()
    ) -> Self:
        """Score a log, and choose among its rows without regard to their order or their labels.

        `planned` holds the keys of an earlier choice, which stands if all of its rows are there.
        """
        calibrator, name = _uncertified(calibrator), source_name(data)
        group_by = manifest_of(calibrator).group_by
        columns = ["question", "answer", *filter(None, [group_by])]
        cases: list[Case] = []
        with progress("Scoring") as bar:
            for batch in in_batches(read_records(data, columns=columns, unread=UNREAD)):
                cases += pipeline_of(calibrator).score(batch)
                bar.update(len(batch))
        groups = group_numbers([case.record for case in cases], group_by)
        usable, missing = _usable_rows(cases, groups.tolist(), name)
        row_of = {key_of(cases[row].record): row for row in reversed(usable)}
        if not planned or not row_of.keys() >= set(planned):
            shuffled = sorted(row_of, key=lambda key: fingerprint(seed, key))
            planned = list({groups[row_of[key]]: key for key in shuffled}.values())
        chosen = [cases[row_of[key]] for key in planned]
        in_doubt = frozenset(row for row, case in enumerate(chosen) if case.in_doubt)
        if len(in_doubt) > MOST_IN_DOUBT * len(chosen):
            raise InputError(
                f"{name}: the cascade runs out of samples in {len(in_doubt):,} of "
                f"{count(len(chosen), 'row')}, so it cannot be tested as it runs. Add samples with "
                "`knowwhen generate --keep-answers --samples N`."
            )
        # With more samples, a row in doubt might have ended anywhere, so assume the worst.
        scores = np.array([1.0 if case.in_doubt else case.verdict.confidence for case in chosen])
        return cls(calibrator, name, [case.record for case in chosen], scores, in_doubt, missing)

    def with_scores(self, scores: Floats) -> Self:
        return replace(self, scores=scores)


def _uncertified(calibrator: Calibrator) -> Calibrator:
    """Undo an earlier `certify`, so that a calibrator can be certified again in its own folder."""
    manifest = manifest_of(calibrator)
    accuracy = manifest.accuracy if manifest.held_out else None
    return revised(
        calibrator,
        traffic_of(calibrator),
        guarantee=None,
        loss_guarantee=None,
        certification=None,
        accuracy=accuracy,
    )


def _usable_rows(
    cases: Sequence[Case], groups: Sequence[int], name: str
) -> tuple[list[int], frozenset[str]]:
    """Return the rows of the commonest pattern of signals that are new and familiar, and it."""
    seen = {
        group for group, case in zip(groups, cases, strict=True) if case.standing.seen_in_training
    }
    new = [row for row, group in enumerate(groups) if group not in seen]
    if not new:
        raise InputError(
            f"The calibrator was fitted on the labels of every question in {name}, so none can "
            "test it. Give other rows, or fit with a risk, which leaves a third of them unseen."
        )
    familiar = [row for row in new if not cases[row].standing.unfamiliar_because]
    if len(familiar) < len(new) / 2:
        first = next(cases[row] for row in new if cases[row].standing.unfamiliar_because)
        raise InputError(
            f"{first.record.place}: {first.standing.unfamiliar_because}, and most rows are as "
            "unlike those that the calibrator was fitted on. Fit it on rows like these."
        )
    missing, _ = Counter(cases[row].standing.missing_signals for row in familiar).most_common(1)[0]
    usable = [row for row in familiar if cases[row].standing.missing_signals == missing]
    if len(others := set(familiar) - set(usable)) > SHARE_WORTH_A_WORD * len(familiar):
        warn(
            f"{cases[min(others)].record.place}: this row has other signals than most. The "
            f"guarantee is for rows {with_pattern(missing)}, and {len(others):,} like this one "
            "will be abstained on. Give all rows the same signals."
        )
    return usable, missing


class ThresholdTest:
    """The sequential test of a calibrator's thresholds on a pool of rows."""

    def __init__(self, pool: Pool, max_risk: float, delta: float, seed: int) -> None:
        if len(pool.records) < (fewest := max(fewest_answers(max_risk, delta), FEWEST_ROWS)):
            raise InputError(
                f"{pool.name} has {count(len(pool.records), 'distinct question')} that can test "
                f"this calibrator, and it takes at least {fewest:,}. Give more rows."
            )
        self.pool, self.max_risk, self._delta = pool, max_risk, delta
        self._test = SequentialTest(pool.scores, max_risk, delta, np.random.default_rng(seed))
        # Only a person's labels are taken on trust. Any others may be a judge's.
        self._given = {
            row: record.given_label
            for row, record in enumerate(pool.records)
            if record.grader == PERSON and record.given_label is not None
        }

    def progress(self, answers: Answers) -> Progress:
        """Return what these answers certify, and the row to ask about next."""
        return self._test.replay(self._labels(answers))

    def result(self, answers: Answers) -> Calibrator:
        """Return the calibrator with what is certified, and probabilities for scores."""
        pool, state, labels = self.pool, self.progress(answers), self._labels(answers)
        if not state.used:
            raise InputError("No answer was labelled, so there is nothing to certify.")
        skipped = {row for row in state.used if answers.get(row, False) is None}
        judged = sorted(set(state.used) - skipped - pool.in_doubt)
        correct = np.array([labels[row] for row in judged], dtype=bool)
        manifest, passed = manifest_of(pool.calibrator), state.certificate
        certification = Certification(
            labels=len(judged),
            wrong=int((~correct).sum()),
            skipped=len(skipped),
            is_finished=state.next_row is None,
            to_probability=fit_rising_map(
                pool.scores[judged], correct, pool.scores, ranks=not manifest.calibrated
            ),
            score_threshold=passed.threshold if passed else None,
            judge=_judge_errors([pool.records[row] for row in judged], correct),
        )
        confidence = certification.probabilities(pool.scores)
        guarantee = Guarantee(
            max_risk=self.max_risk,
            delta=self._delta,
            threshold=certification.threshold,
            reserved=len(pool.records),
            answered=int((pool.scores >= passed.threshold).sum()) if passed else 0,
            errors=passed.errors if passed else 0,
            one_row_per_group=True,
            lowest_risk=1 - confidence.max(),
            more_rows_needed=None,
            missing=tuple(sorted(pool.missing)),
        )
        # The guarantee is for traffic like this log, whatever the calibrator was fitted on.
        return revised(
            pool.calibrator,
            Traffic.of(
                [row.question for row in pool.records],
                confidence,
                set(traffic_of(pool.calibrator).questions),
            ),
            guarantee=guarantee,
            certification=certification,
            accuracy=manifest.accuracy if manifest.held_out else float(confidence.mean()),
            **describe_generation(pool.records, manifest.signals),
        )

    def _labels(self, answers: Answers) -> dict[int, bool]:
        """Whatever is not known to be right counts as wrong, so that it can hide no error."""
        said = {row: bool(answer) for row, answer in answers.items()}
        return self._given | said | dict.fromkeys(self.pool.in_doubt, False)


def _judge_errors(records: Sequence[Record], correct: Bools) -> JudgeErrors | None:
    """Set a judge's verdicts beside the person's, on the rows that have both."""
    verdicts = [record.judge_correct for record in records]
    has_verdict = np.array([verdict is not None for verdict in verdicts], dtype=bool)
    by_judge = np.array(verdicts, dtype=bool)[has_verdict]
    return judge_errors(by_judge, correct[has_verdict]) if has_verdict.any() else None
