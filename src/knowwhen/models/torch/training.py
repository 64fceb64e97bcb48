"""What the training loops share: the optimiser's step, and a schedule for its learning rate."""

import torch

WARM_UP_SHARE = 0.1


def take_step(
    optimizer: torch.optim.Optimizer, learning_rate: float, *, max_norm: float | None = None
) -> bool:
    """Move the weights along their gradient, and then clear it.

    With `max_norm` the gradient is clipped first. If it is not finite, training has diverged:
    no weight moves, and the result is False.
    """
    (group,) = optimizer.param_groups
    if max_norm and not torch.nn.utils.clip_grad_norm_(group["params"], max_norm).isfinite():
        return False
    group["lr"] = learning_rate
    optimizer.step()
    optimizer.zero_grad()
    return True


def linear_schedule(step: int, steps: int) -> float:
    """Return a step's share of the peak learning rate: a linear warm-up, then a linear decay."""
    warm_up = max(WARM_UP_SHARE * steps, 1)
    return min((step + 1) / warm_up, (steps - step) / max(steps - warm_up, 1), 1)
