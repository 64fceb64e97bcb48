"""`knowwhen grade`."""

from typing import Annotated

import typer

from knowwhen.cli.flags.common import DryRunFlag, RecordsFile, RecordsOutput
from knowwhen.cli.flags.declaring import first_flag, given, option
from knowwhen.cli.flags.model import MODEL, MODEL_HELP, ModelFlags
from knowwhen.cli.output import conclude, say_beside
from knowwhen.errors import InputError
from knowwhen.generation import DEFAULT_JUDGE_TOKENS

GRADER_HELP = (
    "`auto` picks a rule for each row. Or `exact`, `rouge`, `number`, `choice`, or `judge`, which "
    "asks `--model`."
)
EXPLAIN_HELP = "Add to each row the answer that was found, and how it was compared."
DOUBTFUL_HELP = "Judge only the rows that `auto` is unsure of."
KEEP_LABELS_HELP = "Judge labelled rows too, into `judge_correct`, and leave their labels."


def grade(
    *,
    file: RecordsFile,
    output: RecordsOutput,
    grader: Annotated[str, typer.Option(metavar="NAME", help=GRADER_HELP)] = "auto",
    regrade: Annotated[
        bool, typer.Option("--regrade", help="Replace the labels that rows already have.")
    ] = False,
    explain: Annotated[bool, typer.Option("--explain", help=EXPLAIN_HELP)] = False,
    model: Annotated[str | None, option(MODEL, MODEL_HELP, "NAME")] = None,
    template: Annotated[
        str | None, option(MODEL, "Your own prompt, with `{answer}` in it.", "FILE|TEXT")
    ] = None,
    max_tokens: Annotated[
        int | None, option(MODEL, "The longest verdict.", "N", DEFAULT_JUDGE_TOKENS)
    ] = None,
    limit: Annotated[int | None, option(MODEL, "Judge only this many rows.", "N")] = None,
    doubtful: Annotated[
        bool, typer.Option("--doubtful", help=DOUBTFUL_HELP, rich_help_panel=MODEL)
    ] = False,
    keep_labels: Annotated[
        bool, typer.Option("--keep-labels", help=KEEP_LABELS_HELP, rich_help_panel=MODEL)
    ] = False,
    dry_run: DryRunFlag = False,
    model_flags: ModelFlags,
) -> None:
    """Mark each answer right or wrong, by its references or by an LLM judge.

    Example: `knowwhen grade answers.jsonl -o graded.jsonl`
    """
    from knowwhen.grading.labels import JUDGE, grade_file

    settings = given(template=template, max_tokens=max_tokens, limit=limit, dry_run=dry_run)
    settings |= given(doubtful=doubtful, keep_labels=keep_labels)
    if grader != JUDGE:
        if unused := given(model=model) | settings | given(model_flags):
            raise InputError(f"{first_flag(unused)} is for the judge. Add --grader judge.")
        summary = grade_file(file, output, grader, regrade, explain)
        say_beside([output], f"{summary}\nWrote {output}")
        return
    if explain:
        raise InputError("--explain is for the rules. The judge's reasons are in 'judge_reply'.")
    if model is None:
        raise InputError("The judge needs a model to ask. Add --model.")
    from knowwhen.grading.judge import judge

    conclude(judge(file, output, model=model_flags.model(model), regrade=regrade, **settings))
