"""A model behind an OpenAI-compatible API: which faults to adapt to, wait out, or stop for."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from knowwhen.errors import InputError, warn
from knowwhen.models.interface import Completion, Failure, Reply, Request
from knowwhen.models.remote import api_errors as complaints
from knowwhen.models.remote.api_errors import Complaint, retry_after
from knowwhen.models.remote.dialect import Dialect, Parameters
from knowwhen.models.remote.pacing import Pacer
from knowwhen.models.remote.responses import read_response
from knowwhen.models.remote.transport import Response, Silence, Transport
from knowwhen.models.specs import Endpoint, address_of

BAD_REQUEST = frozenset({400, 403, 413, 422})
PASSING = frozenset({200, 408, 409, 425, 429})  # And 500 up. A 200 gets here only if unreadable.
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
    turns_lost: int = 0
    unlimited: bool = False
    without: set[str] = field(default_factory=set)


class EndpointBackend:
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
        kind = (request.logprobs, request.rivals, request.n > 1, request.temperature)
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
        body = {k: v for k, v in sent.items() if not (attempts.unlimited and k.endswith("_tokens"))}
        response = self._transport.send(request, body)
        if isinstance(response, Silence):
            return self._after_silence(response, attempts)
        self._reached = True
        if response.status < 300 and (reply := read_response(response.json())):
            self._successes += 1
            self._dialect.accept(sent, attempts.without)
            return replace(reply, rejected=self._dialect.left_out(request, sent))
        return self._after_error(response, request, sent, attempts)

    def _after_silence(self, silence: Silence, attempts: _Attempts) -> Failure | None:
        if not silence.connected and not self._reached:
            raise InputError(
                f"Could not connect to {self._address}: {silence.cause}. Check --base-url, and "
                "that the server is running."
            )
        attempts.timeouts += silence.timed_out
        failure = Failure(f"{silence.cause}; raise --timeout if the model is slow")
        if attempts.timeouts >= MOST_TIMEOUTS:
            return failure
        if not silence.timed_out:
            failure = Failure(f"the connection failed: {silence.cause}")
        return self._back_off(failure, attempts, FIRST_BACKOFF_SECONDS)

    def _after_error(
        self, response: Response, request: Request, sent: Parameters, attempts: _Attempts
    ) -> Reply | Failure | None:
        status = response.status
        complaint = Complaint.from_body(status, self._transport.redact(response.text))
        if status in BAD_REQUEST and complaint.says(complaints.FILTERED):
            return Reply((Completion("", "filtered"),) * request.n)
        if complaint.says(complaints.OUT_OF_TOKENS):
            return Reply((Completion("", "length", "marked"),))
        if status != 429 and (status == 413 or complaint.says(complaints.TOO_LONG)):
            if attempts.unlimited or request.max_tokens < LIMIT_THAT_MAY_CROWD_THE_PROMPT:
                return Failure(str(complaint), too_long=True)
            # Servers count the limit against the context. Without one, they give what is left.
            attempts.unlimited = True
            return None
        # LiteLLM has reported an unsupported parameter as a server error.
        names_a_parameter = status in BAD_REQUEST or "support" in complaint.message
        if status != 401 and names_a_parameter and self._dialect.adapt(sent, complaint):
            return None
        self._stop_if_hopeless(response, complaint)
        if status in PASSING or status >= 500:
            return self._wait_out(response, complaint, attempts)
        self._stop_if_a_flag_is_rejected(request, complaint)
        if status in BAD_REQUEST and (suspect := self._dialect.guess(sent)):
            attempts.without.add(suspect)
            return None
        return Failure(str(complaint))

    def _wait_out(
        self, response: Response, complaint: Complaint, attempts: _Attempts
    ) -> Failure | None:
        asked = retry_after(response.headers)
        if asked is not None and asked > LONGEST_WAIT_SECONDS:
            raise InputError(
                f"{self._address} asks for a wait of {asked / 60:,.0f} minutes ({complaint}). Run "
                "the same command then."
            )
        if asked and self._pacer.hold_all(asked) >= WAIT_WORTH_A_WORD_SECONDS:
            warn(f"Waiting {asked:,.0f} s, as {self._address} asks ({complaint}).")
        unreadable = "the reply holds no completion: " if response.status == 200 else ""
        failure = Failure(f"{unreadable}{complaint}")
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
        if attempts.faults >= self._endpoint.retries:
            return failure
        longest = min(first_wait * 2**attempts.faults, LONGEST_BACKOFF_SECONDS)
        attempts.faults += 1
        self._pacer.sleep(longest * random.uniform(0.75, 1.25))
        return None

    def _stop_if_hopeless(self, response: Response, complaint: Complaint) -> None:
        status, endpoint, address = response.status, self._endpoint, self._address
        if status == 402 or complaint.says(complaints.NO_CREDIT):
            raise InputError(
                f"The account at {address} is out of credit ({complaint}). Add some, then run the "
                "same command."
            )
        untried = not self._successes
        if untried and status != 429 and complaint.says(complaints.NO_SUCH_MODEL):
            raise InputError(
                f"{address} has no model {endpoint.name!r} ({complaint}). Check --model."
                f"{self._models_on_offer()}"
            )
        denied = status == 403 or (status == 400 and complaint.says(complaints.BAD_KEY))
        if status == 401 or (untried and denied):
            variable = endpoint.api_key_env
            problem = f"refused the key in {variable}" if self._transport.has_key else "wants a key"
            raise InputError(
                f"{address} {problem} ({complaint}). Set {variable} to a valid key, or name "
                "another variable with --api-key-env."
            )
        if untried and (status in (404, 405, 501) or self._is_something_else(response)):
            raise InputError(
                f"{address} does not offer {endpoint.name!r} over an OpenAI-compatible API "
                f"({complaint}). Check --base-url, which usually ends in /v1, and --model."
            )

    def _stop_if_a_flag_is_rejected(self, request: Request, complaint: Complaint) -> None:
        flags = {name: f"--param {name}" for name in self._endpoint.params}
        flags |= {"system": "--system"} if request.system else {}
        for name, flag in flags.items():
            is_named = complaint.says(re.compile(rf"(?i)\b{re.escape(name)}\b"))
            if not self._successes and (is_named or complaint.parameter == name):
                raise InputError(
                    f"{self._address} rejects {flag} ({complaint}). Change or drop it."
                )

    def _is_something_else(self, response: Response) -> bool:
        """Tell a web site or another API from an endpoint that has garbled one reply."""
        if response.status != 200:
            return False
        if isinstance(body := response.json(), dict):
            return "choices" not in body and not urlsplit(self._address).path
        other = self._transport.list_models()
        return isinstance(other, Response) and other.status == 200 and other.json() is None

    def _models_on_offer(self) -> str:
        response = self._transport.list_models()
        try:
            listed = response.json()["data"] if isinstance(response, Response) else []
            names = [str(model["id"]) for model in listed]
        except (TypeError, KeyError):
            return ""
        more = ", ..." if len(names) > MOST_MODELS_LISTED else "."
        return f" It offers: {', '.join(names[:MOST_MODELS_LISTED])}{more}" if names else ""
