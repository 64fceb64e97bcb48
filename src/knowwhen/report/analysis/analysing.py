"""Run every analysis on each dataset and its systems, and gather the results."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from statistics import fmean

import numpy as np

from knowwhen.errors import InputError, look_up, setting, warn
from knowwhen.evaluation.escalation import Escalation, Prices, measure_escalation
from knowwhen.evaluation.judged import JudgeCheck, check_judge
from knowwhen.evaluation.parts import PartMetrics, measure_parts
from knowwhen.records.details import has_scored_parts
from knowwhen.records.record import FALLBACK_ANSWER, FALLBACK_CORRECT, Record
from knowwhen.report.analysis.buckets import Bucketing, bucket, count_confusions
from knowwhen.report.analysis.clusters import analyse_clusters
from knowwhen.report.analysis.columns import COLUMN_PREFIX, column_features, own_columns
from knowwhen.report.analysis.coverage import document_coverage
from knowwhen.report.analysis.datasets import (
    QUESTION_FIELDS,
    AlignedDataset,
    AlignedSystem,
    example_groups,
)
from knowwhen.report.analysis.doubt import measuring_doubt
from knowwhen.report.analysis.examples import ExampleChooser, StudiedSystem
from knowwhen.report.analysis.findings import MOST_FINDINGS, find_weak_slices, score_buckets
from knowwhen.report.analysis.leaderboard import combine, compare_pairs, compare_scorings, rank
from knowwhen.report.analysis.results import (
    Analysis,
    ClusterStatistics,
    DatasetResults,
    Finding,
    GridRow,
    SystemResults,
)
from knowwhen.report.analysis.scoring import ItemScorer, ScoredSystem, calibration_metrics
from knowwhen.report.analysis.topics import Embedder, FoundTopics, find_topics
from knowwhen.report.tasks.metrics import Metric
from knowwhen.report.tasks.question_answering import OPEN_QA, record_of
from knowwhen.report.tasks.task import Feature, Measurement, Task, TaskData
from knowwhen.stats.totals import Formula

CHANCE_OF_A_FALSE_FINDING = 0.05  # In a whole report.
EXAMPLE_BYTES = 6_000_000  # Likewise.
TOPIC = "topic"


@dataclass(frozen=True, slots=True)
class ReportSettings:
    """The choices that apply to every dataset of a report, as `analyse` describes them."""

    task: Task
    metric: str | None
    by: Sequence[str]
    cuts: Mapping[str, Sequence[float]]
    stem: bool
    group_by: str | None
    embedder: Embedder
    prices: Prices | None


def analyse_datasets(
    name: str, loaded: Sequence[AlignedDataset], settings: ReportSettings
) -> Analysis:
    """Analyse each dataset for the task of this name. One with nothing to score is left out."""
    task = settings.task
    level = CHANCE_OF_A_FALSE_FINDING / sum(len(data.systems) for data in loaded)
    datasets, empty = [], []
    numbered: list[tuple[int, SystemResults]] = []
    for data in loaded:
        if analysed := _analyse_dataset(data, settings, level, EXAMPLE_BYTES // len(loaded)):
            datasets.append(analysed[0])
            numbered += zip((system.number for system in data.systems), analysed[1], strict=True)
        else:
            empty.append(f"{data.name} has no {task.item} to score")
    if not datasets:
        raise InputError(f"{empty[0]}. Check the files and {setting('task')}.")
    for problem in empty:
        warn(f"{problem}, and is left out.")
    systems = [system for _, system in sorted(numbered, key=lambda pair: pair[0])]
    findings, grid = _opening_findings(systems, datasets), _grid(systems, datasets)
    return Analysis(name, task.title, task.example, task.item, findings, systems, datasets, grid)


def _analyse_dataset(
    data: AlignedDataset, settings: ReportSettings, level: float, example_bytes: int
) -> tuple[DatasetResults, list[SystemResults]] | None:
    """Return the results of a dataset and of its systems, or None if it has nothing to score.

    `level` is the chance of a false finding that each system is allowed.
    """
    task = settings.task if data.has_labels else measuring_doubt(settings.task)
    groups = example_groups(data.systems[0], task, settings.group_by)
    entries = [system.entries for system in data.systems]
    measurement = task.measure(
        TaskData(data.gold, entries, data.whole_gold, data.train, groups, settings.stem)
    )
    if not len(measurement.example_of):
        return None
    formulas = _main_first(measurement.formulas, settings.metric)
    scorer = ItemScorer(formulas, groups[measurement.example_of], measurement.in_gold)
    systems = [
        ScoredSystem(
            position, data.systems[position], outcome, scorer, bool(task.per_token), data.has_labels
        )
        for position, outcome in enumerate(measurement.outcomes)
    ]

    sample = settings.embedder.sample(measurement.texts)
    topics = find_topics(measurement.texts, sample) if sample else None
    clusters: Sequence[ClusterStatistics | None] = [None] * len(systems)
    if sample and task is OPEN_QA:
        clusters = analyse_clusters(sample, [system.right for system in systems])
    features = _bucket_features(data, measurement, topics, settings)
    bucketings = [feature for feature in features if len(feature.summary.labels) > 1]
    constant = [feature for feature in features if len(feature.summary.labels) == 1]
    labels = {bucketing.summary.name: bucketing.summary.labels for bucketing in bucketings}

    studied = []
    for system in systems:
        buckets, in_buckets = score_buckets(system, bucketings)
        label_pairs, calibration = system.outcome.confusion, system.calibration()
        confusion, cells = count_confusions(label_pairs) if label_pairs else (None, None)
        further = {metric.name: value for metric, value in system.outcome.overall.items()}
        results = SystemResults(
            name=system.name,
            dataset=data.name,
            source=system.outputs.source,
            n=len(data.gold),
            metrics=system.overall.metrics | further | calibration_metrics(calibration),
            findings=find_weak_slices(system, bucketings, data.name, task.item, level),
            buckets=buckets,
            confusion=confusion,
            calibration=calibration,
            clusters=clusters[system.position],
            seen_in_training=system.seen_in_training,
            calibrated=system.calibrated,
            judge=_judge_of(system.outputs, settings) if settings.task.grade else None,
            documents=document_coverage(system.outputs.entries),
            parts=_part_metrics(system) if settings.task.grade else None,
            escalation=_escalation(system, settings) if settings.task.grade else None,
        )
        studied.append(StudiedSystem(results, system, in_buckets, cells))

    pairs = compare_pairs(systems, [system.in_buckets for system in studied])
    columns = own_columns(data.systems[0].entries, task.parsers)
    chooser = ExampleChooser(studied, measurement, bucketings, data.gold, columns)
    examples = chooser.most_telling(example_bytes)
    failed_in_all = np.all([system.failed for system in systems], axis=0)
    dataset = DatasetResults(
        name=data.name,
        n=len(data.gold),
        items=int(measurement.in_gold.sum()),
        skipped=len(data.left_out),
        metrics=[*formulas, *measurement.outcomes[0].overall],
        is_graded=measurement.outcomes[0].right is not None,
        systems=[system.name for system in data.systems],
        features=[feature.summary for feature in (*bucketings, *constant)],
        topics=topics.tiles(labels[TOPIC]) if topics and TOPIC in labels else [],
        leaderboard=rank(systems, pairs),
        pairs=pairs,
        combinations=combine(systems, measurement),
        shared_errors=int(failed_in_all.sum()) if data.has_labels else 0,
        examples=examples,
        is_sampled=len(examples) < len(measurement.example_of),
        has_labels=data.has_labels,
        most_doubtful=[] if data.has_labels else chooser.most_doubtful(),
        scorings=compare_scorings(systems, task.outputs),
    )
    return dataset, [system.results for system in studied]


def _part_metrics(system: ScoredSystem) -> PartMetrics | None:
    """Measure the confidences of a system's parts, if it has any and the wrong ones are known."""
    entries = system.outputs.entries
    if not any(has_scored_parts(entry.fields) for entry in entries):
        return None
    return measure_parts(list(map(record_of, entries)), system.scorer.groups)


def _escalation(system: ScoredSystem, settings: ReportSettings) -> Escalation | None:
    """Measure what escalating a system's answers would win, if a stronger model's are known."""
    entries, right = system.outputs.entries, system.outcome.right
    if right is None or not any(
        {FALLBACK_CORRECT, FALLBACK_ANSWER} & e.fields.keys() for e in entries
    ):
        return None
    pairs = zip(map(record_of, entries), right.tolist(), strict=True)
    records = [replace(record, correct=is_right) for record, is_right in pairs]
    return measure_escalation(records, system.scorer.groups, settings.prices)


def _judge_of(system: AlignedSystem, settings: ReportSettings) -> JudgeCheck | None:
    """Measure the judge of a system's answers, if they have its verdicts."""
    records = [
        Record(
            **{name: entry[name] for name in entry.fields.keys() & {*QUESTION_FIELDS, "correct"}},
            row=entry.fields,
            place=entry.place,
        )
        for entry in system.before_grading
        if entry.fields.keys() & {"judge_correct", "grader"}
    ]
    return check_judge(records, system.source, settings.group_by)


def _main_first(formulas: Mapping[Metric, Formula], name: str | None) -> Mapping[Metric, Formula]:
    """Move the metric of that name to the front, which makes it the main one."""
    if name is None:
        return formulas
    rankable = {metric.name: metric for metric in formulas if metric.better}
    main = look_up("metric to rank by", name, rankable)
    return {main: formulas[main], **formulas}


def _bucket_features(
    data: AlignedDataset,
    measurement: Measurement,
    topics: FoundTopics | None,
    settings: ReportSettings,
) -> list[Bucketing]:
    """Bucket by every feature that all systems have: columns, the task's own, and topics."""
    entries, source = [system.entries for system in data.systems], data.systems[0].source
    columns_by_system = column_features(entries, settings.task.parsers, settings.by, source)
    of_topics = [Feature(TOPIC, TOPIC, topics.names, is_quoted=True)] if topics else []
    by_system = [
        {feature.name: feature for feature in (*columns, *outcome.features, *of_topics)}
        for columns, outcome in zip(columns_by_system, measurement.outcomes, strict=True)
    ]
    shared = {
        name: [features[name] for features in by_system]
        for name in by_system[0]
        if all(name in features for features in by_system)
    }
    # Backwards, so that a column of the user's wins over a feature of the same name.
    numeric = {
        name.removeprefix(COLUMN_PREFIX): name
        for name in reversed(shared)
        if not isinstance(shared[name][0].values, list)
    }
    cuts = {look_up("numeric feature", name, numeric): at for name, at in settings.cuts.items()}
    return [
        bucket(features, measurement.example_of, measurement.in_gold, cuts.get(name))
        for name, features in shared.items()
    ]


def _opening_findings(
    systems: Sequence[SystemResults], datasets: Sequence[DatasetResults]
) -> list[Finding]:
    """Choose the findings that open the page: every system's worst before any system's second.

    Scorings of the same answers are weak in the same places, so only the first one's are listed.
    """
    repeats = {(data.name, name) for data in datasets if data.scorings for name in data.systems[1:]}

    def is_new(finding: Finding) -> bool:
        return finding.kind != "weak" or (finding.dataset, finding.system) not in repeats

    ordered: list[Finding] = []
    for of_one_rank in zip_longest(*(filter(is_new, system.findings) for system in systems)):
        ordered += sorted(filter(None, of_one_rank), key=lambda finding: finding.p_value)
    return ordered[:MOST_FINDINGS]


def _grid(systems: Sequence[SystemResults], datasets: Sequence[DatasetResults]) -> list[GridRow]:
    """Return each system's main metric on every dataset, with the best mean first."""
    main = datasets[0].metrics[0]
    found = {(system.name, system.dataset): system.metrics[main.name] for system in systems}
    rows = []
    for name in dict.fromkeys(system.name for system in systems):
        scores = [found.get((name, dataset.name)) for dataset in datasets]
        values = [score.value for score in scores if score and score.value is not None]
        rows.append(GridRow(name, scores, fmean(values) if len(values) == len(scores) else None))
    sign = 1 if main.better == "lower" else -1
    return sorted(rows, key=lambda row: math.inf if row.mean is None else sign * row.mean)
