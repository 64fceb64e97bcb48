"""A resumable run from start to end, for any job that asks a model about each row."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from knowwhen.errors import InputError, check_range, count, setting, warn
from knowwhen.generation.journal import RunJournal
from knowwhen.generation.ledger import CallPlan, Heard, Ledger, PromptedRow
from knowwhen.generation.remarks import Remarks
from knowwhen.generation.runner import Runner, Tally
from knowwhen.models.specs import LocalModel, Model, address_of
from knowwhen.records.completions import Completion
from knowwhen.records.overwriting import Output
from knowwhen.records.record import Row
from knowwhen.records.writing import checked_output, write_rows
from knowwhen.storage.files import check_writable, is_stream, write_whole

MOST_FAILURES_SHOWN = 5
# Stands in for the replies to come, when a dry run counts the calls that follow from them.
STAND_IN = Completion("Answer: to come")


@dataclass(frozen=True, slots=True)
class FailedRow:
    """A row that got no answer, and why."""

    place: str  # The file and row.
    id: str
    question: str
    reason: str


@dataclass(frozen=True, slots=True)
class Run:
    """What `generate` or `judge` did. The counts leave out the calls of earlier runs.

    Attributes:
        rows: The finished rows, as dicts. A dry run has none.
        failures: The rows that failed, each with its `place` (file and row), `id`, `question`
            and `reason`. Running again tries them again.
        calls: How many calls were made.
        prompt_tokens: The tokens sent, as the model counts them.
        completion_tokens: The tokens received.
        summary: All this in a few sentences, as the command prints it.

    Example:
        >>> questions = [{"question": "What is the capital of France?"}]
        >>> run = knowwhen.generate(questions, "run.jsonl", model="gpt-4.1-mini")
        >>> len(run.rows), run.failures, run.calls
        (1, [], 1)
    """

    rows: list[Row] = field(repr=False)
    failures: list[FailedRow]
    calls: int
    prompt_tokens: int
    completion_tokens: int
    summary: str


@dataclass(frozen=True, slots=True)
class Job:
    """What to ask a model about each row, and how to make rows of its replies."""

    activity: str  # For the progress bar.
    settings: Mapping[str, Any]  # A run is resumed only under the same.
    tasks: Sequence[PromptedRow]
    plan: CallPlan
    # Turns the finished tasks into rows, and into sentences about them.
    finish: Callable[[Sequence[PromptedRow], Ledger, Remarks], tuple[list[Row], list[str]]]
    in_place: bool = False  # The output is the input, and every row of it is written back.
    # Goes into the names of its files, so that two jobs can have the same output.
    infix: str = ""
    more_calls_if: str = ""  # When a run would take more calls than a dry run counts.


def check_output(output: Path, limit: int | None, *sources: object) -> Output:
    """Refuse an output or a limit that a run cannot use, before any call is paid for.

    `sources` are where the rows come from.
    """
    check_range(setting("limit"), limit, 1, math.inf)
    if is_stream(output):
        option = setting("output", flag="-o")
        raise InputError(f"{option} {output} leaves no place for a journal. Give a file's name.")
    return checked_output(output, *sources)


def carry_out(job: Job, model: Model, target: Path | Output, *, dry_run: bool) -> Run:
    """Make the calls that a job still needs, and write its rows and its failures."""
    checked = target if isinstance(target, Output) else checked_output(target)
    checked.check_again()  # The rows have been read by now, and nothing has been paid.
    output = checked.path
    journal_path, failures_path = (
        output.with_name(f"{output.name}{job.infix}.{kind}") for kind in ("journal", "failures")
    )
    check_writable(journal_path)
    journal = RunJournal(journal_path, job.settings, address_of(model))
    if dry_run:
        journal.read()
        ledger = Ledger(journal, job.plan, model.thinking_tokens)
        return Run([], [], 0, 0, 0, _preview(job, model, ledger))
    with journal.writing():
        ledger, remarks = Ledger(journal, job.plan, model.thinking_tokens), Remarks(model.name)
        earlier = sum(len(ledger.calls(task)) for task in job.tasks)
        tally = Runner(model, journal, ledger, remarks).run(job.tasks, job.activity)
        finished = [task for task in job.tasks if task.key not in tally.failures]
        rows, sentences = job.finish(finished, ledger, remarks)
        failures = _failed_rows(job.tasks, tally)
        is_partial = bool(failures) and not job.in_place
        if is_partial and (not rows or (output.exists() and not journal.wrote_output)):
            kept = f"{output} is left as it was until every row is finished, or you delete it."
            ending = kept if output.exists() else "Wrote nothing."
        else:
            write_rows(checked, rows)
            journal.add_output()
            ending = f"Wrote {output}"
        _list_failures(failures, failures_path)
    summary = "\n".join([" ".join(sentences), _cost(tally, earlier), ending])
    return Run(rows, failures, tally.calls, tally.prompt_tokens, tally.completion_tokens, summary)


def _failed_rows(tasks: Sequence[PromptedRow], tally: Tally) -> list[FailedRow]:
    """List the failed rows in the order in which they failed, so that causes come first."""
    records = {task.key: task.record for task in tasks}
    return [
        FailedRow(records[key].place, records[key].id, records[key].question, reason)
        for key, reason in tally.failures.items()
    ]


def _list_failures(failures: Sequence[FailedRow], path: Path) -> None:
    """Write the failures to a file and warn of the first few, or remove an outdated list."""
    if not failures:
        path.unlink(missing_ok=True)
        return
    write_whole(path, "".join(f"{json.dumps(asdict(row))}\n" for row in failures).encode())
    shown = "".join(
        f"\n  {row.place}{f' (id {row.id})' if row.id else ''}: {row.reason}"
        for row in failures[:MOST_FAILURES_SHOWN]
    )
    warn(
        f"{count(len(failures), 'row')} failed, as listed in {path}. The same command tries "
        f"again.{shown}"
    )


def _cost(tally: Tally, earlier: int) -> str:
    made = f"Made {count(tally.calls, 'call')}"
    if tally.prompt_tokens or tally.completion_tokens:
        made += f", with {tally.prompt_tokens:,} tokens in and {tally.completion_tokens:,} out"
    return f"{made}." + (f" Reused {earlier:,} from the journal." if earlier else "")


def _preview(job: Job, model: Model, ledger: Ledger) -> str:
    """Return a dry run's summary: the first prompt, and how many calls are to come."""
    due = [call for task in job.tasks if (call := ledger.next_call(task))]
    calls = sum(_calls_to_come(job.plan, call.task, ledger.heard(call.task)) for call in due)
    where = "on this machine" if isinstance(model, LocalModel) else f"at {address_of(model)}"
    lines = []
    if due:
        request = due[0].request
        earlier = request.as_messages()[:-1]
        turns = "".join(f"[{message['role']}] {message['content']}\n\n" for message in earlier)
        lines.append(f"The prompt for {due[0].task.record.place}:\n\n{turns}{request.prompt}\n")
    rows = count(len(due), "row")
    lines.append(f"This would make {count(calls, 'call')} to {model.name} {where}, for {rows}.")
    done = [task for task in job.tasks if not ledger.next_call(task)]
    if journalled := sum(bool(ledger.calls(task)) for task in done):
        lines[-1] += f" The journal has the other {journalled:,}."
    if complete := len(done) - journalled:
        lines[-1] += f" The signals are there already in {count(complete, 'row')}."
    if due and job.more_calls_if:
        lines[-1] += f" It takes more if {job.more_calls_if}."
    return "\n".join(lines)


def _calls_to_come(plan: CallPlan, task: PromptedRow, so_far: Heard) -> int:
    """Count a row's remaining calls, by following its plan with stand-in replies."""
    heard, calls = dict(so_far), 0
    while wanted := {
        purpose: request.n
        for purpose, request in plan(task.record, task.prompt, heard)
        if len(heard.get(purpose, ())) < request.n
    }:
        heard |= {purpose: [STAND_IN] * n for purpose, n in wanted.items()}
        calls += len(wanted)
    return calls
