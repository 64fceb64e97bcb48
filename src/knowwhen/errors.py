"""The one error and the one warning that users are meant to see, and helpers for messages."""

import logging
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TypeVar

Option = TypeVar("Option")

LOGGER = logging.getLogger("knowwhen")

_in_command = False  # A global, since the threads that a command starts must see it too.


class InputError(ValueError):
    """A file, row or setting that cannot be used. The message says where, why and what to do.

    It is a `ValueError`. A command prints its message and exits with code 2.

    Example:
        >>> try:
        ...     knowwhen.load("no-such-folder")
        ... except knowwhen.InputError as error:
        ...     print(error)
        no-such-folder is not a calibrator: there is no such folder. ...
    """


class KnowwhenWarning(UserWarning):
    """The category of every warning: the work went on, but its result may surprise you.

    Example:
        Treat these warnings as errors, as an unattended job might:

        >>> import warnings
        >>> with warnings.catch_warnings(action="error", category=knowwhen.KnowwhenWarning):
        ...     rows = knowwhen.grade("graded.jsonl")
        >>> len(rows)
        300
    """


def warn(message: str) -> None:
    """Issue a `KnowwhenWarning`."""
    warnings.warn(message, KnowwhenWarning, stacklevel=2)


def tell(message: str) -> None:
    """Log a note on how an input was understood, at a level that Python shows by default."""
    LOGGER.warning(message)


def look_up(
    kind: str, name: str, options: Mapping[str, Option], also: Sequence[str] = ()
) -> Option:
    """Return the option of that name, or say which names there are."""
    if name not in options:
        names = ", ".join([*options, *also])
        raise InputError(f"There is no {kind} named {name!r}. Use one of: {names}.")
    return options[name]


def check_extra(extra: str, purpose: str, *modules: str) -> None:
    """Refuse to go on if one of the `modules` is missing, and name the extra that has it."""
    if not all(map(find_spec, modules)):
        raise InputError(f"{purpose} takes more than the core install. {how_to_install(extra)}")


def how_to_install(extra: str) -> str:
    return f'In knowwhen\'s folder, run: pip install ".[{extra}]"'


def count(number: int, noun: str) -> str:
    """Write a number and its noun for a message: '1 row', '2,000 rows'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def setting(argument: str, value: object = None, *, flag: str | None = None) -> str:
    """Name a setting for a message: by its flag in a command, and by its argument in Python.

    `setting("max_risk", 0.1)` gives "--max-risk 0.1" or "`max_risk=0.1`". Give `flag` where it is
    not the argument's name with dashes. Call this when the message is made, not on import.
    """
    if _in_command:
        name = flag or flag_name(argument)
        return name if value is None else f"{name} {value}"
    return f"`{argument}`" if value is None else f"`{argument}={value!r}`"


@contextmanager
def naming_flags() -> Iterator[None]:
    """Make `setting` name flags, for as long as a command runs."""
    global _in_command
    before, _in_command = _in_command, True
    try:
        yield
    finally:
        _in_command = before


def flag_name(name: str) -> str:
    """Return the flag for an argument: `--max-risk` for `max_risk`."""
    return f"--{name.replace('_', '-')}"


def check_range(name: str, value: float | None, lowest: float, highest: float) -> None:
    """Refuse a number outside its range. `name` comes from `setting`."""
    if value is not None and not (lowest <= value <= highest and math.isfinite(value)):
        allowed = f"at least {lowest:g}" if math.isinf(highest) else f"{lowest:g} to {highest:g}"
        raise InputError(f"{name} is {value:g}, which is out of range. Give {allowed}.")
