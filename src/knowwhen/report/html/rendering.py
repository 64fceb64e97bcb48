"""Fill a template, to make one page that needs no network."""

from collections.abc import Sequence
from importlib.resources import files

import jinja2

from knowwhen.report.analysis.results import as_json
from knowwhen.version import __version__


def render(template: str, *, data: object, scripts: Sequence[str], **content: object) -> str:
    """Fill the template of that name with `content`, and embed all that the page needs.

    `data` is embedded as JSON for the `scripts` to draw.
    """
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=lambda share: f"{share:.0%}",
        thousands=lambda number: f"{number:,}",
        rounded=lambda number: f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}",
    )
    return environment.get_template(f"{template}.html").render(
        **content,
        data=as_json(data),
        style=asset("page.css") + asset("report.css"),
        script="\n".join(asset(f"{name}.js") for name in scripts),
        version=__version__,
    )


def asset(name: str) -> str:
    """Return the text of a template, script or style sheet."""
    return (files("knowwhen.report.html") / "assets" / name).read_text("utf-8")
