"""A comparison of methods as a page, or as tables to paste."""

import json
from collections.abc import Callable
from pathlib import Path

from knowwhen.errors import InputError
from knowwhen.evaluation.comparison.layout import lay_out
from knowwhen.evaluation.comparison.results import Comparison
from knowwhen.report.html.rendering import render
from knowwhen.storage.files import StrPath, check_writable, write_whole
from knowwhen.terminal.tables import as_latex, as_markdown


def _page(comparison: Comparison) -> str:
    return render(
        "comparison",
        data=[result.reliability for result in comparison.methods.values()],
        scripts=("elements", "charts", "comparison"),
        has_charts=True,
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
    """Write the result of `compare` as the path's extension says: .html, .md, .tex or .json."""
    check_output(Path(path))
    write_whole(Path(path), content_for(comparison, Path(path)))


def content_for(comparison: Comparison, path: Path) -> bytes:
    return FORMS[path.suffix.lower()](comparison).encode(errors="replace")


def check_output(path: Path) -> None:
    if path.suffix.lower() not in FORMS:
        raise InputError(
            f"{path} has no extension that says what to write. End it in .html, .md, .tex or .json."
        )
    check_writable(path)
