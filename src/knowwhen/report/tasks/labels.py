"""Class labels and tags: how files write them, and whether they are the gold ones."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from knowwhen.errors import warn
from knowwhen.records.fields import parse_text
from knowwhen.report.tasks.metrics import with_ones
from knowwhen.report.tasks.task import Feature, Outcome, Passage

MOST_NAMED = 8


def parse_class(value: object) -> str:
    """A table may write the class 1 as 1.0."""
    text = parse_text(value).strip()
    return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdecimal() else text


def outcome_of_labels(
    truth: Sequence[str],
    predicted: Sequence[tuple[str, str]],
    known: Collection[str],
    features: list[Feature],
) -> Outcome:
    """`predicted` has the place and the label of each of one system's predictions."""
    warn_of_unknown_labels(known, predicted)
    labels = [label for _, label in predicted]
    pairs = list(zip(truth, labels, strict=True))
    right = np.array([gold == said for gold, said in pairs], dtype=bool)
    return Outcome(
        with_ones(right),
        features,
        said=lambda item: [Passage("Predicted", labels[item])],
        right=right,
        votes=labels,
        confusion=pairs,
    )


def warn_of_unknown_labels(known: Collection[str], predicted: Iterable[tuple[str, str]]) -> None:
    unknown = [(place, label) for place, label in predicted if label not in known]
    if not unknown:
        return
    place, first = unknown[0]
    others = [label for label, _ in Counter(label for _, label in unknown).most_common()]
    others.remove(first)
    warn(
        f"{place}: the gold file never uses the label {_listed([first])}"
        f"{f', nor {_listed(others)}' if others else ''}. Such predictions count as wrong: "
        f"{len(unknown):,}. Its labels are {_listed(sorted(known))}. Check the spelling."
    )


def _listed(labels: list[str]) -> str:
    named = ", ".join(repr(label[:40]) for label in labels[:MOST_NAMED]) or "none"
    return f"{named} and {len(labels) - MOST_NAMED:,} more" if labels[MOST_NAMED:] else named
