"""A comparison of methods as a page, or as tables to paste."""

import json
from collections.abc import Callable
from pathlib import Path

from knowwhen.errors import InputError
from knowwhen.evaluation.comparison.results import Comparison, lay_out
from knowwhen.report.html.rendering import render
from knowwhen.storage.files import StrPath, check_writable, write_whole
from knowwhen.terminal.tables import as_latex, as_markdown


def _page(comparison: Comparison) -> str:
    return render(
        "comparison",
        data=[result.reliability for result in comparison.methods.values()],
        scripts=("elements", "charts", "comparison"),
        comparison=comparison,
        document=lay_out(comparison),
    )


FORMS: dict[str, Callable[[Comparison], str]] = {
    ".html": _page,
    ".htm": _page,
    ".md": lambda comparison: as_markdown(lay_out(comparison)),
    ".tex": lambda comparison: as_latex(lay_out(comparison)),
    ".json": lambda comparison: json.dumps(comparison.to_dict(), indent=1) + "\n",
}


def write_comparison(comparison: Comparison, path: StrPath) -> None:
    """Write the result of `compare` to a file, in the form that its extension names.

    Args:
        comparison: What `compare` returned.
        path: The file to write. End it in .html for a page with charts, in .md or .tex for tables
            to paste, or in .json for the figures.

    Raises:
        InputError: The extension is none of those, or the file cannot be written.

    Example:
        >>> comparison = knowwhen.compare("graded.jsonl", "new.jsonl", methods=["platt"])
        >>> knowwhen.write_comparison(comparison, "comparison.md")
    """
    check_output(Path(path))
    write_whole(Path(path), content_for(comparison, Path(path)))


def content_for(comparison: Comparison, path: Path) -> bytes:
    """Return the content of the file at `path`, whose extension has been checked."""
    return FORMS[path.suffix.lower()](comparison).encode(errors="replace")


def check_output(path: Path) -> None:
    """Refuse a path that a comparison cannot be written to."""
    if path.suffix.lower() not in FORMS:
        raise InputError(
            f"{path} has no extension that says what to write. End it in .html, .md, .tex or .json."
        )
    check_writable(path)
