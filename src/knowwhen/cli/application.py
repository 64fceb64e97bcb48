"""The `knowwhen` command, put together from its subcommands."""

import inspect
import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from typing import Any

import typer

from knowwhen.cli.commands import (
    certify,
    check,
    choose,
    compare,
    convert,
    demo,
    evaluate,
    fit,
    generate,
    grade,
    label,
    monitor,
    probe,
    prompts,
    report,
    score,
    serve,
)
from knowwhen.cli.endings import ending_plainly
from knowwhen.cli.flags.declaring import call_with_flags, flag_parameters
from knowwhen.cli.flags.reading import ReadingFlags, reading_files
from knowwhen.cli.output import show_notes_and_warnings
from knowwhen.errors import naming_flags
from knowwhen.version import __version__

COMMANDS_BY_PANEL = {
    "Start here": (demo.demo, check.check),
    "Get graded answers": (convert.convert, generate.generate, grade.grade, label.label),
    "Give answers a confidence": (fit.fit, certify.certify, score.score),
    "Measure": (evaluate.evaluate, report.report, compare.compare),
    "In production": (serve.serve, monitor.monitor),
    "Look inside a model": (choose.choose, probe.probe),
}
SEARCHES = (prompts.mine, prompts.paraphrase, prompts.select, prompts.autoprompt, prompts.tune)
READING_NO_RECORDS = (demo.demo, serve.serve)


def _for_typer(function: Callable[..., None]) -> Callable[..., None]:
    """Give a command one parameter for each flag, those for reading files included."""
    reads, parameters = function not in READING_NO_RECORDS, flag_parameters(function)
    if reads:
        parameters |= flag_parameters(ReadingFlags)

    @wraps(function)
    def command(**values: Any) -> None:
        with reading_files(function.__name__, values) if reads else nullcontext():
            call_with_flags(function, values)

    vars(command)["__signature__"] = inspect.Signature(list(parameters.values()))
    command.__annotations__ = {name: flag.annotation for name, flag in parameters.items()}
    return command


app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
for panel, functions in COMMANDS_BY_PANEL.items():
    for function in functions:
        app.command(rich_help_panel=panel)(_for_typer(function))

prompts_app = typer.Typer(
    no_args_is_help=True,
    help="Search for prompts that draw out more of what a model knows.\n\n"
    "Example: `knowwhen prompts mine articles.txt --facts train.csv -o mined.jsonl`",
)
for search in SEARCHES:
    prompts_app.command()(_for_typer(search))
app.add_typer(prompts_app, name="prompts", rich_help_panel="Look inside a model")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"knowwhen {__version__}")
        raise typer.Exit


@app.callback()
def knowwhen(
    context: typer.Context,
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Show the version."
    ),
) -> None:
    """Know when to trust a language model's answer.

    To see how, run `knowwhen demo`. Each command's `--help` has an example.
    """
    context.with_resource(naming_flags())


def main() -> None:
    """Run the command that `sys.argv` names, and exit."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    show_notes_and_warnings()
    with ending_plainly():
        app(prog_name="knowwhen")
