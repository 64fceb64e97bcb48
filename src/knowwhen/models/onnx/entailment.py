"""Whether one text follows from another, by a model of natural language inference."""

import json
from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from knowwhen.errors import InputError, setting
from knowwhen.models.onnx.runtime import run_on_all_cores
from knowwhen.models.onnx.small_model import ENTAILMENT, SmallModel
from knowwhen.stats.arrays import Floats

MOST_TOKENS, MOST_CHARACTERS = 200, 2000

SentencePair = tuple[str, str]  # A premise, and what may follow from it.


class Entailment(SmallModel):
    """A natural language inference model from a hub repository or a local folder."""

    role = ENTAILMENT

    def _prepare(self) -> None:
        self.tokenizer.enable_truncation(MOST_TOKENS)
        names = json.loads(self.files.config.read_bytes()).get("id2label", {})
        labels = [str(names[str(number)]).lower() for number in range(len(names))]
        # This maps the model's labels to entailment and contradiction.
        self._wanted = np.array([[name.startswith("entail"), "contra" in name] for name in labels])
        if not labels or not self._wanted[:, 0].any():
            raise InputError(
                f"{self.files.name} has no label for entailment. Give {setting('entailment')} a "
                "model of natural language inference (NLI)."
            )
        self.judge([("test", "test")])

    def judge(self, pairs: Sequence[SentencePair]) -> Floats:
        """Return for each pair the probabilities of entailment and of contradiction."""
        cut = [(first[:MOST_CHARACTERS], second[:MOST_CHARACTERS]) for first, second in pairs]
        row_of = {pair: row for row, pair in enumerate(dict.fromkeys(cut))}
        encodings = self.tokenizer.encode_batch(list(row_of))
        found = np.zeros((len(row_of), 2))

        def run(batch: list[int]) -> None:
            pairs = [encodings[number] for number in batch]
            logits = self.run([pair.ids for pair in pairs], [pair.type_ids for pair in pairs])
            found[batch] = softmax(logits, axis=1) @ self._wanted

        run_on_all_cores(run, self.batches([encoding.ids for encoding in encodings]))
        return found[[row_of[pair] for pair in cut]]
