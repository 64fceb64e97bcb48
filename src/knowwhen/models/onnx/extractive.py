"""The spans of a passage that answer a question, by a model of extractive question answering."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from knowwhen.models.onnx.runtime import run_on_all_cores
from knowwhen.models.onnx.small_model import EXTRACTIVE, SmallModel
from knowwhen.stats.arrays import Floats

MOST_TOKENS, LONGEST_QUESTION = 224, 300
MOST_SPANS, MOST_SPAN_TOKENS = 8, 20


@dataclass(frozen=True, slots=True)
class Spans:
    """The likeliest answers in a passage, the best first."""

    texts: list[str]
    logits: Floats
    no_answer: float  # The logit of there being none.


class ExtractiveModel(SmallModel):
    """A model that was trained on SQuAD or the like, from a hub repository or a local folder."""

    role = EXTRACTIVE

    def _prepare(self) -> None:
        self.tokenizer.enable_truncation(MOST_TOKENS)
        self.find([("test", "test")])

    def find(self, pairs: Sequence[tuple[str, str]]) -> list[Spans]:
        """Return the spans for each pair of a question and a passage."""
        # These models expect a question mark, which searches often lack.
        asked = [(f"{q[-LONGEST_QUESTION:].rstrip('?')}?", passage) for q, passage in pairs]
        encodings, found = self.tokenizer.encode_batch(asked), dict[int, Spans]()

        def run(batch: list[int]) -> None:
            own = [encodings[number] for number in batch]
            starts, ends, *_ = self.outputs([e.ids for e in own], [e.type_ids for e in own])
            for number, start, end in zip(batch, starts, ends, strict=True):
                found[number] = _best_spans(asked[number][1], encodings[number], start, end)

        run_on_all_cores(run, self.batches([encoding.ids for encoding in encodings]))
        return [found[number] for number in range(len(pairs))]


def _best_spans(passage: str, encoding: Any, start_logits: Any, end_logits: Any) -> Spans:
    inside = np.flatnonzero([sequence == 1 for sequence in encoding.sequence_ids])
    widths = inside[None, :] - inside[:, None]
    firsts, lasts = (
        inside[side] for side in np.nonzero((widths >= 0) & (widths <= MOST_SPAN_TOKENS))
    )
    logits, offsets = (start_logits[firsts] + end_logits[lasts]).astype(float), encoding.offsets
    best = np.argsort(-logits, kind="stable")[:MOST_SPANS]
    texts = [passage[offsets[firsts[n]][0] : offsets[lasts[n]][1]] for n in best]
    return Spans(texts, logits[best], float(start_logits[0] + end_logits[0]))
