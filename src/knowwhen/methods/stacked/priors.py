"""What the linear learners believe before they see a label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from knowwhen.evidence.directions import direction
from knowwhen.evidence.extraction import CueName
from knowwhen.methods.stacked.scaling import Columns
from knowwhen.stats.arrays import Floats


@dataclass(frozen=True, slots=True)
class Priors:
    """Each entry has a weight for every linear learner, or one for all."""

    cues: Mapping[CueName, Floats] = field(default_factory=dict)
    meanings: Mapping[str, Floats] = field(default_factory=dict)  # By text, for each dimension.

    @classmethod
    def learned(
        cls, names: Sequence[CueName], blocks: list[Columns], weights: list[Floats]
    ) -> Self:
        """Take an earlier fit's weights, block by block."""
        cues: dict[CueName, Floats] = {}
        meanings = {}
        for block, own in zip(blocks, weights, strict=True):
            if not isinstance(block.source, str):
                cues |= {names[n]: row for n, row in zip(block.source, own, strict=True) if n >= 0}
            elif block.kind == "meaning":
                meanings[block.source] = own
        return cls(cues, meanings)

    def weights(self, names: Sequence[CueName], blocks: list[Columns], learners: int) -> Floats:
        """Return columns by learners."""
        parts = [np.zeros((block.values.shape[1], learners)) for block in blocks]
        for block, part in zip(blocks, parts, strict=True):
            if isinstance(block.source, str):
                part[:] = self.meanings.get(block.source, 0) if block.kind == "meaning" else 0
                continue
            for column in np.flatnonzero(block.source >= 0):
                name = names[block.source[column]]
                part[column] = self.cues.get(name, direction(*name))
        return np.concatenate(parts)
