"""The first level of the stack: learners that see the evidence in different ways."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import hstack, issparse

from knowwhen.evidence.cues import CueName, Topic
from knowwhen.evidence.evidence import Evidence
from knowwhen.evidence.registry import known_directions
from knowwhen.methods.stacked.kernel_ridge import KernelRidge
from knowwhen.methods.stacked.scaling import Arrays, BlockKind, ScaledBlock, Scaling
from knowwhen.stats.arrays import Bools, Floats
from knowwhen.stats.logistic import Block, fit_logistic

if TYPE_CHECKING:
    from lightgbm import Booster

# For each linear learner: the kinds of evidence that it sees, and their prior standard deviations.
LINEAR: Mapping[str, Mapping[BlockKind, float]] = {
    "text": {"words": 0.63, "letters": 0.63, "meaning": 0.44},
    "known": {"cues": 0.02, "direct": 0.03},  # It stays near its priors, which few labels need.
    "cues": {"cues": 0.1, "direct": 0.2},
    "joint": {"cues": 0.07, "direct": 0.28, "words": 0.5, "letters": 0.35, "meaning": 0.42},
}
STORED_NAMES = ("weights", "block_means", "intercepts")
LINEAR_TOLERANCE = 1e-4  # Closer fits take twice the steps, and move no held-out figure.
TREE_ROUNDS = 200
TREE_SETTINGS = {
    "objective": "binary",
    "learning_rate": 0.04,
    "num_leaves": 16,
    "min_data_in_leaf": 10,
    "extra_trees": True,
    "feature_fraction": 0.4,
    "bagging_fraction": 0.7,
    "bagging_freq": 1,
    "lambda_l2": 10,
    "max_bin": 63,
    "feature_pre_filter": False,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbose": -1,
}


@dataclass(frozen=True, slots=True)
class Priors:
    """The weights of an earlier fit. Cues that it lacks start from their known directions.

    Each entry has a weight for every linear learner, or one for all.
    """

    cues: Mapping[CueName, Floats] = field(default_factory=dict)
    meanings: Mapping[str, Floats] = field(default_factory=dict)  # By text, for each dimension.

    @classmethod
    def learned(
        cls, names: Sequence[CueName], blocks: list[ScaledBlock], weights: list[Floats]
    ) -> Self:
        """Take an earlier fit's weights, block by block."""
        cues: dict[CueName, Floats] = {}
        meanings = {}
        for block, block_weights in zip(blocks, weights, strict=True):
            if not isinstance(block.source, str):
                by_cue = zip(block.source, block_weights, strict=True)
                cues |= {names[number]: row for number, row in by_cue if number >= 0}
            elif block.kind == "meaning":
                meanings[block.source] = block_weights
        return cls(cues, meanings)

    def weights(self, names: Sequence[CueName], blocks: list[ScaledBlock], learners: int) -> Floats:
        """Return the prior weights, as columns of the scaled evidence by learners."""
        directions = known_directions()
        parts = [np.zeros((block.values.shape[1], learners)) for block in blocks]
        for block, part in zip(blocks, parts, strict=True):
            if isinstance(block.source, str):
                part[:] = self.meanings.get(block.source, 0) if block.kind == "meaning" else 0
                continue
            for column in np.flatnonzero(block.source >= 0):
                name = names[block.source[column]]
                part[column] = self.cues.get(name, directions.get(name, 0.0))
        return np.concatenate(parts)


@dataclass(frozen=True, slots=True)
class Learners:
    """The linear learners, the boosted trees and kernel ridge, all fitted on the same rows."""

    scaling: Scaling
    weights: NDArray[np.float32]  # ScaledBlock of the scaled evidence by linear learners.
    block_means: Floats  # The typical part of each block in each linear learner's log-odds.
    intercepts: Floats
    trees: "Booster"
    kernel: KernelRidge

    @classmethod
    def fit(cls, evidence: Evidence, correct: Bools, priors: Priors, seed: int) -> Self:
        scaling = Scaling.fit(evidence)
        blocks = scaling.apply(evidence)
        prior_means = priors.weights(evidence.names, blocks, len(LINEAR)).T
        beliefs = zip(LINEAR.values(), prior_means, strict=True)
        fits = [_fit_linear(blocks, correct, stds, prior) for stds, prior in beliefs]
        weights = np.column_stack([weights for weights, _ in fits]).astype(np.float32)
        means = _parts(blocks, weights).mean(axis=1)
        intercepts = np.array([intercept for _, intercept in fits]) + means.sum(axis=0)
        lightgbm = import_lightgbm()
        rows = lightgbm.Dataset(evidence.cues, correct)
        trees = lightgbm.train({**TREE_SETTINGS, "seed": seed % 2**31}, rows, TREE_ROUNDS)
        return cls(scaling, weights, means, intercepts, trees, KernelRidge.fit(blocks, correct))

    def logits(self, evidence: Evidence) -> Floats:
        """Return log-odds, rows by learners."""
        blocks = self.scaling.apply(evidence)
        linear = self._linear_parts(blocks).sum(axis=0) + self.intercepts
        trees = self.trees.predict(evidence.cues, raw_score=True, num_threads=1)
        return np.column_stack([linear, np.asarray(trees), self.kernel.logits(blocks)])

    def effects(self, evidence: Evidence, blend: Floats) -> dict[Topic, Floats]:
        """Split the learners' blended log-odds, less their typical value, among the topics."""
        effects: dict[Topic, Floats] = defaultdict(lambda: np.zeros(len(evidence)))
        blocks = self.scaling.apply(evidence)
        for block, part in zip(blocks, self._linear_parts(blocks), strict=True):
            effects[block.topic] += part @ blend[:-2]
        shapley = np.asarray(self.trees.predict(evidence.cues, pred_contrib=True, num_threads=1))
        for column, topic in enumerate(evidence.topics):
            effects[topic] += blend[-2] * shapley[:, column]
        for topic, effect in self.kernel.effects(blocks).items():
            effects[topic] += blend[-1] * effect
        return effects

    def as_stored(self) -> Self:
        """Return the learners in the precision that they have once they are saved and loaded."""
        return replace(self, kernel=KernelRidge.from_stored(self.kernel.to_stored()))

    def as_priors(self, example: Evidence) -> Priors:
        """Return the linear weights by name. Any row's evidence shows which weight is which."""
        blocks = self.scaling.apply(example)
        return Priors.learned(example.names, blocks, _by_block(blocks, self.weights))

    def to_stored(self) -> tuple[Arrays, str]:
        """Return the arrays by name, and the trees as text."""
        linear = {name: getattr(self, name) for name in STORED_NAMES}
        arrays = {**self.scaling.arrays, **linear, **self.kernel.to_stored()}
        return arrays, self.trees.model_to_string()

    @classmethod
    def from_stored(cls, arrays: Arrays, trees: str) -> Self:
        weights, means, intercepts = map(arrays.pop, STORED_NAMES)
        kernel, booster = (
            KernelRidge.from_stored(arrays),
            import_lightgbm().Booster(model_str=trees),
        )
        return cls(Scaling(arrays), weights, means, intercepts, booster, kernel)

    def _linear_parts(self, blocks: list[ScaledBlock]) -> Floats:
        return _parts(blocks, self.weights) - self.block_means[:, None]


def _by_block(blocks: list[ScaledBlock], weights: NDArray[Any]) -> list[NDArray[Any]]:
    return np.split(weights, np.cumsum([block.values.shape[1] for block in blocks])[:-1])


def _parts(blocks: list[ScaledBlock], weights: NDArray[np.float32]) -> Floats:
    """Return each block's part in the log-odds: blocks by rows by linear learners."""
    by_block = _by_block(blocks, weights)
    parts = [block.values @ part for block, part in zip(blocks, by_block, strict=True)]
    return np.array(parts, dtype=np.float64)


def _fit_linear(
    blocks: list[ScaledBlock], correct: Bools, stds: Mapping[BlockKind, float], prior: Floats
) -> tuple[Floats, float]:
    """Return a weight for every column, with zeros for the blocks that this learner ignores."""
    widths = [block.values.shape[1] for block in blocks]
    column_stds = np.repeat([stds.get(block.kind, 0.0) for block in blocks], widths)
    seen: list[Block] = []
    # Neighbouring blocks of one form are joined, as each product has a fixed cost.
    for is_sparse, alike in groupby((b.values for b in blocks if b.kind in stds), issparse):
        join = partial(hstack, format="csr") if is_sparse else np.hstack
        seen.append(join(list(alike), dtype=np.float32))
    weights, free = np.zeros(len(column_stds)), column_stds > 0
    weights[free], intercept = fit_logistic(
        seen, correct, prior_sd=column_stds[free], prior=prior[free], tolerance=LINEAR_TOLERANCE
    )
    return weights, intercept


def import_lightgbm() -> Any:
    """Import LightGBM, or say how to install what it lacks."""
    try:
        import lightgbm
    except OSError as error:
        raise OSError(
            "LightGBM cannot load, most likely for want of OpenMP. Install it with "
            "`brew install libomp` on macOS or `apt-get install libgomp1` on Debian"
        ) from error
    return lightgbm
