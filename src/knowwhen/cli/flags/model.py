"""The flags that say which model to ask, and how."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from knowwhen import models
from knowwhen.cli.flags.declaring import first_flag, given, option, switch
from knowwhen.errors import InputError
from knowwhen.models import DEFAULT_BATCH_SIZE

if TYPE_CHECKING:
    from knowwhen.models.specs import LocalModel, Model

MODEL, ENDPOINT, LOCAL = "The model", "An endpoint", "A local model"
BATCH_HELP = "The most texts in the model at once."
MODEL_HELP = "An endpoint's name for it, or a Hugging Face name or folder."
KEY_HELP = "The environment variable with the key."
PARAM_HELP = "A further request field, like `reasoning_effort=low`. May be repeated."
THINKING_DEFAULT = f"{models.DEFAULT_THINKING_TOKENS}, once seen to think"

ModelName = Annotated[str, option(MODEL, MODEL_HELP, "NAME")]
NoChatFlag = Annotated[
    bool, switch(MODEL, "--no-chat", "Use no chat format: it continues the prompt.")
]


@dataclass(kw_only=True)
class EndpointFlags:
    """Where an OpenAI-compatible API is, and how hard to press it."""

    base_url: Annotated[
        str | None,
        option(ENDPOINT, "An OpenAI-compatible API, such as `http://localhost:8000/v1`.", "URL"),
    ] = None
    api_key_env: Annotated[
        str | None, option(ENDPOINT, KEY_HELP, "NAME", models.DEFAULT_KEY_VARIABLE)
    ] = None
    concurrency: Annotated[
        int | None, option(ENDPOINT, "The most calls at once.", "N", models.DEFAULT_CONCURRENCY)
    ] = None
    rate_limit: Annotated[float | None, option(ENDPOINT, "The most calls a minute.", "N")] = None
    timeout: Annotated[
        float | None,
        option(ENDPOINT, "How long to wait for a reply.", "SECONDS", models.DEFAULT_TIMEOUT),
    ] = None
    retries: Annotated[
        int | None,
        option(ENDPOINT, "Further tries after a passing fault.", "N", models.DEFAULT_RETRIES),
    ] = None
    param: Annotated[list[str] | None, option(ENDPOINT, PARAM_HELP, "K=V")] = None


@dataclass(kw_only=True)
class HardwareFlags:
    """How a model runs on this machine."""

    device: Annotated[
        str | None, option(LOCAL, "`cpu`, `cuda` or `mps`.", "NAME", "the best there is")
    ] = None
    batch_size: Annotated[int | None, option(LOCAL, BATCH_HELP, "N", DEFAULT_BATCH_SIZE)] = None

    def local_model(self, name: str, **settings: Any) -> "LocalModel":
        from knowwhen.models.specs import LocalModel

        return LocalModel(name, **(settings | given(self)))


@dataclass(kw_only=True)
class ModelFlags:
    """All flags of a model that may be behind an endpoint or on this machine."""

    no_chat: NoChatFlag = False
    thinking_tokens: Annotated[
        int | None, option(MODEL, "Room for a reasoning model to think in.", "N", THINKING_DEFAULT)
    ] = None
    endpoint: EndpointFlags
    local: Annotated[bool, switch(LOCAL, "--local", "Run it here, whatever its name.")] = False
    hardware: HardwareFlags

    def model(self, name: str) -> "Model":
        """Return the model of that name. The flags say where it runs, or else its name does."""
        from knowwhen.models.specs import Endpoint, is_local

        remote, local = given(self.endpoint), given(local=self.local, hardware=self.hardware)
        shared: dict[str, Any] = {"chat": not self.no_chat, "thinking_tokens": self.thinking_tokens}
        if remote and local:
            raise InputError(
                f"{first_flag(remote)} is for an endpoint, and {first_flag(local)} for a local "
                "model. Drop one."
            )
        if local or (not remote and is_local(name)):
            return self.hardware.local_model(name, **shared)
        if "base_url" not in remote and "/" in name and is_local(name):
            raise InputError(
                f"{first_flag(remote)} is for an endpoint, but {name} would run on this machine. "
                "Add --base-url, or leave the flag out."
            )
        params = dict(map(_parse_param, remote.pop("param", ())))
        return Endpoint(name, **remote, params=params, **shared)


def _parse_param(text: str) -> tuple[str, Any]:
    """Split `name=value`. The value is JSON if it can be read so, and otherwise text."""
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise InputError("A --param lacks its name or value. Write it like reasoning_effort=low.")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
