"""How questions are put to the model, and what `chooser.json` says about a chooser."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from knowwhen import candidates
from knowwhen.calibrators.storage import FolderKind
from knowwhen.errors import InputError, check_range
from knowwhen.models.specs import Endpoint, LocalModel, Model, address_of, as_model
from knowwhen.models.translation import Route

FORMAT_VERSION = 1
MOST_CANDIDATES, MOST_ORDERS, MOST_BEAMS = 50, 26, 20

Loss = Literal["softmax", "margin"]


@dataclass(frozen=True)
class Paraphrasing:
    """Back-translation. `translator` goes both ways, unless another is named to come `back`."""

    translator: Model | str = candidates.DEFAULT_TRANSLATOR
    _: KW_ONLY
    back: Model | str | None = None
    languages: Sequence[str] = candidates.DEFAULT_LANGUAGES
    beams: int = candidates.DEFAULT_PARAPHRASE_BEAMS

    def __post_init__(self) -> None:
        check_range("--paraphrase-beams", self.beams, 1, MOST_BEAMS)
        if len(self.languages) != 2 or isinstance(self.languages, str) or not all(self.languages):
            raise InputError("--languages takes two: that of the answers, then one to go through.")

    def route(self) -> Route:
        there, back = as_model(self.translator), as_model(self.back or self.translator)
        return Route(there, back, (self.languages[0], self.languages[1]), self.beams)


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
    def of(cls, route: Route) -> "StoredRoute":
        there, back = map(StoredTranslator.of, (route.there, route.back))
        return cls(there=there, back=back, languages=route.languages, beams=route.beams)

    def paraphrasing(self, device: str | None, base_url: str | None) -> Paraphrasing:
        """A folder may come from anyone, so it alone must not decide where a key is sent."""

        def model(stored: StoredTranslator) -> Model:
            if stored.base_url is None:
                return LocalModel(stored.name, device=device)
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


class Tuned(BaseModel, frozen=True):
    loss: Loss
    lora: bool
    steps: int
    learning_rate: float
    seed: int
    questions: int


class Calibrated(BaseModel, frozen=True):
    method: Literal["temperature", "tree"]
    questions: int
    coverage: Annotated[float, Field(gt=0, le=1)]  # The share with a right candidate.
    temperature: Annotated[float, Field(gt=0, lt=math.inf)] | None
    kinds: list[str] = []  # Of the candidates that it was fitted on. Empty: unknown.


class Description(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    package_version: str
    recipe: Recipe
    tuned: Tuned | None
    calibrated: Calibrated | None
    # Hashes of the questions that were fitted on, to warn if they come again.
    tuned_on: list[str]
    calibrated_on: list[str]


CHOOSER = FolderKind("chooser", "choose", Description, FORMAT_VERSION)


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
