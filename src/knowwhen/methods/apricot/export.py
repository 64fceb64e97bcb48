"""From PyTorch to ONNX."""

from knowwhen.errors import InputError, setting
from knowwhen.methods.apricot.network import Network
from knowwhen.models.torch.conversion import example_batch, trace
from knowwhen.models.torch.loading import cause_of
from knowwhen.models.torch.memory import is_out_of_memory

LARGEST_MODEL = 2**31 - 2**24  # The limit of one ONNX file, less room for the graph.


class Graph:
    """A network's ONNX graph. It is traced before training, so that a failure wastes no time."""

    def __init__(self, network: Network, backbone: str) -> None:
        size = sum(weight.nbytes for weight in network.parameters())
        if size > LARGEST_MODEL:
            raise InputError(
                f"{backbone} has {size / 2**30:.1f} GB of weights, and a calibrator holds at most "
                f"2. Choose a smaller {setting('backbone')}."
            )
        try:
            self._program = trace(network, example_batch(1), output_names=["log_odds"])
        except Exception as error:  # The exporter passes on whatever the model's code raises.
            if is_out_of_memory(error):
                raise
            raise not_exportable(backbone, cause_of(error.__cause__ or error)) from None

    def with_weights_of(self, network: Network) -> bytes:
        """Return the ONNX file, with the network's present weights."""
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


def not_exportable(backbone: str, cause: str) -> InputError:
    return InputError(
        f"{backbone} cannot be exported to ONNX ({cause}). Choose another {setting('backbone')}; "
        "BERT, RoBERTa, MPNet and DeBERTa models work."
    )
