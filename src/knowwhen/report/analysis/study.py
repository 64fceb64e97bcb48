"""Every analysis of one dataset and its systems."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from knowwhen.errors import look_up
from knowwhen.report.analysis.bucketing import Bucketing
from knowwhen.report.analysis.buckets import score_buckets
from knowwhen.report.analysis.clusters import Clusters, analyse_clusters
from knowwhen.report.analysis.combination import combine
from knowwhen.report.analysis.confidences import calibration_of, confidences_of, metrics_of
from knowwhen.report.analysis.confusion import count_confusions
from knowwhen.report.analysis.datasets import LinedUp
from knowwhen.report.analysis.examples import Shown, choose_examples
from knowwhen.report.analysis.features import bucket_features, topics_on_the_map
from knowwhen.report.analysis.findings import find
from knowwhen.report.analysis.groups import example_groups
from knowwhen.report.analysis.leaderboard import compare_pairs, rank
from knowwhen.report.analysis.results import Dataset, System
from knowwhen.report.analysis.scoring import Contestant, Scorer, Scores
from knowwhen.report.analysis.settings import Settings
from knowwhen.report.analysis.topics import find_topics
from knowwhen.report.tasks.answering import OPEN_QA
from knowwhen.report.tasks.metrics import Metric
from knowwhen.report.tasks.task import Inputs
from knowwhen.stats.totals import Formula


@dataclass(frozen=True, slots=True)
class _Studied:
    """A system's results, and what the analyses of several systems need of it."""

    system: System
    in_buckets: dict[str, list[Scores]]
    shown: Shown


def study(data: LinedUp, settings: Settings) -> tuple[Dataset, list[System]] | None:
    """Return None if the dataset has nothing to score."""
    task = settings.task
    groups = example_groups(data.members[0], task, settings.group_by)
    outputs = [member.entries for member in data.members]
    inputs = Inputs(data.gold, outputs, data.whole_gold, data.train, groups, settings.stem)
    measured = task.measure(inputs)
    if not len(measured.owners):
        return None
    formulas = _main_first(measured.formulas, settings.metric)
    scorer = Scorer(formulas, groups[measured.owners], measured.in_gold)
    contestants = [
        Contestant.of(member.name, outcome, confidences_of(member, outcome, task), scorer)
        for member, outcome in zip(data.members, measured.outcomes, strict=True)
    ]

    sample = settings.embedder.sample(measured.texts)
    topics = find_topics(measured.texts, sample) if sample else None
    clusters: Sequence[Clusters | None] = [None] * len(contestants)
    if sample and task is OPEN_QA:
        clusters = analyse_clusters(sample, [own.right for own in contestants])
    bucketings, constant = bucket_features(data, measured, topics, settings)

    studied = [
        _study_system(data, number, own, bucketings, clusters[number], scorer, settings)
        for number, own in enumerate(contestants)
    ]
    pairs = compare_pairs(contestants, [own.in_buckets for own in studied], scorer)
    shown = [own.shown for own in studied]
    examples = choose_examples(shown, measured, bucketings, data.gold, settings.example_bytes)
    dataset = Dataset(
        name=data.name,
        n=len(data.gold),
        items=int(measured.in_gold.sum()),
        skipped=len(data.left_out),
        metrics=[*formulas, *measured.outcomes[0].overall],
        is_graded=measured.outcomes[0].right is not None,
        systems=[own.name for own in contestants],
        features=[own.summary for own in (*bucketings, *constant)],
        topics=topics_on_the_map(topics, bucketings),
        leaderboard=rank(contestants, pairs, scorer),
        pairs=pairs,
        combinations=combine(contestants, measured, scorer),
        shared_errors=int(np.all([own.failed for own in contestants], axis=0).sum()),
        examples=examples,
        is_sampled=len(examples) < len(measured.owners),
    )
    return dataset, [own.system for own in studied]


def _study_system(
    data: LinedUp,
    number: int,
    contestant: Contestant,
    bucketings: Sequence[Bucketing],
    clusters: Clusters | None,
    scorer: Scorer,
    settings: Settings,
) -> _Studied:
    member = data.members[number]
    buckets, in_buckets = score_buckets(contestant, number, bucketings, scorer)
    findings = find(contestant, number, bucketings, scorer, data.name, settings)
    pairs = contestant.outcome.confusion
    confusion, cells = count_confusions(pairs) if pairs else (None, None)
    calibration = calibration_of(contestant, member, scorer.groups)
    further = {metric.name: value for metric, value in contestant.outcome.overall.items()}
    system = System(
        name=member.name,
        dataset=data.name,
        source=member.source,
        n=len(data.gold),
        metrics=contestant.overall.metrics | further | metrics_of(calibration),
        findings=findings,
        buckets=buckets,
        confusion=confusion,
        calibration=calibration,
        clusters=clusters,
    )
    return _Studied(system, in_buckets, Shown(contestant, member.entries, findings, cells))


def _main_first(formulas: Mapping[Metric, Formula], name: str | None) -> Mapping[Metric, Formula]:
    if name is None:
        return formulas
    main = look_up(
        "metric to rank by", name, {metric.name: metric for metric in formulas if metric.better}
    )
    return {main: formulas[main], **formulas}
