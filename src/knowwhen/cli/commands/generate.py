"""`knowwhen generate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from knowwhen import generation
from knowwhen.cli.flags.common import DryRunFlag, LimitFlag, RecordsOutput, SeedFlag
from knowwhen.cli.flags.declaring import given, option, switch
from knowwhen.cli.flags.model import ModelFlags, ModelName
from knowwhen.cli.output import conclude

PROMPT, SIGNALS = "The prompt and the answer", "Further signals"
EXAMPLES_HELP = "The records to draw them from."
MAX_TOKENS_DEFAULT = (
    f"{generation.DEFAULT_MAX_TOKENS}, or {generation.DEFAULT_MAX_TOKENS_WITH_REASONING} with --cot"
)


@dataclass(kw_only=True)
class AnswerFlags:
    """What to ask for. The library's `generate` has an argument of each name."""

    shots: Annotated[int, option(PROMPT, "Solved examples to show before each question.", "N")] = 0
    examples: Annotated[Path | None, option(PROMPT, EXAMPLES_HELP, "FILE")] = None
    cot: Annotated[bool, switch(PROMPT, "--cot", "Ask for a chain of thought first.")] = False
    template: Annotated[
        str | None, option(PROMPT, "Your own prompt, with `{question}` in it.", "FILE|TEXT")
    ] = None
    prompts: Annotated[
        Path | None, option(PROMPT, "The best prompt, or the prefix, that a search found.", "FILE")
    ] = None
    relation: Annotated[str | None, option(PROMPT, "Whose, if it has several.", "NAME")] = None
    system: Annotated[str | None, option(PROMPT, "A system message.", "TEXT")] = None
    max_tokens: Annotated[
        int | None, option(PROMPT, "The longest reply.", "N", MAX_TOKENS_DEFAULT)
    ] = None
    stop: Annotated[
        list[str] | None,
        option(PROMPT, "A text that ends the answer, such as `\\n`. May be repeated.", "TEXT"),
    ] = None
    temperature: Annotated[float, option(PROMPT, "For the answer itself.", "T", 0)] = 0.0
    keep_answers: Annotated[
        bool, switch(SIGNALS, "--keep-answers", "Add these to the answers that the rows have.")
    ] = False
    margins: Annotated[
        bool, switch(SIGNALS, "--margins", "Also keep each token's lead over its runner-up.")
    ] = False
    p_true: Annotated[
        bool, switch(SIGNALS, "--p-true", "Also ask if it is right, and keep the odds of a yes.")
    ] = False
    confidence: Annotated[
        str | None, option(SIGNALS, "Also ask how sure it is: `percent` or `scale`.", "STYLE")
    ] = None
    samples: Annotated[int, option(SIGNALS, "Also draw this many other answers.", "N")] = 0
    sample_temperature: Annotated[
        float, option(SIGNALS, "For those answers.", "T", generation.DEFAULT_SAMPLE_TEMPERATURE)
    ] = generation.DEFAULT_SAMPLE_TEMPERATURE


def generate(
    *,
    questions: Annotated[
        Path, typer.Argument(metavar="QUESTIONS", help="Records that have a `question`, or a log.")
    ],
    output: RecordsOutput,
    model: ModelName,
    limit: LimitFlag = None,
    dry_run: DryRunFlag = False,
    seed: SeedFlag = 0,
    answer_flags: AnswerFlags,
    model_flags: ModelFlags,
) -> None:
    """Ask a model each question, or add signals to a log's answers. Run it again to resume.

    Example: `knowwhen generate questions.jsonl --model gpt-4.1-mini --samples 5 -o answers.jsonl`

    For a log: `knowwhen generate log.csv --keep-answers --model gpt-4.1-mini --samples 5 -o s.csv`
    """
    from knowwhen.generation import generation

    stop = [text.replace("\\n", "\n").replace("\\t", "\t") for text in answer_flags.stop or ()]
    settings = given(answer_flags, stop=stop, seed=seed, limit=limit, dry_run=dry_run)
    conclude(generation.generate(questions, output, model=model_flags.model(model), **settings))
