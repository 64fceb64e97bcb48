"""The training loop: its loss, its steps and its checkpoints.

Every draw depends on the seed and the step alone, so a resumed run equals an unbroken one.
"""

import math
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from knowwhen.errors import InputError, setting
from knowwhen.methods.apricot.network import Network, batch_tokens, batches
from knowwhen.methods.fine_tuned import Recipe
from knowwhen.models.batches import Tokens
from knowwhen.models.torch.altering import tensors_to_bytes
from knowwhen.models.torch.memory import is_out_of_memory
from knowwhen.models.torch.training import take_step
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.storage.checkpoints import Checkpoints
from knowwhen.terminal.progress import progress

LARGEST_GRADIENT_NORM = 10
LONGEST_WARM_UP = 100
COSINE_LENGTH = 1.1  # As a multiple of the number of steps.
FEWEST_BATCH_TOKENS = 256
# Log-odds this far out leave no gradient to come back by.
RUNAWAY_LOGIT = 15
# Where a checkpoint is slow to write, some are skipped, so that this much more goes to training.
WORK_FOR_EACH_SAVE = 10

Retried = TypeVar("Retried")


class DivergedError(InputError):
    """Training has run away, most likely because its learning rate is too high."""

    def __init__(self, step: int, learning_rate: float) -> None:
        lower = setting("learning_rate", float(f"{learning_rate / 10:g}"))
        super().__init__(
            f"The loss diverged by step {step:,}, at a learning rate of {learning_rate:g}. Try "
            f"{lower}, or search for one with {setting('tune', 10)}."
        )


@dataclass(frozen=True, slots=True)
class FineTuningLoss:
    """Squared error or weighted cross-entropy on log-odds, with a value for every row."""

    squared: bool
    weights: tuple[float, float] = (1, 1)  # Of wrong answers, and of right ones.

    @classmethod
    def of(cls, recipe: Recipe, correct: Bools) -> Self:
        if recipe.class_weights:
            return cls(False, (0.5 / float((~correct).mean()), 0.5 / float(correct.mean())))
        return cls(squared=recipe.cluster_encoder is not None)

    def __call__(self, logits: Tensor, targets: Tensor) -> Tensor:
        if self.squared:
            return (logits.sigmoid() - targets) ** 2
        weights = self.weights[0] * (1 - targets) + self.weights[1] * targets
        return torch.nn.functional.binary_cross_entropy_with_logits(
            logits, targets, weights, reduction="none"
        )

    def against(self, logits: Floats, correct: Bools) -> Floats:
        """Return the loss against the labels, as validation does whatever the targets were."""
        scores = torch.from_numpy(logits)
        return self(scores, torch.from_numpy(correct).to(scores.dtype).expand_as(scores)).numpy()


@dataclass(frozen=True, slots=True)
class TrainingExamples:
    """The tokenised training and validation rows, and the loss to train them by."""

    tokens: Sequence[Tokens]
    targets: Floats
    validation_tokens: Sequence[Tokens]
    validation_correct: Bools
    loss: FineTuningLoss

    def validation_losses(self, logits: Floats) -> Floats:
        return self.loss.against(logits, self.validation_correct)


def rate_factor(step: int, steps: int) -> float:
    """Return a step's share of the peak learning rate: a linear warm-up, then a cosine decay."""
    warm_up = min(steps // 10, LONGEST_WARM_UP)
    if step < warm_up:
        return (step + 1) / warm_up
    return (1 + math.cos(math.pi * (step - warm_up) / (COSINE_LENGTH * steps - warm_up))) / 2


def rows_of_step(step: int, rows: int, batch_size: int, seed: int) -> Ints:
    """Return a step's batch. Each pass over the rows has a random order of its own."""
    passes, places = np.divmod(np.arange(batch_size) + step * batch_size, rows)
    orders = {n: np.random.default_rng([seed, n]).permutation(rows) for n in np.unique(passes)}
    return np.concatenate([order[places[passes == n]] for n, order in orders.items()])


@contextmanager
def seeded(device: torch.device, *parts: int) -> Iterator[None]:
    """Seed PyTorch, and leave the caller's random state as it was."""
    devices = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(devices, device_type="cuda" if not devices else device.type):
        torch.manual_seed(int(np.random.SeedSequence(parts).generate_state(1)[0]))
        yield


class TrainingLoop:
    """Trains a network by a recipe, one step at a time."""

    def __init__(
        self, network: Network, examples: TrainingExamples, recipe: Recipe, seed: int
    ) -> None:
        self.network, self.examples, self.recipe, self._seed = network, examples, recipe, seed
        self.step = 0
        self.checked_steps: list[int] = []  # At which the validation rows were scored.
        self._logits: list[Floats] = []  # Of the validation rows, at each of those steps.
        self._best_weights: dict[str, Tensor] = {}
        self.optimizer = torch.optim.AdamW(
            network.trained().values(), recipe.learning_rate, weight_decay=recipe.weight_decay
        )
        self._device = network.device
        self._batch_tokens = batch_tokens(self._device)
        # Half precision is slower than full on most CPUs, and fp16 overflows in some backbones.
        self._uses_bfloat16 = self._device.type == "cuda" and torch.cuda.is_bf16_supported(False)

    def run(self, checkpoints: Checkpoints, key: str) -> Floats:
        """Train from the last checkpoint on, and leave the best weights in the network.

        Return the validation rows' log-odds at each of the `checked_steps`.
        """
        name, next_save = f"training-{key}.safetensors", 0.0
        if tensors := checkpoints.load(name, safetensors.torch.load):
            self._resume(tensors)
        with progress("Fine-tuning", total=self.recipe.steps, done=self.step, unit="steps") as bar:
            for logits in self.checks(bar.update):
                self.checked_steps.append(self.step)
                self._logits.append(logits)
                losses = self.examples.validation_losses(np.array(self._logits)).mean(axis=1)
                if losses.argmin() == len(losses) - 1:
                    self._best_weights = self.network.snapshot()
                status = f"validation loss {losses[-1]:.4f}, best {losses.min():.4f}"
                bar.set_postfix_str(status, refresh=False)
                started = time.monotonic()
                if checkpoints.folder and (started >= next_save or self.step == self.recipe.steps):
                    checkpoints.write(name, self._checkpoint())
                    next_save = started + (1 + WORK_FOR_EACH_SAVE) * (time.monotonic() - started)
        self.network.restore(self._best_weights)
        return np.array(self._logits)

    def checks(self, on_step: Callable[[], object]) -> Iterator[Floats]:
        """Train to the last step, yielding the validation rows' log-odds at each check."""
        while self.step < self.recipe.steps:
            self._retrying_smaller(self._find_gradient)
            self._move()
            self.step += 1
            on_step()
            if self.step % self.recipe.check_every == 0 or self.step == self.recipe.steps:
                yield self._check()

    def _find_gradient(self) -> None:
        """Accumulate the gradient of this step's batch, in pieces of similar length."""
        examples, size = self.examples, self.recipe.batch_size
        rows = rows_of_step(self.step, len(examples.tokens), size, self._seed)
        tokens = [examples.tokens[row] for row in rows]
        self.network.start_training()
        self.optimizer.zero_grad()
        autocast_device = "cuda" if self._uses_bfloat16 else "cpu"
        with seeded(self._device, self._seed, self.step):
            for piece, ids, mask in batches(tokens, self._device, self._batch_tokens):
                with torch.autocast(autocast_device, torch.bfloat16, self._uses_bfloat16):
                    logits = self.network(ids, mask)
                losses = examples.loss(logits, logits.new_tensor(examples.targets[rows[piece]]))
                torch.autograd.backward(losses.sum() / size)

    def _move(self) -> None:
        rate = rate_factor(self.step, self.recipe.steps) * self.recipe.learning_rate
        if not take_step(self.optimizer, rate, max_norm=LARGEST_GRADIENT_NORM):
            raise DivergedError(self.step + 1, self.recipe.learning_rate)

    def _check(self) -> Floats:
        """Score the validation rows, and stop if training has diverged."""
        logits = self._retrying_smaller(
            lambda: self.network.logits(self.examples.validation_tokens, self._batch_tokens)
        )
        wrong_side = (logits > 0) != self.examples.validation_correct
        has_run_away = np.abs(logits).min() > RUNAWAY_LOGIT and wrong_side.any()
        if has_run_away or not np.isfinite(logits).all():
            raise DivergedError(self.step, self.recipe.learning_rate)
        return logits

    def _retrying_smaller(self, work: Callable[[], Retried]) -> Retried:
        """Do the work, halving its pieces whenever memory runs out. The result is the same."""
        while True:
            try:
                return work()
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error) or self._batch_tokens <= FEWEST_BATCH_TOKENS:
                    raise
            self._batch_tokens //= 2

    def _checkpoint(self) -> bytes:
        """Return the weights, the optimizer's state, and what the checks have shown so far."""
        parts = {"now": self.network.snapshot(), "best": self._best_weights}
        for number, state in self.optimizer.state_dict()["state"].items():
            parts[f"optimiser{number}"] = state
        tensors = {f"{part}/{name}": t for part in parts for name, t in parts[part].items()}
        tensors["history/steps"] = torch.tensor(self.checked_steps)
        tensors["history/logits"] = torch.from_numpy(np.array(self._logits))
        return tensors_to_bytes(tensors)

    def _resume(self, tensors: dict[str, Tensor]) -> None:
        """Go to where a checkpoint left off."""
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            part, _, name = key.partition("/")
            parts[part][name] = tensor.clone()
        self.network.restore(parts.pop("now"))
        self._best_weights, past = parts.pop("best"), parts.pop("history")
        self.checked_steps, self._logits = past["steps"].tolist(), list(past["logits"].numpy())
        state = {int(part.removeprefix("optimiser")): parts[part] for part in parts}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
        self.step = self.checked_steps[-1]
        print(f"Going on from step {self.step:,} of {self.recipe.steps:,}.", file=sys.stderr)
