"""Progress on standard error, shown only once work has proved to be long."""

import sys
from typing import NoReturn

from tqdm import tqdm

LOG_INTERVAL_SECONDS = 15
LOG_LINE = "{desc}: {n:,}{of_total}{unit} after {elapsed}{postfix}\n"


def progress(
    description: str, *, total: int | None = None, done: int = 0, unit: str = "rows"
) -> "tqdm[NoReturn]":
    """Return a bar to `update`. In a log file it writes rarely, so that the log stays readable."""
    is_live = sys.stderr.isatty() or "ipykernel" in sys.modules
    log_line = LOG_LINE.replace("{of_total}", f" of {total:,}" if total else "")
    return tqdm(
        desc=description,
        total=total,
        initial=done,
        miniters=0,
        unit=f" {unit}",
        delay=0.5 if is_live else LOG_INTERVAL_SECONDS,
        mininterval=0.1 if is_live else LOG_INTERVAL_SECONDS,
        maxinterval=2 * LOG_INTERVAL_SECONDS,
        leave=not is_live,
        bar_format=None if is_live else log_line,
    )
