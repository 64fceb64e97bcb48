"""A fine-tuned model as a scorer of records, and as files. It needs no PyTorch."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel

from knowwhen.methods.apricot.inputs import SIGNALS, InputFormat, InputTokenizer
from knowwhen.methods.method import Driver, sole_driver, to_confidence
from knowwhen.methods.non_answers import answer_kinds
from knowwhen.models.batches import Tokens, batches_by_length, padded
from knowwhen.models.onnx.encoder import Encoder
from knowwhen.models.onnx.runtime import open_session, run_on_all_cores
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Floats

EVIDENCE = "the fine-tuned model's reading of the text"


class LabelRates(BaseModel, frozen=True):
    """What the training labels say without the model: the accuracy, and caps for non-answers."""

    base_rate: float
    ceilings: tuple[float, float, float] = (1, 1, 1)  # By `answer_kinds`.

    def confidence(self, logits: Floats, records: Sequence[Record]) -> Floats:
        ceilings: Floats = np.array(self.ceilings)[answer_kinds(records)]
        return np.minimum(to_confidence(logits), ceilings)


class _ApricotFile(BaseModel):
    """The content of `apricot.json`."""

    format: InputFormat
    priors: LabelRates


class ApricotScorer:
    """A fine-tuned model in ONNX, with its tokenizer."""

    def __init__(self, model: bytes, tokenizer: InputTokenizer, rates: LabelRates) -> None:
        self._model, self._tokenizer, self._rates = model, tokenizer, rates
        self._session = open_session(model)

    @property
    def signals(self) -> tuple[str, ...]:
        return tuple(SIGNALS[name] for name in self._tokenizer.form.inputs if name in SIGNALS)

    def logits(self, tokens: Sequence[Tokens]) -> Floats:
        """Return the log-odds that each answer is right."""
        logits = np.empty(len(tokens))

        def run(batch: list[int]) -> None:
            ids, mask = padded([tokens[row] for row in batch])
            logits[batch] = self._session.run(None, {"input_ids": ids, "attention_mask": mask})[0]

        run_on_all_cores(run, batches_by_length(tokens))
        return logits

    def predict(self, records: Sequence[Record]) -> Floats:
        return self._rates.confidence(self.logits(self._tokenizer.tokens(records)), records)

    def explain(self, records: Sequence[Record]) -> tuple[Floats, list[tuple[Driver, ...]]]:
        confidence = self.predict(records)
        return confidence, sole_driver(EVIDENCE, confidence, self._rates.base_rate)

    def to_files(self) -> dict[str, bytes]:
        description = _ApricotFile(format=self._tokenizer.form, priors=self._rates)
        return {
            "apricot.json": description.model_dump_json().encode(),
            "tokenizer.json": self._tokenizer.tokenizer_json.encode(),
            "model.onnx": self._model,
        }

    @classmethod
    def from_files(cls, files: Mapping[str, bytes], encoder: Encoder | None = None) -> Self:
        description = _ApricotFile.model_validate_json(files["apricot.json"])
        tokenizer, model = files["tokenizer.json"].decode(), files["model.onnx"]
        try:
            return cls(model, InputTokenizer(description.format, tokenizer), description.priors)
        except Exception as error:  # Neither library has a common type for its errors.
            raise ValueError(str(error)) from None
