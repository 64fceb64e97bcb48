"""`wrap`: the proxy's policies around an OpenAI or Anthropic client, with no server."""

import asyncio
import sys
from collections.abc import Awaitable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import attrgetter
from typing import Any, Self, TypeVar, cast

from knowwhen.calibrator.calibrator import Calibrator, manifest_of
from knowwhen.calibrator.pipeline import Case
from knowwhen.calibrator.summary import NOT_PROBABILITIES
from knowwhen.chat.apis.interface import ChatApi, SdkMethod
from knowwhen.chat.apis.registry import CHAT_APIS
from knowwhen.chat.policies import Policy
from knowwhen.chat.reading import ChatReader
from knowwhen.chat.relay import Exchange, Relay
from knowwhen.chat.scoring import Awaited, Scoring
from knowwhen.chat.sdks import SdkStream, SdkUpstream, as_sdk_object, without_a_loop
from knowwhen.errors import InputError, warn
from knowwhen.records.record import Record
from knowwhen.storage.files import StrPath

Client = TypeVar("Client")

CLIENTS = {"openai": ("OpenAI", "AsyncOpenAI"), "anthropic": ("Anthropic", "AsyncAnthropic")}
RAW = ("with_raw_response", "with_streaming_response")
# Other ways to an answer. Those beside these `create`s are refused, and the rest warn.
REFUSING = ("chat.completions", "messages")
BESIDE_CREATE = ("parse", "stream", "retrieve", "connect", "batches", *RAW)
WRITING_ROUTES = frozenset(
    {"completions", "batches", "decisions", "realtime", "live", "evals", "post"}
    | {"messages", "responses", "threads", "agents", "sessions", "chatkit"}  # Under `beta`.
)


def wrap(
    client: Client,
    calibrator: Calibrator,
    policy: Policy | str = "annotate",
    *,
    template: StrPath | None = None,
    whole_replies: bool = False,
    escalate_with: Client | None = None,
) -> Client:
    """Return a client that scores each answer and applies a policy.

    That is done by `chat.completions.create` and `responses.create`, or by Anthropic's
    `messages.create`. Their responses, whole or streamed, gain the fields `confidence` and
    `knowwhen`, as from the proxy. Any other way to an answer would bypass the policy, so it raises
    an error or gives a warning. The other routes are the client's own.

    Args:
        client: An `OpenAI` or `Anthropic` client, or an async one. It is left as it is.
        calibrator: The calibrator that scores the answers.
        policy: What to do with an answer: a `Policy`, or the name of one.
        template: The form of the user's turn, as text or a file, if that holds more than the
            question. An example is "Passages: {context} Question: {question}".
        whole_replies: Score all of a reply, and not only the answer that `generate` would read
            from it. Use it if the calibrator was fitted on whole replies.
        escalate_with: A client of the same class for the stronger model, if that is elsewhere.

    Returns:
        An object that is used in the client's place.

    Raises:
        InputError: The client is of another kind, the template is faulty, or the policy needs a
            threshold that the calibrator lacks.

    Example:
        >>> import openai
        >>> client = knowwhen.wrap(openai.OpenAI(api_key="key"), knowwhen.load("calibrator"))
        >>> messages = [{"role": "user", "content": "What is the capital of France?"}]
        >>> response = client.chat.completions.create(model="fake", messages=messages)
        >>> response.choices[0].message.content, 0 < response.confidence < 1
        ('Paris', True)
    """
    package, is_async = _kind_of(client)
    chosen = policy if isinstance(policy, Policy) else Policy(policy)
    if escalate_with and (not chosen.escalate_to or _kind_of(escalate_with) != (package, is_async)):
        raise InputError(
            "`escalate_with` takes a client of the same class, under the policy 'escalate'. Give "
            "both, or leave it out."
        )
    relay = Relay(chosen, ChatReader(template, whole_replies=whole_replies))
    relay.check(calibrator)
    if not manifest_of(calibrator).calibrated:
        warn(NOT_PROBABILITIES)
    scoring = (_ThreadedScoring if is_async else _BlockingScoring)(calibrator)
    return cast(Client, _wrapped(client, escalate_with, scoring, relay))


def _kind_of(client: object) -> tuple[str, bool]:
    """Return the name of a client's SDK, and whether the client is async."""
    for package, names in CLIENTS.items():
        for name in names if package in sys.modules else ():
            if isinstance(client, getattr(sys.modules[package], name)):
                return package, name.startswith("Async")
    raise InputError(
        f"A {type(client).__name__} cannot be wrapped. Give an OpenAI or an Anthropic client."
    )


def _wrapped(client: Any, stronger: Any, scoring: Scoring, relay: Relay) -> "_Overlay":
    """Lay each chat API's `create` over the client's, and watch the ways round it."""
    package, is_async = _kind_of(client)

    async def create(api: ChatApi, sdk: SdkMethod, /, **arguments: Any) -> Any:
        upstream = SdkUpstream(client, sdk, arguments, is_async=is_async)
        fallback = upstream.at(stronger) if stronger else upstream
        exchange = Exchange(relay, api, upstream.request, upstream, scoring, fallback)
        if not exchange.prompt.is_streamed:
            return as_sdk_object(sdk, sdk.reply, await exchange.whole())
        chunks = exchange.streamed()
        return SdkStream(await anext(chunks), chunks, sdk, is_async=is_async)

    def create_blocking(api: ChatApi, sdk: SdkMethod, /, **arguments: Any) -> Any:
        return without_a_loop(create(api, sdk, **arguments))

    def refuse(sdk: SdkMethod, /, *_: object, **__: object) -> None:
        raise InputError(f"This would bypass the policy. Call `{sdk.resource}.create`.")

    def with_options(**options: Any) -> _Overlay:
        return _wrapped(client.with_options(**options), stronger, scoring, relay)

    resources: dict[str, object] = {}
    for api in CHAT_APIS:
        if (sdk := api.sdk) and sdk.package == package:
            scored = partial(create if is_async else create_blocking, api, sdk)
            refused = ("parse", "stream") if sdk.resource in REFUSING else ()
            methods = dict.fromkeys(refused, partial(refuse, sdk)) | {"create": scored}
            outer, _, inner = sdk.resource.partition(".")
            warned_of = [name for name in BESIDE_CREATE if not (refused and name in RAW)]
            overlay = _Overlay(client, sdk.resource, methods, warned_of)
            resources[outer] = _Overlay(client, outer, {inner: overlay}) if inner else overlay
    # `beta` has had a `chat` too. It takes seconds to import, which an overlay puts off.
    chat = {name: resources[name] for name in resources.keys() & {"chat"}}
    resources |= dict.fromkeys(("with_options", "copy"), with_options)
    resources["beta"] = _Overlay(client, "beta", chat, WRITING_ROUTES)
    return _Overlay(client, "", resources, WRITING_ROUTES)


class _ThreadedScoring(Scoring):
    """Scores in a thread, so that an async client's event loop is not held up."""

    async def score(self, records: Sequence[Record]) -> list[Case]:
        return await asyncio.to_thread(self.pipeline.score, records)


class _BlockingScoring(Scoring):
    """Gives each call for a signal a thread, since a blocking client has no event loop."""

    async def gather(self, calls: Sequence[Awaitable[Awaited]]) -> list[Awaited]:
        with ThreadPoolExecutor(len(calls)) as threads:
            return list(threads.map(without_a_loop, calls))


class _Overlay:
    """An object of the SDK, at a `path` from its client, with some of its attributes replaced."""

    def __init__(
        self,
        client: Any,
        path: str,
        replacements: Mapping[str, object],
        warned_of: Collection[str] = (),
    ) -> None:
        self._client, self._path, self._warned_of = client, path, warned_of
        vars(self).update(replacements)

    def __getattr__(self, name: str) -> Any:
        path = f"{self._path}.{name}".lstrip(".")
        found = attrgetter(path)(self._client)
        if name in self._warned_of:
            warn(f"Answers from `{path}` bypass the policy, and get no confidence. Call `create`.")
        elif name in RAW:
            raise AttributeError(
                f"`{name}` would bypass the policy. Use the client that was wrapped."
            )
        return found

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()
