"""How good a set of confidences and decisions is."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from knowwhen.calibrator.summary import NOT_PROBABILITIES
from knowwhen.errors import InputError, count, setting, warn
from knowwhen.evaluation.escalation import Escalation, checked_prices, measure_escalation
from knowwhen.evaluation.glossary import ESTIMATE_WIDTH, GLOSSARY, OF_PROBABILITIES
from knowwhen.evaluation.judged import JudgeCheck, check_judge
from knowwhen.evaluation.matching import match_scorings
from knowwhen.evaluation.paired import PairedScorings, pair_scorings
from knowwhen.evaluation.parts import PartMetrics, measure_parts
from knowwhen.evaluation.scored import (
    ScoredAnswers,
    graded_with_confidence,
    read_audited,
    scored_answers,
)
from knowwhen.records.record import Record
from knowwhen.records.sources import Source, source_name
from knowwhen.stats.estimates import MetricEstimates, summarise
from knowwhen.stats.intervals import UNDEFINED, Estimate, proportion
from knowwhen.terminal.tables import format_table
from knowwhen.terminal.wrapping import wrap

POSITION = "knowwhen position"


@dataclass(frozen=True)
class Evaluation(MetricEstimates):
    """How well calibrated and how useful a set of confidences is, as `evaluate` returns it.

    Each figure has a `value`, and the `low` and `high` ends of its 95% interval. These are None
    where the figure is undefined. Rows marked `seen_in_training` are left out, unless all are.

    Attributes:
        n: The number of graded answers.
        accuracy: The share of them that is right.
        brier: The Brier score: the mean squared error of the confidences.
        ece: The expected calibration error, over ten bins.
        smece: The smooth calibration error, which needs no bins.
        auroc: The chance that a right answer has a higher confidence than a wrong one.
        aurc: The area under the risk-coverage curve.
        coverage: The share of rows that are answered, or None if no row has a `decision`.
        risk: The share of the answered rows that is wrong, or None likewise.
        guaranteed: The share of rows that the guarantee covers, or None if no row says.
        guaranteed_risk: The share that is wrong of the rows that are both answered and covered.
        promised_risk: The most that those rows were promised, or None if they do not say.
        seen_in_training: The number of graded answers whose question the calibrator was fitted on.
        held_out: False if that is all of them. The figures then flatter the calibrator.
        calibrated: False if the scores only rank. Brier, ECE and smECE are then undefined.
        chosen_by_score: The number of labels that `certify` asked for, which are no random sample.
        judge: Where rows have a judge's verdict: its `accuracy`, the `corrected_accuracy` by
            people's labels, and its error rates `passes_wrong` and `fails_right`.
        parts: Where rows have `parts`, and `wrong_spans` or references for their fields: the
            `accuracy`, `auroc`, `average_precision`, `brier` and `ece` of those. After trimming,
            also the share of right parts that is `right_kept`, and of answers that are
            `still_wrong`.
        escalation: Where rows have `fallback_correct`: the `fallback_accuracy`, the share of the
            gap to it that escalating half wins (`gap_won`), and a `curve` of points with
            `escalated`, `accuracy` and `cost`. Where rows have decisions, also the share that is
            `escalated`, and their `loss` of accuracy.
        against: With `against`, the comparison. Its `changes` give each figure's `new` and `old`
            value, their `difference`, and its `direction`: "better", "worse" or "unclear".

    Example:
        >>> evaluation = knowwhen.evaluate("scored.jsonl")
        >>> evaluation.brier.low < evaluation.brier.value < evaluation.brier.high
        True
    """

    coverage: Estimate | None = None
    risk: Estimate | None = None
    guaranteed: Estimate | None = None
    guaranteed_risk: Estimate | None = None
    seen_in_training: int = 0
    held_out: bool = True
    calibrated: bool = True
    chosen_by_score: int = 0
    judge: JudgeCheck | None = None
    against: PairedScorings | None = None
    parts: PartMetrics | None = None
    escalation: Escalation | None = None
    promised_risk: float | None = None

    def summary(self) -> str:
        """Lay the figures out as a table.

        Returns:
            What `knowwhen evaluate` prints.

        Example:
            >>> print(knowwhen.evaluate("scored.jsonl").summary())
            100 graded answers, with 95% intervals:
            ...
        """
        blocks = [wrap(caveat) for caveat in caveats(self)]
        has_confidences = self.aurc.value is not None  # Or else only a judge's verdicts.
        if has_confidences and self.judge and self.judge.as_labels:
            blocks.append(wrap(self.judge.caveat()))
        if self.against:
            blocks.append(self.against.summary())
        if has_confidences:
            blocks += _describe_confidences(self)
        if self.parts:
            blocks.append(describe_part_metrics(self.parts))
        if escalation := self.escalation:
            blocks += [f"{escalation.title()}:", _table(escalation.figures()), escalation.drawn()]
            blocks += filter(None, [wrap(escalation.saving())])
        if self.judge:
            blocks.append(describe_judge(self.judge))
        return "\n\n".join(blocks)

    def to_dict(self) -> dict[str, Any]:
        """Convert the figures to plain dicts.

        Returns:
            What `knowwhen evaluate --json` prints, without what does not apply to these rows.

        Example:
            >>> sorted(knowwhen.evaluate("scored.jsonl").to_dict()["brier"])
            ['high', 'low', 'value']
        """
        defaults = {field.name: field.default for field in fields(self)}
        figures = asdict(replace(self, promised_risk=None))  # That is a setting of the fit.
        return {name: value for name, value in figures.items() if value != defaults[name]}


def caveats(evaluation: Evaluation) -> list[str]:
    """Return what a reader must know before any figure."""
    said, seen = [], evaluation.seen_in_training
    if not evaluation.held_out:
        said.append(
            f"Every answer here was seen in training ({seen:,} of {seen:,}), so these figures "
            "flatter the calibrator. Score answers that it was not fitted on, or "
            "read the held-out figures that `fit` printed."
        )
    elif seen:
        said.append(
            f"The calibrator saw {seen:,} of these {seen + evaluation.n:,} answers in training, "
            f"which flatters it. Its figures are for the other {evaluation.n:,}."
        )
    if not evaluation.calibrated:
        said.append(f"{NOT_PROBABILITIES} Until then, calibration is not measured.")
    if evaluation.chosen_by_score:
        said.append(
            f"`knowwhen certify` chose {evaluation.chosen_by_score:,} of these {evaluation.n:,} "
            "labels by score. They are no random sample, so the figures describe the labelled "
            "rows, and not the whole log."
        )
    return said


def _describe_confidences(evaluation: Evaluation) -> list[str]:
    rows = [
        (metric.title, str(estimate).ljust(ESTIMATE_WIDTH), metric.meaning)
        for name, metric in GLOSSARY.items()
        if (estimate := applicable(evaluation, name))
    ]
    title = f"{count(evaluation.n, 'graded answer')}, with 95% intervals:"
    blocks = [f"{evaluation.against.new}: {title}" if evaluation.against else title]
    blocks.append(format_table(rows))
    if evaluation.auroc.value is None:
        blocks.append("AUROC is undefined, as it takes both right and wrong answers.")
    if evaluation.risk and evaluation.risk.value is None:
        blocks.append("Risk is undefined, as every decision is to abstain.")
    if sentence := describe_guarantee(evaluation):
        blocks.append(wrap(sentence))
    return blocks


def applicable(evaluation: Evaluation, name: str) -> Estimate | None:
    """Return a figure, or None if it does not apply to these rows."""
    estimate: Estimate | None = getattr(evaluation, name)
    return None if name in OF_PROBABILITIES and not evaluation.calibrated else estimate


def against_the_promise(evaluation: Evaluation) -> str:
    """Set the observed risk beside the promised one, or say nothing if either is unknown."""
    promised, risk = evaluation.promised_risk, evaluation.guaranteed_risk
    if promised is None or risk is None or risk.value is None:
        return ""
    sentence = (
        f"Of the answers given under the guarantee, {risk.value:.1%} are wrong, where at most "
        f"{100 * promised:g}% was promised."
    )
    if risk.value <= promised:
        return sentence
    if risk.low is not None and risk.low > promised:
        return f"{sentence} That is beyond chance: fit or certify again on rows like these."
    return f"{sentence} The excess may be chance."


def describe_guarantee(evaluation: Evaluation) -> str:
    """Say how many rows the guarantee covers and how those fare, or nothing if no row says."""
    share, risk = evaluation.guaranteed, evaluation.guaranteed_risk
    if share is None or risk is None:
        return ""
    covered = round((share.value or 0) * evaluation.n)
    sentences = [f"The guarantee covers {covered:,} of {count(evaluation.n, 'row')}."]
    if comparison := against_the_promise(evaluation):
        sentences.append(comparison)
    elif risk.value is not None:
        sentences.append(f"Of those that are also answered, {risk.value:.1%} are wrong.")
    if covered < evaluation.n:
        sentences.append("Where it does not hold, 'not_guaranteed_because' says why.")
    return " ".join(sentences)


def describe_judge(judge: JudgeCheck) -> str:
    """Lay out the check of a judge for the terminal."""
    blocks = [f"{judge.title()}:", _table(judge.figures()), wrap(" ".join(judge.remarks()))]
    return "\n\n".join(filter(None, blocks))


def describe_part_metrics(parts: PartMetrics) -> str:
    return f"{parts.title()}:\n\n{_table(parts.figures())}"


def _table(figures: Sequence[tuple[str, Estimate, str]]) -> str:
    return format_table(
        [(title, str(figure).ljust(ESTIMATE_WIDTH), meaning) for title, figure, meaning in figures]
    )


def evaluate(
    data: Source,
    *,
    group_by: str | None = None,
    against: Source | None = None,
    prices: Sequence[float] | None = None,
) -> Evaluation:
    """Measure the confidences of scored answers against their labels.

    Rows without a confidence are left out, with a warning. In a service's log, only the rows that
    were drawn for an audit count. Where rows have `judge_correct`, the judge is measured against
    people's labels too, which needs no confidence.

    Args:
        data: A path, a table or a list of rows. Each row has a `confidence`, and either `correct`
            or an `answer` with `references` to grade it by.
        group_by: A column whose equal values mark rows that are resampled together for the
            intervals. Repeats of a question always are.
        against: An older scoring of the same answers, in any order, to compare with. Rows that
            either calibrator was fitted on are left out of the comparison.
        prices: What a call to the first model costs, and then one to the stronger, in any unit.

    Returns:
        The metrics, each with its 95% interval.

    Raises:
        InputError: The data cannot be read, no row has a judge's verdict or both a confidence
            and a label, or `against` holds other answers.

    Example:
        >>> rows = [
        ...     {"question": "Who wrote Emma?", "confidence": 0.9, "correct": True},
        ...     {"question": "Who wrote Ulysses?", "confidence": 0.3, "correct": False},
        ... ]
        >>> round(knowwhen.evaluate(rows).brier.value, 3)
        0.05
    """
    name, paired, costs = source_name(data), None, checked_prices(prices)
    records = read_audited(data, [] if against is None else ["confidence"], group_by)
    judge = check_judge(records, name, group_by)
    if against is not None:
        graded, scored, paired = _compare(
            records, source_name(data, "The new data"), against, group_by
        )
    elif judge and not any(map(_can_be_measured, records)):
        undefined = dict.fromkeys(("auroc", "aurc", *OF_PROBABILITIES), UNDEFINED)
        return Evaluation(
            **vars(MetricEstimates(judge.n, judge.best_accuracy, **undefined)), judge=judge
        )
    else:
        graded = graded_with_confidence(records, name)
        scored = scored_answers(graded, name, group_by)
    if scored.seen.all():
        warn(f"{name}: every row was seen in training, so its figures flatter the calibrator.")
    parts = measure_parts(graded, scored.groups)
    escalation = measure_escalation(graded, scored.groups, costs)
    if costs and not escalation:
        warn(f"{name} has no rows with 'fallback_correct', so {setting('prices')} has no effect.")
    return replace(
        evaluate_scored(scored), judge=judge, against=paired, parts=parts, escalation=escalation
    )


def _can_be_measured(record: Record) -> bool:
    return record.confidence is not None and (record.correct is not None or bool(record.references))


def _compare(
    records: Sequence[Record], name: str, against: Source, group_by: str | None
) -> tuple[list[Record], ScoredAnswers, PairedScorings]:
    """Return the records and answers of the new scoring, and its comparison with the old one."""
    old_name = source_name(against, "the old data")
    new, old = match_scorings(records, read_audited(against, ["confidence"], None), name, old_name)
    # Grading drops and copies records, and a log's rows may share a place. So each gets a number.
    numbered = [replace(row, row={**row.row, POSITION: n}) for n, row in enumerate(new)]
    graded = graded_with_confidence(numbered, name)
    old = [old[record.row[POSITION]] for record in graded]
    if blank := [record.place for record in old if record.confidence is None]:
        raise InputError(
            f"{blank[0]} has no 'confidence' in {old_name}, but has one in {name}. Such rows: "
            f"{len(blank):,}. Score the same rows with both calibrators."
        )
    scored = scored_answers(graded, name, group_by)
    before = ScoredAnswers.of(old, scored.correct, scored.groups)
    return graded, scored, pair_scorings(scored, before, name, old_name)


def evaluate_scored(answers: ScoredAnswers) -> Evaluation:
    """Return the metrics of answers that have been read already."""
    scored = answers.to_measure()
    wrong, groups = ~scored.correct, scored.groups
    figures = vars(summarise(scored.confidence, scored.correct, groups))
    if not scored.calibrated:
        figures = figures | dict.fromkeys(OF_PROBABILITIES, UNDEFINED)
    if scored.decided.any():
        figures["coverage"] = proportion(scored.answered[scored.decided], groups[scored.decided])
        figures["risk"] = proportion(wrong[scored.answered], groups[scored.answered])
    if scored.guaranteed is not None:
        figures["guaranteed"] = proportion(scored.guaranteed, groups)
    if scored.guaranteed is not None and scored.decided.any():
        promised = scored.answered & scored.guaranteed
        figures["guaranteed_risk"] = proportion(wrong[promised], groups[promised])
    return Evaluation(
        **figures,
        seen_in_training=int(answers.seen.sum()),
        held_out=not answers.seen.all(),
        calibrated=scored.calibrated,
        promised_risk=scored.promised_risk,
        chosen_by_score=int(scored.chosen_by_score.sum()),
    )
