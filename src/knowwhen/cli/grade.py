from typing import Annotated

import typer

from knowwhen.cli import model_options as flags
from knowwhen.cli.options import RecordsFile, RecordsOutput, given, option
from knowwhen.cli.output import conclude, say_beside
from knowwhen.cli.reading_options import FLAGS as READING_FLAGS
from knowwhen.errors import InputError, flag_name
from knowwhen.generation import DEFAULT_JUDGE_TOKENS

RULE_FLAGS = ("file", "output", "grader", "regrade", *READING_FLAGS)


def grade(
    context: typer.Context,
    file: RecordsFile,
    output: RecordsOutput,
    grader: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="`auto` picks a rule for each row. Or `exact`, `rouge`, `number`, `choice`, or "
            "`judge`, which asks `--model`.",
        ),
    ] = "auto",
    regrade: Annotated[
        bool, typer.Option("--regrade", help="Replace the labels that rows already have.")
    ] = False,
    model: Annotated[str | None, option(flags.MODEL, flags.MODEL_HELP, "NAME")] = None,
    template: Annotated[
        str | None, option(flags.MODEL, "Your own prompt, with `{answer}` in it.", "FILE|TEXT")
    ] = None,
    max_tokens: Annotated[
        int | None, option(flags.MODEL, "The longest verdict.", "N", DEFAULT_JUDGE_TOKENS)
    ] = None,
    limit: Annotated[int | None, option(flags.MODEL, "Judge only this many rows.", "N")] = None,
    dry_run: flags.DryRun = False,
    no_chat: flags.NoChat = False,
    thinking_tokens: flags.ThinkingTokens = None,
    base_url: flags.BaseUrl = None,
    api_key_env: flags.ApiKeyEnv = None,
    concurrency: flags.Concurrency = None,
    rate_limit: flags.RateLimit = None,
    timeout: flags.Timeout = None,
    retries: flags.Retries = None,
    param: flags.Params = None,
    local: flags.Local = False,
    device: flags.Device = None,
    batch_size: flags.BatchSize = None,
) -> None:
    """Mark each answer right or wrong, by its references or by an LLM judge.

    Example: `knowwhen grade answers.jsonl -o graded.jsonl`
    """
    from knowwhen.grading import JUDGE, grade_file

    if grader != JUDGE:
        for name in given(context.params, tuple(context.params.keys() - RULE_FLAGS)):
            raise InputError(f"{flag_name(name)} is for the judge. Add --grader judge.")
        summary = grade_file(file, output, grader, regrade)
        say_beside([output], f"{summary}\nWrote {output}")
        return
    if model is None:
        raise InputError("The judge needs a model to ask. Add --model.")
    from knowwhen.grading.judge import judge

    run = judge(
        file,
        output,
        model=flags.model_from(context.params),
        regrade=regrade,
        template=template,
        max_tokens=DEFAULT_JUDGE_TOKENS if max_tokens is None else max_tokens,
        limit=limit,
        dry_run=dry_run,
    )
    conclude(run)
