"""From questions to answers, with the signals that a calibrator can use."""

import math
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from knowwhen.errors import InputError, check_range, setting, warn
from knowwhen.generation import (
    DEFAULT_MAX_TOKENS,
    DEFAULT_MAX_TOKENS_WITH_REASONING,
    DEFAULT_SAMPLE_TEMPERATURE,
)
from knowwhen.generation.examples import ExamplePool
from knowwhen.generation.kept_answers import KeptAnswers, check_can_keep
from knowwhen.generation.ledger import Ledger, PromptedRow, tasks_for
from knowwhen.generation.prompt_files import best_question
from knowwhen.generation.prompts import examples_text, question_prompt
from knowwhen.generation.protocol import AnswerProtocol
from knowwhen.generation.remarks import Remarks
from knowwhen.generation.rows import OF_THE_ANSWER, describe_answers, describe_signals, rows_of
from knowwhen.generation.runs import Job, Run, carry_out, check_output
from knowwhen.generation.sample_prompts import SamplePrompter
from knowwhen.generation.templates import Template
from knowwhen.models.specs import Endpoint, Model, altered, as_model, settings_of
from knowwhen.records.fields import parse_text
from knowwhen.records.record import LABEL_FIELDS, SCORE_FIELDS, Record, Row
from knowwhen.records.sources import Source, read_records
from knowwhen.storage.files import StrPath, check_distinct, is_file


def generate(
    data: Source,
    output: StrPath,
    *,
    model: Model | str,
    keep_answers: bool = False,
    shots: int = 0,
    examples: Source | None = None,
    cot: bool = False,
    template: StrPath | None = None,
    prompts: Source | None = None,
    relation: str | None = None,
    system: str | None = None,
    margins: bool = False,
    p_true: bool = False,
    confidence: str | None = None,
    samples: int = 0,
    sample_temperature: float = DEFAULT_SAMPLE_TEMPERATURE,
    temperature: float = 0.0,
    max_tokens: int | None = None,
    stop: Sequence[str] = (),
    seed: int = 0,
    limit: int | None = None,
    dry_run: bool = False,
) -> Run:
    """Ask a model each question, and write the rows with their answers to `output`.

    Each call goes into a journal beside `output`, so calling again asks only for what is missing.

    Args:
        data: The questions: a file, a table, or a list of dicts. Each row needs a `question`,
            and may have `context` and `choices`. Its other fields are kept.
        output: The file to write. Its extension gives the format.
        model: An `Endpoint`, a `LocalModel`, or a name alone.
        keep_answers: Ask for no answer. Add `samples`, `p_true` or `confidence` to the `answer`
            that each row has, and keep all else, with any of those signals that it has already.
            The model may be another than the one that answered. `system`, `template` and the
            like then say how the answers were asked for, so that samples are asked alike.
        shots: How many of the `examples` to show, drawn afresh for each question.
        examples: Solved questions, with `references` or an `answer` that is right.
        cot: Ask for reasoning first, and store it apart from the answer.
        template: Your own prompt, as a text or a file, with places such as `{question}`.
        prompts: A file from `select_prompts` or `tune_prompts`, in place of a `template`.
        relation: Whose prompt to take, if that file has several.
        system: A system prompt for every call.
        margins: Also keep how far the answer's tokens led their runners-up. It takes no call.
        p_true: Also ask whether the answer is right, and keep the probability of a yes.
        confidence: Also ask how sure the model is, as a "percent" or on a "scale" of words.
        samples: How many further answers to draw.
        sample_temperature: The temperature of those further answers.
        temperature: The temperature of the answer itself.
        max_tokens: The longest reply, not counting a model's thinking. By default 50, or 512
            with `cot`. With `keep_answers`, it follows from the length of each answer.
        stop: Texts that end an answer. By default, the start of another question or answer.
        seed: The seed for drawing examples and samples.
        limit: Take only this many of the first questions.
        dry_run: Ask nothing. The result's summary shows a prompt and counts the calls.

    Returns:
        The answered rows, the rows that failed, and what the calls cost.

    Raises:
        InputError: A row or a setting cannot be used, the model cannot be reached or loaded, or
            the journal holds a run with other settings.

    Example:
        >>> questions = [{"question": "What is the capital of France?"}]
        >>> run = knowwhen.generate(questions, "answers.jsonl", model="gpt-4.1-mini")
        >>> run.rows[0]["answer"], run.calls
        ('Paris', 1)
        >>> knowwhen.generate(questions, "answers.jsonl", model="gpt-4.1-mini").calls
        0
        >>> log = [{"question": "What is the capital of France?", "answer": "Lyon"}]
        >>> settings = {"model": "gpt-4.1-mini", "keep_answers": True, "samples": 2}
        >>> (row,) = knowwhen.generate(log, "sampled.jsonl", **settings).rows
        >>> row["answer"], len(row["samples"])
        ('Lyon', 2)
    """
    model, output = as_model(model), Path(output)
    default_tokens = DEFAULT_MAX_TOKENS_WITH_REASONING if cot else DEFAULT_MAX_TOKENS
    protocol = AnswerProtocol(
        cot=cot,
        confidence=confidence,
        samples=samples,
        sample_temperature=float(sample_temperature),
        temperature=float(temperature),
        max_tokens=default_tokens if max_tokens is None else max_tokens,
        stop=tuple(map(parse_text, [stop] if isinstance(stop, str) else stop)),
        system=parse_text(system) if system else None,
        seed=seed,
        margins=bool(margins),
        p_true=bool(p_true),
    )
    if keep_answers:
        for_samples = {
            "template": template is not None,
            "prompts": prompts is not None,
            "shots": shots,
            "max_tokens": max_tokens,
            "stop": stop,
            "sample_temperature": sample_temperature != DEFAULT_SAMPLE_TEMPERATURE,
        }
        check_can_keep(protocol, for_samples)
    given = (data, examples, template, prompts)
    check_distinct((Path(path) for path in given if is_file(path)), [output])
    checked = check_output(output, limit, data)
    if prompts is not None:
        if template is not None:
            raise InputError(
                f"{setting('prompts')} brings its own template. Leave out {setting('template')}."
            )
        best = best_question(prompts, relation)
        template, model = best.as_question(), altered(model, best.prefix, best.randomised)
    elif relation is not None:
        raise InputError(
            f"{setting('relation')} does nothing without {setting('prompts')}. Add that."
        )
    custom = None
    if template is not None:
        custom = Template(template, needs="question", barred=LABEL_FIELDS | OF_THE_ANSWER)
    pool = _examples(shots, examples, custom)
    columns, unread = ["question"], (OF_THE_ANSWER | LABEL_FIELDS) - {"answer"}
    if keep_answers:
        columns, unread = ["question", "answer"], LABEL_FIELDS | SCORE_FIELDS
    records = list(islice(read_records(data, columns=columns, unread=unread), limit))
    _warn_of_unseen_fields(records, custom)

    def prompt(record: Record, cot: bool, seed: int) -> str:
        drawn = pool.draw(shots, record, seed) if pool else []
        if custom is None:
            return question_prompt(record, drawn, cot=cot)
        parts = {"question": record.question, "examples": examples_text(drawn, cot=cot)}
        return custom.fill(record, parts)

    settings = {
        **settings_of(model),
        **protocol.settings(),
        "template": custom and custom.fingerprint,
        "shots": shots,
        "examples": pool and pool.fingerprint,
    }
    if keep_answers:
        prompter = SamplePrompter(protocol, prompt, bool(custom), bool(pool), max_tokens)
        job = _adding_signals(records, prompter, settings, model)
    else:
        _warn_of_replaced_answers(records)
        tasks = tasks_for((record, prompt(record, cot, seed)) for record in records)
        job = _answering(tasks, protocol, settings, model)
    return carry_out(job, model, checked, dry_run=dry_run)


def _answering(
    tasks: Sequence[PromptedRow], protocol: AnswerProtocol, settings: dict[str, Any], model: Model
) -> Job:
    """Return the job that asks for answers and their signals."""

    def finish(
        finished: Sequence[PromptedRow], ledger: Ledger, remarks: Remarks
    ) -> tuple[list[Row], list[str]]:
        rows = rows_of(protocol, settings, finished, ledger, remarks)
        of_signals = describe_signals(rows, protocol, finished, ledger)
        return rows, describe_answers(rows, model.name) + of_signals

    return Job(
        activity="Asking",
        settings=settings,
        tasks=tasks,
        plan=protocol.plan,
        finish=finish,
        more_calls_if=_more_calls_if(protocol, model, has_reasoning=protocol.cot),
    )


def _adding_signals(
    records: Sequence[Record], prompter: SamplePrompter, settings: dict[str, Any], model: Model
) -> Job:
    """Return the job that adds signals to the answers that the records have."""
    settings = settings | {"keep_answers": True, "max_tokens": prompter.max_tokens}
    kept = KeptAnswers(records, prompter, settings)
    return Job(
        activity="Asking",
        settings=settings,
        tasks=kept.tasks,
        plan=kept.plan,
        finish=kept.finish,
        more_calls_if=_more_calls_if(prompter.protocol, model, has_reasoning=kept.samples_reason),
    )


def _examples(shots: int, source: Source | None, template: Template | None) -> ExamplePool | None:
    """Return the examples to draw from, once the settings are seen to agree."""
    check_range(setting("shots"), shots, 0, math.inf)
    if bool(shots) != (source is not None):
        raise InputError(
            f"{setting('shots')} and {setting('examples')} go together. Give how many examples to "
            "show, and a file of solved questions to draw them from."
        )
    if shots and template and "examples" not in template.places:
        raise InputError(
            f"{setting('template')} has no {{examples}} for {setting('shots')}. Add it where they "
            "should go."
        )
    return None if source is None else ExamplePool(source)


def _warn_of_replaced_answers(records: Sequence[Record]) -> None:
    if answered := next((record for record in records if record.answer), None):
        warn(
            f"{answered.place}: there is an 'answer' already. It moves to 'earlier_answer', and "
            "its label and signals are left out. To add signals to it, give "
            f"{setting('keep_answers')}. If it is the right answer, name it 'references'."
        )


def _warn_of_unseen_fields(records: Sequence[Record], template: Template | None) -> None:
    """Warn of fields that the template leaves out."""
    for name in ("context", "choices"):
        having = next((record for record in records if getattr(record, name)), None)
        if having and template and name not in template.places:
            option = setting("template")
            warn(f"{having.place}: the model will not see {name!r}, as {option} lacks it.")


def _more_calls_if(protocol: AnswerProtocol, model: Model, *, has_reasoning: bool) -> str:
    """Say when a run would take more calls than a dry run counts."""
    cases = []
    if protocol.samples > 1 and isinstance(model, Endpoint):
        cases.append("the endpoint gives one sample a call")
    if has_reasoning:
        cases.append("reasoning ends without a final answer")
    return ", or if ".join(cases)
