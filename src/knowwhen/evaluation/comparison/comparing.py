"""Fit methods on one log, and measure them on another."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from knowwhen.errors import InputError, check_range, count, warn
from knowwhen.evaluation.comparison.ranking import Entry, rank
from knowwhen.evaluation.comparison.results import Comparison
from knowwhen.evaluation.comparison.trials import Bench
from knowwhen.evaluation.scored import groups_for_intervals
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
    """Fit each method on `train` as `fit` would, and measure it on `test`.

    A method that lacks its signal, or the `train` extra, is skipped with the reason.

    Args:
        methods: Names as for `fit`. By default, all but "stacked-apricot".
        ablate: Also fine-tune on each set of inputs that the rows allow.
        seeds: Fit the methods that involve chance this many times, from `seed` on.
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
    check_range("--seeds", seeds, 1, math.inf)
    if ablate and not set(ABLATED_METHODS) & set(names):
        raise InputError("--ablate varies the inputs of apricot. Add that to --methods.")
    log = validated = read_dataset(train, features, group_by)
    if validation is not None:
        validated = with_validation(log, validation, features, group_by)
    check_outcomes(validated.take(~validated.from_validation), has_reserve=False)
    tested = _read_test(test, features, group_by)
    shared = _warn_of_shared_questions(validated, tested, group_by)

    log = replace(log, name=_short_name(train, test, "the training data"))
    tested = replace(tested, name=_short_name(test, train, "the test data"))
    bench = Bench(tested.records, fine_tuning.checkpoints if fine_tuning else None)
    all_seeds = list(range(seed, seed + seeds))
    skipped: dict[str, str] = {}

    def tried(candidates: Mapping[str, Method], prefix: str = "") -> dict[str, Entry]:
        entries = {}
        for name, given in candidates.items():
            method = _spelled_out(given, log)
            if (
                lack := method.why_unavailable()
                or method.why_unsuitable(log)
                or _lack_in(tested, method)
            ):
                skipped[name] = lack
                continue
            rows = validated if isinstance(method, Apricot) else log
            own_seeds = all_seeds if method.is_random else [seed]
            try:
                trials = [bench.trial(prefix + name, method, rows, own) for own in own_seeds]
            except InputError as error:  # One method's failure must not cost the others' results.
                if len(wanted) == 1 and not prefix:
                    raise
                warn(f"{prefix}{name} failed, and is skipped. {error}")
                skipped[name] = f"it failed. {str(error).rstrip('.')}"
            else:
                entries[name] = Entry(trials, method.signal)
        return entries

    entries = tried(wanted)
    if not entries:
        reasons = " ".join(f"{name}: {lack}." for name, lack in skipped.items())
        raise InputError(f"No method can be compared. {reasons} Name others with --methods.")
    ablated = next((name for name in ABLATED_METHODS if ablate and name in entries), None)
    grid = {"+".join(own): _reading(wanted[ablated], own) for own in ABLATION} if ablated else {}
    by_inputs = tried(grid, f"{ablated} on ")
    (results, best), (ablation, best_inputs) = rank(entries, tested), rank(by_inputs, tested)
    return Comparison(
        train=log.name,
        test=tested.name,
        training_rows=len(log.records),
        n=len(tested.records),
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
    if methods is None:
        return USUAL_METHODS
    names = (name.strip() for name in (methods.split(",") if isinstance(methods, str) else methods))
    return list(dict.fromkeys(filter(None, names))) or [""]


def _short_name(source: Source, other: Source, in_memory: str) -> str:
    """Tables get pasted and sent on, so name a file without its folders where that is enough."""
    name = source_name(source, in_memory)
    return name if Path(name).name == Path(source_name(other)).name else Path(name).name


def _read_test(test: Source, features: Sequence[str], group_by: str | None) -> Dataset:
    name = source_name(test, "the test data")
    records = read_graded(test, [*features, group_by], name)
    groups = groups_for_intervals(records, group_by, name)
    return Dataset.of(name, records, groups)


def _warn_of_shared_questions(log: Dataset, test: Dataset, group_by: str | None) -> int:
    groups = group_numbers([*log.records, *test.records], group_by)
    shared = np.isin(groups[len(log.records) :], groups[: len(log.records)])
    if shared.any():
        warn(
            f"{test.records[int(shared.argmax())].place}: this question or its group occurs in the "
            f"training rows too, as do {int(shared.sum()):,} of {count(len(shared), 'test row')} "
            "in all. That flatters the methods that read text. Split the files by question."
        )
    return int(shared.sum())


def _lack_in(test: Dataset, method: Method) -> str | None:
    signal = method.signal
    if signal and not signal.rows_with(test.records):
        return f"it needs rows with {signal.source}, and {test.name} has none"
    for name in method.plan.recipe.inputs if isinstance(method, Apricot) else ():
        if name != "answer" and not rows_with(name, test.records):
            return f"its inputs include {name}, which no row of {test.name} has"
    return None


def _spelled_out(method: Method, log: Dataset) -> Method:
    """Name the usual inputs, so that the ablation finds that fit done already."""
    if isinstance(method, Apricot) and not method.plan.recipe.inputs:
        return _reading(method, usual_inputs(log.records))
    return method


def _reading(method: Method, inputs: tuple[str, ...]) -> Method:
    assert isinstance(method, Apricot)
    recipe = method.plan.recipe.model_copy(update={"inputs": inputs})
    return replace(method, plan=replace(method.plan, recipe=recipe))
