"""Leaks: a column that all but gives the label away was probably filled in after the fact."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from knowwhen.errors import setting
from knowwhen.methods.dataset import Dataset
from knowwhen.records.fields import is_blank, parse_number
from knowwhen.stats.arrays import Ints
from knowwhen.stats.metrics import auroc

LEAKING_AUROC = 0.95
NUMERIC_BINS, FEWEST_ROWS_IN_A_CATEGORY = 10, 3


def find_leak(training: Dataset, folds: Ints, features: Sequence[str]) -> str | None:
    """Describe the first column that alone tells right answers from wrong almost without fail."""
    for column in features:
        categories = _categories([record.row.get(column) for record in training.records])
        predicted = np.empty(len(training))
        for fold in np.unique(folds):
            others, size = folds != fold, categories.max() + 1
            right = np.bincount(categories[others], training.correct[others], size)
            rows = np.bincount(categories[others], minlength=size)
            predicted[~others] = ((right + training.correct.mean()) / (rows + 1))[
                categories[~others]
            ]
        if (ranking := auroc(predicted, training.correct)) >= LEAKING_AUROC:
            return f"the column {column!r} all but gives the label away (AUROC {ranking:.2f} alone)"
    return None


def leak_remedy() -> str:
    return (
        "If it is filled in after an answer is judged, leave it out. If it is truly known when an "
        f"answer is scored, insist with {setting('trust_features')}."
    )


def _categories(cells: Sequence[object]) -> Ints:
    """Number the cells by decile or by text. Blanks, and all rare texts, get a number each."""
    blank = np.array([is_blank(cell) for cell in cells])
    try:
        numbers = np.array([0.0 if is_blank(cell) else parse_number(cell) for cell in cells])
    except ValueError:
        texts = [str(cell).strip() for cell in cells]
        uses = Counter(texts)
        common = [text if uses[text] >= FEWEST_ROWS_IN_A_CATEGORY else "" for text in texts]
        categories = np.unique(common, return_inverse=True)[1]
    else:
        edges = np.unique(numbers)
        if len(edges) > NUMERIC_BINS:
            edges = np.quantile(numbers[~blank], np.linspace(0, 1, NUMERIC_BINS + 1)[1:-1])
        categories = np.searchsorted(edges, numbers)
    return np.where(blank, 0, categories + 1)
