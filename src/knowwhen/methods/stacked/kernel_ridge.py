"""Kernel ridge regression: a learner that asks how the model did on rows with similar cues."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.special import logit

from knowwhen.evidence.cues import Topic
from knowwhen.evidence.signals import COLUMN
from knowwhen.methods.stacked.scaling import Arrays, ScaledBlock
from knowwhen.stats.arrays import Bools, Floats

MOST_ROWS_KEPT, LANDMARKS = 2000, 1000  # A longer log is summed up by a sample of its rows.
RIDGE = 2.0
LEAST_RELEVANCE = 0.03
WEIGHT_OF_A_DIRECT_CUE = 2.0
CHUNK_ROWS = 2048
STORED_NAMES = [f"neighbours.{name}" for name in ("stretch", "landmarks", "pulls", "typical")]


@dataclass(frozen=True)
class KernelRidge:
    """Ridge regression with an RBF kernel on the cues, by Nyström's method for long logs.

    It computes in the precision of its landmarks: 32 bits for speed while a stack is fitted, and 64
    once it is stored, so that no score depends on the other rows of a batch.
    """

    scales: Floats  # For each scaled cue: how much it counts in a distance.
    landmarks: Floats
    dual_coefficients: Floats  # For each landmark, in log-odds.
    intercept: Floats

    @classmethod
    def fit(cls, blocks: list[ScaledBlock], correct: Bools) -> Self:
        cues, accuracy = _cues(blocks), correct.mean()
        residuals, variance = correct - accuracy, accuracy * (1 - accuracy)
        correlation = residuals @ cues / len(cues) / (np.sqrt(variance) * cues.std(axis=0) + 1e-9)
        scales = np.sqrt(np.abs(correlation) + LEAST_RELEVANCE) * _importance(blocks)
        scales /= np.sqrt(2 * (cues * scales).var(axis=0).sum()) or 1
        rows = cues * scales
        if len(rows) <= MOST_ROWS_KEPT:
            landmarks: NDArray[Any] = _as_stored(rows).astype(np.float32)
            system = _rbf_kernel(landmarks, _extended(landmarks))
            system[np.diag_indices(len(rows))] += RIDGE
            targets = residuals.astype(np.float32)
        else:
            landmarks = _as_stored(rows[np.linspace(0, len(rows) - 1, LANDMARKS).astype(int)])
            extended = _extended(landmarks)
            system = RIDGE * _rbf_kernel(landmarks, extended) + 1e-6 * np.eye(LANDMARKS)
            targets = np.zeros(LANDMARKS)
            for start in range(0, len(rows), CHUNK_ROWS):
                kernel = _rbf_kernel(rows[start : start + CHUNK_ROWS], extended)
                system += kernel.T @ kernel
                targets += residuals[start : start + CHUNK_ROWS] @ kernel
        factor = cho_factor(system.T, overwrite_a=True, check_finite=False)
        dual_coefficients = cho_solve(factor, targets, check_finite=False) / float(variance)
        return cls(scales, landmarks, dual_coefficients, np.array([logit(accuracy)]))

    def logits(self, blocks: list[ScaledBlock]) -> Floats:
        return self._predict(_cues(blocks))

    def effects(self, blocks: list[ScaledBlock]) -> dict[Topic, Floats]:
        """Return each topic's effect: its mean step, as topics are added forwards and backwards."""
        blocks = _cue_blocks(blocks)
        cues, steps = _cues(blocks), np.arange(len(blocks) + 1)
        topic_of = np.repeat(steps[:-1], [block.values.shape[1] for block in blocks])
        forwards = np.diff([self._predict(cues * (topic_of < step)) for step in steps], axis=0)
        backwards = -np.diff([self._predict(cues * (topic_of >= step)) for step in steps], axis=0)
        return dict(zip((b.topic for b in blocks), (forwards + backwards) / 2, strict=True))

    def to_stored(self) -> Arrays:
        landmarks = self.landmarks.astype(np.float16)
        arrays = self.scales, landmarks, self.dual_coefficients, self.intercept
        return dict(zip(STORED_NAMES, arrays, strict=True))

    @classmethod
    def from_stored(cls, arrays: Arrays) -> Self:
        return cls(*(arrays.pop(name).astype(np.float64) for name in STORED_NAMES))

    @cached_property
    def _extended(self) -> Floats:
        return _extended(self.landmarks)

    def _predict(self, cues: Floats) -> Floats:
        chunks = np.split(cues * self.scales, range(CHUNK_ROWS, len(cues), CHUNK_ROWS))
        moves = [_rbf_kernel(rows, self._extended) @ self.dual_coefficients for rows in chunks]
        return np.asarray(np.concatenate(moves) + self.intercept)


def _cue_blocks(blocks: list[ScaledBlock]) -> list[ScaledBlock]:
    return [block for block in blocks if block.kind in ("cues", "direct")]


def _cues(blocks: list[ScaledBlock]) -> Floats:
    return np.hstack([block.values for block in _cue_blocks(blocks)])


def _importance(blocks: list[ScaledBlock]) -> Floats:
    """Weigh each cue by its topic, whatever the labels say."""

    def of(topic: Topic) -> float:
        if (topic.needs or "").startswith(COLUMN):
            return 0.0  # The landmarks are stored, and the user's columns must not be.
        return WEIGHT_OF_A_DIRECT_CUE if topic.direct else 1.0

    return np.concatenate([np.full(b.values.shape[1], of(b.topic)) for b in _cue_blocks(blocks)])


def _as_stored(rows: Floats) -> Floats:
    """Round to the precision of the file, so that a saved calibrator scores the same."""
    return rows.astype(np.float16).astype(np.float64)


def _extended(landmarks: Floats) -> Floats:
    """Add two columns to the landmarks, with which one product gives the squared distances."""
    squares = (landmarks**2).sum(axis=1)
    return np.column_stack([2 * landmarks, -squares, -np.ones_like(squares)])


def _rbf_kernel(rows: Floats, extended: Floats) -> Floats:
    """Return the kernel between rows and landmarks that are `_extended`."""
    padded = np.column_stack([rows, np.ones(len(rows)), (rows**2).sum(axis=1)])
    exponents = padded.astype(extended.dtype) @ extended.T
    return np.asarray(np.exp(exponents, out=exponents))
