"""Fine-tune a model so that its right candidates outscore the wrong ones."""

import math
import time
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from itertools import chain

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from knowwhen.errors import InputError, setting
from knowwhen.lab.choosing.fitted import RankingLoss, TuningRun
from knowwhen.lab.choosing.labels import TrainingQuestion
from knowwhen.models.torch.altering import tensors_to_bytes
from knowwhen.models.torch.likelihoods import LikelihoodModel
from knowwhen.models.torch.training import linear_schedule, take_step
from knowwhen.storage.checkpoints import Checkpoints
from knowwhen.storage.fingerprints import fingerprint
from knowwhen.terminal.progress import progress

QUESTIONS_IN_A_STEP = 8
LORA_RANK = 8
MARGIN = 1.0
SECONDS_BETWEEN_CHECKPOINTS = 120
MOMENTS = ("exp_avg", "exp_avg_sq")


def loss_of(kind: RankingLoss, scores: Tensor, right: Tensor) -> Tensor:
    """Return one question's loss, from its candidates' scores and which of them are right."""
    if kind == "softmax":
        return scores.logsumexp(0) - scores[right].logsumexp(0)
    return (MARGIN + scores[~right] - scores[right].max()).relu().sum()


def _trainable(reader: LikelihoodModel, lora: bool, seed: int) -> dict[str, Tensor]:
    """Ready the model for training, or for weights that were trained, and return what changes."""
    reader.model.float()
    if lora:
        from peft import LoraConfig, inject_adapter_in_model

        config = LoraConfig(r=LORA_RANK, lora_alpha=2 * LORA_RANK, target_modules="all-linear")
        # PEFT remarks on GPT-2's transposed layers, which it then handles.
        with torch.random.fork_rng([]), warnings.catch_warnings(action="ignore"):
            torch.manual_seed(seed)
            try:
                inject_adapter_in_model(config, reader.model)
            except ValueError:
                raise InputError(
                    f"{reader.name} has layers that LoRA cannot adapt. Leave out {setting('lora')}."
                ) from None
    reader.model.eval()
    return {name: value for name, value in reader.model.named_parameters() if value.requires_grad}


def _restore(parameters: dict[str, Tensor], saved: dict[str, Tensor]) -> bool:
    """Copy saved weights in. If they are of another model, change nothing and return False."""
    if any(name not in saved or saved[name].shape != parameters[name].shape for name in parameters):
        return False
    with torch.no_grad():
        for name, parameter in parameters.items():
            parameter.copy_(saved[name])
    return True


def load_weights(reader: LikelihoodModel, plan: TuningRun, weights: bytes) -> None:
    """Put fine-tuned weights into the model that they were trained from."""
    if not _restore(_trainable(reader, plan.lora, plan.seed), safetensors.torch.load(weights)):
        raise InputError(f"{reader.name} is no longer the model that was fine-tuned. Fit again.")


def fine_tune(
    reader: LikelihoodModel,
    examples: Sequence[TrainingQuestion],
    plan: TuningRun,
    checkpoints: Checkpoints,
) -> bytes:
    """Train the model, and return the weights that changed.

    There is no dropout, so a resumed run equals a whole one.
    """
    parameters = _trainable(reader, plan.lora, plan.seed)
    optimizer = torch.optim.AdamW(parameters.values(), weight_decay=0, fused=True)
    key = fingerprint(reader.name, plan.model_dump(), list(map(asdict, examples)))
    name = f"tuning-{key}.safetensors"
    done = checkpoints.load(name, lambda content: _resume(content, parameters, optimizer)) or 0
    rng = np.random.default_rng(plan.seed)
    passes = math.ceil(plan.steps * QUESTIONS_IN_A_STEP / len(examples))
    order = np.concatenate([rng.permutation(len(examples)) for _ in range(passes)])
    saved_at = time.monotonic()
    with progress("Fine-tuning", total=plan.steps, done=done, unit="steps") as bar:
        for step in range(done, plan.steps):
            drawn = order[step * QUESTIONS_IN_A_STEP : (step + 1) * QUESTIONS_IN_A_STEP]
            _learn(reader, [examples[number] for number in drawn], plan.loss)
            rate = plan.learning_rate * linear_schedule(step, plan.steps)
            if not take_step(optimizer, rate, max_norm=1.0):
                remedy = f"Lower {setting('learning_rate')}."
                raise InputError(f"Fine-tuning diverged at step {step + 1}. {remedy}")
            is_due = time.monotonic() - saved_at >= SECONDS_BETWEEN_CHECKPOINTS
            if checkpoints.folder and (is_due or step + 1 == plan.steps):
                checkpoints.write(name, _state(step + 1, parameters, optimizer))
                saved_at = time.monotonic()
            bar.update()
    return tensors_to_bytes(parameters)


def _learn(
    reader: LikelihoodModel, examples: Sequence[TrainingQuestion], kind: RankingLoss
) -> None:
    """Accumulate the gradient of the mean loss over the examples."""
    for batch in reader.batches([example.prompt for example in examples]):
        some = [examples[number] for number in batch]
        wordings = [list(chain.from_iterable(example.candidates)) for example in some]
        all_scores = reader.read([example.prompt for example in some]).scores(wordings)
        losses = []
        for example, scores in zip(some, all_scores, strict=True):
            by_candidate = scores.split_with_sizes(list(map(len, example.candidates)))
            summed = torch.stack([part.logsumexp(0) for part in by_candidate])
            losses.append(loss_of(kind, summed, torch.tensor(example.right, device=reader.device)))
        torch.autograd.backward(torch.stack(losses).sum() / len(examples))


def _state(step: int, parameters: dict[str, Tensor], optimizer: torch.optim.Optimizer) -> bytes:
    """Return a checkpoint: the weights, the optimizer's moments, and the steps done."""
    moments = {
        f"{moment}/{name}": optimizer.state[parameter][moment]
        for name, parameter in parameters.items()
        if parameter in optimizer.state
        for moment in MOMENTS
    }
    return tensors_to_bytes({**parameters, **moments, "/step": torch.tensor(step)})


def _resume(content: bytes, parameters: dict[str, Tensor], optimizer: torch.optim.Optimizer) -> int:
    """Restore a checkpoint, and return the steps that it had done."""
    saved = safetensors.torch.load(content)
    step = saved["/step"]
    if not _restore(parameters, saved):
        raise ValueError("The weights are of another model.")
    for name, parameter in parameters.items():
        if f"{MOMENTS[0]}/{name}" in saved:
            state = {moment: saved[f"{moment}/{name}"] for moment in MOMENTS} | {"step": step}
            optimizer.state[parameter] = {key: state[key].to(parameter, copy=True) for key in state}
    return int(step)
