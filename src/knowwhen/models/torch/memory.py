"""Running out of memory, which each device and library reports in its own way."""

from collections.abc import Iterator
from contextlib import contextmanager

from knowwhen.errors import InputError, setting

OUT_OF_MEMORY_PHRASES = ("out of memory", "allocate memory", "not enough memory", "bad_alloc")


def is_out_of_memory(error: BaseException) -> bool:
    """Tell whether an error from Python, PyTorch or ONNX Runtime means that memory ran out."""
    # This module is also imported where PyTorch is not installed, so the type goes by its name.
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    return any(phrase in str(error).lower() for phrase in OUT_OF_MEMORY_PHRASES)


@contextmanager
def within_memory(message: str = "") -> Iterator[None]:
    """Turn running out of memory into an error that names the remedies, or has this message."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(
            message
            or f"The model ran out of memory. Lower {setting('batch_size')}. With "
            f"{setting('fine_tune')}, add {setting('lora')}."
        ) from None
