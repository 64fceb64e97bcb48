"""Running out of memory, which each kind of device reports in its own way."""

from collections.abc import Iterator
from contextlib import contextmanager

from knowwhen.errors import InputError


def is_out_of_memory(error: RuntimeError) -> bool:
    return "memory" in str(error).lower()


@contextmanager
def within_memory() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(
            "The model ran out of memory. Lower --batch-size. With --fine-tune, add --lora."
        ) from None
