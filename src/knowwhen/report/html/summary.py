"""A report in plain sentences, for its page and the terminal: headlines, and verdicts."""

from dataclasses import dataclass
from typing import Literal

from knowwhen.calibrator.summary import NOT_PROBABILITIES
from knowwhen.errors import count
from knowwhen.evaluation.calibration import Calibration
from knowwhen.evaluation.evaluating import (
    against_the_promise,
    caveats,
    describe_guarantee,
    describe_judge,
)
from knowwhen.report.analysis.results import (
    Analysis,
    DatasetResults,
    Finding,
    ShownExample,
    SystemResults,
    systems_on,
)
from knowwhen.stats.intervals import Estimate
from knowwhen.terminal.tables import Cell, Table, format_table, table_as_text
from knowwhen.terminal.wrapping import wrap
from knowwhen.text.words import without_middle

NO_FINDING = "No slice is worse than chance would explain."
NO_GATHERING = "They gather nowhere: no slice has more of them than chance would explain."
WHAT_DOUBT_MEANS = (
    "Doubtful means in the lowest quarter of the scores. It does not mean wrong: only labels can "
    "show that. To get a guarantee from about a hundred, run `knowwhen certify`."
)
MOST_CAVEATS, MOST_VERDICTS = 4, 6
LONGEST_IN_THE_TERMINAL = 76

NEGLIGIBLE_GAP, TOLERABLE_GAP = 0.02, 0.05
# When the interval of the gap reaches this far, a small gap may be luck.
UNCERTAIN_GAP = 0.12
STRENGTHS = ((0.8, "well"), (0.7, "fairly well"), (0.0, "only weakly"))
NO_ONE_THRESHOLD = (
    " These decisions follow no single threshold, as when each topic has its own or a cascade ran "
    "out of samples, so the slider below cannot show them."
)

Tone = Literal["good", "mixed", "bad"]


def headline(analysis: Analysis) -> str:
    """Return the sentence that opens a report."""
    if len(analysis.datasets) == 1:
        return dataset_headline(analysis, analysis.datasets[0])
    systems = count(len(analysis.grid), "system")
    datasets = count(len(analysis.datasets), "dataset")
    return f"{analysis.title}: {systems} on {datasets}."


def dataset_headline(analysis: Analysis, dataset: DatasetResults) -> str:
    """Say how the only system scores on a dataset, or which one leads and how clearly."""
    if not dataset.has_labels:
        answers = count(dataset.items, analysis.item)
        return f"{answers} without labels: which are most doubtful, and where do they gather?"
    if len(dataset.scorings) == 1:
        return dataset.scorings[0].headline()
    if dataset.scorings:
        last = dataset.systems[-1]
        return f"{len(dataset.systems)} scorings of the same answers, each compared with {last}."
    main, (first, *others) = dataset.metrics[0], dataset.leaderboard
    best = next(system for system in systems_on(analysis, dataset) if system.name == first.system)
    if not others:
        return _overall(analysis, dataset, best)
    score = main.shown(best.metrics[main.name].value)
    if tied := _tied_with(first.system, dataset):
        return f"{' and '.join([first.system, *tied])} tie for the lead on {main.noun}, at {score}."
    lead = f"{first.system} leads on {main.noun}, at {score}"
    unbeaten = [row.system for row in others if row.system not in first.beats]
    if not unbeaten:
        beaten = "every other system" if len(others) > 1 else others[0].system
        return f"{lead}, clearly ahead of {beaten}."
    named = count(len(unbeaten), "other system") if len(unbeaten) > 1 else unbeaten[0]
    return f"{lead}, but its lead over {named} may be chance."


def _overall(analysis: Analysis, dataset: DatasetResults, system: SystemResults) -> str:
    main, size = dataset.metrics[0], count(dataset.items, analysis.item)
    return f"{main.title} is {main.shown(system.metrics[main.name].value)} on {size}."


def _tied_with(name: str, dataset: DatasetResults) -> list[str]:
    ties = [{pair.first, pair.second} for pair in dataset.pairs if pair.gap.value == 0]
    return [other for other in dataset.systems if other != name and {name, other} in ties]


def whose(analysis: Analysis, finding: Finding) -> str:
    """Name a finding's system and dataset, as far as there are several."""
    return _subject(analysis, finding.system, finding.dataset)


def _subject(analysis: Analysis, system: str, dataset: str) -> str:
    names = [system] if len(analysis.grid) > 1 else []
    if len(analysis.datasets) > 1:
        names.append(dataset)
    return " on ".join(names)


def caveats_of(system: SystemResults) -> list[str]:
    """Return what a reader must know before any of a system's figures."""
    said = caveats(system.calibration.evaluation) if system.calibration else []
    if not system.calibration and system.seen_in_training:
        said.append(
            f"The calibrator saw {system.seen_in_training:,} of these {system.n:,} answers in "
            "training, so their scores reflect the labels that they had there."
        )
    if not system.calibration and not system.calibrated:
        said.append(NOT_PROBABILITIES)
    if system.judge and system.judge.as_labels:
        said.append(system.judge.caveat())
    return said


def opening_caveats(analysis: Analysis) -> list[str]:
    """Return the caveats that come before a report's headline. One that all share is said once."""
    subjects: dict[str, list[str]] = {}
    for system in analysis.systems:
        for caveat in caveats_of(system):
            subjects.setdefault(caveat, []).append(_subject(analysis, system.name, system.dataset))
    said = [
        caveat if len(names) == len(analysis.systems) else f"{', '.join(names)}: {caveat}"
        for caveat, names in subjects.items()
    ]
    if more := len(said[MOST_CAVEATS:]):
        said[MOST_CAVEATS:] = [f"The page has {more} more such notes, each with its system."]
    return said


def opening_verdicts(analysis: Analysis) -> list[tuple[str, str]]:
    """Return whose confidences the first screen judges, and the verdict with the promised risk."""
    verdicts = [
        (
            _subject(analysis, system.name, system.dataset),
            f"{plain_verdict(found).headline} {against_the_promise(found.evaluation)}".strip(),
        )
        for system in analysis.systems
        if (found := system.calibration)
    ]
    if more := len(verdicts[MOST_VERDICTS:]):
        verdicts[MOST_VERDICTS:] = [("", f"The page has {more} more, each with its system.")]
    return verdicts


def no_finding(analysis: Analysis) -> str:
    """Return what stands in place of findings, if there are none."""
    return NO_FINDING if analysis.datasets[0].has_labels else NO_GATHERING


def summarise(analysis: Analysis) -> str:
    """Return the text that `knowwhen report` prints."""
    blocks, is_one = list(map(wrap, opening_caveats(analysis))), len(analysis.datasets) == 1
    scorings = [paired for dataset in analysis.datasets for paired in dataset.scorings]
    if not (is_one and len(scorings) == 1):  # Otherwise the comparison opens with the headline.
        blocks.append(wrap(headline(analysis)))
    blocks += [paired.summary() for paired in scorings]
    if is_one and not analysis.datasets[0].has_labels:
        calibrated, doubtful = analysis.systems[0].calibrated, analysis.datasets[0].most_doubtful
        if lines := [line for example in doubtful for line in _in_brief(example, calibrated)]:
            blocks.append(f"The lowest scores, leaving out refusals:\n{format_table(lines)}")
    elif is_one and scorings:  # A table would only repeat the same scores.
        blocks.append(_overall(analysis, analysis.datasets[0], analysis.systems[0]))
    else:
        blocks += [table_as_text(_scores(analysis, dataset)) for dataset in analysis.datasets]
    bullets = []
    for finding in analysis.findings:
        subject = whose(analysis, finding)
        text = f"{subject}: {finding.sentence}" if subject else finding.sentence
        bullets.append(wrap(f"- {text}", "  "))
    blocks.append("\n".join(bullets) or no_finding(analysis))
    verdicts = [
        wrap(f"{system.source}: {plain_verdict(system.calibration).headline}")
        for system in analysis.systems
        if system.calibration and is_one
    ]
    blocks.append("\n".join(verdicts))
    if len(analysis.systems) == 1 and (judge := analysis.systems[0].judge):
        blocks.append(describe_judge(judge))
    if not analysis.datasets[0].has_labels:
        blocks.append(wrap(WHAT_DOUBT_MEANS))
    return "\n\n".join(filter(None, blocks))


def _in_brief(example: ShownExample, calibrated: bool) -> list[tuple[str, str]]:
    """Return two lines for a doubtful example: its score and question, and then its answer."""
    output = example.outputs[0]
    score = f"{output.confidence:.1%}" if calibrated else f"{output.confidence:.3f}"
    question, answer = (
        " ".join("".join(part.text + part.marked + part.after for part in parts[:1]).split())
        for parts in (example.passages, output.passages)
    )
    lines = (score, f"Q: {question or example.id}"), ("", f"A: {answer or '(empty)'}")
    return [(start, without_middle(text, LONGEST_IN_THE_TERMINAL, "…")) for start, text in lines]


def _scores(analysis: Analysis, dataset: DatasetResults) -> Table:
    """Return a dataset's leaderboard as a table."""
    systems = {system.name: system for system in systems_on(analysis, dataset)}
    main, *others = dataset.metrics
    rows = []
    for place in dataset.leaderboard:
        figures = systems[place.system].metrics
        interval = main.interval(figures[main.name])
        first = Cell(main.shown(figures[main.name].value), f"({interval})" if interval else "")
        rest = (Cell(metric.shown(figures[metric.name].value)) for metric in others)
        rows.append([Cell(place.system), first, *rest])
    title = f"{dataset.name}: {count(dataset.n, analysis.example)}"
    if dataset.skipped:
        title += f", and {dataset.skipped:,} left out"
    return Table(title, ["System", *(metric.title for metric in dataset.metrics)], rows, None, [])


@dataclass(frozen=True, slots=True)
class PlainVerdict:
    """A judgement of a system's confidences: one sentence, and the figures behind it."""

    tone: Tone
    headline: str
    details: list[str]


def plain_verdict(calibration: Calibration) -> PlainVerdict:
    """Judge whether confidences are calibrated, and whether they tell right from wrong."""
    tone, sentence = _judge(calibration)
    details = [_on_honesty(calibration), _on_ranking(calibration), _on_abstention(calibration)]
    details.append(describe_guarantee(calibration.evaluation))
    return PlainVerdict(tone, sentence, [detail for detail in details if detail])


def _judge(calibration: Calibration) -> tuple[Tone, str]:
    """Return the tone and the headline of a verdict, from the intervals of ECE and AUROC."""
    ece, auroc = calibration.evaluation.ece, calibration.evaluation.auroc
    if not calibration.evaluation.held_out:
        return "mixed", "These confidences cannot be judged on answers seen in training."
    if not calibration.evaluation.calibrated:
        return _judge_ranking(auroc)
    if auroc.high is not None and auroc.high < 0.5:
        return "bad", "These confidences point the wrong way: wrong answers get the higher ones."
    if (ece.low or 0) > NEGLIGIBLE_GAP and (ece.value or 0) > TOLERABLE_GAP:
        bias = calibration.mean_confidence - (calibration.evaluation.accuracy.value or 0)
        fault = "too high in places, too low in others"
        if abs(bias) > (ece.value or 0) / 2:
            fault = "too high" if bias > 0 else "too low"
        return "bad", f"Do not take these confidences at face value: they are {fault}."
    beats_chance = auroc.low is not None and auroc.low > 0.5
    strength = _strength(auroc)
    if ece.high is None or ece.high > UNCERTAIN_GAP or (ece.value or 0) > TOLERABLE_GAP:
        if beats_chance:
            return "mixed", (
                f"These confidences tell right answers from wrong {strength}, but it would take "
                "more answers to tell whether they are honest."
            )
        return "mixed", "It would take more answers to tell whether these confidences are honest."
    if auroc.value is None:
        return "mixed", "These confidences look honest, but every answer has the same grade."
    if not beats_chance:
        return "mixed", "These confidences are honest, but no better than a constant."
    tone: Tone = "mixed" if strength == STRENGTHS[-1][1] else "good"
    return tone, f"These confidences are honest, and tell right answers from wrong {strength}."


def _strength(auroc: Estimate) -> str:
    return next(words for least, words in STRENGTHS if (auroc.value or 0) >= least)


def _judge_ranking(auroc: Estimate) -> tuple[Tone, str]:
    """Return the tone and the headline of a verdict on scores that are no probabilities."""
    if auroc.high is not None and auroc.high < 0.5:
        return "bad", "These scores point the wrong way: wrong answers get the higher ones."
    if auroc.low is None or auroc.low <= 0.5:
        return "mixed", "These answers do not show that the scores rank better than chance."
    tone: Tone = "mixed" if _strength(auroc) == STRENGTHS[-1][1] else "good"
    return tone, f"These scores tell right answers from wrong {_strength(auroc)}."


def _on_honesty(calibration: Calibration) -> str:
    figures = calibration.evaluation
    if not figures.calibrated:
        return ""
    return (
        f"The model is right on {figures.accuracy.value:.0%} of {count(figures.n, 'answer')}, at "
        f"an average confidence of {calibration.mean_confidence:.0%}. A confidence is typically "
        f"{100 * (figures.ece.value or 0):.1f} points away from the share of such answers that "
        "are right."
    )


def _on_ranking(calibration: Calibration) -> str:
    auroc = calibration.evaluation.auroc.value
    if auroc is None:
        return "AUROC is undefined: it takes both right and wrong answers to rank them."
    noun = "confidence" if calibration.evaluation.calibrated else "score"
    return (
        f"Given one right and one wrong answer, the right one has the higher {noun} "
        f"{auroc:.0%} of the time; guessing would give 50%."
    )


def _on_abstention(calibration: Calibration) -> str:
    coverage, risk = calibration.evaluation.coverage, calibration.evaluation.risk
    if coverage is None or risk is None:
        return ""
    if risk.value is None:
        return "The calibrator abstained on every question."
    caveat = NO_ONE_THRESHOLD if calibration.threshold is None else ""
    return (
        f"The calibrator answered {coverage.value:.1%} of the questions and abstained on the rest. "
        f"Of the answers that it let through, {risk.value:.1%} are wrong.{caveat}"
    )
