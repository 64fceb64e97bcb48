"""What a model turns out to lack or to do, each said once, as soon as it shows."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from knowwhen.errors import setting, tell, warn
from knowwhen.generation.journal import Call
from knowwhen.generation.ledger import Ledger, PendingCall
from knowwhen.generation.protocol import VERDICT
from knowwhen.models.interface import DEFAULT_TOP_P, Request
from knowwhen.records.completions import Completion

NO_LOGPROBS = "logprobs"
SMALLEST_CONTEXT = 256  # A lower count of tokens is a placeholder, or leaves out a cached prefix.
AFTER_REJECTION = {
    NO_LOGPROBS: "Going on without log-probabilities.",
    "temperature": "Going on at the model's own temperature, so answers may vary between calls.",
    "max_tokens": "Going on with no limit on the length of a reply.",
    DEFAULT_TOP_P: "It gets a top_p of 1 at a temperature of 0, which changes no answer.",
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
            remedy = f" To have one, lower {setting(name)}." if name == "max_tokens" else ""
            self.say(name, f"The endpoint rejects {name!r}. {AFTER_REJECTION[name]}{remedy}")
        if _seems_cut(due.request, reply.prompt_tokens):
            self.say(
                "cut",
                f"{place}: the endpoint read only {reply.prompt_tokens:,} tokens, fewer than the "
                "prompt has words, so it may have cut the prompt. Ollama does that in silence: "
                "raise OLLAMA_CONTEXT_LENGTH, or shorten the prompts.",
            )
        if len(reply.completions) < due.request.n:
            self.say("n", f"The endpoint ignores 'n'. {AFTER_REJECTION['n']}")
        usable = ledger.usable(call)
        has_none = due.request.logprobs and any(map(_lacks_logprobs, usable))
        # A kept answer has its own log-probabilities, whatever this endpoint gives.
        if has_none and (NO_LOGPROBS in self._said or not due.purpose.startswith(VERDICT)):
            self._lacks_logprobs(place)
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

    def lack_logprobs(self, places: Sequence[str], rows: int) -> None:
        """Say how many of a run's rows have no log-probabilities, if any have none."""
        if places:
            self._lacks_logprobs(places[0])
            tell(f"Rows without log-probabilities: {len(places):,} of {rows:,}.")

    def _lacks_logprobs(self, place: str) -> None:
        self.say(
            NO_LOGPROBS,
            f"{place}: the answer came with no log-probabilities, or only with zeros or other "
            "placeholders. Such rows go without that signal.",
        )


def _lacks_logprobs(completion: Completion) -> bool:
    is_answer = completion.text.strip() and not completion.is_withheld
    return bool(is_answer) and all(token.logprob is None for token in completion.tokens)


def _seems_cut(request: Request, prompt_tokens: int) -> bool:
    """Tell whether an endpoint read too few tokens for a prompt. A word takes at least one."""
    return SMALLEST_CONTEXT <= prompt_tokens < 0.9 * len(request.as_text().split())


def _lacks_top_logprobs(completion: Completion) -> bool:
    return bool(completion.tokens) and not any(token.alternatives for token in completion.tokens)


def _alike(asked: str, served: str) -> bool:
    """Tell whether two names are of one model, but for a date, tag, folder or provider."""
    first, second = (re.sub(r"\W|_", "", PurePath(name).name.lower()) for name in (asked, served))
    return first in second or second in first
