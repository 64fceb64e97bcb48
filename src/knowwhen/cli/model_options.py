"""The flags that say which model to ask, and how."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from knowwhen import models
from knowwhen.cli.options import given, option, switch
from knowwhen.errors import InputError, flag_name

if TYPE_CHECKING:
    from knowwhen.models.specs import Model

MODEL, ENDPOINT, LOCAL = "The model", "An endpoint", "A local model"
BATCH_HELP = "The most texts in the model at once."
MODEL_HELP = "An endpoint's name for it, or a Hugging Face name or folder."
NoChat = Annotated[bool, switch(MODEL, "--no-chat", "Use no chat format: it continues the prompt.")]
ThinkingTokens = Annotated[
    int | None,
    option(
        MODEL,
        "Room for a reasoning model to think in.",
        "N",
        f"{models.DEFAULT_THINKING_TOKENS}, once seen to think",
    ),
]
Limit = Annotated[int | None, typer.Option(metavar="N", help="Take only the first N rows.")]
Seed = Annotated[int, typer.Option(metavar="N", help="Sets all that is drawn at random.")]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Show a prompt and count the calls. Ask nothing.")
]
BaseUrl = Annotated[
    str | None,
    option(ENDPOINT, "An OpenAI-compatible API, such as `http://localhost:8000/v1`.", "URL"),
]
ApiKeyEnv = Annotated[
    str | None,
    option(ENDPOINT, "The environment variable with the key.", "NAME", models.DEFAULT_KEY_VARIABLE),
]
Concurrency = Annotated[
    int | None, option(ENDPOINT, "The most calls at once.", "N", models.DEFAULT_CONCURRENCY)
]
RateLimit = Annotated[float | None, option(ENDPOINT, "The most calls a minute.", "N")]
Timeout = Annotated[
    float | None,
    option(ENDPOINT, "How long to wait for a reply.", "SECONDS", models.DEFAULT_TIMEOUT),
]
Retries = Annotated[
    int | None,
    option(ENDPOINT, "Further tries after a passing fault.", "N", models.DEFAULT_RETRIES),
]
Params = Annotated[
    list[str] | None,
    option(
        ENDPOINT, "A further request field, like `reasoning_effort=low`. May be repeated.", "K=V"
    ),
]
Local = Annotated[bool, switch(LOCAL, "--local", "Run it here, whatever its name.")]
Device = Annotated[
    str | None, option(LOCAL, "`cpu`, `cuda` or `mps`.", "NAME", "the best there is")
]
BatchSize = Annotated[int | None, option(LOCAL, BATCH_HELP, "N", models.DEFAULT_BATCH_SIZE)]

ENDPOINT_FLAGS = (
    "base_url",
    "api_key_env",
    "concurrency",
    "rate_limit",
    "timeout",
    "retries",
    "param",
)
LOCAL_FLAGS = ("local", "device", "batch_size")


def model_from(flags: dict[str, Any]) -> "Model":
    """A flag that a command lacks counts as not given."""
    from knowwhen.models.specs import Endpoint, LocalModel, is_local

    flags = dict.fromkeys((*ENDPOINT_FLAGS, *LOCAL_FLAGS, "no_chat", "thinking_tokens")) | flags
    name, remote, here = flags["model"], given(flags, ENDPOINT_FLAGS), given(flags, LOCAL_FLAGS)
    shared = {"chat": not flags["no_chat"], "thinking_tokens": flags["thinking_tokens"]}
    if remote and here:
        first, second = (flag_name(next(iter(kind))) for kind in (remote, here))
        raise InputError(f"{first} is for an endpoint, and {second} for a local model. Drop one.")
    if here or (not remote and is_local(name)):
        here.pop("local", None)
        return LocalModel(name, **here, **shared)
    if "base_url" not in remote and "/" in name and is_local(name):
        raise InputError(
            f"{flag_name(next(iter(remote)))} is for an endpoint, but {name} would run on this "
            "machine. Add --base-url, or leave the flag out."
        )
    params = dict(map(_parameter, remote.pop("param", ())))
    return Endpoint(name, **remote, params=params, **shared)


def _parameter(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise InputError("A --param lacks its name or value. Write it like reasoning_effort=low.")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value
