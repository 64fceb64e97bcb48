"""Ranking the missing part of a fact in a knowledge graph."""

import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from knowwhen.errors import count, warn
from knowwhen.records.fields import parse_number, parse_texts
from knowwhen.records.system_files import Entry
from knowwhen.report.tasks.features import length, training_frequency
from knowwhen.report.tasks.labels import parse_class
from knowwhen.report.tasks.metrics import Metric, mean_of, with_ones
from knowwhen.report.tasks.task import Feature, Inputs, Measured, Outcome, Passage, Task

PARTS = {"head": "gold_head", "link": "gold_predicate", "tail": "gold_tail"}
DEPTHS = (1, 2, 3, 5, 10)
METRICS = [
    Metric("mrr", "MRR", "mean of one over the gold rank", digits=3),
    *(Metric(f"hits@{k}", f"Hits@{k}", f"share ranked in the top {k}", "share") for k in DEPTHS),
    Metric("mean_rank", "Mean rank", "lower is better", digits=1, better="lower"),
]
WORD_BREAK = re.compile(r"[_\s]+")

Fact = tuple[str, str, str]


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


def _facts(entries: Sequence[Entry]) -> list[Fact]:
    return [(entry["gold_head"], entry["gold_predicate"], entry["gold_tail"]) for entry in entries]


def _rank(entry: Entry) -> float:
    if "true_rank" in entry.fields:
        return float(entry["true_rank"])
    wanted, listed = entry[PARTS[entry.fields.get("predict", "tail")]], entry["predictions"]
    return listed.index(wanted) + 1 if wanted in listed else math.inf


def _features(facts: list[Fact], seen: list[Fact] | None) -> list[Feature]:
    known = {*facts, *(seen or ())}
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
    for at, part in enumerate(PARTS if seen else ()):
        in_training = (fact[at] for fact in seen or ())
        features.append(training_frequency(part, (fact[at] for fact in facts), in_training))
    return features


def _measure(data: Inputs) -> Measured:
    facts = _facts(data.gold)
    features = _features(facts, _facts(data.train) if data.train else None)
    ranks = np.array([[_rank(entry) for entry in entries] for entries in data.outputs])
    if (unranked := np.argwhere(np.isinf(ranks))).size:
        warn(
            f"{data.outputs[unranked[0, 0]][unranked[0, 1]].place}: there is no 'true_rank', and "
            f"'predictions' lacks the gold one. That goes for {count(len(unranked), 'row')}, which "
            "count as misses at every depth. Add 'true_rank' for exact figures and the mean rank."
        )

    def outcome(system: int) -> Outcome:
        entries, own = data.outputs[system], ranks[system]
        listed = [entry.fields.get("predictions", ()) for entry in entries]
        asked: list[str | None] = [entry.fields.get("predict", "tail") for entry in entries]

        def said(item: int) -> list[Passage]:
            rank = f"rank {own[item]:g}" if math.isfinite(own[item]) else "not ranked"
            return [Passage("Output", rank), Passage("First", ", ".join(listed[item][:5]))]

        return Outcome(
            with_ones(1 / own, *(own <= k for k in DEPTHS), np.where(np.isinf(own), 0, own)),
            [*features, Feature("predicted_part", "missing part", asked)],
            said,
            right=own == 1,
            votes=[top[0] for top in listed] if all(listed) else None,
        )

    metrics = METRICS[:-1] if unranked.size else METRICS
    return Measured(
        {metric: mean_of(column) for column, metric in enumerate(metrics, start=1)},
        [outcome(system) for system in range(len(ranks))],
        shown=lambda item: list(map(Passage, ("Head", "Link", "Tail"), facts[item])),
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
