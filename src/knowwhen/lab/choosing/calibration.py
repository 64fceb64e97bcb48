"""Turn candidates' scores into calibrated probabilities, with a temperature or boosted trees."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp, softmax

from knowwhen.errors import InputError, check_range, count, look_up, setting, warn
from knowwhen.lab.choosing.files import QuestionFile
from knowwhen.lab.choosing.fitted import ChooserCalibration, ChooserState
from knowwhen.lab.choosing.questions import Question
from knowwhen.lab.choosing.scoring import Slate
from knowwhen.methods.stacked.learners import import_lightgbm
from knowwhen.stats.arrays import Bools, Floats, Ints

FEWEST_QUESTIONS = {"temperature": 10, "tree": 50}
LOG_TEMPERATURES = (-5.0, 8.0)
TREE_SETTINGS = {
    "objective": "binary",
    "max_depth": 4,
    "learning_rate": 0.1,
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "min_data_in_leaf": 20,
    # Other things being equal, a likelier candidate is no less often right.
    "monotone_constraints": [1, 0, 0, 0, 0],
    "deterministic": True,
    "num_threads": 1,
    "verbosity": -1,
}
MOST_ROUNDS, PATIENCE, FOLDS = 100, 5, 5


def check_settings(method: str, seed: int) -> None:
    look_up("method", method, FEWEST_QUESTIONS)
    check_range(setting("seed"), seed, 0, 2**32 - 1)


def check_enough(file: QuestionFile, method: str) -> None:
    """Refuse a file with too few distinct questions for the method."""
    if (distinct := len(set(file.hashes))) < FEWEST_QUESTIONS[method]:
        raise InputError(
            f"{file.name} leaves {count(distinct, 'question')} to calibrate on, and a {method} "
            f"takes at least {FEWEST_QUESTIONS[method]}. Give more; a few hundred are good."
        )


def fit(
    file: QuestionFile,
    questions: Sequence[Question],
    slates: Sequence[Slate],
    rights: Sequence[Bools],
    input_scores: Sequence[float] | None,
    seed: int,
) -> tuple[ChooserCalibration, str]:
    """Fit trees if there are `input_scores` for them, and otherwise a temperature."""
    if not (coverage := float(np.mean([right.any() for right in rights]))):
        raise InputError(f"{file.name}: no candidate is ever right. Check the references.")
    temperature, trees = None, ""
    if input_scores is None:
        temperature = fit_temperature(slates, rights)
    else:
        features = list(map(tree_features, slates, input_scores))
        trees = fit_tree(features, rights, file.groups(), seed)
    found = ChooserCalibration(
        method="tree" if trees else "temperature",
        questions=len(slates),
        coverage=coverage,
        temperature=temperature,
        kinds=sorted({question.kind for question in questions}),
    )
    if len(found.kinds) > 1:
        warn(
            f"{file.name} mixes {' and '.join(found.kinds)}, and one {found.method} is honest only "
            "on their average. For each kind to be honest, calibrate on it alone."
        )
    return found, trees


def confidences(
    fitted: ChooserState, slates: Sequence[Slate], input_scores: Sequence[float]
) -> list[Floats]:
    """Return the confidence in each candidate. Only trees read `input_scores`."""
    if (calibrated := fitted.calibrated) is None:
        return [slate.probabilities for slate in slates]
    if calibrated.temperature is None:
        return with_tree(list(map(tree_features, slates, input_scores)), fitted.trees)
    return [with_temperature(s, calibrated.temperature, calibrated.coverage) for s in slates]


def fit_temperature(slates: Sequence[Slate], rights: Sequence[Bools]) -> float:
    """Find the temperature that gives right candidates the most mass, where there are any."""
    usable = [(slate, right) for slate, right in zip(slates, rights, strict=True) if right.any()]
    scores = np.full((len(usable), max(len(right) for _, right in usable)), -np.inf)
    of_right = scores.copy()
    for row, (slate, right) in enumerate(usable):
        scores[row, : len(right)] = logprobs = slate.log_probabilities
        of_right[row, : len(right)] = np.where(right, logprobs, -np.inf)

    def loss(log_temperature: float) -> float:
        scale = np.exp(-log_temperature)
        misses = logsumexp(scale * scores, axis=1) - logsumexp(scale * of_right, axis=1)
        # Without a prior at 1, a file with no mistake would drive it to certainty.
        return float(misses.sum() + 0.01 * log_temperature**2)

    return float(np.exp(minimize_scalar(loss, bounds=LOG_TEMPERATURES, method="bounded").x))


def with_temperature(slate: Slate, temperature: float, coverage: float) -> Floats:
    """Rescale the probabilities to sum to `coverage`, the chance that any candidate is right."""
    return np.asarray(coverage * softmax(slate.log_probabilities / temperature), dtype=np.float64)


def tree_features(slate: Slate, input_score: float) -> Floats:
    """Return a row of features for each candidate. Stored trees depend on their order."""
    columns = slate.probabilities, slate.entropy, input_score, slate.input_length, slate.lengths
    return np.column_stack(np.broadcast_arrays(*columns)).astype(np.float64)


def fit_tree(features: Sequence[Floats], rights: Sequence[Bools], groups: Ints, seed: int) -> str:
    """Train boosted trees, stopping early on whole groups of questions that are held out."""
    lightgbm = import_lightgbm()
    held_out = (np.random.default_rng(seed).permutation(groups.max() + 1) % FOLDS == 0)[groups]
    is_held = np.repeat(held_out, list(map(len, rights)))
    rows, labels = np.vstack(features), np.concatenate(rights)
    train, stop_on = (lightgbm.Dataset(rows[side], labels[side]) for side in (~is_held, is_held))
    trees = lightgbm.train(
        {**TREE_SETTINGS, "seed": seed % 2**31},
        train,
        MOST_ROUNDS,
        valid_sets=[stop_on],
        callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
    )
    return str(trees.model_to_string())


def with_tree(features: Sequence[Floats], trees: str) -> list[Floats]:
    """Return the trees' confidence in each candidate of each question."""
    predicted = import_lightgbm().Booster(model_str=trees).predict(np.vstack(features))
    return np.split(predicted, np.cumsum(list(map(len, features)))[:-1])


def best_first(slate: Slate, confidences: Floats) -> list[int]:
    """Rank the candidates by confidence, and a tree's many ties by the model's own probability."""
    return list(np.lexsort((-slate.log_probabilities, -confidences)).tolist())
