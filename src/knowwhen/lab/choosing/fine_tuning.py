"""Fine-tune a model so that its right candidates outscore the wrong ones."""

import math
import time
import warnings
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from knowwhen.errors import InputError
from knowwhen.lab.choosing.fitted import Loss, Tuned
from knowwhen.lab.choosing.labels import Lesson
from knowwhen.models.torch.altering import tensors_to_bytes
from knowwhen.models.torch.likelihoods import Reader
from knowwhen.models.torch.schedule import share_of_peak
from knowwhen.storage.checkpoints import Checkpoints
from knowwhen.storage.fingerprints import fingerprint
from knowwhen.terminal.progress import progress

QUESTIONS_IN_A_STEP = 8
RATE_IN_FULL, RATE_WITH_LORA = 1e-4, 5e-4
LORA_RANK = 8
MARGIN = 1.0
SECONDS_BETWEEN_CHECKPOINTS = 120
MOMENTS = ("exp_avg", "exp_avg_sq")


def loss_of(kind: Loss, scores: Tensor, right: Tensor) -> Tensor:
    if kind == "softmax":
        return scores.logsumexp(0) - scores[right].logsumexp(0)
    return (MARGIN + scores[~right] - scores[right].max()).relu().sum()


def _trainable(reader: Reader, lora: bool, seed: int) -> dict[str, Tensor]:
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
                    f"{reader.name} has layers that LoRA cannot adapt. Leave out --lora."
                ) from None
    reader.model.eval()
    return {name: own for name, own in reader.model.named_parameters() if own.requires_grad}


def _restore(parameters: dict[str, Tensor], saved: dict[str, Tensor]) -> bool:
    """Return False, and change nothing, if the saved weights are of another model."""
    if any(name not in saved or saved[name].shape != own.shape for name, own in parameters.items()):
        return False
    with torch.no_grad():
        for name, own in parameters.items():
            own.copy_(saved[name])
    return True


def plan_for(
    questions: int, loss: Loss, lora: bool, steps: int | None, rate: float | None, seed: int
) -> Tuned:
    return Tuned(
        loss=loss,
        lora=lora,
        steps=steps or math.ceil(questions / QUESTIONS_IN_A_STEP),
        learning_rate=rate or (RATE_WITH_LORA if lora else RATE_IN_FULL),
        seed=seed,
        questions=questions,
    )


def load_weights(reader: Reader, plan: Tuned, weights: bytes) -> None:
    if not _restore(_trainable(reader, plan.lora, plan.seed), safetensors.torch.load(weights)):
        raise InputError(f"{reader.name} is no longer the model that was fine-tuned. Fit again.")


def fine_tune(
    reader: Reader, lessons: Sequence[Lesson], plan: Tuned, checkpoints: Checkpoints
) -> bytes:
    """Return the weights that changed. There is no dropout, so a resumed run equals a whole one."""
    parameters = _trainable(reader, plan.lora, plan.seed)
    optimizer = torch.optim.AdamW(
        parameters.values(), plan.learning_rate, weight_decay=0, fused=True
    )
    key = fingerprint(reader.name, plan.model_dump(), list(map(asdict, lessons)))
    name = f"tuning-{key}.safetensors"
    done = _resume(checkpoints, name, parameters, optimizer)
    rng = np.random.default_rng(plan.seed)
    passes = math.ceil(plan.steps * QUESTIONS_IN_A_STEP / len(lessons))
    order = np.concatenate([rng.permutation(len(lessons)) for _ in range(passes)])
    saved_at = time.monotonic()
    with progress("Fine-tuning", total=plan.steps, done=done, unit="steps") as bar:
        for step in range(done, plan.steps):
            optimizer.param_groups[0]["lr"] = plan.learning_rate * share_of_peak(step, plan.steps)
            drawn = order[step * QUESTIONS_IN_A_STEP : (step + 1) * QUESTIONS_IN_A_STEP]
            _learn(reader, [lessons[number] for number in drawn], plan.loss)
            if not torch.nn.utils.clip_grad_norm_(parameters.values(), 1.0).isfinite():
                raise InputError(f"Fine-tuning diverged at step {step + 1}. Lower --learning-rate.")
            optimizer.step()
            optimizer.zero_grad()
            is_due = time.monotonic() - saved_at >= SECONDS_BETWEEN_CHECKPOINTS
            if checkpoints.folder and (is_due or step + 1 == plan.steps):
                checkpoints.write(name, _state(step + 1, parameters, optimizer))
                saved_at = time.monotonic()
            bar.update()
    return tensors_to_bytes(parameters)


def _learn(reader: Reader, lessons: Sequence[Lesson], kind: Loss) -> None:
    for batch in reader.batches([lesson.prompt for lesson in lessons]):
        some = [lessons[number] for number in batch]
        wordings = [[ids for own in lesson.candidates for ids in own] for lesson in some]
        losses = []
        for lesson, scores in zip(
            some, reader.read([own.prompt for own in some]).scores(wordings), strict=True
        ):
            summed = [
                own.logsumexp(0)
                for own in scores.split_with_sizes(list(map(len, lesson.candidates)))
            ]
            right = torch.tensor(lesson.right, device=reader.device)
            losses.append(loss_of(kind, torch.stack(summed), right))
        (torch.stack(losses).sum() / len(lessons)).backward()  # type: ignore[no-untyped-call]


def _state(step: int, parameters: dict[str, Tensor], optimizer: torch.optim.Optimizer) -> bytes:
    moments = {
        f"{moment}/{name}": optimizer.state[own][moment]
        for name, own in parameters.items()
        if own in optimizer.state
        for moment in MOMENTS
    }
    return tensors_to_bytes({**parameters, **moments, "/step": torch.tensor(step)})


def _resume(
    checkpoints: Checkpoints,
    name: str,
    parameters: dict[str, Tensor],
    optimizer: torch.optim.Optimizer,
) -> int:
    if (content := checkpoints.read(name)) is None:
        return 0
    try:
        saved = safetensors.torch.load(content)
    except safetensors.SafetensorError:
        saved = {}
    if not _restore(parameters, saved):
        checkpoints.warn_of_damage(name)
        return 0
    for key, own in parameters.items():
        if f"{MOMENTS[0]}/{key}" in saved:
            state = {moment: saved[f"{moment}/{key}"] for moment in MOMENTS} | {
                "step": saved["/step"]
            }
            optimizer.state[own] = {part: value.to(own, copy=True) for part, value in state.items()}
    return int(saved["/step"])
