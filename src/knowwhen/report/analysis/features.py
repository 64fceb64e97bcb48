"""Gather a dataset's features, from the user's columns, the task and the topics, into buckets."""

from collections.abc import Sequence

from knowwhen.errors import look_up
from knowwhen.report.analysis.bucketing import Bucketing, bucket
from knowwhen.report.analysis.columns import PREFIX, column_features
from knowwhen.report.analysis.datasets import LinedUp
from knowwhen.report.analysis.results import Topic
from knowwhen.report.analysis.settings import Settings
from knowwhen.report.analysis.topics import Topics
from knowwhen.report.tasks.task import Feature, Measured

TOPIC = "topic"


def bucket_features(
    data: LinedUp, measured: Measured, topics: Topics | None, settings: Settings
) -> tuple[list[Bucketing], list[Bucketing]]:
    """Return the features that have several buckets, then those that have one."""
    outputs, source = [member.entries for member in data.members], data.members[0].source
    columns = column_features(outputs, settings.task.parsers, settings.by, source)
    found = [Feature(TOPIC, TOPIC, topics.names, is_quoted=True)] if topics else []
    by_system = [
        {feature.name: feature for feature in (*own, *outcome.features, *found)}
        for own, outcome in zip(columns, measured.outcomes, strict=True)
    ]
    names = [name for name in by_system[0] if all(name in own for own in by_system)]
    # Backwards, so that a column of the user's wins over a feature of the same name.
    numeric = {
        name.removeprefix(PREFIX): name
        for name in reversed(names)
        if not isinstance(by_system[0][name].values, list)
    }
    cuts = {look_up("numeric feature", name, numeric): own for name, own in settings.cuts.items()}
    bucketings = [
        bucket([own[name] for own in by_system], measured.owners, measured.in_gold, cuts.get(name))
        for name in names
    ]
    several = [own for own in bucketings if len(own.summary.labels) > 1]
    return several, [own for own in bucketings if len(own.summary.labels) == 1]


def topics_on_the_map(topics: Topics | None, bucketings: Sequence[Bucketing]) -> list[Topic]:
    labels = next((own.summary.labels for own in bucketings if own.summary.name == TOPIC), None)
    if topics is None or labels is None:
        return []
    return [Topic(own.words, labels.index(own.name), own.row, own.column) for own in topics.tiles]
