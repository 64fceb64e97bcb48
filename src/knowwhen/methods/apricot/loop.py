"""The training loop: its loss, its steps and its checkpoints.

Every draw depends on the seed and the step alone, so a resumed run equals an unbroken one.
"""

import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Self, TypeVar

import numpy as np
import safetensors.torch
import torch

from knowwhen.errors import InputError, setting
from knowwhen.methods.apricot.network import Network, as_tensors, batch_tokens
from knowwhen.methods.fine_tuned import Recipe
from knowwhen.models.batches import Tokens, batches_by_length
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

Retried = TypeVar("Retried")
# Where a checkpoint is slow to write, some are skipped, so that this much more goes to training.
WORK_FOR_EACH_SAVE = 10

Tensors = dict[str, torch.Tensor]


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

    def __call__(self, logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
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
        self.optimizer = torch.optim.AdamW(
            network.trained().values(), recipe.learning_rate, weight_decay=recipe.weight_decay
        )
        self._device = network.device
        self._batch_tokens = batch_tokens(self._device)
        # Half precision is slower than full on most CPUs, and fp16 overflows in some backbones.
        self._uses_bfloat16 = self._device.type == "cuda" and torch.cuda.is_bf16_supported(False)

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
            for piece in batches_by_length(tokens, self._batch_tokens):
                with torch.autocast(autocast_device, torch.bfloat16, self._uses_bfloat16):
                    logits = self.network(*as_tensors(tokens, piece, self._device))
                targets = torch.tensor(examples.targets[rows[piece]], dtype=torch.float32)
                losses = examples.loss(logits, targets.to(self._device))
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


@dataclass(slots=True)
class History:
    """What the checks on the validation rows have shown so far."""

    steps: list[int] = field(default_factory=list)  # At which the validation rows were scored.
    logits: list[Floats] = field(default_factory=list)
    best_weights: Tensors = field(default_factory=dict)


def run_to_the_end(
    loop: TrainingLoop, checkpoints: Checkpoints, key: str
) -> tuple[list[int], Floats]:
    """Train from the last checkpoint on, and leave the best weights in the network.

    Return the steps that were checked, and the validation rows' log-odds at each.
    """
    name, examples = f"training-{key}.safetensors", loop.examples
    history, next_save = _resume(loop, checkpoints, name), 0.0
    with progress("Fine-tuning", total=loop.recipe.steps, done=loop.step, unit="steps") as bar:
        for logits in loop.checks(bar.update):
            history.steps.append(loop.step)
            history.logits.append(logits)
            by_row = examples.loss.against(np.array(history.logits), examples.validation_correct)
            losses = by_row.mean(axis=1)
            if losses.argmin() == len(losses) - 1:
                history.best_weights = loop.network.snapshot()
            bar.set_postfix_str(f"validation loss {losses[-1]:.4f}, best {losses.min():.4f}", False)
            started = time.monotonic()
            if checkpoints.folder and (started >= next_save or loop.step == loop.recipe.steps):
                checkpoints.write(name, _saved(loop, history))
                next_save = started + (1 + WORK_FOR_EACH_SAVE) * (time.monotonic() - started)
    loop.network.restore(history.best_weights)
    return history.steps, np.array(history.logits)


def _saved(loop: TrainingLoop, history: History) -> bytes:
    """Return a checkpoint: the weights, the optimizer's state and the history."""
    parts = {"now": loop.network.snapshot(), "best": history.best_weights}
    for number, state in loop.optimizer.state_dict()["state"].items():
        parts[f"optimiser{number}"] = state
    tensors = {f"{part}/{name}": t for part in parts for name, t in parts[part].items()}
    tensors["history/steps"] = torch.tensor(history.steps)
    tensors["history/logits"] = torch.from_numpy(np.array(history.logits))
    return safetensors.torch.save({name: t.cpu().contiguous() for name, t in tensors.items()})


def _resume(loop: TrainingLoop, checkpoints: Checkpoints, name: str) -> History:
    """Put the loop where its checkpoint left off, if there is one."""
    tensors = checkpoints.load(name, safetensors.torch.load)
    if tensors is None:
        return History()
    parts: dict[str, Tensors] = {}
    for key, tensor in tensors.items():
        part, _, tensor_name = key.partition("/")
        parts.setdefault(part, {})[tensor_name] = tensor.clone()
    loop.network.restore(parts.pop("now"))
    past = parts.pop("history")
    history = History(past["steps"].tolist(), list(past["logits"].numpy()), parts.pop("best"))
    state = {int(part.removeprefix("optimiser")): parts[part] for part in parts}
    loop.optimizer.load_state_dict(loop.optimizer.state_dict() | {"state": state})
    loop.step = history.steps[-1]
    print(f"Going on from step {loop.step:,} of {loop.recipe.steps:,}.", file=sys.stderr)
    return history
