"""What each row has heard from the model so far, and what it must ask next."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from knowwhen.generation.journal import Call, Journal
from knowwhen.models import DEFAULT_THINKING_TOKENS
from knowwhen.models.interface import Completion, Reply, Request
from knowwhen.records.record import Record
from knowwhen.storage.fingerprints import draw, fingerprint

SEEDS = 2**31 - 2**16  # Every server takes these, and can add a copy's number to them.

Heard = Mapping[str, Sequence[Completion]]
# Given a row's completions so far, yields each purpose that it has a use for, with its request.
Plan = Callable[[Record, str, Heard], Iterator[tuple[str, Request]]]


@dataclass(frozen=True, slots=True)
class Task:
    record: Record
    prompt: str
    key: str


@dataclass(frozen=True, slots=True)
class Due:
    """A call to be made."""

    task: Task
    purpose: str
    request: Request
    room: int | None


def tasks_for(prompted: Iterable[tuple[Record, str]]) -> list[Task]:
    """Key rows by their prompts, so that a file may grow or be reordered between runs."""
    seen: Counter[str] = Counter()
    tasks = []
    for record, prompt in prompted:
        name = fingerprint(prompt)
        tasks.append(Task(record, prompt, f"{name}-{seen[name]}"))
        seen[name] += 1
    return tasks


class Ledger:
    """Also learns whether the model thinks, since it then needs room and no stop sequences."""

    def __init__(self, journal: Journal, plan: Plan, thinking_tokens: int | None) -> None:
        self._journal, self._plan = journal, plan
        self.room = DEFAULT_THINKING_TOKENS if thinking_tokens is None else thinking_tokens
        self.thinks = self._thinks_unmarked = bool(thinking_tokens)
        for calls in journal.calls.values():
            for call in calls:
                self.learn_from(call.reply)

    def learn_from(self, reply: Reply) -> None:
        for completion in reply.completions:
            self.thinks |= completion.thought != "none"
            self._thinks_unmarked |= completion.thought == "unopened"

    def calls(self, task: Task) -> Sequence[Call]:
        return self._journal.calls.get(task.key, ())

    def heard(self, task: Task) -> Heard:
        heard: dict[str, list[Completion]] = {}
        for call in self.calls(task):
            if usable := self.usable(call):
                heard.setdefault(call.purpose, []).extend(usable)
        return heard

    def usable(self, call: Call) -> list[Completion]:
        return [
            each
            for each in call.reply.completions
            if not self._cut_off(each, call.room is not None)
        ]

    def next_call(self, task: Task) -> Due | None:
        heard = self.heard(task)
        for purpose, request in self._plan(task.record, task.prompt, heard):
            if (missing := request.n - len(heard.get(purpose, ()))) <= 0:
                continue
            # A server that ignores `n` is asked again, and must not repeat its draw.
            turn = sum(call.purpose == purpose for call in self.calls(task))
            seed = draw(SEEDS, request.seed, task.key, purpose, turn)
            request = replace(request, n=missing, seed=seed)
            if self.thinks:
                request = replace(request, max_tokens=request.max_tokens + self.room, stop=())
            return Due(task, purpose, request, self.room if self.thinks else None)
        return None

    def _cut_off(self, completion: Completion, had_room: bool) -> bool:
        """Tell whether thinking took the place of the answer, or of its end."""
        if completion.is_withheld:
            return False
        ran_out = completion.ending == "length"
        if completion.thought == "none":
            return ran_out and self._thinks_unmarked
        if completion.text.strip():
            return ran_out and not had_room
        return ran_out or not had_room  # Without room, a stop sequence may have ended the thinking.
