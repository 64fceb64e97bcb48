"""How questions are put to the model."""

from collections.abc import Mapping, Sequence
from typing import Annotated

from pydantic import BaseModel, Field

from knowwhen.errors import InputError
from knowwhen.lab.translation import MOST_BEAMS, Paraphrasing, translators_of
from knowwhen.models.specs import Endpoint, LocalModel, Model, address_of

MOST_CANDIDATES, MOST_ORDERS = 50, 26


class StoredTranslator(BaseModel, frozen=True):
    name: str
    base_url: str | None  # None: it runs on this machine.

    @classmethod
    def of(cls, model: Model) -> "StoredTranslator":
        return cls(
            name=model.name, base_url=address_of(model) if isinstance(model, Endpoint) else None
        )


class StoredRoute(BaseModel, frozen=True):
    there: StoredTranslator
    back: StoredTranslator
    languages: tuple[str, str]
    beams: Annotated[int, Field(ge=1, le=MOST_BEAMS)]

    @classmethod
    def of(cls, route: Paraphrasing) -> "StoredRoute":
        there, back = map(StoredTranslator.of, translators_of(route))
        home, away = route.languages
        return cls(there=there, back=back, languages=(home, away), beams=route.beams)

    def paraphrasing(self, beside: LocalModel, base_url: str | None) -> Paraphrasing:
        """A folder may come from anyone, so it alone must not decide where a key is sent."""

        def model(stored: StoredTranslator) -> Model:
            if stored.base_url is None:
                return LocalModel(stored.name, device=beside.device, batch_size=beside.batch_size)
            if base_url is None:
                raise InputError(
                    f"This chooser paraphrases with {stored.name} at {stored.base_url}. To go on, "
                    "give that address, or another, as --translator-url."
                )
            return Endpoint(stored.name, base_url)

        there, back = model(self.there), model(self.back)
        return Paraphrasing(there, back=back, languages=self.languages, beams=self.beams)


class Recipe(BaseModel, frozen=True):
    model: str
    chat: bool
    template: str | None
    labels: dict[str, list[str]]  # Each class, with the words that stand for it.
    candidates: Annotated[int, Field(ge=2, le=MOST_CANDIDATES)]
    orders: Annotated[int, Field(ge=1, le=MOST_ORDERS)]
    paraphrases: StoredRoute | None
    grader: str


def label_words(
    labels: Sequence[str] | Mapping[str, str | Sequence[str]] | None,
) -> dict[str, list[str]]:
    if labels is None:
        return {}
    pairs = labels.items() if isinstance(labels, Mapping) else ((name, name) for name in labels)
    classes = {
        str(name).strip(): [
            str(word).strip() for word in (own if isinstance(own, list | tuple) else [own])
        ]
        for name, own in pairs
    }
    words = [word for own in classes.values() for word in own]
    is_whole = all(classes) and all(classes.values()) and all(words)
    if isinstance(labels, str) or len(classes) < 2 or not is_whole or len(set(words)) < len(words):
        raise InputError(
            "--labels needs two or more classes, each with words of its own. Write it like "
            "positive,negative or positive=great|good,negative=terrible."
        )
    return classes
