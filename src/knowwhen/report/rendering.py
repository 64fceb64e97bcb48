"""Fill a template, and write it as one page that needs no network."""

from collections.abc import Callable, Mapping
from importlib.resources import files
from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from knowwhen.files import write_whole
from knowwhen.version import __version__


def write_page(
    name: str, path: Path, filters: Mapping[str, Callable[..., str]], **content: object
) -> None:
    """`name` is that of a template and of a script among the assets."""
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(filters, percent=lambda share: f"{share:.0%}")
    page = environment.get_template(f"{name}.html").render(
        **content,
        style=_asset("page.css"),
        script=_asset("charts.js") + _asset(f"{name}.js"),
        plotly=get_plotlyjs(),
        version=__version__,
    )
    write_whole(path, page.encode(errors="replace"))


def _asset(name: str) -> str:
    return (files("knowwhen.report") / "assets" / name).read_text("utf-8")
