"""The flags of paraphrasing by back-translation."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from knowwhen.cli.flags.declaring import given, option, require
from knowwhen.cli.flags.model import HardwareFlags
from knowwhen.errors import InputError
from knowwhen.models import DEFAULT_LANGUAGES, DEFAULT_TRANSLATOR

if TYPE_CHECKING:
    from knowwhen.lab.translation import Paraphrasing

PARAPHRASES = "Paraphrases"
BEAMS_HELP = "Translations each way."


@dataclass(kw_only=True)
class TranslatorFlags:
    """Which models translate, and through which languages."""

    translator: Annotated[
        list[str] | None,
        option(
            PARAPHRASES, "Give it twice for one there and one back.", "NAME", DEFAULT_TRANSLATOR
        ),
    ] = None
    translator_url: Annotated[
        str | None, option(PARAPHRASES, "The OpenAI-compatible API that serves it.", "URL")
    ] = None
    languages: Annotated[
        str | None, option(PARAPHRASES, "From, then through.", "A,B", ",".join(DEFAULT_LANGUAGES))
    ] = None

    def paraphrasing(self, beams: int | None, hardware: HardwareFlags) -> "Paraphrasing":
        from knowwhen.lab.translation import Paraphrasing
        from knowwhen.models.specs import Endpoint

        names, url = self.translator or [DEFAULT_TRANSLATOR], self.translator_url
        require("--translator", bool(self.translator), given(translator_url=url or None))
        if len(names) > 2:
            raise InputError("--translator is given more than twice. Name one there, and one back.")
        route = [Endpoint(name, url) if url else hardware.local_model(name) for name in names]
        languages = self.languages and [name.strip() for name in self.languages.split(",")]
        return Paraphrasing(route[0], back=route[-1], **given(beams=beams, languages=languages))
