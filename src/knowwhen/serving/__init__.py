"""The HTTP service: scoring, feedback and the chat proxy. It needs the extra `serve`."""

import math
from dataclasses import asdict, dataclass

from knowwhen.errors import check_range, flag_name

DEFAULT_TIMEOUT = 600.0  # The OpenAI SDK's own.
DEFAULT_AUDIT_SHARE = 0.05


@dataclass(frozen=True, kw_only=True)
class Limits:
    """How much the service takes on at once."""

    max_body: float = 50.0  # In megabytes. Chats carry images.
    max_batch: int = 10_000
    max_queue: int = 10_000
    max_requests: int = 1000

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            check_range(flag_name(name), value, 0.001 if name == "max_body" else 1, math.inf)
