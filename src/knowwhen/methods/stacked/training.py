"""Fit the stack out of fold, and judge it by nested cross-validation."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations

import numpy as np
from threadpoolctl import threadpool_limits

from knowwhen.evidence.evidence import Evidence
from knowwhen.evidence.extraction import Extractor
from knowwhen.evidence.source import SourceSettings
from knowwhen.methods.dataset import Dataset
from knowwhen.methods.method import Fitted, Method
from knowwhen.methods.non_answers import ANSWERED, NonAnswers, answer_kinds
from knowwhen.methods.stacked.learners import Learners, Priors
from knowwhen.methods.stacked.scorer import StackedScorer
from knowwhen.methods.stacked.settings import ModelNames
from knowwhen.methods.stacked.stack import Blend, Stack, first_usable
from knowwhen.models.onnx.encoder import Encoder
from knowwhen.models.onnx.runtime import run_on_all_cores
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.stats.splits import Folds
from knowwhen.terminal.progress import progress

ENOUGH_JUDGED_ROWS = 4000
MOST_SIGNALS_TO_COMBINE = 4
MOST_NATURAL_SETS = 16
MOST_FITS_AT_ONCE = 4  # Each holds a copy of the evidence.

LeftOut = frozenset[int]
Signals = frozenset[str]


@dataclass(frozen=True, kw_only=True)
class Stacked(Method):
    """Several learners on all the evidence that the rows have, blended and then calibrated."""

    model_names: ModelNames = field(default_factory=ModelNames)
    features: tuple[str, ...] = ()  # The user's own columns to learn from.
    source_options: Mapping[str, object] = field(default_factory=dict)  # For further sources.
    start_from: StackedScorer | None = None  # An earlier fit, whose weights it shrinks towards.

    def why_unsuitable(self, data: Dataset) -> str | None:
        return self.model_names.why_unsuitable(data) or super().why_unsuitable(data)

    def fit(self, data: Dataset, folds: Folds, seed: int) -> Fitted:
        extractor, evidence = Extractor.fit(data.records, self._source_settings)
        signals, encoder = extractor.layout.signals, extractor.encoder
        numbers = np.unique(folds.numbers).tolist()
        judged = numbers[: int(np.ceil(len(numbers) * ENOUGH_JUDGED_ROWS / len(evidence)))]
        pairs = [pair for pair in combinations(numbers, 2) if pair[0] in judged]
        left_out = [frozenset(some) for some in ((), *combinations(numbers, 1), *pairs)]
        held_out, priors = np.full(len(evidence), np.nan), self._priors(encoder)
        correct, kinds = data.correct, answer_kinds(data.records)
        learners: dict[LeftOut, Learners] = {}
        trainer = _Trainer(evidence, correct, kinds, folds.numbers, learners)

        def fit_without(some: LeftOut) -> None:
            rows = np.flatnonzero(~np.isin(folds.numbers, list(some)))
            learners[some] = Learners.fit(evidence.take(rows), correct[rows], priors, seed)
            bar.update()

        def judge(fold: int) -> None:
            rows = np.flatnonzero(folds.numbers == fold)
            stack = trainer.stack(frozenset([fold]), signals)
            held_out[rows] = stack.confidence(evidence.take(rows), kinds[rows])

        # A fit to each core, and one thread in each, so that no sum depends on the number of cores.
        with progress("Training", total=len(left_out), unit="fits") as bar, threadpool_limits(1):
            run_on_all_cores(fit_without, left_out, MOST_FITS_AT_ONCE)
            run_on_all_cores(judge, judged, MOST_FITS_AT_ONCE)
            stack = trainer.stack(frozenset(), signals)
        return Fitted(
            StackedScorer(extractor, stack),
            held_out,
            encoder=encoder.identity if encoder else None,
            entailment=extractor.entailment.identity.name if extractor.entailment else None,
        )

    @cached_property
    def _source_settings(self) -> SourceSettings:
        """The sources' settings, which are kept so that repeated fits open each model once."""
        return SourceSettings(
            encoder=self.model_names.encoder,
            entailment=self.model_names.entailment,
            extractive=self.model_names.extractive,
            features=self.features,
            options=self.source_options,
        )

    def _priors(self, encoder: Encoder | None) -> Priors:
        if self.start_from is None:
            return Priors()
        priors, earlier = self.start_from.as_priors(), self.start_from.extractor.encoder
        if earlier and encoder and earlier.embeds_like(encoder):
            return priors
        return replace(priors, meanings={})  # Another encoder's dimensions mean other things.


@dataclass
class _Trainer:
    """Fits stacks that leave out some folds. They share learners, which halves the work."""

    evidence: Evidence
    correct: Bools
    kinds: Ints  # As `answer_kinds` gives them.
    folds: Ints
    learners: Mapping[LeftOut, Learners]

    def stack(self, left_out: LeftOut, signals: Sequence[str]) -> Stack:
        """Fit a stack that has seen no label of the folds that are left out."""
        folds = self.folds
        by_fold = {f: np.flatnonzero(folds == f) for f in sorted(set(folds.tolist()) - left_out)}
        parts = [(self.learners[left_out | {f}], self.evidence.take(by_fold[f])) for f in by_fold]
        rows = np.concatenate(list(by_fold.values()))
        correct, has = self.correct[rows], [self.evidence.signals[row] for row in rows]

        def out_of_fold(shown: Signals) -> Floats:
            return np.concatenate([fit.logits(part.limited_to(shown)) for fit, part in parts])

        # Only the final stack will meet rows unlike the training rows.
        wanted = _signal_sets(frozenset(signals), has, unseen_too=not left_out)
        logits = [out_of_fold(shown) for shown in wanted]
        # An empty answer has no tokens, which says nothing of answers whose tokens went unlogged.
        answered = self.kinds[rows] == ANSWERED
        blends = [
            Blend.fit(shown, values, correct, answered & [row == shown for row in has])
            for shown, values in zip(wanted, logits, strict=True)
        ]
        by_blend = np.array([Blend.confidence(*pair) for pair in zip(blends, logits, strict=True)])
        confidence = by_blend[[first_usable(blends, row) for row in has], np.arange(len(rows))]
        non_answers = NonAnswers.fit(self.kinds[rows], confidence, correct)
        return Stack(self.learners[left_out].as_stored(), blends, non_answers)


def _signal_sets(known: Signals, rows: list[Signals], *, unseen_too: bool) -> list[Signals]:
    """List the sets of signals that get a blend of their own, fullest first."""
    commonest = (signals for signals, _ in Counter(rows).most_common(MOST_NATURAL_SETS))
    sets = {known, frozenset(), *commonest}
    if unseen_too:
        few = len(known) <= MOST_SIGNALS_TO_COMBINE
        sizes = range(len(known)) if few else (1, len(known) - 1)
        sets |= {frozenset(some) for size in sizes for some in combinations(known, size)}
        # Log-probabilities bring a likelihood with them, and both go missing together.
        likelihoods = known & {"likelihood", "token_logprobs"}
        sets |= {likelihoods, known - likelihoods}
        sets = {s for s in sets if "likelihood" in s or "token_logprobs" not in s}
    return sorted(sets, key=lambda signals: (-len(signals), sorted(signals)))
