"""Running out of memory, which each kind of device reports in its own way."""

from collections.abc import Iterator
from contextlib import contextmanager

from knowwhen.errors import InputError


@contextmanager
def within_memory() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if "memory" not in str(error).lower():
            raise
        raise InputError(
            "The model ran out of memory. Lower --batch-size, and to fine-tune add --lora."
        ) from None
