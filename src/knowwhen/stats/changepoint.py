"""Whether the last rows of a sequence hold more errors than those before them."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import hypergeom

from knowwhen.stats.arrays import Bools, Floats, Ints

TAIL_SHARES = np.array([0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7])


def start_of_worse_tail(wrong: Bools, subsets: Sequence[Bools], alpha: float) -> int:
    """Return the row from which errors are more frequent, or 0 if there is no such row.

    Each tail is set against the rows before it by Fisher's exact test, within each subset of the
    rows. Bonferroni's correction keeps the chance of a false alarm within `alpha`. The search goes
    on inside a tail that is found, so a gradual decline leads to its last stretch.
    """
    starts = np.round(len(wrong) * (1 - TAIL_SHARES)).astype(int)
    log_p = np.min([_log_p_values(wrong, rows, starts) for rows in subsets], axis=0)
    if log_p.min() > np.log(alpha / (len(starts) * len(subsets))):
        return 0
    start = int(starts[log_p.argmin()])
    return start + start_of_worse_tail(wrong[start:], [rows[start:] for rows in subsets], alpha)


def _log_p_values(wrong: Bools, rows: Bools, starts: Ints) -> Floats:
    sizes = np.array([rows[start:].sum() for start in starts])
    errors = np.array([(wrong & rows)[start:].sum() for start in starts])
    chances = hypergeom.sf(errors - 1, rows.sum(), (wrong & rows).sum(), sizes)
    return np.asarray(np.log(np.nan_to_num(chances, nan=1).clip(min=1e-300)))
