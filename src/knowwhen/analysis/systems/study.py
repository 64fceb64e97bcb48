"""Every analysis of one dataset and its systems."""

from collections.abc import Mapping, Sequence

import numpy as np

from knowwhen.analysis.calibration import Calibration, analyse_calibration
from knowwhen.analysis.clusters import analyse_clusters
from knowwhen.analysis.embedding import Embedder
from knowwhen.analysis.evaluation import GLOSSARY
from knowwhen.analysis.scored import Scored, groups_for_intervals
from knowwhen.analysis.systems.bucketing import Bucketing, bucket
from knowwhen.analysis.systems.buckets import score_buckets
from knowwhen.analysis.systems.columns import PREFIX, as_name, column_features, column_values
from knowwhen.analysis.systems.combination import combine
from knowwhen.analysis.systems.confusion import count_confusions
from knowwhen.analysis.systems.datasets import LinedUp, Member
from knowwhen.analysis.systems.examples import Shown, choose_examples
from knowwhen.analysis.systems.findings import find
from knowwhen.analysis.systems.leaderboard import compare_pairs, rank
from knowwhen.analysis.systems.results import Dataset, System, Topic
from knowwhen.analysis.systems.scoring import Contestant, Scorer
from knowwhen.analysis.systems.settings import Settings
from knowwhen.analysis.tasks.answering import OPEN_QA
from knowwhen.analysis.tasks.metrics import Metric
from knowwhen.analysis.tasks.questions import record_of
from knowwhen.analysis.tasks.task import Feature, Inputs, Measured, Outcome
from knowwhen.analysis.topics import find_topics
from knowwhen.errors import InputError, count, look_up, warn
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.stats.intervals import Estimate
from knowwhen.stats.totals import Formula

TOPIC = "topic"


def study(data: LinedUp, settings: Settings) -> tuple[Dataset, list[System]]:
    task, groups = settings.task, _groups(data.members[0], settings)
    outputs = [member.entries for member in data.members]
    measured = task.measure(Inputs(data.gold, outputs, data.train, groups, settings.stem))
    owners = np.arange(len(groups)) if measured.owners is None else measured.owners
    in_gold = np.ones(len(owners), bool) if measured.in_gold is None else measured.in_gold
    if not len(owners):
        raise InputError(f"{data.name} has no {task.item} to score. Check the files and --task.")
    scorer = Scorer(_main_first(measured.formulas, settings.metric), groups[owners], in_gold)
    contestants = [
        Contestant.of(member.name, outcome, _confidence(member, outcome, measured), scorer)
        for member, outcome in zip(data.members, measured.outcomes, strict=True)
    ]

    # The encoder would take far longer than all the rest of a report on tokens.
    embedder = settings.embedder if measured.owners is None else Embedder(None)
    sample = embedder.sample(measured.texts)
    topics = find_topics(measured.texts, sample) if sample else None
    rights = [~own.failed for own in contestants]
    clusters = analyse_clusters(sample, rights) if sample and task is OPEN_QA else None
    further = [Feature(TOPIC, TOPIC, topics.names, is_quoted=True)] if topics else []
    everything = _bucketings(data, measured, further, owners, in_gold, settings)
    bucketings = [own for own in everything if len(own.summary.labels) > 1]

    systems, in_buckets, shown = [], [], []
    for number, (member, own) in enumerate(zip(data.members, contestants, strict=True)):
        buckets, scores = score_buckets(own, number, bucketings, scorer)
        findings = find(
            own, number, bucketings, scorer, level=settings.level, dataset=data.name, item=task.item
        )
        pairs = own.outcome.confusion
        confusion, cells = count_confusions(pairs) if pairs else (None, None)
        decisions = [member.entries[owner].fields.get("decision") for owner in owners.tolist()]
        calibration = _calibration(own, decisions, scorer.groups)
        metrics = own.overall.metrics | {m.name: value for m, value in own.outcome.overall.items()}
        if calibration:
            metrics |= _of_confidences(calibration)
        systems.append(
            System(
                *(member.name, data.name, member.source, len(groups), metrics, findings, buckets),
                *(confusion, calibration, clusters[number] if clusters else None),
            )
        )
        in_buckets.append(scores)
        shown.append(Shown(own, findings, cells, [each == "abstain" for each in decisions]))

    ids = [entry.fields.get("id") or _short_place(entry.place) for entry in data.gold]
    examples = choose_examples(
        shown, measured, bucketings, [ids[n] for n in owners.tolist()], settings.example_bytes
    )
    pairs_of_systems = compare_pairs(contestants, in_buckets, scorer)
    labels = next((own.summary.labels for own in bucketings if own.summary.name == TOPIC), [])
    dataset = Dataset(
        name=data.name,
        n=len(groups),
        items=int(in_gold.sum()),
        skipped=data.skipped,
        metrics=[*scorer.formulas, *measured.outcomes[0].overall],
        is_graded=measured.outcomes[0].right is not None,
        systems=[own.name for own in contestants],
        features=[
            own.summary for own in sorted(everything, key=lambda b: len(b.summary.labels) < 2)
        ],
        topics=[
            Topic(tile.words, labels.index(tile.name), tile.row, tile.column)
            for tile in (topics.tiles if topics and labels else ())
        ],
        leaderboard=rank(contestants, pairs_of_systems, scorer),
        pairs=pairs_of_systems,
        combinations=combine(contestants, measured, scorer),
        shared_errors=int(np.all([own.failed for own in contestants], axis=0).sum()),
        examples=examples,
        is_sampled=len(examples) < len(owners),
    )
    return dataset, systems


def _short_place(place: str) -> str:
    return place.rpartition(", ")[2]


def _groups(member: Member, settings: Settings) -> Ints:
    """Examples are resampled in groups: repeats of a question, and rows that the user joins."""
    has_questions = "question" in settings.task.inputs
    if settings.group_by is None and not has_questions:
        return np.arange(len(member.entries))
    column = settings.group_by or ""
    values: Sequence[object] = [None] * len(member.entries)
    if settings.group_by is not None:
        values = column_values(member.entries, column, "--group-by", member.source)
    asked = (record_of(entry) if has_questions else Record() for entry in member.entries)
    records = [
        Record(own.question, context=own.context, choices=own.choices, row={column: as_name(value)})
        for own, value in zip(asked, values, strict=True)
    ]
    return groups_for_intervals(records, settings.group_by, member.source)


def _main_first(formulas: Mapping[Metric, Formula], name: str | None) -> Mapping[Metric, Formula]:
    if name is None:
        return formulas
    main = look_up("metric", name, {metric.name: metric for metric in formulas if metric.better})
    return {main: formulas[main], **formulas}


def _confidence(member: Member, outcome: Outcome, measured: Measured) -> Floats:
    values = np.array([entry.fields.get("confidence") for entry in member.entries], np.float64)
    blank = np.flatnonzero(np.isnan(values))
    if len(blank) == len(values):
        return np.full(len(outcome.counts), np.nan)
    if outcome.right is None or measured.owners is not None:
        warn(f"{member.source}: 'confidence' is not used, as no row here is simply right or wrong.")
        return np.full(len(outcome.counts), np.nan)
    if len(blank):
        warn(
            f"{member.entries[blank[0]].place}: there is no 'confidence'. Such rows are left out "
            f"of the calibration: {len(blank):,} of {count(len(values), 'row')}."
        )
    return values


def _of_confidences(calibration: Calibration) -> dict[str, Estimate]:
    figures = ((name, getattr(calibration.evaluation, name)) for name in GLOSSARY)
    return {name: figure for name, figure in figures if figure and name != "accuracy"}


def _calibration(
    contestant: Contestant, decisions: Sequence[str | None], groups: Ints
) -> Calibration | None:
    rows = np.flatnonzero(~np.isnan(contestant.confidence))
    if not len(rows):
        return None
    right, decided = ~contestant.failed[rows], [decisions[row] for row in rows.tolist()]
    return analyse_calibration(Scored(contestant.confidence[rows], right, groups[rows], decided))


def _bucketings(
    data: LinedUp,
    measured: Measured,
    further: list[Feature],
    owners: Ints,
    in_gold: Bools,
    settings: Settings,
) -> list[Bucketing]:
    outputs, source = [member.entries for member in data.members], data.members[0].source
    columns = column_features(outputs, settings.task.parsers, settings.by, source)
    by_system = [
        {feature.name: feature for feature in (*own, *outcome.features, *further)}
        for own, outcome in zip(columns, measured.outcomes, strict=True)
    ]
    names = [name for name in by_system[0] if all(name in own for own in by_system)]
    numeric = {n.removeprefix(PREFIX): n for n in names if type(by_system[0][n].values) is not list}
    cuts = {look_up("numeric feature", name, numeric): own for name, own in settings.cuts.items()}
    return [
        bucket([own[name] for own in by_system], owners, in_gold, cuts.get(name)) for name in names
    ]
