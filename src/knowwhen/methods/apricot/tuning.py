"""The Bayesian search for a learning rate and a weight decay."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution
from optuna.trial import TrialState
from pydantic import BaseModel, TypeAdapter

from knowwhen.errors import InputError, count, setting
from knowwhen.methods.apricot.loop import DivergedError, TrainingExamples, TrainingLoop
from knowwhen.methods.apricot.network import Network
from knowwhen.methods.apricot.settings import CHECKS
from knowwhen.methods.fine_tuned import Recipe
from knowwhen.storage.checkpoints import Checkpoints
from knowwhen.terminal.progress import progress

SPACE: dict[str, BaseDistribution] = {
    "learning_rate": FloatDistribution(1e-5, 1e-2, log=True),
    "weight_decay": FloatDistribution(1e-4, 0.05),
}
LONGEST_TRIAL = 250
RANDOM_TRIALS = 5
TRIALS_BEFORE_PRUNING = 2


class SearchTrial(BaseModel, frozen=True):
    """The settings that one trial tried, and how they did."""

    settings: dict[str, float]
    losses: dict[int, float]  # By step.
    finished: bool  # False: it was pruned, or it diverged.


TRIALS = TypeAdapter(list[SearchTrial])


def search(
    network: Network,
    examples: TrainingExamples,
    recipe: Recipe,
    trials: int,
    seed: int,
    checkpoints: Checkpoints,
    key: str,
) -> Recipe:
    """Return the recipe with the best settings found. The network is left as it came."""
    name, start = f"search-{key}.json", network.snapshot()
    done = (checkpoints.load(name, TRIALS.validate_json) or [])[:trials]
    if done:
        print(f"Going on after {count(len(done), 'trial')} of {trials:,}.", file=sys.stderr)
    brief = shortened(recipe)
    with _quiet_optuna(), progress("Searching", total=trials, done=len(done), unit="trials") as bar:
        while len(done) < trials:
            trial = _next_trial(done, brief, seed)
            loop = TrainingLoop(network, examples, brief.model_copy(update=trial.params), seed)
            done.append(_run(trial, loop, lambda: bar.update(0)))
            network.restore(start)
            checkpoints.write(name, TRIALS.dump_json(done))
            bar.update()
    finished = [trial for trial in done if trial.finished]
    if not finished:
        raise InputError(
            f"The loss diverged in every trial of the search. Raise {setting('tune')}, or give a "
            f"{setting('learning_rate')} below 1e-5 in its place."
        )
    return recipe.model_copy(update=min(finished, key=_lowest_loss).settings)


def shortened(recipe: Recipe) -> Recipe:
    """Return the recipe of a trial, which is checked often enough to be pruned."""
    steps = min(recipe.steps, LONGEST_TRIAL)
    check_every = min(recipe.check_every, math.ceil(steps / CHECKS))
    return recipe.model_copy(update={"steps": steps, "check_every": check_every})


def _next_trial(done: list[SearchTrial], recipe: Recipe, seed: int) -> optuna.Trial:
    """Draw the next settings. The study is rebuilt each time, so a resumed search is the same."""
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(
            n_startup_trials=RANDOM_TRIALS, seed=(1000 * seed + len(done)) % 2**32
        ),
        pruner=optuna.pruners.MedianPruner(TRIALS_BEFORE_PRUNING, 2 * recipe.check_every),
    )
    for past in done:
        study.add_trial(
            optuna.trial.create_trial(
                state=TrialState.COMPLETE if past.finished else TrialState.PRUNED,
                value=_lowest_loss(past) if past.finished else None,
                params=past.settings,
                distributions=SPACE,
                intermediate_values=past.losses,
            )
        )
    if not done:  # The preset's own settings come first, so that a short search cannot lose.
        study.enqueue_trial({name: getattr(recipe, name) for name in SPACE})
    return study.ask(SPACE)


def _run(trial: optuna.Trial, loop: TrainingLoop, on_step: Callable[[], object]) -> SearchTrial:
    """Train with a trial's settings until it ends, is pruned or diverges."""
    losses, finished = {}, False
    try:
        for logits in loop.checks(on_step):
            losses[loop.step] = loss = float(loop.examples.validation_losses(logits).mean())
            trial.report(loss, loop.step)
            if (finished := loop.step == loop.recipe.steps) or trial.should_prune():
                break
    except DivergedError:
        losses = {}
    return SearchTrial(settings=trial.params, losses=losses, finished=finished)


def _lowest_loss(trial: SearchTrial) -> float:
    return min(trial.losses.values())


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)
