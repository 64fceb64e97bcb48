"""A chooser's settings and what it has learned, and the folder that keeps them.

The fields of the Pydantic models here are the format of `chooser.json`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field

from knowwhen.errors import InputError, setting
from knowwhen.lab.choosing.retrieval import Corpus
from knowwhen.lab.translation import MOST_BEAMS, Paraphrasing, translators_of
from knowwhen.models.specs import Endpoint, LocalModel, Model, address_of
from knowwhen.storage.folders import FolderKind, damaged, open_folder, save_folder
from knowwhen.version import __version__

FORMAT_VERSION = 1
MOST_CANDIDATES, MOST_ORDERS = 50, 26
WEIGHTS, TREES, CORPUS = "weights.safetensors", "trees.txt", "corpus.gz"

RankingLoss = Literal["softmax", "margin"]


class StoredTranslator(BaseModel, frozen=True):
    """A translator's name and address, without any key."""

    name: str
    base_url: str | None  # None: it runs on this machine.

    @classmethod
    def of(cls, model: Model) -> "StoredTranslator":
        base_url = address_of(model) if isinstance(model, Endpoint) else None
        return cls(name=model.name, base_url=base_url)


class StoredParaphrasing(BaseModel, frozen=True):
    """A `Paraphrasing` as it is saved."""

    there: StoredTranslator
    back: StoredTranslator
    languages: tuple[str, str]
    beams: Annotated[int, Field(ge=1, le=MOST_BEAMS)]

    @classmethod
    def of(cls, route: Paraphrasing) -> "StoredParaphrasing":
        there, back = map(StoredTranslator.of, translators_of(route))
        home, away = route.languages
        return cls(there=there, back=back, languages=(home, away), beams=route.beams)

    def paraphrasing(self, beside: LocalModel, base_url: str | None) -> Paraphrasing:
        """Restore it, with local translators on the same device as `beside`.

        A folder may come from anyone, so it alone must not decide where a key is sent.
        """

        def model(stored: StoredTranslator) -> Model:
            if stored.base_url is None:
                return LocalModel(stored.name, device=beside.device, batch_size=beside.batch_size)
            if base_url is None:
                raise InputError(
                    f"This chooser paraphrases with {stored.name} at {stored.base_url}. To go on, "
                    f"give that address, or another, as {setting('translator_url')}."
                )
            return Endpoint(stored.name, base_url)

        there, back = model(self.there), model(self.back)
        return Paraphrasing(there, back=back, languages=self.languages, beams=self.beams)


class ChooserRecipe(BaseModel, frozen=True):
    """How questions are put to the model, and how its candidates are judged."""

    model: str
    chat: bool
    template: str | None
    labels: dict[str, list[str]]  # Each class, with the words that stand for it.
    candidates: Annotated[int, Field(ge=2, le=MOST_CANDIDATES)]
    orders: Annotated[int, Field(ge=1, le=MOST_ORDERS)]
    paraphrases: StoredParaphrasing | None
    grader: str


class TuningRun(BaseModel, frozen=True):
    """The settings of fine-tuning, and how many questions it trains on."""

    loss: RankingLoss
    lora: bool
    steps: int
    learning_rate: float
    seed: int
    questions: int


class ChooserCalibration(BaseModel, frozen=True):
    """The temperature that was fitted, or a note that trees were, and on what."""

    method: Literal["temperature", "tree"]
    questions: int
    coverage: Annotated[float, Field(gt=0, le=1)]  # The share with a right candidate.
    temperature: Annotated[float, Field(gt=0, lt=math.inf)] | None
    kinds: list[str]  # Of the candidates that it was fitted on.


class ChooserManifest(BaseModel, frozen=True):
    """The content of `chooser.json`."""

    format_version: int = FORMAT_VERSION
    package_version: str
    recipe: ChooserRecipe
    tuned: TuningRun | None
    calibrated: ChooserCalibration | None
    tuned_on: tuple[str, ...]
    calibrated_on: tuple[str, ...]


CHOOSER = FolderKind("chooser", "choose", ChooserManifest, FORMAT_VERSION)


@dataclass(frozen=True)
class ChooserState:
    """All of a chooser that is saved: its settings, corpus, tuned weights and calibration.

    The fields that the manifest also has are stored there, and the others in files.
    """

    recipe: ChooserRecipe
    corpus: Corpus | None
    tuned: TuningRun | None = None
    weights: bytes = b""
    calibrated: ChooserCalibration | None = None
    trees: str = ""
    # Hashes of the questions that were fitted on, to warn if they come again.
    tuned_on: tuple[str, ...] = ()
    calibrated_on: tuple[str, ...] = ()

    def save(self, folder: Path) -> None:
        source = Path(self.recipe.model).expanduser()
        model = str(source.resolve()) if source.is_dir() else self.recipe.model
        recipe = self.recipe.model_copy(update={"model": model})
        stored = vars(self) | {"recipe": recipe, "package_version": __version__}
        manifest = ChooserManifest.model_validate(stored)
        files = {WEIGHTS: self.weights, TREES: self.trees.encode()}
        files[CORPUS] = self.corpus.to_bytes() if self.corpus else b""
        filled = {role: content for role, content in files.items() if content}
        save_folder(folder, manifest, filled, CHOOSER)

    @classmethod
    def load(cls, folder: Path) -> Self:
        saved, files = open_folder(folder, CHOOSER)
        is_tree = saved.calibrated and saved.calibrated.temperature is None
        if (saved.tuned and WEIGHTS not in files) or (is_tree and TREES not in files):
            raise damaged(folder, "it lists too few files", CHOOSER)
        return cls(
            **{name: value for name, value in saved if name in cls.__annotations__},
            corpus=Corpus.from_bytes(files[CORPUS]) if CORPUS in files else None,
            weights=files.get(WEIGHTS, b""),
            trees=files.get(TREES, b"").decode(),
        )


def label_words(
    labels: Sequence[str] | Mapping[str, str | Sequence[str]] | None,
) -> dict[str, list[str]]:
    """Return the words that stand for each class. A class that is only named stands for itself."""
    if labels is None:
        return {}
    pairs = labels.items() if isinstance(labels, Mapping) else ((name, name) for name in labels)
    classes = {}
    for name, given in pairs:
        listed = given if isinstance(given, list | tuple) else [given]
        classes[str(name).strip()] = [str(word).strip() for word in listed]
    words = [word for of_class in classes.values() for word in of_class]
    is_whole = all(classes) and all(classes.values()) and all(words)
    if isinstance(labels, str) or len(classes) < 2 or not is_whole or len(set(words)) < len(words):
        raise InputError(
            f"{setting('labels')} needs two or more classes, each with words of its own. Write it "
            "like positive,negative or positive=great|good,negative=terrible."
        )
    return classes
