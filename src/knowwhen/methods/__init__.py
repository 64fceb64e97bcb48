"""Evidence in, probability out. This file holds only what `--help` shows."""

DEFAULT_METHOD = "stacked"
DEFAULT_QUALITY = "balanced"
BY_QUALITY = "auto"
