"""Which labels a system takes for which."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from knowwhen.report.analysis.bucketing import LONGEST_LABEL, MOST_LABELS, OTHERS
from knowwhen.report.analysis.results import Confusion
from knowwhen.stats.arrays import Ints
from knowwhen.text.words import without_middle


def count_confusions(pairs: Sequence[tuple[str, str] | None]) -> tuple[Confusion, Ints]:
    """Return the matrix, and each item's row and column in it, which are -1 if it has none."""
    uses = Counter(label for pair in pairs if pair for label in pair)
    # Stand-ins such as "(no span)" come last.
    kept = sorted(dict(uses.most_common(MOST_LABELS)), key=lambda label: (label[:1] == "(", label))
    places = {label: number for number, label in enumerate(kept)}
    labels = [without_middle(label, LONGEST_LABEL, "…") or "(empty)" for label in kept]
    labels += [OTHERS] * (len(uses) > len(kept))
    cells = np.array(
        [[places.get(n, len(kept)) for n in pair] if pair else [-1, -1] for pair in pairs]
    )
    counts = np.zeros((len(labels), len(labels)), dtype=np.int64)
    np.add.at(counts, tuple(cells[cells[:, 0] >= 0].T), 1)
    return Confusion(labels, counts.tolist()), cells
