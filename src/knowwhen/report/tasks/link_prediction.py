"""Ranking the missing part of a fact in a knowledge graph."""

import math
import re
from collections import Counter
from operator import itemgetter

import numpy as np

from knowwhen.errors import count, warn
from knowwhen.records.fields import parse_number, parse_texts
from knowwhen.records.system_files import FileEntry
from knowwhen.report.tasks.classification import parse_class
from knowwhen.report.tasks.features import length, training_frequency
from knowwhen.report.tasks.metrics import Metric, mean_of, with_ones
from knowwhen.report.tasks.task import Excerpt, Feature, Measurement, SystemOutcome, Task, TaskData
from knowwhen.stats.arrays import Floats

PARTS = {"head": "gold_head", "link": "gold_predicate", "tail": "gold_tail"}
DEPTHS = (1, 2, 3, 5, 10)
METRICS = [
    Metric("mrr", "MRR", "mean of one over the gold rank", digits=3),
    *(Metric(f"hits@{k}", f"Hits@{k}", f"share ranked in the top {k}", "share") for k in DEPTHS),
    Metric("mean_rank", "Mean rank", "lower is better", digits=1, better="lower"),
]
WORD_BREAK = re.compile(r"[_\s]+")

Triple = tuple[str, str, str]


def _parse_rank(value: object) -> float:
    rank = parse_number(value)
    if not 1 <= rank < math.inf:
        raise ValueError("which is not a rank. Count from 1.")
    return rank


def _parse_part(value: object) -> str:
    part = parse_class(value).lower().replace("predicate", "link").replace("relation", "link")
    if part not in PARTS:
        raise ValueError("which is no part of a fact. Use head, link or tail.")
    return part


def _rank(entry: FileEntry) -> float:
    """Return the rank of the gold entity or link, which is infinite if it is not known."""
    if "true_rank" in entry.fields:
        return float(entry["true_rank"])
    gold = entry[PARTS[entry.fields.get("predict", "tail")]]
    predictions = entry["predictions"]
    return predictions.index(gold) + 1 if gold in predictions else math.inf


def _features(facts: list[Triple], seen: list[Triple]) -> list[Feature]:
    """Return the features of the facts. `seen` are those of the training file."""
    known = {*facts, *seen}
    uses = Counter(link for _, link, _ in known)
    mirrored = Counter(link for head, link, tail in known if (tail, link, head) in known)
    heads, links, tails = zip(*facts, strict=True)
    symmetry = ["symmetric" if 2 * mirrored[link] > uses[link] else "one-way" for link in links]
    features = [
        Feature("link", "link", list(links), is_quoted=True),
        Feature("symmetry", "link’s direction", [*symmetry]),
        length("head", (WORD_BREAK.sub(" ", head) for head in heads), "words"),
        length("tail", (WORD_BREAK.sub(" ", tail) for tail in tails), "words"),
    ]
    if seen:
        by_part = zip(PARTS, (heads, links, tails), zip(*seen, strict=True), strict=True)
        features += (training_frequency(part, here, training) for part, here, training in by_part)
    return features


def _measure(data: TaskData) -> Measurement:
    fact_of = itemgetter(*PARTS.values())
    facts = list(map(fact_of, data.gold))
    features = _features(facts, list(map(fact_of, data.train or ())))
    ranks_by_system = np.array([[_rank(entry) for entry in entries] for entries in data.outputs])
    if (unranked := np.argwhere(np.isinf(ranks_by_system))).size:
        system, row = unranked[0]
        warn(
            f"{data.outputs[system][row].place}: there is no 'true_rank', and "
            f"'predictions' lacks the gold one. That goes for {count(len(unranked), 'row')}, which "
            "count as misses at every depth. Add 'true_rank' for exact figures and the mean rank."
        )

    def outcome(entries: list[FileEntry], ranks: Floats) -> SystemOutcome:
        predictions = [entry.fields.get("predictions", ()) for entry in entries]
        missing_parts = [entry.fields.get("predict", "tail") for entry in entries]

        def show_output(item: int) -> list[Excerpt]:
            rank = f"rank {ranks[item]:g}" if math.isfinite(ranks[item]) else "not ranked"
            return [Excerpt("Output", rank), Excerpt("First", ", ".join(predictions[item][:5]))]

        hits = (ranks <= depth for depth in DEPTHS)
        return SystemOutcome(
            with_ones(1 / ranks, *hits, np.where(np.isinf(ranks), 0, ranks)),
            [*features, Feature("predicted_part", "missing part", missing_parts)],
            show_output,
            right=ranks == 1,
            votes=[top[0] for top in predictions] if all(predictions) else None,
        )

    metrics = METRICS[:-1] if unranked.size else METRICS
    return Measurement(
        {metric: mean_of(column) for column, metric in enumerate(metrics, start=1)},
        list(map(outcome, data.outputs, ranks_by_system)),
        show_input=lambda item: list(map(Excerpt, ("Head", "Link", "Tail"), facts[item])),
    )


LINK_PREDICTION = Task(
    "Link prediction",
    inputs=tuple(PARTS.values()),
    labels=(),
    outputs=("true_rank",),
    parsers={
        **dict.fromkeys(PARTS.values(), parse_class),
        "predict": _parse_part,
        "predictions": parse_texts,
        "true_rank": _parse_rank,
    },
    measure=_measure,
    example="fact",
    item="fact",
)
