"""Open the back end that a model calls for. Only that one's libraries are imported."""

from knowwhen.models.interface import Backend
from knowwhen.models.specs import Endpoint, Model, check_can_run, how_to_reach_an_endpoint


def open_backend(model: Model) -> Backend:
    """Make a client for an endpoint, or load a local model."""
    if isinstance(model, Endpoint):
        from knowwhen.models.remote.endpoint import EndpointBackend

        return EndpointBackend(model)
    check_can_run(model, how_to_reach_an_endpoint())
    from knowwhen.models.torch.local import LocalBackend

    return LocalBackend(model)
