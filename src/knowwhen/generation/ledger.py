"""What each row has heard from the model so far, and what it must ask next."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from knowwhen.generation.journal import Call, RunJournal
from knowwhen.models import DEFAULT_THINKING_TOKENS
from knowwhen.models.interface import Reply, Request
from knowwhen.records.completions import Completion
from knowwhen.records.record import Record
from knowwhen.storage.fingerprints import draw, fingerprint

SEEDS = 2**31 - 2**16  # Every server takes these, and can add a copy's number to them.

# The usable completions that a row has so far, by the purpose of their call.
Heard = Mapping[str, Sequence[Completion]]
# Given a row's completions so far, yields each purpose that it has a use for, with its request.
CallPlan = Callable[[Record, str, Heard], Iterator[tuple[str, Request]]]


@dataclass(frozen=True, slots=True)
class PromptedRow:
    """A record, with the prompt that it is asked by."""

    record: Record
    prompt: str
    key: str  # Its name in the journal.


@dataclass(frozen=True, slots=True)
class PendingCall:
    """A call to be made."""

    task: PromptedRow
    purpose: str
    request: Request
    thinking_tokens: int | None  # None: the model is not known to think.


def tasks_for(prompted: Iterable[tuple[Record, str]]) -> list[PromptedRow]:
    """Key rows by their prompts, so that a file may grow or be reordered between runs."""
    seen: Counter[str] = Counter()
    tasks = []
    for record, prompt in prompted:
        name = fingerprint(prompt)
        tasks.append(PromptedRow(record, prompt, f"{name}-{seen[name]}"))
        seen[name] += 1
    return tasks


class Ledger:
    """The state of each row in a run, worked out from the journal and the plan.

    It also learns whether the model thinks. One that does gets `budget` more tokens for each
    call, and no stop sequences.
    """

    def __init__(self, journal: RunJournal, plan: CallPlan, budget: int | None) -> None:
        self._journal, self._plan = journal, plan
        self.thinking_tokens = DEFAULT_THINKING_TOKENS if budget is None else budget
        self.thinks = self._thinks_unmarked = bool(budget)
        for calls in journal.calls.values():
            for call in calls:
                self.learn_from(call.reply)

    def learn_from(self, reply: Reply) -> None:
        """Note any sign in a reply that the model thinks."""
        for completion in reply.completions:
            self.thinks |= completion.thought != "none"
            self._thinks_unmarked |= completion.thought == "unopened"

    def calls(self, task: PromptedRow) -> Sequence[Call]:
        return self._journal.calls.get(task.key, ())

    def heard(self, task: PromptedRow) -> Heard:
        """Return a row's usable completions, by the purpose of their call."""
        heard: dict[str, list[Completion]] = {}
        for call in self.calls(task):
            if usable := self.usable(call):
                heard.setdefault(call.purpose, []).extend(usable)
        return heard

    def usable(self, call: Call) -> list[Completion]:
        """Return a call's completions, less those that thinking cut off."""
        had_budget = call.room is not None
        return [each for each in call.reply.completions if not self._cut_off(each, had_budget)]

    def next_call(self, task: PromptedRow) -> PendingCall | None:
        """Return the first call that a row still lacks, or None if the row is finished."""
        heard = self.heard(task)
        for purpose, request in self._plan(task.record, task.prompt, heard):
            if (missing := request.n - len(heard.get(purpose, ()))) <= 0:
                continue
            # A server that ignores `n` is asked again, and must not repeat its draw.
            turn = sum(call.purpose == purpose for call in self.calls(task))
            seed = draw(SEEDS, request.seed, task.key, purpose, turn)
            request = replace(request, n=missing, seed=seed)
            if not self.thinks:
                return PendingCall(task, purpose, request, None)
            max_tokens = request.max_tokens + self.thinking_tokens
            request = replace(request, max_tokens=max_tokens, stop=())
            return PendingCall(task, purpose, request, self.thinking_tokens)
        return None

    def _cut_off(self, completion: Completion, had_budget: bool) -> bool:
        """Tell whether thinking took the place of the answer, or of its end."""
        if completion.is_withheld:
            return False
        ran_out = completion.ending == "length"
        if completion.thought == "none":
            return ran_out and self._thinks_unmarked
        if completion.text.strip():
            return ran_out and not had_budget
        # Without a budget, a stop sequence may have ended the thinking.
        return ran_out or not had_budget
