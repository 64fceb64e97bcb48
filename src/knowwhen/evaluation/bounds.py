"""The bounds of `knowwhen evaluate`. Only the command has them, so the sentences name its flags."""

from collections.abc import Mapping

from knowwhen.evaluation.evaluating import Evaluation
from knowwhen.evaluation.glossary import GLOSSARY, OF_DECISIONS, OF_PROBABILITIES
from knowwhen.evaluation.paired import PairedScorings, signed


def missed_bounds(
    evaluation: Evaluation, bounds: Mapping[str, float], max_worsening: float | None = None
) -> list[str]:
    """Describe each bound that is not met. `bounds` are by the name of their figure."""
    missed = [_missed(evaluation, name, bound) for name, bound in bounds.items()]
    if evaluation.against and max_worsening is not None:
        missed += _worsenings(evaluation.against, max_worsening, bounds)
    return list(filter(None, missed))


def _flag(name: str) -> str:
    return f"--{'min' if GLOSSARY[name].better == 'higher' else 'max'}-{name}"


def _missed(evaluation: Evaluation, name: str, bound: float) -> str:
    """Describe a figure that is undefined or on the wrong side of its bound, or return nothing."""
    title, estimate = GLOSSARY[name].title, getattr(evaluation, name)
    flag = f"{_flag(name)} {bound:g}"
    if not evaluation.held_out:
        return f"Every row was seen in training, so none is left to meet {flag}."
    if name in OF_PROBABILITIES and not evaluation.calibrated:
        return f"The scores are not yet probabilities, so {flag} is not met."
    if name == "accuracy" and evaluation.judge and evaluation.judge.sampled:
        title, estimate = "Corrected accuracy", evaluation.judge.corrected_accuracy
    value = estimate and estimate.value
    if value is None:
        return f"{title} is undefined for these rows, so {flag} is not met."
    is_missed = value < bound if GLOSSARY[name].better == "higher" else value > bound
    return f"{title} is {value:.4g}, which misses {flag}." if is_missed else ""


def _worsenings(paired: PairedScorings, margin: float, bounds: Mapping[str, float]) -> list[str]:
    """Describe each figure that is worse than the old one by more than both chance and `margin`.

    A new threshold trades coverage against risk, so either is left to its own bound if it has one.
    """
    flag = f"--max-worsening {margin:g}"
    if not paired.n:
        return [f"Every row was seen in training, so none is left to meet {flag}."]
    missed = []
    if paired.lost:
        titles = " and ".join(GLOSSARY[name].title for name in paired.lost)
        missed.append(f"{paired.new} lacks what {paired.old} has ({titles}), which misses {flag}.")
    if all(change.difference.low is None for change in paired.changes.values()):
        missed.append(f"No difference has an interval on these rows, so {flag} is not met.")
    has_gain = any(
        paired.changes[name].direction == "better" for name in paired.changes.keys() & OF_DECISIONS
    )
    for name, change in paired.changes.items():
        is_left_to_its_bound = name in OF_DECISIONS and name in bounds
        is_too_large = abs(change.difference.value or 0) > margin
        if change.direction == "worse" and is_too_large and not is_left_to_its_bound:
            sentence = (
                f"{GLOSSARY[name].title} is worse than in {paired.old}: "
                f"{signed(change.difference)}, which misses {flag}."
            )
            if name in OF_DECISIONS and has_gain:
                sentence += f" To allow a trade of coverage and risk, give {_flag(name)}."
            missed.append(sentence)
    return missed
