from pathlib import Path
from typing import Annotated

import typer

from knowwhen import generation
from knowwhen.cli import model_options as flags
from knowwhen.cli.options import RecordsOutput, option, switch
from knowwhen.cli.output import conclude

PROMPT, SIGNALS = "The prompt and the answer", "Further signals"
TOKENS = (
    f"{generation.DEFAULT_MAX_TOKENS}, or {generation.DEFAULT_MAX_TOKENS_WITH_REASONING} with --cot"
)


def generate(
    context: typer.Context,
    questions: Annotated[
        Path, typer.Argument(metavar="QUESTIONS", help="Records that have a `question`.")
    ],
    output: RecordsOutput,
    model: Annotated[str, option(flags.MODEL, flags.MODEL_HELP, "NAME")],
    limit: flags.Limit = None,
    dry_run: flags.DryRun = False,
    seed: flags.Seed = 0,
    shots: Annotated[int, option(PROMPT, "Solved examples to show before each question.", "N")] = 0,
    examples: Annotated[
        Path | None, option(PROMPT, "The records to draw them from.", "FILE")
    ] = None,
    cot: Annotated[bool, switch(PROMPT, "--cot", "Ask for a chain of thought first.")] = False,
    template: Annotated[
        str | None, option(PROMPT, "Your own prompt, with `{question}` in it.", "FILE|TEXT")
    ] = None,
    prompts: Annotated[
        Path | None, option(PROMPT, "The best prompt, or the prefix, that a search found.", "FILE")
    ] = None,
    relation: Annotated[str | None, option(PROMPT, "Whose, if it has several.", "NAME")] = None,
    system: Annotated[str | None, option(PROMPT, "A system message.", "TEXT")] = None,
    max_tokens: Annotated[int | None, option(PROMPT, "The longest reply.", "N", TOKENS)] = None,
    stop: Annotated[
        list[str] | None,
        option(PROMPT, "A text that ends the answer, such as `\\n`. May be repeated.", "TEXT"),
    ] = None,
    temperature: Annotated[float, option(PROMPT, "For the answer itself.", "T", 0)] = 0.0,
    margins: Annotated[
        bool, switch(SIGNALS, "--margins", "Also keep each token's lead over its runner-up.")
    ] = False,
    p_true: Annotated[
        bool, switch(SIGNALS, "--p-true", "Also ask if it is right, and keep the odds of a yes.")
    ] = False,
    confidence: Annotated[
        str | None, option(SIGNALS, "Also ask how sure it is: `percent` or `scale`.", "STYLE")
    ] = None,
    samples: Annotated[int, option(SIGNALS, "Also draw this many other answers.", "N")] = 0,
    sample_temperature: Annotated[
        float, option(SIGNALS, "For those answers.", "T", generation.DEFAULT_SAMPLE_TEMPERATURE)
    ] = generation.DEFAULT_SAMPLE_TEMPERATURE,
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
    """Ask a model each question. Run it again to go on where it stopped.

    Example: `knowwhen generate questions.jsonl --model gpt-4.1-mini --samples 5 -o answers.jsonl`
    """
    from knowwhen.generation import generation

    run = generation.generate(
        questions,
        output,
        model=flags.model_from(context.params),
        shots=shots,
        examples=examples,
        cot=cot,
        template=template,
        prompts=prompts,
        relation=relation,
        system=system,
        margins=margins,
        p_true=p_true,
        confidence=confidence,
        samples=samples,
        sample_temperature=sample_temperature,
        temperature=temperature,
        max_tokens=max_tokens,
        stop=[text.replace("\\n", "\n").replace("\\t", "\t") for text in stop or ()],
        seed=seed,
        limit=limit,
        dry_run=dry_run,
    )
    conclude(run)
