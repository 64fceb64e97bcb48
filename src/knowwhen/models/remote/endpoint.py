"""A model behind an OpenAI-compatible API: which faults to adapt to, wait out, or stop for."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from knowwhen.errors import InputError, setting, warn
from knowwhen.models.interface import Failure, Reply, Request
from knowwhen.models.remote import api_errors
from knowwhen.models.remote.api_errors import ApiError, retry_after, status_in
from knowwhen.models.remote.dialect import Dialect, Parameters
from knowwhen.models.remote.pacing import Pacer
from knowwhen.models.remote.responses import read_response
from knowwhen.models.remote.transport import HttpResponse, NoResponse, Transport
from knowwhen.models.specs import Endpoint, address_of
from knowwhen.records.completions import Completion

BAD_REQUEST = frozenset({400, 403, 413, 422})
# Worth a retry, as is every status from 500 up. A 200 counts only if its body is unreadable.
TEMPORARY = frozenset({200, 408, 409, 425, 429})
FIRST_BACKOFF_SECONDS, FIRST_BACKOFF_WHEN_THROTTLED, LONGEST_BACKOFF_SECONDS = 0.5, 2.0, 60.0
WAIT_WORTH_A_WORD_SECONDS, LONGEST_WAIT_SECONDS = 10, 900
LIMIT_THAT_MAY_CROWD_THE_PROMPT = 100
MOST_TIMEOUTS = 2  # A call that timed out may have been billed.
MOST_TURNS_LOST = 15
MOST_MODELS_LISTED = 8


@dataclass
class _Attempts:
    """The history of one request."""

    successes_seen: int
    faults: int = 0
    timeouts: int = 0
    turns_lost: int = 0  # How often it was throttled while other calls got through.
    unlimited: bool = False  # It is sent without a limit on tokens.
    without: set[str] = field(default_factory=set)  # Parameters that are left out on a guess.


class EndpointBackend:
    """The back end for an endpoint. Each request is tried until it has an outcome."""

    batch_size = 1
    is_billed = True

    def __init__(self, endpoint: Endpoint) -> None:
        self.concurrency = endpoint.concurrency
        self._endpoint, self._address = endpoint, address_of(endpoint)
        self._transport = Transport(endpoint)
        self._dialect = Dialect(chat=endpoint.chat)
        self._pacer = Pacer(endpoint.rate_limit)
        self._successes = 0
        self._reached = False

    def complete(self, requests: Sequence[Request]) -> list[Reply | Failure]:
        return [self._complete(request) for request in requests]

    def cancel(self) -> None:
        self._pacer.cancel()

    def close(self) -> None:
        self._transport.close()

    def _complete(self, request: Request) -> Reply | Failure:
        attempts = _Attempts(self._successes)
        kind = (request.logprobs, request.top_logprobs, request.n > 1, request.temperature)
        with self._pacer.first_alone(kind):
            try:
                while (outcome := self._attempt(request, attempts)) is None:
                    pass
            except InputError:
                self.cancel()  # Before the waiting calls are let go.
                raise
        return outcome

    def _attempt(self, request: Request, attempts: _Attempts) -> Reply | Failure | None:
        """Make one call. None means that another is due."""
        self._pacer.wait_for_turn()
        sent = self._dialect.parameters(request, attempts.without)
        without_limit = {name: sent[name] for name in sent if not name.endswith("_tokens")}
        response = self._transport.send(request, without_limit if attempts.unlimited else sent)
        if isinstance(response, NoResponse):
            return self._after_no_response(response, attempts)
        self._reached = True
        if response.status < 300 and (reply := read_response(response.json())):
            self._successes += 1
            self._dialect.accept(sent, attempts.without)
            return replace(reply, rejected=self._dialect.left_out(request, sent))
        if response.status < 300 and (status := status_in(response.json())):
            response = replace(response, status=status)
        return self._after_error(response, request, sent, attempts)

    def _after_no_response(self, fault: NoResponse, attempts: _Attempts) -> Failure | None:
        """Wait to try again after a timeout or a failed connection, or give the request up."""
        if not fault.connected and not self._reached:
            raise InputError(
                f"Could not connect to {self._address}: {fault.cause}. Check "
                f"{setting('base_url')}, and that the server is running."
            )
        failure = Failure(f"the connection failed: {fault.cause}")
        if fault.timed_out:
            attempts.timeouts += 1
            failure = Failure(f"{fault.cause}; raise {setting('timeout')} if the model is slow")
            if attempts.timeouts >= MOST_TIMEOUTS:
                return failure
        return self._back_off(failure, attempts, FIRST_BACKOFF_SECONDS)

    def _after_error(
        self, response: HttpResponse, request: Request, sent: Parameters, attempts: _Attempts
    ) -> Reply | Failure | None:
        """Return the outcome that an API error stands for, or None to try again."""
        status = response.status
        error = ApiError.from_body(status, self._transport.redact(response.text))
        if status in BAD_REQUEST and error.says(api_errors.FILTERED):
            return Reply((Completion("", "filtered"),) * request.n)
        if error.says(api_errors.OUT_OF_TOKENS):
            return Reply((Completion("", "length", "marked"),))
        if status != 429 and (status == 413 or error.says(api_errors.TOO_LONG)):
            if attempts.unlimited or request.max_tokens < LIMIT_THAT_MAY_CROWD_THE_PROMPT:
                return Failure(str(error), too_long=True)
            # Servers count the limit against the context. Without one, they give what is left.
            attempts.unlimited = True
            return None
        if status in BAD_REQUEST and self._dialect.adapt_values(sent, error):
            return None
        # LiteLLM has reported an unsupported parameter as a server error.
        names_a_parameter = status in BAD_REQUEST or "support" in error.message
        if status != 401 and names_a_parameter and self._dialect.adapt(sent, error):
            return None
        if status == 402 and retry_after(response.headers) is not None:  # Credit is only on hold.
            return self._wait_out(response, error, attempts)
        self._stop_if_hopeless(response, error)
        if status in TEMPORARY or status >= 500:
            return self._wait_out(response, error, attempts)
        self._stop_if_a_setting_is_rejected(request, error)
        if status in BAD_REQUEST and (suspect := self._dialect.guess(sent)):
            attempts.without.add(suspect)
            return None
        return Failure(str(error))

    def _wait_out(
        self, response: HttpResponse, error: ApiError, attempts: _Attempts
    ) -> Failure | None:
        """Wait for a temporary error to pass, for as long as the server asks if it says."""
        asked = retry_after(response.headers)
        asked = error.wait if asked is None else asked
        if asked is not None and asked > LONGEST_WAIT_SECONDS:
            raise InputError(
                f"{self._address} asks for a wait of {asked / 60:,.0f} minutes ({error}). Run "
                "the same command then."
            )
        if asked and self._pacer.hold_all(asked) >= WAIT_WORTH_A_WORD_SECONDS:
            warn(f"Waiting {asked:,.0f} s, as {self._address} asks ({error}).")
        unreadable = "the reply holds no completion: " if response.status == 200 else ""
        failure = Failure(f"{unreadable}{error}")
        if response.status != 429:
            return self._back_off(failure, attempts, FIRST_BACKOFF_SECONDS)
        # While other calls get through, a throttled one has only lost its turn.
        others_passed = self._successes > attempts.successes_seen
        attempts.successes_seen = self._successes
        first_wait = FIRST_BACKOFF_SECONDS if asked is not None else FIRST_BACKOFF_WHEN_THROTTLED
        if others_passed and self._endpoint.retries and attempts.turns_lost < MOST_TURNS_LOST:
            attempts.turns_lost += 1
            self._pacer.sleep(first_wait * random.random())
            return None
        return self._back_off(failure, attempts, first_wait)

    def _back_off(self, failure: Failure, attempts: _Attempts, first_wait: float) -> Failure | None:
        """Sleep with exponential backoff and jitter, or return `failure` if no retry is left."""
        if attempts.faults >= self._endpoint.retries:
            return failure
        longest = min(first_wait * 2**attempts.faults, LONGEST_BACKOFF_SECONDS)
        attempts.faults += 1
        self._pacer.sleep(longest * random.uniform(0.75, 1.25))
        return None

    def _stop_if_hopeless(self, response: HttpResponse, error: ApiError) -> None:
        """End the run on an error that every request would get."""
        status, endpoint, address = response.status, self._endpoint, self._address
        if status == 402 or error.says(api_errors.NO_CREDIT):
            raise InputError(
                f"The account at {address} is out of credit ({error}). Add some, then run the "
                "same command."
            )
        untried = not self._successes
        if untried and status != 429 and error.says(api_errors.NO_SUCH_MODEL):
            raise InputError(
                f"{address} has no model {endpoint.name!r} ({error}). Check {setting('model')}."
                f"{self._models_on_offer()}"
            )
        denied = status == 403 or (status == 400 and error.says(api_errors.BAD_KEY))
        if status == 401 or (untried and denied):
            variable = endpoint.api_key_env
            problem = f"refused the key in {variable}" if self._transport.has_key else "wants a key"
            raise InputError(
                f"{address} {problem} ({error}). Set {variable} to a valid key, or name "
                f"another variable with {setting('api_key_env')}."
            )
        if untried and (status in (404, 405, 501) or self._is_something_else(response)):
            raise InputError(
                f"{address} does not offer {endpoint.name!r} over an OpenAI-compatible API "
                f"({error}). Check {setting('base_url')}, which usually ends in /v1, and "
                f"{setting('model')}."
            )

    def _stop_if_a_setting_is_rejected(self, request: Request, error: ApiError) -> None:
        """End the run if the error names a parameter or the system prompt that the user gave."""
        param = setting("params", flag="--param")
        options = {name: f"{param} {name}" for name in self._endpoint.params}
        if request.system:
            options["system"] = setting("system")
        for name, option in options.items():
            is_named = error.says(re.compile(rf"(?i)\b{re.escape(name)}\b"))
            if not self._successes and (is_named or error.parameter == name):
                raise InputError(f"{self._address} rejects {option} ({error}). Change or drop it.")

    def _is_something_else(self, response: HttpResponse) -> bool:
        """Tell a web site or another API from an endpoint that has garbled one reply."""
        if response.status != 200:
            return False
        if isinstance(body := response.json(), dict):
            return "choices" not in body and not urlsplit(self._address).path
        other = self._transport.list_models()
        return isinstance(other, HttpResponse) and other.status == 200 and other.json() is None

    def _models_on_offer(self) -> str:
        """Return a sentence that lists the endpoint's models, or "" if it does not say."""
        response = self._transport.list_models()
        try:
            listed = response.json()["data"] if isinstance(response, HttpResponse) else []
            names = [str(model["id"]) for model in listed]
        except (TypeError, KeyError):
            return ""
        more = ", ..." if len(names) > MOST_MODELS_LISTED else "."
        return f" It offers: {', '.join(names[:MOST_MODELS_LISTED])}{more}" if names else ""
