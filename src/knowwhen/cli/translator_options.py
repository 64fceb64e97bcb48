"""The flags of back-translation."""

from typing import TYPE_CHECKING, Annotated, Any

from knowwhen.cli.options import given, option
from knowwhen.errors import InputError
from knowwhen.models import DEFAULT_LANGUAGES, DEFAULT_TRANSLATOR

if TYPE_CHECKING:
    from knowwhen.lab.translation import Paraphrasing

PANEL = "Paraphrases"
BEAMS_HELP = "Translations each way."

Translator = Annotated[
    list[str] | None,
    option(PANEL, "Give it twice for one there and one back.", "NAME", DEFAULT_TRANSLATOR),
]
TranslatorUrl = Annotated[
    str | None, option(PANEL, "The OpenAI-compatible API that serves it.", "URL")
]
Languages = Annotated[
    str | None, option(PANEL, "From, then through.", "A,B", ",".join(DEFAULT_LANGUAGES))
]


def paraphrasing_from(present: dict[str, Any]) -> "Paraphrasing":
    from knowwhen.lab.translation import Paraphrasing
    from knowwhen.models.specs import Endpoint, LocalModel

    names, url = present["translator"] or [DEFAULT_TRANSLATOR], present["translator_url"]
    if url and not present["translator"]:
        raise InputError("--translator-url does nothing without --translator. Add that.")
    if len(names) > 2:
        raise InputError("--translator is given more than twice. Name one there, and one back.")
    machine = given(present, ("device", "batch_size"))
    route = [Endpoint(name, url) if url else LocalModel(name, **machine) for name in names]
    further = {
        "beams": present["paraphrase_beams"],
        "languages": present["languages"] and [*map(str.strip, present["languages"].split(","))],
    }
    return Paraphrasing(route[0], back=route[-1], **given(further, tuple(further)))
