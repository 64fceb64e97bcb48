"""Run the loop to its end, keeping the best weights, from wherever an earlier run got to."""

import sys
import time
from dataclasses import dataclass, field

import numpy as np
import safetensors.torch
import torch

from knowwhen.methods.apricot.loop import TrainingLoop
from knowwhen.stats.arrays import Floats
from knowwhen.storage.checkpoints import Checkpoints
from knowwhen.terminal.progress import progress

# Where a checkpoint is slow to write, some are skipped, so that this much more goes to training.
WORK_FOR_EACH_SAVE = 10

Tensors = dict[str, torch.Tensor]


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
