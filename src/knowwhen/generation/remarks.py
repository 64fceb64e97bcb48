"""What a model turns out to lack or to do, each said once, as soon as it shows."""

import re
from pathlib import PurePath

from knowwhen.errors import setting, warn
from knowwhen.generation.journal import Call
from knowwhen.generation.ledger import Ledger, PendingCall
from knowwhen.generation.protocol import VERDICT
from knowwhen.records.completions import Completion

NO_LOGPROBS = "logprobs"
AFTER_REJECTION = {
    NO_LOGPROBS: "Going on without log-probabilities.",
    "temperature": "Going on at the model's own temperature, so answers may vary between calls.",
    "max_tokens": "Going on with no limit on the length of a reply.",
    "stop": "Replies are cut here instead.",
    "n": "Each sample takes a call of its own.",
}


class Remarks:
    """The warnings about one model. Each topic is warned of once."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._said: set[str] = set()

    def say(self, topic: str, message: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            warn(message)

    def on_call(self, due: PendingCall, call: Call, ledger: Ledger) -> None:
        """Warn of whatever a finished call shows about the model or its endpoint."""
        reply, place = call.reply, due.task.record.place
        for name in AFTER_REJECTION.keys() & reply.rejected:
            self.say(name, f"The endpoint rejects {name!r}. {AFTER_REJECTION[name]}")
        if len(reply.completions) < due.request.n:
            self.say("n", f"The endpoint ignores 'n'. {AFTER_REJECTION['n']}")
        usable = ledger.usable(call)
        has_none = due.request.logprobs and any(map(_lacks_logprobs, usable))
        # A kept answer has its own log-probabilities, whatever this endpoint gives.
        if has_none and (NO_LOGPROBS in self._said or not due.purpose.startswith(VERDICT)):
            self.lacks_logprobs(place)
        elif has_none or (due.request.top_logprobs and any(map(_lacks_top_logprobs, usable))):
            self.say(
                "top_logprobs",
                f"{place}: the endpoint gives no top log-probabilities. Rows go without margins, "
                "and P(True) comes from the written word alone.",
            )
        if ledger.thinks and due.thinking_tokens is None:
            self.say(
                "thinks",
                f"{self._model} thinks before it answers, so each call now gets "
                f"{ledger.thinking_tokens:,} more tokens for that. {setting('thinking_tokens')} "
                "sets how many.",
            )
        if reply.served_model and not _alike(self._model, reply.served_model):
            self.say(
                "served",
                f"The endpoint answers as {reply.served_model!r}, though {setting('model')} is "
                f"{self._model!r}. Make sure that this is the model you meant.",
            )

    def lacks_logprobs(self, place: str) -> None:
        self.say(
            NO_LOGPROBS,
            f"{place}: the answer came with no log-probabilities, or only with zeros or other "
            "placeholders. Such rows go without that signal.",
        )


def _lacks_logprobs(completion: Completion) -> bool:
    is_answer = completion.text.strip() and not completion.is_withheld
    return bool(is_answer) and all(token.logprob is None for token in completion.tokens)


def _lacks_top_logprobs(completion: Completion) -> bool:
    return bool(completion.tokens) and not any(token.alternatives for token in completion.tokens)


def _alike(asked: str, served: str) -> bool:
    """Tell whether two names are of one model, but for a date, tag, folder or provider."""
    first, second = (re.sub(r"\W|_", "", PurePath(name).name.lower()) for name in (asked, served))
    return first in second or second in first
