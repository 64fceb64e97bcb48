"""What a chooser has learned, and the folder that keeps it."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field

from knowwhen.lab.choosing.recipe import Recipe
from knowwhen.lab.choosing.retrieval import Corpus
from knowwhen.storage.folders import FolderKind, damaged, open_folder, save_folder
from knowwhen.version import __version__

FORMAT_VERSION = 1
WEIGHTS, TREES, CORPUS = "weights.safetensors", "trees.txt", "corpus.gz"

Loss = Literal["softmax", "margin"]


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
    kinds: list[str]  # Of the candidates that it was fitted on.


class Description(BaseModel, frozen=True):
    """The content of `chooser.json`."""

    format_version: int = FORMAT_VERSION
    package_version: str
    recipe: Recipe
    tuned: Tuned | None
    calibrated: Calibrated | None
    tuned_on: tuple[str, ...]
    calibrated_on: tuple[str, ...]


CHOOSER = FolderKind("chooser", "choose", Description, FORMAT_VERSION)


@dataclass(frozen=True, slots=True)
class Fitted:
    recipe: Recipe
    corpus: Corpus | None
    tuned: Tuned | None = None
    weights: bytes = b""
    calibrated: Calibrated | None = None
    trees: str = ""
    # Hashes of the questions that were fitted on, to warn if they come again.
    tuned_on: tuple[str, ...] = ()
    calibrated_on: tuple[str, ...] = ()

    def save(self, folder: Path) -> None:
        source = Path(self.recipe.model).expanduser()
        model = str(source.resolve()) if source.is_dir() else self.recipe.model
        description = Description(
            package_version=__version__,
            recipe=self.recipe.model_copy(update={"model": model}),
            tuned=self.tuned,
            calibrated=self.calibrated,
            tuned_on=self.tuned_on,
            calibrated_on=self.calibrated_on,
        )
        files = {WEIGHTS: self.weights, TREES: self.trees.encode()}
        files[CORPUS] = self.corpus.to_bytes() if self.corpus else b""
        save_folder(folder, description, {role: own for role, own in files.items() if own}, CHOOSER)

    @classmethod
    def load(cls, folder: Path) -> Self:
        saved, files = open_folder(folder, CHOOSER)
        is_tree = saved.calibrated and saved.calibrated.temperature is None
        if (saved.tuned and WEIGHTS not in files) or (is_tree and TREES not in files):
            raise damaged(folder, "it lists too few files", CHOOSER)
        return cls(
            recipe=saved.recipe,
            corpus=Corpus.from_bytes(files[CORPUS]) if CORPUS in files else None,
            tuned=saved.tuned,
            weights=files.get(WEIGHTS, b""),
            calibrated=saved.calibrated,
            trees=files.get(TREES, b"").decode(),
            tuned_on=saved.tuned_on,
            calibrated_on=saved.calibrated_on,
        )
