"""Lists all that programs may rely on. To add to the promise: python tests/surface.py"""

import dataclasses
import inspect
import re
import typing
from functools import cache
from pathlib import Path

import pydantic
import typer

import knowwhen
from knowwhen.chat.apis.registry import CHAT_APIS
from knowwhen.cli.application import app

PROMISED = Path(__file__).with_name("surface.txt")
DOCS = Path(__file__).parent.parent / "docs"
GENERATED = ("commands.md", "library.md")


def commands():
    every = dict(typer.main.get_command(app).commands)
    searches = every.pop("prompts").commands
    return every | {f"prompts {name}": search for name, search in searches.items()}


def command_line():
    for name, command in commands().items():
        arguments = [param for param in command.params if param.param_type_name == "argument"]
        for place, argument in enumerate(arguments):
            yield f"knowwhen {name} argument {place}{' required' if argument.required else ''}"
        for option in (param for param in command.params if param.param_type_name == "option"):
            traits = {
                "VALUE": not option.is_flag,
                "required": option.required,
                "repeated": option.multiple,
            }
            form = [trait for trait, applies in traits.items() if applies]
            yield from (" ".join(["knowwhen", name, flag, *form]) for flag in option.opts)


def parameters(name, function):
    yield f"{name}()"
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name != "self":
            where = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"place {place}"
            default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
            yield f"{name}({parameter.name}) {where}{default}"


def classes_in(annotation):
    for part in typing.get_args(annotation):
        yield from classes_in(part)
    if inspect.isclass(annotation) and annotation.__module__.startswith("knowwhen"):
        yield annotation


def members(name, kind, inside=()):
    """Yield a class's methods, and the path to each attribute, as inner classes are private."""
    fields = {}
    if issubclass(kind, pydantic.BaseModel):
        fields = {field: info.annotation for field, info in kind.model_fields.items()}
    elif dataclasses.is_dataclass(kind):
        fields = {field.name: field.type for field in dataclasses.fields(kind)}
    for base in (base for base in kind.__mro__ if base.__module__.startswith("knowwhen")):
        for member, value in vars(base).items():
            if isinstance(value, property):
                fields[member] = value.fget.__annotations__.get("return")
            elif not inside and member[0] != "_" and inspect.isroutine(value):
                yield from parameters(f"{name}.{member}", getattr(kind, member))
    for field, annotation in fields.items():
        yield f"{name}.{field}"
        for nested in set(classes_in(annotation)) - {kind, *inside}:
            if len(inside) < 2 and nested.__name__ not in knowwhen.__all__:
                yield from members(f"{name}.{field}", nested, (*inside, kind))


@cache
def words_in_code_spans():
    text = "".join(page.read_text() for page in DOCS.rglob("*.md") if page.name not in GENERATED)
    return set(re.findall(r"[\w-]+", " ".join(re.findall("`[^`\\n]+`", text))))


def is_documented(name):
    return name in words_in_code_spans()


MADE_BY_USERS = {"Chooser", "Endpoint", "FineTuning", "LocalModel", "Paraphrasing", "Policy"}


def library():
    for name in knowwhen.__all__:
        public = getattr(knowwhen, name)
        yield name
        if inspect.isfunction(public) or name in MADE_BY_USERS:
            yield from parameters(name, public)
        if inspect.isclass(public):
            yield from members(name, public)


def routes():
    source = Path(knowwhen.__file__).with_name("serving") / "routes.py"
    for verb, path in re.findall(r'@app\.(get|post)\(\s*"([^"]+)"', source.read_text()):
        yield f"{verb.upper()} {path}"
    yield from (f"POST /v1{api.route}" for api in CHAT_APIS)


def surface():
    return {*library(), *command_line(), *routes()}


def is_attribute(line):
    return re.fullmatch(r"\w+(\.\w+)+", line) is not None


def promised():
    return set(PROMISED.read_text().splitlines())


if __name__ == "__main__":
    kept = promised() if PROMISED.exists() else set()
    # Results hold more than they promise: an attribute is public only if the manual names it.
    public = {s for s in surface() if not is_attribute(s) or all(map(is_documented, s.split(".")))}
    PROMISED.write_text("".join(f"{line}\n" for line in sorted(public | kept)))
