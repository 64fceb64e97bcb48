"""The one error and the one warning that users are meant to see."""

import logging
import math
import warnings
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import TypeVar

Option = TypeVar("Option")


class InputError(ValueError):
    """Something that the user gave cannot be used. The message says where, why and what to do."""


class KnowwhenWarning(UserWarning):
    """The work went on, but its result may not mean what the user expects."""


def warn(message: str) -> None:
    warnings.warn(message, KnowwhenWarning, stacklevel=2)


def tell(message: str) -> None:
    """Say how an input was understood. Python shows a log of this level unless told not to."""
    logging.getLogger("knowwhen").warning(message)


def look_up(
    kind: str, name: str, options: Mapping[str, Option], also: Sequence[str] = ()
) -> Option:
    """Return the option of that name, or say which names there are."""
    if name not in options:
        names = ", ".join([*options, *also])
        raise InputError(f"There is no {kind} named {name!r}. Use one of: {names}.")
    return options[name]


def check_extra(extra: str, purpose: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise InputError(f"{purpose} takes more than the core install. {how_to_install(extra)}")


def how_to_install(extra: str) -> str:
    return f'In knowwhen\'s folder, run: pip install ".[{extra}]"'


def count(number: int, noun: str) -> str:
    """Write a number and its noun for a message: '1 row', '2,000 rows'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def flag_name(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def check_range(flag: str, value: float | None, lowest: float, highest: float) -> None:
    if value is not None and not (lowest <= value <= highest and math.isfinite(value)):
        allowed = f"at least {lowest:g}" if math.isinf(highest) else f"{lowest:g} to {highest:g}"
        raise InputError(f"{flag} is {value:g}, which is out of range. Give {allowed}.")
