"""From a PyTorch network to a scorer in ONNX that gives the same scores."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from knowwhen.errors import InputError, setting
from knowwhen.methods.apricot.inputs import InputTokenizer
from knowwhen.methods.apricot.network import Network
from knowwhen.methods.apricot.scorer import ApricotScorer, LabelRates
from knowwhen.methods.method import to_confidence
from knowwhen.models.batches import Tokens
from knowwhen.models.torch.conversion import example_batch, trace
from knowwhen.models.torch.loading import cause_of
from knowwhen.models.torch.memory import is_out_of_memory
from knowwhen.stats.arrays import Floats

LARGEST_MODEL = 2**31 - 2**24  # The limit of one ONNX file, less space for the graph.
EXPORT_TOLERANCE = 0.001
ROWS_TO_COMPARE = 16


class Graph:
    """A network's ONNX graph. It is traced before training, so that a failure wastes no time."""

    def __init__(self, network: Network, backbone: str) -> None:
        size = sum(weight.nbytes for weight in network.parameters())
        if size > LARGEST_MODEL:
            raise InputError(
                f"{backbone} has {size / 2**30:.1f} GB of weights, and a calibrator holds at most "
                f"2. Choose a smaller {setting('backbone')}."
            )
        self._network, self._backbone = network, backbone
        with self._explaining_failure():
            self._program = trace(network, example_batch(1), output_names=["log_odds"])

    def scorer(
        self, tokenizer: InputTokenizer, rates: LabelRates, tokens: Sequence[Tokens], logits: Floats
    ) -> ApricotScorer:
        """Export the network as it is now, and check that it gives the `tokens` these `logits`.

        Rows of every length are compared, as a traced graph can hold a shape as a constant.
        """
        model, by_length = self._onnx_file(), np.argsort(list(map(len, tokens)))
        rows = by_length[np.linspace(0, len(tokens) - 1, ROWS_TO_COMPARE).astype(int)]
        with self._explaining_failure():
            scorer = ApricotScorer(model, tokenizer, rates)
            exported = scorer.logits([tokens[row] for row in rows])
            gap = np.abs(to_confidence(exported) - to_confidence(logits[rows])).max()
            if not gap <= EXPORT_TOLERANCE:
                raise ValueError(f"its scores would change by up to {gap:.3f}")
        return scorer

    def _onnx_file(self) -> bytes:
        """Return the ONNX file, with the network's present weights."""
        known = self._program.model.graph.initializers
        state = self._network.state_dict()
        self._program.apply_weights({name: state[name].cpu() for name in state if name in known})
        model = self._program.model_proto
        # The exporter's notes hold stack traces, and so the paths of this machine.
        graph = model.graph
        nodes = [*graph.node, *(node for function in model.functions for node in function.node)]
        values = [*graph.input, *graph.output, *graph.value_info, *graph.initializer]
        for part in (model, graph, *nodes, *values):
            del part.metadata_props[:]
        return bytes(model.SerializeToString())

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        """Blame the backbone for whatever fails inside, unless memory ran out."""
        try:
            yield
        except Exception as error:  # The exporter and ONNX Runtime raise errors of any type.
            if is_out_of_memory(error):
                raise MemoryError from None
            raise InputError(
                f"{self._backbone} cannot be exported to ONNX "
                f"({cause_of(error.__cause__ or error)}). Choose another {setting('backbone')}; "
                "BERT, RoBERTa, MPNet and DeBERTa models work."
            ) from None
