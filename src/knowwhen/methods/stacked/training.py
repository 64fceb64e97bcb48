"""Fit the stack out of fold, and judge it by nested cross-validation."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
from threadpoolctl import threadpool_limits

from knowwhen.evidence.evidence import Evidence
from knowwhen.evidence.extraction import Layout, Models, plan_and_extract
from knowwhen.methods.method import Fitted, Training
from knowwhen.methods.non_answers import ANSWERED, NonAnswers, answer_kinds
from knowwhen.methods.stacked.blend import Blend
from knowwhen.methods.stacked.learners import Learners
from knowwhen.methods.stacked.scorer import StackedScorer
from knowwhen.methods.stacked.stack import Stack, first_fitting, to_confidence
from knowwhen.stats.arrays import Floats
from knowwhen.terminal.progress import progress

ENOUGH_JUDGED_ROWS = 4000
MOST_SIGNALS_TO_COMBINE = 4
MOST_NATURAL_SETS = 16

Folds = frozenset[int]
Signals = frozenset[str]


def fit_stacked(training: Training) -> Fitted:
    models = Models(training.encoder, training.entailment)
    layout, evidence = plan_and_extract(training.records, training.features, models)
    folds = np.unique(training.folds).tolist()
    judged = folds[: int(np.ceil(len(folds) * ENOUGH_JUDGED_ROWS / len(evidence)))]
    pairs = sum(one in judged for one, _ in combinations(folds, 2))
    fits = 1 + len(folds) + pairs  # Learners leave out no fold, each fold, and these pairs.
    held_out = np.full(len(evidence), np.nan)
    # Threads only slow products this small, and make sums depend on the number of cores.
    with progress("Training", total=fits, unit="fits") as bar, threadpool_limits(1):
        trainer = _Trainer(training, layout, evidence, bar.update)
        for fold in judged:
            rows = np.flatnonzero(training.folds == fold)
            stack = trainer.stack(frozenset([fold]), layout.signals)
            held_out[rows] = stack.confidence(evidence.take(rows), trainer.kinds[rows])
        stack = trainer.stack(frozenset(), layout.signals)
    return Fitted(StackedScorer(layout, stack, models), held_out)


class _Trainer:
    """Fits stacks that leave out some folds. They share learners, which halves the work."""

    def __init__(
        self, training: Training, layout: Layout, evidence: Evidence, on_fit: Callable[[], object]
    ) -> None:
        self._training, self._evidence, self._on_fit = training, evidence, on_fit
        self._cues = layout.cues
        self._learners: dict[Folds, Learners] = {}
        self.kinds = answer_kinds(training.records)

    def stack(self, left_out: Folds, signals: Sequence[str]) -> Stack:
        folds = self._training.folds
        by_fold = {f: np.flatnonzero(folds == f) for f in sorted(set(folds.tolist()) - left_out)}
        parts = [(self._without(left_out | {f}), self._evidence.take(by_fold[f])) for f in by_fold]
        rows = np.concatenate(list(by_fold.values()))
        correct, has = self._training.correct[rows], [self._evidence.signals[row] for row in rows]

        def out_of_fold(shown: Signals) -> Floats:
            return np.concatenate([fit.logits(part.limited_to(shown)) for fit, part in parts])

        # Only the final stack will meet rows unlike the training rows.
        wanted = _signal_sets(frozenset(signals), has, unseen_too=not left_out)
        logits = [out_of_fold(shown) for shown in wanted]
        # An empty answer has no tokens, which says nothing of answers whose tokens went unlogged.
        answered = self.kinds[rows] == ANSWERED
        blends = [
            Blend.fit(shown, values, correct, answered & [own == shown for own in has])
            for shown, values in zip(wanted, logits, strict=True)
        ]
        by_blend = np.array([to_confidence(*pair) for pair in zip(blends, logits, strict=True)])
        confidence = by_blend[[first_fitting(blends, own) for own in has], np.arange(len(rows))]
        non_answers = NonAnswers.fit(self.kinds[rows], confidence, correct)
        return Stack(self._without(left_out), blends, non_answers)

    def _without(self, left_out: Folds) -> Learners:
        if left_out not in self._learners:
            rows = np.flatnonzero(~np.isin(self._training.folds, list(left_out)))
            training, evidence = self._training, self._evidence.take(rows)
            self._learners[left_out] = Learners.fit(
                evidence, training.correct[rows], self._cues, training.priors, training.seed
            )
            self._on_fit()
        return self._learners[left_out]


def _signal_sets(known: Signals, rows: list[Signals], *, unseen_too: bool) -> list[Signals]:
    """List the sets of signals that get a blend of their own, fullest first."""
    sets = {known, frozenset(), *(own for own, _ in Counter(rows).most_common(MOST_NATURAL_SETS))}
    if unseen_too:
        few = len(known) <= MOST_SIGNALS_TO_COMBINE
        sizes = range(len(known)) if few else (1, len(known) - 1)
        sets |= {frozenset(some) for size in sizes for some in combinations(known, size)}
        # Log-probabilities bring a likelihood with them, and both go missing together.
        likelihoods = known & {"likelihood", "token_logprobs"}
        sets |= {likelihoods, known - likelihoods}
        sets = {s for s in sets if "likelihood" in s or "token_logprobs" not in s}
    return sorted(sets, key=lambda signals: (-len(signals), sorted(signals)))
