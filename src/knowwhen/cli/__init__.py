"""The `knowwhen` command. Each subcommand imports the library only when it runs."""

import logging
import sys
import warnings

import typer

from knowwhen.cli import (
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
from knowwhen.cli.output import Notes, show_warning
from knowwhen.cli.reading_options import reading_files
from knowwhen.errors import KnowwhenWarning, naming_flags
from knowwhen.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
JOBS = {
    "Start here": (demo.demo, check.check),
    "Get graded answers": (convert.convert, generate.generate, grade.grade, label.label),
    "Give answers a confidence": (fit.fit, score.score),
    "Measure": (evaluate.evaluate, report.report, compare.compare),
    "In production": (serve.serve, monitor.monitor),
    "Look inside a model": (choose.choose, probe.probe),
}
for job, commands in JOBS.items():
    for command in commands:
        reads = command not in (demo.demo, serve.serve)
        app.command(rich_help_panel=job)(reading_files(command) if reads else command)
for search in prompts.app.registered_commands:
    search.callback = search.callback and reading_files(search.callback)
app.add_typer(prompts.app, name="prompts", rich_help_panel="Look inside a model")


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
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    warnings.simplefilter("always", KnowwhenWarning)
    warnings.showwarning = show_warning
    logging.getLogger("knowwhen").addHandler(Notes())
    logging.getLogger("knowwhen").propagate = False
    with ending_plainly():
        app(prog_name="knowwhen")
