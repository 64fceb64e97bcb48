"""Which model to ask and how to reach it. Nothing is loaded or contacted until it is opened."""

import hashlib
import json
import math
import os
import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from knowwhen.errors import InputError, check_extra, check_range, setting
from knowwhen.models import (
    DEFAULT_BATCH_SIZE,
    DEFAULT_CONCURRENCY,
    DEFAULT_KEY_VARIABLE,
    DEFAULT_RETRIES,
    DEFAULT_TIMEOUT,
)
from knowwhen.storage.files import StrPath

OPENAI_URL = "https://api.openai.com/v1"
URL_VARIABLE = "OPENAI_BASE_URL"
MOST_CONCURRENCY = 1000
# The fields of a request that knowwhen fills in itself.
RESERVED_PARAMETERS = frozenset(
    {"model", "messages", "prompt", "stream", "max_tokens", "max_completion_tokens"}
    | {"temperature", "seed", "n", "stop", "logprobs", "top_logprobs"}
)
SECRET_NAME = re.compile(r'(?i)"[^"]*(?:key|secret|password|authorization|[a-z][_-]token)": ')


@dataclass(frozen=True)
class Endpoint:
    """A model behind an OpenAI-compatible API. Nothing is contacted until it is used.

    Args:
        name: The model's name, as the API knows it.
        base_url: The API's address. By default OPENAI_BASE_URL, or else OpenAI's own.
        api_key_env: The environment variable that holds the key.
        concurrency: The most calls under way at once.
        rate_limit: The most calls a minute. By default there is no limit.
        timeout: Seconds to wait for one reply.
        retries: How often to try again after a temporary fault.
        params: Further fields for each request's body, such as `reasoning_effort`.
        chat: False sends the prompt as it is, to be continued.
        thinking_tokens: The tokens that the model may think for before it answers. By default,
            a model gets 4,096 once it is seen to think.

    Attributes:
        Each argument, under its own name. None can be changed.

    Raises:
        InputError: A number is out of range, `base_url` is not a web address, or `params` holds
            a secret or a field that knowwhen sets.

    Example:
        >>> model = knowwhen.Endpoint("gpt-4.1-mini", concurrency=2, params={"top_p": 0.9})
        >>> questions = [{"question": "What is the capital of France?"}]
        >>> knowwhen.generate(questions, "endpoint.jsonl", model=model).rows[0]["answer"]
        'Paris'
    """

    name: str
    base_url: str | None = field(default=None, repr=False)
    _: KW_ONLY
    api_key_env: str = DEFAULT_KEY_VARIABLE
    concurrency: int = DEFAULT_CONCURRENCY
    rate_limit: float | None = None
    timeout: float = DEFAULT_TIMEOUT
    retries: int = DEFAULT_RETRIES
    params: Mapping[str, Any] = field(default_factory=dict)
    chat: bool = True
    thinking_tokens: int | None = None

    def __post_init__(self) -> None:
        _check_common_fields(self)
        check_range(setting("concurrency"), self.concurrency, 1, MOST_CONCURRENCY)
        check_range(setting("rate_limit"), self.rate_limit, 0.01, math.inf)
        check_range(setting("timeout"), self.timeout, 0.01, 86_400)
        check_range(setting("retries"), self.retries, 0, 100)
        _check_params(self.params)
        _check_url(url_of(self))


@dataclass(frozen=True)
class LocalModel:
    """A Hugging Face model that runs on this machine. It is loaded when it is first used.

    This takes the `train` extra. No code from the model's repository is run.

    Args:
        name: A name on the hub, or a folder. To generate, the model must be a causal or an
            encoder-decoder language model.
        device: `cpu`, `cuda`, `cuda:1` or `mps`. By default, the best there is.
        batch_size: The most completions written at once.
        chat: False leaves out the model's chat template.
        thinking_tokens: The tokens that the model may think for before it answers. By default,
            a model gets 4,096 once it is seen to think.

    Attributes:
        Each argument, under its own name. None can be changed.

    Raises:
        InputError: The name is blank, or a number is out of range.

    Example:
        >>> model = knowwhen.LocalModel("causal-model", device="cpu")
        >>> questions = [{"question": "Capital of Italy?"}]
        >>> run = knowwhen.generate(questions, "local.jsonl", model=model)
        >>> run.calls, run.rows[0]["model"]
        (1, 'causal-model')
    """

    name: str
    _: KW_ONLY
    device: str | None = None
    batch_size: int = DEFAULT_BATCH_SIZE
    chat: bool = True
    thinking_tokens: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", os.fspath(self.name))
        _check_common_fields(self)
        check_range(setting("batch_size"), self.batch_size, 1, math.inf)


@dataclass(frozen=True, slots=True)
class Control:
    """A control model: which weights are drawn at random, and from which seed.

    It shows how much a search for prompts finds without the model's knowledge.
    """

    kind: Literal["weights", "embeddings"]
    seed: int


@dataclass(frozen=True, kw_only=True)
class AlteredModel(LocalModel):
    """A local model with a tuned prefix, random weights, or both."""

    prefix: bytes | None = field(default=None, repr=False)
    control: Control | None = None


Model = Endpoint | LocalModel


def altered(model: Model, prefix: bytes | None, control: Control | None) -> Model:
    """Return the model with a prefix or a control, or as it is if there is neither."""
    if prefix is None and control is None:
        return model
    if isinstance(model, Endpoint):
        raise InputError(
            f"A {'prefix' if prefix else 'control'} takes a model's weights, which an endpoint "
            "hides. Give a local model."
        )
    return replace(AlteredModel(**vars(model)), prefix=prefix, control=control)


def no_chat_setting() -> str:
    """Name, for a message, the setting that sends a prompt without a chat template."""
    name = setting("chat", flag="--no-chat")
    return name if name.startswith("--") else setting("chat", False)


def is_local(name: str) -> bool:
    """Decide where a model is that was given by name alone."""
    if (Path(name).expanduser() / "config.json").is_file():
        return True
    if os.environ.get(URL_VARIABLE):
        return False
    return "/" in name or not os.environ.get(DEFAULT_KEY_VARIABLE)


def as_model(model: Model | StrPath, batch_size: int = DEFAULT_BATCH_SIZE) -> Model:
    """Return the model that a name stands for. `batch_size` applies if that one is local."""
    if isinstance(model, Endpoint | LocalModel):
        return model
    name = os.fspath(model)
    return LocalModel(name, batch_size=batch_size) if is_local(name) else Endpoint(name)


def check_can_run(model: LocalModel, hint: str = "") -> None:
    """Refuse a local model unless its libraries are installed. `hint` is a further remedy."""
    try:
        check_extra(
            "train", f"Running {model.name} on this machine", "torch", "transformers", "peft"
        )
    except InputError as error:
        raise InputError(f"{error}. {hint}" if hint else error) from None


def settings_of(model: Model) -> dict[str, Any]:
    """Return what bears on the model's answers, and nothing about how it is reached."""
    params = dict(model.params) if isinstance(model, Endpoint) else {}
    local = isinstance(model, LocalModel)
    settings = {"model": model.name, "local": local, "chat": model.chat, "params": params or None}
    if isinstance(model, AlteredModel):
        settings["prefix"] = model.prefix and hashlib.sha256(model.prefix).hexdigest()[:20]
        settings["control"] = model.control and [model.control.kind, model.control.seed]
    return settings


def url_of(endpoint: Endpoint) -> str:
    """Return an endpoint's base URL, even if the URL of a route was given."""
    url = endpoint.base_url or os.environ.get(URL_VARIABLE) or OPENAI_URL
    return re.sub(r"/(?:chat/)?completions/?(?=$|\?)", "", url.strip())


def address_of(model: Model) -> str:
    """Return where the model is, without the parts of a URL that can hold a secret."""
    if isinstance(model, LocalModel):
        return "this machine"
    parts = urlsplit(url_of(model))
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"


def how_to_reach_an_endpoint() -> str:
    return f"For an endpoint, give {setting('base_url')}, or set {DEFAULT_KEY_VARIABLE}."


def _check_common_fields(model: Model) -> None:
    if not model.name.strip() or not model.name.isprintable():
        option = setting("name", flag="--model")
        raise InputError(f"{option} is {model.name!r}, which is no name. Give the model's name.")
    check_range(setting("thinking_tokens"), model.thinking_tokens, 0, math.inf)


def _check_params(params: Mapping[str, Any]) -> None:
    option = setting("params", flag="--param")
    if reserved := params.keys() & RESERVED_PARAMETERS:
        raise InputError(
            f"{option} {min(reserved)} is one that knowwhen sets. Use its flag, if it has one."
        )
    try:
        written = json.dumps(dict(params), allow_nan=False, ensure_ascii=False).encode().decode()
    except (TypeError, ValueError):
        raise InputError(
            f"A {option} has a value that JSON cannot hold. Give plain data."
        ) from None
    if secret := SECRET_NAME.search(written):
        key_option = setting("api_key_env")
        raise InputError(
            f"{option} {secret[0][:-2]} looks like a secret, and parameters are stored with the "
            f"rows. Put a key in an environment variable, and name that with {key_option}."
        )


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable() or " " in url:
        raise InputError(
            f"{setting('base_url')} or {URL_VARIABLE} is not a web address. Write it like "
            "http://localhost:8000/v1."
        )
