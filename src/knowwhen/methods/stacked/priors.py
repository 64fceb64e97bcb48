"""What the linear learners believe before they see a label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from knowwhen.evidence.cues import CueName
from knowwhen.evidence.registry import known_directions
from knowwhen.methods.stacked.scaling import ScaledBlock
from knowwhen.stats.arrays import Floats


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
