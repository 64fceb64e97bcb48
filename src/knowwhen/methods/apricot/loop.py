"""The steps of fine-tuning.

Every draw depends on the seed and the step alone, so a resumed run equals an unbroken one.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch

from knowwhen.errors import InputError
from knowwhen.methods.apricot.losses import Loss
from knowwhen.methods.apricot.network import Network, as_tensors, batch_tokens
from knowwhen.methods.apricot.settings import Recipe
from knowwhen.models.onnx.batches import Tokens, batches_by_length
from knowwhen.stats.arrays import Bools, Floats, Ints

LARGEST_GRADIENT_NORM = 10
LONGEST_WARM_UP = 100
STRETCH = 1.1
FEWEST_BATCH_TOKENS = 256
# Log-odds this far out leave no gradient to come back by.
RUNAWAY_LOGIT = 15

Result = TypeVar("Result")


class DivergedError(InputError):
    def __init__(self, step: int, learning_rate: float) -> None:
        super().__init__(
            f"The loss diverged by step {step:,}, at a learning rate of {learning_rate:g}. Try "
            f"--learning-rate {learning_rate / 10:g}, or search for one with --tune 10."
        )


@dataclass(frozen=True, slots=True)
class Examples:
    tokens: Sequence[Tokens]
    targets: Floats
    validation_tokens: Sequence[Tokens]
    validation_correct: Bools
    loss: Loss


def rate_factor(step: int, steps: int) -> float:
    """A linear warm-up, then a cosine that would reach zero a tenth after the last step."""
    warm_up = min(steps // 10, LONGEST_WARM_UP)
    if step < warm_up:
        return (step + 1) / warm_up
    return (1 + math.cos(math.pi * (step - warm_up) / (STRETCH * steps - warm_up))) / 2


def rows_of_step(step: int, rows: int, batch_size: int, seed: int) -> Ints:
    """Go through the rows in passes, each in an order of its own."""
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


def is_out_of_memory(error: BaseException) -> bool:
    words = ("out of memory", "can't allocate memory", "not enough memory", "bad_alloc")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(
        word in str(error).lower() for word in words
    )


class Loop:
    def __init__(self, network: Network, examples: Examples, recipe: Recipe, seed: int) -> None:
        self.network, self.examples, self.recipe, self._seed = network, examples, recipe, seed
        self.step = 0
        self.optimiser = torch.optim.AdamW(
            network.trained().values(), recipe.learning_rate, weight_decay=recipe.weight_decay
        )
        self._device = network.device
        self._batch_tokens = batch_tokens(self._device)
        # Half precision is slower than full on most CPUs, and fp16 overflows in some backbones.
        self._halves = self._device.type == "cuda" and torch.cuda.is_bf16_supported(False)

    def checks(self, on_step: Callable[[], object]) -> Iterator[Floats]:
        """Train to the last step, yielding the validation rows' log-odds at each check."""
        while self.step < self.recipe.steps:
            self._in_the_memory_there_is(self._find_gradient)
            self._move()
            self.step += 1
            on_step()
            if self.step % self.recipe.check_every == 0 or self.step == self.recipe.steps:
                yield self._check()

    def _find_gradient(self) -> None:
        """A batch is random, and is sorted by length only within itself, to be run in pieces."""
        examples, size = self.examples, self.recipe.batch_size
        rows = rows_of_step(self.step, len(examples.tokens), size, self._seed)
        tokens = [examples.tokens[row] for row in rows]
        self.network.start_training()
        self.optimiser.zero_grad()
        with seeded(self._device, self._seed, self.step):
            for piece in batches_by_length(tokens, self._batch_tokens):
                with torch.autocast(
                    "cuda" if self._halves else "cpu", torch.bfloat16, self._halves
                ):
                    logits = self.network(*as_tensors(tokens, piece, self._device))
                targets = torch.tensor(examples.targets[rows[piece]], dtype=torch.float32)
                torch.autograd.backward(
                    examples.loss(logits, targets.to(self._device)).sum() / size
                )

    def _move(self) -> None:
        weights = self.network.trained().values()
        if not torch.nn.utils.clip_grad_norm_(weights, LARGEST_GRADIENT_NORM).isfinite():
            raise DivergedError(self.step + 1, self.recipe.learning_rate)
        factor = rate_factor(self.step, self.recipe.steps)
        self.optimiser.param_groups[0]["lr"] = factor * self.recipe.learning_rate
        self.optimiser.step()

    def _check(self) -> Floats:
        logits = self._in_the_memory_there_is(
            lambda: self.network.logits(self.examples.validation_tokens, self._batch_tokens)
        )
        wrong_side = (logits > 0) != self.examples.validation_correct
        has_run_away = np.abs(logits).min() > RUNAWAY_LOGIT and wrong_side.any()
        if has_run_away or not np.isfinite(logits).all():
            raise DivergedError(self.step, self.recipe.learning_rate)
        return logits

    def _in_the_memory_there_is(self, work: Callable[[], Result]) -> Result:
        """Smaller pieces give the same gradient, so try those before giving up."""
        while True:
            try:
                return work()
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error) or self._batch_tokens <= FEWEST_BATCH_TOKENS:
                    raise
            self._batch_tokens //= 2
