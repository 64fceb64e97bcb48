"""The learning rate of a fine-tuned model or a tuned prompt."""

SHARE_OF_WARM_UP = 0.1


def share_of_peak(step: int, steps: int) -> float:
    """Rise in a straight line, then fall in one towards zero."""
    warm_up = max(SHARE_OF_WARM_UP * steps, 1)
    return min((step + 1) / warm_up, (steps - step) / max(steps - warm_up, 1), 1)
