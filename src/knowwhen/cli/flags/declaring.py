"""How flags are declared, and how a command tells which were given.

Flags that belong together are the fields of a dataclass, a *group*. A command takes them all by
having one parameter of that type, and a group may hold other groups.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import is_dataclass
from typing import Any, TypeVar

import typer

from knowwhen.errors import InputError, flag_name

Returned = TypeVar("Returned")


def option(panel: str, text: str, metavar: str, default: object = None) -> Any:
    """Declare a flag that takes a value, in a panel of `--help`.

    The `default` is only shown. Most flags really default to None, so that a command can notice
    one that is given where it does nothing.
    """
    shown = f"{default:g}" if isinstance(default, float) else str(default)
    return typer.Option(
        help=text,
        metavar=metavar,
        rich_help_panel=panel,
        show_default=False if default is None else shown,
    )


def switch(panel: str, flag: str, text: str) -> Any:
    """Declare a flag that takes no value, in a panel of `--help`."""
    return typer.Option(flag, help=text, rich_help_panel=panel)


def flag_parameters(function: Callable[..., object]) -> dict[str, inspect.Parameter]:
    """Return the parameters of a command or group, with each group replaced by its flags."""
    parameters: dict[str, inspect.Parameter] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if _is_group(parameter):
            parameters |= flag_parameters(parameter.annotation)
        else:
            parameters[name] = parameter.replace(kind=parameter.KEYWORD_ONLY)
    return parameters


def call_with_flags(function: Callable[..., Returned], values: Mapping[str, Any]) -> Returned:
    """Call a command or make a group, from the values of its `flag_parameters`."""
    arguments = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if _is_group(parameter):
            arguments[name] = call_with_flags(parameter.annotation, values)
        elif name in values:
            arguments[name] = values[name]
    return function(**arguments)


def given(*groups: object, **values: object) -> dict[str, Any]:
    """Return those flags, of the groups and then of the keywords, that are on the command line."""
    flags: dict[str, Any] = {}
    for source in (*map(vars, groups), values):
        for name, value in source.items():
            if is_dataclass(value):
                flags |= given(value)
            elif value is not False and value not in (None, []):  # 0 is a value.
                flags[name] = value
    return flags


def first_flag(names: Iterable[str]) -> str:
    """Return the first of these flags as it is typed, for a message."""
    return flag_name(next(iter(names)))


def require(needed: str, is_given: bool, dependants: Mapping[str, object]) -> None:
    """Refuse flags that would do nothing, because the flag that they need is not given."""
    if dependants and not is_given:
        raise InputError(f"{first_flag(dependants)} does nothing without {needed}. Add that.")


def _is_group(parameter: inspect.Parameter) -> bool:
    return is_dataclass(parameter.annotation)
