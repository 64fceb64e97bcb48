"""Write the reference of the commands and of the library, from their help and their docstrings."""

import argparse
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

import knowwhen
from knowwhen.cli.application import app

NOTICE = "<!-- `make reference` writes this page from the code. -->"
COMMANDS_INTRO = """# Commands

`knowwhen COMMAND --help` prints the same. Flags that many commands share are listed at the end."""
FEWEST_SHARED = 3  # Commands, and flags in the group.
LIBRARY_INTRO = """# The library

The names on this page are the public interface, and keep working in later releases. Submodules,
and attributes that the manual does not name, may change. `help()` on a name prints the same.

Wherever `data` appears, it may be a path, an iterable of dicts, a DataFrame or a Hugging Face
Dataset of [records](records.md). Notes on how a file was understood go to the `knowwhen` logger.
`__version__` is the package's version."""
SECTION = re.compile(r"(?m)^(Args|Attributes|Returns|Yields|Raises|Examples?):\n")


def commands(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix}{name} ")
        else:
            yield f"{prefix}{name}", command


def row_of(parameter: Any) -> str:
    is_option = parameter.param_type_name == "option"
    name = ", ".join(parameter.opts) if is_option else (parameter.metavar or parameter.name.upper())
    if is_option and not parameter.is_flag:
        name += f" {parameter.metavar or 'PATH'}"
    meaning, default = parameter.help or "", parameter.default
    if is_option and parameter.required:
        meaning += " Required."
    elif parameter.show_default and not isinstance(default, bool | list | tuple | None):
        meaning += f" The default is `{default}`."
    cells = (cell.replace("|", "\\|") for cell in (f"`{name}`", meaning.strip()))
    return f"| {' | '.join(cells)} |"


def table(rows: list[str]) -> str:
    return "\n".join(["| Give | Meaning |", "|---|---|", *rows])


def commands_page() -> str:
    every = dict(commands(typer.main.get_command(app)))
    panels: dict[str, dict[str, list[str]]] = {name: {} for name in every}
    for name, command in every.items():
        for parameter in command.params:
            if not parameter.hidden:
                panel = parameter.rich_help_panel or ""
                panels[name].setdefault(panel, []).append(row_of(parameter))
    all_panels = [panel for each in panels.values() for panel in each.items()]
    shared: dict[str, list[str]] = {}
    for title, rows in all_panels:
        if title and min(all_panels.count((title, rows)), len(rows)) >= FEWEST_SHARED:
            shared.setdefault(title, rows)
    blocks = [NOTICE, COMMANDS_INTRO]
    for name, command in every.items():
        links = [
            f"[{title[0].lower()}{title[1:]}](#{title.lower().replace(' ', '-')})"
            for title, rows in panels[name].items()
            if shared.get(title) == rows
        ]
        own = [
            row for title, rows in panels[name].items() if shared.get(title) != rows for row in rows
        ]
        blocks += [f"## `{name}`", inspect.cleandoc(command.help), table(own)]
        if links:
            blocks.append(f"It also takes the flags for: {', '.join(links)}.")
    for title, rows in shared.items():
        blocks += [f"## {title}", table(rows)]
    return "\n\n".join(blocks) + "\n"


def as_markdown(docstring: str) -> Iterator[str]:
    """Yield the blocks of a docstring in Google's style."""
    summary, *sections = SECTION.split(inspect.cleandoc(docstring))
    yield summary.strip()
    for title, indented in zip(sections[::2], sections[1::2], strict=True):
        body = textwrap.dedent(indented).strip()
        if title.startswith("Example"):
            yield f"```pycon\n{body}\n```"
        elif title in ("Returns", "Yields"):
            yield f"**{title}:** {' '.join(body.split())}"
        else:
            entries = (entry.partition(":") for entry in re.split(r"\n(?=\S)", body))
            items = (f"- `{name}`: {' '.join(text.split())}" for name, _, text in entries)
            yield f"**{title}:**\n\n" + "\n".join(items)


def signature(function: Any) -> str:
    """Return a signature without its annotations, which name private types."""
    whole = inspect.signature(function)
    bare = [
        each.replace(annotation=each.empty)
        for each in whole.parameters.values()
        if each.name != "self"
    ]
    return str(inspect.Signature(bare))


def described(name: str, public: Any, level: str) -> Iterator[str]:
    yield f"{level} `{name}`"
    if inspect.isroutine(public) or "\n    Args:" in public.__doc__:
        call = textwrap.fill(
            f"{name}{signature(public)}", 100, subsequent_indent="    ", break_on_hyphens=False
        )
        yield f"```text\n{call}\n```"
    yield from as_markdown(public.__doc__)


def library_page() -> str:
    blocks = [NOTICE, LIBRARY_INTRO]
    names = sorted((name for name in knowwhen.__all__ if name[0] != "_"), key=str.swapcase)
    blocks.append(" · ".join(f"[`{name}`](#{name.lower()})" for name in names))
    for name in names:
        public = getattr(knowwhen, name)
        blocks += described(name, public, "##")
        for member, method in inspect.getmembers(public, inspect.isroutine):
            if member[0] != "_" and (getattr(method, "__module__", "") or "").startswith(
                "knowwhen"
            ):
                blocks += described(f"{name}.{member}", method, "###")
    return "\n\n".join(blocks) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    (folder / "commands.md").write_text(commands_page(), encoding="utf-8")
    (folder / "library.md").write_text(library_page(), encoding="utf-8")


if __name__ == "__main__":
    main()
