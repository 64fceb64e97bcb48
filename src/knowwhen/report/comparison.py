"""A comparison of methods as a page, or as tables to paste."""

import json
from collections.abc import Callable
from pathlib import Path

from knowwhen.analysis.comparison.layout import lay_out
from knowwhen.analysis.comparison.results import Comparison
from knowwhen.analysis.tables import as_latex, as_markdown
from knowwhen.errors import InputError
from knowwhen.files import StrPath, check_writable, write_whole
from knowwhen.report.rendering import render

PAGES = (".html", ".htm")
TEXTS: dict[str, Callable[[Comparison], str]] = {
    ".md": lambda comparison: as_markdown(lay_out(comparison)),
    ".tex": lambda comparison: as_latex(lay_out(comparison)),
    ".json": lambda comparison: json.dumps(comparison.to_dict(), indent=1) + "\n",
}


def write_comparison(comparison: Comparison, path: StrPath) -> None:
    """Write the result of `compare` as the path's extension says: .html, .md, .tex or .json."""
    path = Path(path)
    check_output(path)
    if as_text := TEXTS.get(path.suffix.lower()):
        write_whole(path, as_text(comparison).encode(errors="replace"))
        return
    page = render(
        "comparison",
        data=[result.reliability for result in comparison.methods.values()],
        scripts=("elements", "charts", "comparison"),
        has_charts=True,
        comparison=comparison,
        document=lay_out(comparison),
    )
    write_whole(path, page.encode(errors="replace"))


def check_output(path: Path) -> None:
    if path.suffix.lower() not in (*PAGES, *TEXTS):
        raise InputError(
            f"{path} has no extension that says what to write. End it in .html, .md, .tex or .json."
        )
    check_writable(path)
