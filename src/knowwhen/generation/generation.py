"""From questions to answers, with the signals that a calibrator can use."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from knowwhen.errors import InputError, check_range, warn
from knowwhen.generation import (
    DEFAULT_MAX_TOKENS,
    DEFAULT_MAX_TOKENS_WITH_REASONING,
    DEFAULT_SAMPLE_TEMPERATURE,
)
from knowwhen.generation.examples import Examples
from knowwhen.generation.ledger import tasks_for
from knowwhen.generation.prompt_files import best_question
from knowwhen.generation.prompts import examples_text, question_prompt
from knowwhen.generation.protocol import Protocol
from knowwhen.generation.rows import OF_THE_ANSWER, answered_rows
from knowwhen.generation.runs import Job, Run, carry_out, check_output
from knowwhen.generation.templates import Template
from knowwhen.models.specs import Endpoint, Model, altered, as_model, settings_of
from knowwhen.records.fields import parse_text
from knowwhen.records.record import LABEL_FIELDS, Record
from knowwhen.records.sources import Source, read_records
from knowwhen.storage.files import StrPath, check_distinct, is_file


def generate(
    data: Source,
    output: StrPath,
    *,
    model: Model | str,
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
        model: An `Endpoint`, a `LocalModel`, or a name alone.
        shots: How many of the solved `examples` to show, drawn afresh for each question.
        cot: Ask for reasoning first, and store it apart from the answer.
        template: Your own prompt, as a text or a file, with places such as `{question}`.
        prompts: A file from `prompts select` or `prompts tune`, in place of a `template`.
        relation: Whose prompt to take, if that file has several.
        margins: Also keep how far the answer's tokens led their runners-up. It takes no call.
        p_true: Also ask whether the answer is right, and keep the probability of a yes.
        confidence: Also ask how sure the model is, as a "percent" or on a "scale" of words.
        samples: How many further answers to draw at `sample_temperature`.
        stop: Texts that end an answer. By default, the start of another question or answer.
        limit: Take only this many of the first questions.
        dry_run: Ask nothing. The result's summary shows a prompt and counts the calls.
    """
    model, output = as_model(model), Path(output)
    default_tokens = DEFAULT_MAX_TOKENS_WITH_REASONING if cot else DEFAULT_MAX_TOKENS
    protocol = Protocol(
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
    check_output(output, limit)
    given = (data, examples, template, prompts)
    check_distinct((Path(path) for path in given if is_file(path)), [output])
    if prompts is not None:
        if template is not None:
            raise InputError("--prompts brings its own template. Leave out --template.")
        best = best_question(prompts, relation)
        template, model = best.as_question(), altered(model, best.prefix, best.randomised)
    elif relation is not None:
        raise InputError("--relation does nothing without --prompts. Add that.")
    own = None
    if template is not None:
        own = Template(template, needs="question", barred=LABEL_FIELDS | OF_THE_ANSWER)
    pool = _examples(shots, examples, own)
    unread = (OF_THE_ANSWER | LABEL_FIELDS) - {"answer"}
    records = list(islice(read_records(data, columns=["question"], unread=unread), limit))
    _warn_of_losses(records, own)

    def prompt(record: Record) -> str:
        drawn = pool.draw(shots, record, seed) if pool else []
        if own is None:
            return question_prompt(record, drawn, cot=cot)
        parts = {"question": record.question, "examples": examples_text(drawn, cot=cot)}
        return own.fill(record, parts)

    settings = {
        **settings_of(model),
        **protocol.settings(),
        "template": own and own.fingerprint,
        "shots": shots,
        "examples": pool and pool.fingerprint,
    }
    job = Job(
        activity="Asking",
        settings=settings,
        tasks=tasks_for((record, prompt(record)) for record in records),
        plan=protocol.plan,
        finish=partial(answered_rows, protocol, settings),
        more_calls_if=_more_calls_if(protocol, model),
    )
    return carry_out(job, model, output, dry_run=dry_run)


def _examples(shots: int, source: Source | None, template: Template | None) -> Examples | None:
    check_range("--shots", shots, 0, math.inf)
    if bool(shots) != (source is not None):
        raise InputError(
            "--shots and --examples go together. Give how many examples to show, and a file of "
            "solved questions to draw them from."
        )
    if shots and template and "examples" not in template.places:
        raise InputError("--template has no {examples} for --shots. Add it where they should go.")
    return None if source is None else Examples(source)


def _warn_of_losses(records: Sequence[Record], template: Template | None) -> None:
    if answered := next((record for record in records if record.answer), None):
        warn(
            f"{answered.place}: there is an 'answer' already. It moves to 'earlier_answer', and "
            "its label and signals are left out. If it is the right answer, name it 'references'."
        )
    for name in ("context", "choices"):
        having = next((record for record in records if getattr(record, name)), None)
        if having and template and name not in template.places:
            warn(f"{having.place}: the model will not see {name!r}, as --template lacks it.")


def _more_calls_if(protocol: Protocol, model: Model) -> str:
    cases = {
        "the endpoint gives one sample a call": protocol.samples > 1
        and isinstance(model, Endpoint),
        "reasoning ends without a final answer": protocol.cot,
    }
    return ", or if ".join(case for case, applies in cases.items() if applies)
