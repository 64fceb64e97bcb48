# ruff: noqa: RUF100
from knowwhen.generation.token_signals import MARGINS as MARGINS  # noqa  # FORWARD
from knowwhen.generation.token_signals import P_TRUE as P_TRUE  # noqa  # FORWARD
