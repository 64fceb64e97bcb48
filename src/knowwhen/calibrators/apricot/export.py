"""From PyTorch to ONNX."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from io import StringIO

import torch

from knowwhen.calibrators.apricot.loop import is_out_of_memory
from knowwhen.calibrators.apricot.network import Network
from knowwhen.errors import InputError
from knowwhen.models.loading import cause_of, quietly

LARGEST_MODEL = 2**31 - 2**24  # The limit of one ONNX file, less room for the graph.


class Graph:
    """Traced before training, so that a backbone that cannot be exported wastes no time."""

    def __init__(self, network: Network, backbone: str) -> None:
        size = sum(weight.nbytes for weight in network.parameters())
        if size > LARGEST_MODEL:
            raise InputError(
                f"{backbone} has {size / 2**30:.1f} GB of weights, and a calibrator holds at most "
                "2. Choose a smaller --backbone."
            )
        try:
            self._program = trace(network, example_batch(1), output_names=["log_odds"])
        except Exception as error:  # The exporter passes on whatever the model's code raises.
            if is_out_of_memory(error):
                raise
            raise not_exportable(backbone, cause_of(error.__cause__ or error)) from None

    def with_weights_of(self, network: Network) -> bytes:
        known = self._program.model.graph.initializers
        state = network.state_dict()
        self._program.apply_weights({name: state[name].cpu() for name in state if name in known})
        model = self._program.model_proto
        # The exporter's notes hold stack traces, and so the paths of this machine.
        graph = model.graph
        nodes = [*graph.node, *(node for function in model.functions for node in function.node)]
        values = [*graph.input, *graph.output, *graph.value_info, *graph.initializer]
        for part in (model, graph, *nodes, *values):
            del part.metadata_props[:]
        content: bytes = model.SerializeToString()
        return content


def example_batch(token: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return ids and a mask to trace with. One row is padded, so that the graph heeds the mask."""
    ids = torch.full((3, 7), token)
    mask = torch.ones_like(ids)
    mask[0, 4:] = 0
    return ids, mask


def trace(
    model: torch.nn.Module, inputs: tuple[torch.Tensor, ...], output_names: list[str] | None = None
) -> torch.onnx.ONNXProgram:
    any_shape = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
    with _quiet_exporter():
        # Unoptimised, the weights keep their names. ONNX Runtime optimises as it loads.
        program = torch.onnx.export(
            model.eval(),
            inputs,
            dynamic_shapes=(any_shape,) * len(inputs),
            output_names=output_names,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    return program


def not_exportable(backbone: str, cause: str) -> InputError:
    return InputError(
        f"{backbone} cannot be exported to ONNX ({cause}). Choose another --backbone; BERT, "
        "RoBERTa, MPNet and DeBERTa models work."
    )


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """It warns of its own internals and of unrelated packages, and prints graphs as it fails."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with quietly(), warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(before)
