"""From a log of answers to a calibrator. This file holds only what `--help` shows."""

DEFAULT_DELTA = 0.1
DEFAULT_BUDGET = 100
