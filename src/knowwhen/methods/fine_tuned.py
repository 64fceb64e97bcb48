"""How a model was fine-tuned, as the manifest records it. Field names are its format."""

from typing import Literal

from pydantic import BaseModel, Field


class Recipe(BaseModel, frozen=True):
    """Everything that decides what fine-tuning gives, but for the rows and the seed."""

    backbone: str
    cluster_encoder: str | None  # None: the targets are the labels.
    inputs: tuple[str, ...] = ()  # Empty: chosen by what the rows have.
    steps: int = 0  # Zero: chosen by the number of rows.
    check_every: int = 0  # Zero: chosen by the number of steps.
    learning_rate: float
    weight_decay: float
    batch_size: int = 32
    max_tokens: int
    class_weights: bool
    head: Literal["own", "layers"]  # The backbone's own classifier, or a `LayerHead`.
    caps_non_answers: bool


class Clusters(BaseModel, frozen=True):
    """The clusters that were found among the training questions."""

    count: int
    noise_share: float = Field(ge=0, le=1)


class FineTuned(BaseModel, frozen=True):
    """How a model was fine-tuned."""

    recipe: Recipe  # With the learning rate and weight decay that a search found, if there was one.
    trials: int
    training_rows: int
    validation_rows: int
    best_step: int
    clusters: Clusters | None
