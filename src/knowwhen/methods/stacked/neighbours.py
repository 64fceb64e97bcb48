"""A learner that asks how the model did on rows with like cues: kernel ridge regression."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import logit

from knowwhen.evidence.catalogue import Topic
from knowwhen.evidence.signals import COLUMN
from knowwhen.methods.stacked.scaling import Arrays, Columns
from knowwhen.stats.arrays import Bools, Floats

MOST_ROWS_KEPT, LANDMARKS = 2000, 1000  # A longer log is summed up by a sample of its rows.
RIDGE = 2.0
LEAST_RELEVANCE = 0.03
WEIGHT_OF_A_DIRECT_CUE = 2.0
CHUNK_ROWS = 2048


@dataclass(frozen=True, slots=True)
class Neighbours:
    stretch: Floats  # For each scaled cue: how much it counts in a distance.
    landmarks: Floats
    pulls: Floats  # For each landmark, in log-odds.
    typical: Floats

    @classmethod
    def fit(cls, blocks: list[Columns], correct: Bools) -> Self:
        cues, accuracy = _cues(blocks), correct.mean()
        surprise, variance = correct - accuracy, accuracy * (1 - accuracy)
        correlation = surprise @ cues / len(cues) / (np.sqrt(variance) * cues.std(axis=0) + 1e-9)
        stretch = np.sqrt(np.abs(correlation) + LEAST_RELEVANCE) * _importance(blocks)
        stretch /= np.sqrt(2 * (cues * stretch).var(axis=0).sum()) or 1
        rows = cues * stretch
        if len(rows) <= MOST_ROWS_KEPT:
            landmarks = _stored(rows)
            system, wanted = _likeness(landmarks, landmarks) + RIDGE * np.eye(len(rows)), surprise
        else:
            landmarks = _stored(rows[np.linspace(0, len(rows) - 1, LANDMARKS).astype(int)])
            system = RIDGE * _likeness(landmarks, landmarks) + 1e-6 * np.eye(LANDMARKS)
            wanted = np.zeros(LANDMARKS)
            for start in range(0, len(rows), CHUNK_ROWS):
                like = _likeness(rows[start : start + CHUNK_ROWS], landmarks)
                system += like.T @ like
                wanted += surprise[start : start + CHUNK_ROWS] @ like
        pulls = cho_solve(cho_factor(system), wanted) / variance
        return cls(stretch, landmarks, pulls, np.array([logit(accuracy)]))

    def logits(self, blocks: list[Columns]) -> Floats:
        return self._of(_cues(blocks))

    def effects(self, blocks: list[Columns]) -> dict[Topic, Floats]:
        """Bring in the topics one by one, in both orders, and take each one's mean step."""
        cues, own = _cues(blocks), _of_cues(blocks)
        topic_of = np.repeat(np.arange(len(own)), [block.values.shape[1] for block in own])
        steps = np.arange(len(own) + 1)
        forwards = np.diff([self._of(cues * (topic_of < step)) for step in steps], axis=0)
        backwards = -np.diff([self._of(cues * (topic_of >= step)) for step in steps], axis=0)
        return dict(zip((block.topic for block in own), (forwards + backwards) / 2, strict=True))

    def to_stored(self) -> Arrays:
        return {
            "neighbours.stretch": self.stretch,
            "neighbours.landmarks": self.landmarks.astype(np.float16),
            "neighbours.pulls": self.pulls,
            "neighbours.typical": self.typical,
        }

    @classmethod
    def from_stored(cls, arrays: Arrays) -> Self:
        names = ("stretch", "landmarks", "pulls", "typical")
        return cls(*(arrays.pop(f"neighbours.{name}").astype(np.float64) for name in names))

    def _of(self, cues: Floats) -> Floats:
        chunks = np.split(cues * self.stretch, range(CHUNK_ROWS, len(cues), CHUNK_ROWS))
        pulled = [_likeness(rows, self.landmarks) @ self.pulls for rows in chunks]
        return np.asarray(np.concatenate(pulled) + self.typical)


def _of_cues(blocks: list[Columns]) -> list[Columns]:
    return [block for block in blocks if block.kind in ("cues", "direct")]


def _cues(blocks: list[Columns]) -> Floats:
    return np.hstack([block.values for block in _of_cues(blocks)])


def _importance(blocks: list[Columns]) -> Floats:
    def of(topic: Topic) -> float:
        if (topic.needs or "").startswith(COLUMN):
            return 0.0  # The landmarks are stored, and no row's own columns should be.
        return WEIGHT_OF_A_DIRECT_CUE if topic.direct else 1.0

    return np.concatenate([np.full(b.values.shape[1], of(b.topic)) for b in _of_cues(blocks)])


def _stored(rows: Floats) -> Floats:
    return rows.astype(np.float16).astype(np.float64)


def _likeness(rows: Floats, landmarks: Floats) -> Floats:
    likeness = rows @ (2 * landmarks).T
    likeness -= (rows**2).sum(axis=1)[:, None]
    likeness -= (landmarks**2).sum(axis=1)
    return np.asarray(np.exp(likeness, out=likeness))
