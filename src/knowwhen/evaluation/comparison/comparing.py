"""Fit methods on one log, and measure them on another."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from knowwhen.errors import InputError, check_range, count, setting, warn
from knowwhen.evaluation.comparison.ranking import MethodRuns, rank
from knowwhen.evaluation.comparison.results import Comparison
from knowwhen.evaluation.comparison.trials import Bench
from knowwhen.evaluation.scored import dataset_for_intervals
from knowwhen.fitting.reading import check_outcomes, read_dataset, read_graded, with_validation
from knowwhen.fitting.settings import check_seed, checked_features
from knowwhen.methods import BY_QUALITY, DEFAULT_QUALITY
from knowwhen.methods.apricot.inputs import rows_with, usual_inputs
from knowwhen.methods.apricot.settings import FineTuning
from knowwhen.methods.apricot.training import Apricot
from knowwhen.methods.dataset import Dataset
from knowwhen.methods.method import Method
from knowwhen.methods.registry import METHODS, MethodSettings, set_up_methods
from knowwhen.records.grouping import group_numbers
from knowwhen.records.sources import Source, source_name
from knowwhen.storage.files import StrPath

# The joint method repeats the work of two others, so it runs only when named.
USUAL_METHODS = tuple(name for name in METHODS if name != "stacked-apricot")
ABLATED_METHODS = ("apricot", "apricot-binary")
ABLATION = (
    ("question",),
    ("question", "answer"),
    ("question", "answer", "confidence"),
    ("question", "reasoning", "answer"),
    ("question", "reasoning", "answer", "confidence"),
)


def compare(
    train: Source,
    test: Source,
    *,
    methods: Sequence[str] | None = None,
    ablate: bool = False,
    seeds: int = 1,
    seed: int = 0,
    quality: str = DEFAULT_QUALITY,
    encoder: StrPath | None = BY_QUALITY,
    entailment: StrPath | None = None,
    group_by: str | None = None,
    features: Sequence[str] = (),
    validation: Source | None = None,
    fine_tuning: FineTuning | None = None,
) -> Comparison:
    """Fit several calibration methods as `fit` would, and measure them on the same test rows.

    A method that lacks its signal, or the `train` extra, is skipped with the reason.

    Args:
        train: Graded answers to fit on, as a path, a table or a list of rows.
        test: Graded answers to measure on. They should ask other questions.
        methods: Names as for `fit`. By default, all but "stacked-apricot".
        ablate: Also fine-tune apricot on each set of inputs that the rows allow.
        seeds: How many times to fit the methods that involve chance. From 3, the ASO test is added.
        seed: The first of those seeds.
        quality: The trade between speed and accuracy, which chooses the models, as for `fit`.
        encoder: The sentence encoder, or None to do without. By default, that of `quality`.
        entailment: A model that judges whether passages and samples support an answer.
        group_by: A column whose equal values mark rows that are not independent.
        features: Columns of your own for the stacked methods to learn from.
        validation: Graded answers that the fine-tuned methods validate on, in place of a part of
            `train`.
        fine_tuning: The settings of the fine-tuned methods. If it has `checkpoints`, the finished
            fits of every method that involves chance are kept there and reused.

    Returns:
        Each method's figures with 95% intervals, and its paired differences from the best.

    Raises:
        InputError: The data cannot be read or is too small, a setting has no effect on any of the
            methods, or no method can be fitted.

    Example:
        >>> names = ["constant", "platt"]
        >>> comparison = knowwhen.compare("graded.jsonl", "new.jsonl", methods=names)
        >>> comparison.methods["constant"].auroc.value
        0.5
    """
    features, names = checked_features(features), _names(methods)
    settings = MethodSettings(
        quality=quality,
        encoder=encoder,
        entailment=entailment,
        features=features,
        fine_tuning=fine_tuning or FineTuning(),
    )
    wanted = dict(zip(names, set_up_methods(names, settings, validation=validation), strict=True))
    check_seed(seed)
    check_range(setting("seeds"), seeds, 1, math.inf)
    if ablate and not set(ABLATED_METHODS) & set(names):
        raise InputError(
            f"{setting('ablate')} varies the inputs of apricot. Add that to {setting('methods')}."
        )
    training = validated = read_dataset(train, features, group_by)
    if validation is not None:
        validated = with_validation(training, validation, features, group_by)
    check_outcomes(validated, has_reserve=False)
    test_name = source_name(test, "the test data")
    test_records = read_graded(test, [*features, group_by], test_name)
    tested = dataset_for_intervals(test_name, test_records, group_by)
    shared = _warn_of_shared_questions(validated, tested, group_by)

    training = replace(training, name=_short_name(train, test, "the training data"))
    tested = replace(tested, name=_short_name(test, train, "the test data"))
    bench = Bench(tested.records, fine_tuning.checkpoints if fine_tuning else None)
    all_seeds = list(range(seed, seed + seeds))
    skipped: dict[str, str] = {}

    def run(candidates: Mapping[str, Method], prefix: str = "") -> dict[str, MethodRuns]:
        """Run the trials of each method that can be run, and note why the others are skipped."""
        finished = {}
        for name, method in candidates.items():
            if reason := _why_skipped(method, training, tested):
                skipped[name] = reason
                continue
            data = validated if isinstance(method, Apricot) else training
            its_seeds = all_seeds if method.is_random else [seed]
            try:
                trials = [bench.trial(prefix + name, method, data, each) for each in its_seeds]
            except InputError as error:  # One method's failure must not cost the others' results.
                if len(wanted) == 1 and not prefix:
                    raise
                warn(f"{prefix}{name} failed, and is skipped. {error}")
                skipped[name] = f"it failed. {str(error).rstrip('.')}"
            else:
                finished[name] = MethodRuns(trials, method.signal, tested)
        return finished

    for name, method in wanted.items():
        # Apricot's default inputs are named, so that the ablation can reuse that fit.
        if isinstance(method, Apricot) and not method.plan.recipe.inputs:
            wanted[name] = _with_inputs(method, usual_inputs(training.records))
    by_method = run(wanted)
    if not by_method:
        reasons = " ".join(f"{name}: {reason}." for name, reason in skipped.items())
        remedy = f"Name others with {setting('methods')}."
        raise InputError(f"No method can be compared. {reasons} {remedy}")
    ablated = next((name for name in ABLATED_METHODS if ablate and name in by_method), None)
    by_inputs = {}
    if ablated:
        variants = {"+".join(inputs): _with_inputs(wanted[ablated], inputs) for inputs in ABLATION}
        by_inputs = run(variants, f"{ablated} on ")
    (results, best), (ablation, best_inputs) = rank(by_method), rank(by_inputs)
    return Comparison(
        train=training.name,
        test=tested.name,
        training_rows=len(training),
        n=len(tested),
        seeds=all_seeds,
        shared_questions=shared,
        methods=results,
        best=best,
        skipped=skipped,
        ablated_method=ablated,
        ablation=ablation,
        best_inputs=best_inputs,
    )


def _names(methods: Sequence[str] | None) -> Sequence[str]:
    """Return the methods to compare, once each. The command gives them as one text with commas."""
    if methods is None:
        return USUAL_METHODS
    names = (name.strip() for name in (methods.split(",") if isinstance(methods, str) else methods))
    return list(dict.fromkeys(filter(None, names))) or [""]


def _short_name(source: Source, other: Source, in_memory: str) -> str:
    """Name a file without its folders, if that tells it from the other.

    Tables get pasted and sent on, and should not give a user's paths away.
    """
    name = source_name(source, in_memory)
    return name if Path(name).name == Path(source_name(other)).name else Path(name).name


def _warn_of_shared_questions(training: Dataset, test: Dataset, group_by: str | None) -> int:
    """Warn of test rows whose question or group is trained on, and return their number."""
    groups = group_numbers([*training.records, *test.records], group_by)
    shared = np.isin(groups[len(training) :], groups[: len(training)])
    if shared.any():
        warn(
            f"{test.records[int(shared.argmax())].place}: this question or its group occurs in the "
            f"training rows too, as do {int(shared.sum()):,} of {count(len(shared), 'test row')} "
            "in all. That flatters the methods that read text. Split the files by question."
        )
    return int(shared.sum())


def _why_skipped(method: Method, training: Dataset, test: Dataset) -> str | None:
    """Say what keeps a method from being fitted, or from scoring the test rows."""
    if reason := method.why_unavailable() or method.why_unsuitable(training):
        return reason
    signal = method.signal
    if signal and not signal.rows_with(test.records):
        return f"it needs rows with {signal.source}, and {test.name} has none"
    for name in method.plan.recipe.inputs if isinstance(method, Apricot) else ():
        if name != "answer" and not rows_with(name, test.records):
            return f"its inputs include {name}, which no row of {test.name} has"
    return None


def _with_inputs(method: Method, inputs: tuple[str, ...]) -> Method:
    """Return a copy of an apricot method that reads these inputs."""
    assert isinstance(method, Apricot)
    recipe = method.plan.recipe.model_copy(update={"inputs": inputs})
    return replace(method, plan=replace(method.plan, recipe=recipe))
