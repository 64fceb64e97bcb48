"""Open the back end that a model calls for. Only that one's libraries are imported."""

from knowwhen.models.interface import Backend


def open_backend(model: "Model") -> Backend:  # noqa: F821
    """Make a client for an endpoint, or load a local model."""
    if isinstance(model, Endpoint):
        from knowwhen.models.remote.endpoint import EndpointBackend

        return EndpointBackend(model)
    check_can_run(model, how_to_reach_an_endpoint())
    from knowwhen.models.torch.local import LocalBackend

    return LocalBackend(model)


from knowwhen.models.specs import Endpoint, check_can_run, how_to_reach_an_endpoint  # noqa: E402
