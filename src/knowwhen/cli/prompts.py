from pathlib import Path
from typing import Annotated

import typer

from knowwhen.cli import model_options as flags
from knowwhen.cli import probing_options as shared
from knowwhen.cli import translator_options as translating
from knowwhen.cli.options import given, option, switch
from knowwhen.cli.output import say_beside
from knowwhen.lab import probing

SEARCH = "The search"
Keep = Annotated[
    int | None, option(SEARCH, "Templates for each relation.", "N", probing.DEFAULT_TEMPLATES_KEPT)
]

app = typer.Typer(
    no_args_is_help=True,
    help="Search for prompts that draw out more of what a model knows.\n\n"
    "Example: `knowwhen prompts mine articles.txt --facts train.csv -o mined.jsonl`",
)


@app.command()
def mine(
    context: typer.Context,
    sentences: Annotated[
        Path, typer.Argument(metavar="SENTENCES", help="Facts that each have a `sentence`.")
    ],
    output: shared.Output,
    facts: Annotated[
        Path | None, option(SEARCH, "Look for these in SENTENCES, which is then any text.", "FILE")
    ] = None,
    method: Annotated[
        str | None, option(SEARCH, "`middle-words`, `dependency-path` or `both`.", "NAME", "both")
    ] = None,
    parser: Annotated[
        str | None, option(SEARCH, "A spaCy model or its folder.", "NAME", probing.DEFAULT_PARSER)
    ] = None,
    keep: Keep = None,
    only: shared.Only = None,
) -> None:
    """Find templates in sentences that state facts.

    Example: `knowwhen prompts mine articles.txt --facts train.csv -o mined.jsonl`
    """
    from knowwhen.lab.probing.mining import mine_prompts

    settings = given(context.params, ("facts", "method", "parser", "keep", "only"))
    say_beside([output], mine_prompts(sentences, output, **settings).summary)


@app.command()
def paraphrase(
    context: typer.Context,
    prompts: Annotated[
        Path, typer.Argument(metavar="TEMPLATES", help="A relations file or a prompts file.")
    ],
    output: shared.Output,
    keep: Keep = None,
    only: shared.Only = None,
    translator: translating.Translator = None,
    translator_url: translating.TranslatorUrl = None,
    languages: translating.Languages = None,
    paraphrase_beams: Annotated[
        int, option(translating.PANEL, translating.BEAMS_HELP, "N", probing.DEFAULT_BEAMS)
    ] = probing.DEFAULT_BEAMS,
    device: flags.Device = None,
    batch_size: flags.BatchSize = None,
) -> None:
    """Reword each relation's template by translating it there and back.

    Example: `knowwhen prompts paraphrase relations.csv -o paraphrased.jsonl`
    """
    from knowwhen.lab.probing.paraphrasing import paraphrase_prompts

    route = translating.paraphrasing_from(context.params)
    settings = given(context.params, ("keep", "only"))
    say_beside([output], paraphrase_prompts(prompts, output, paraphrase=route, **settings).summary)


@app.command()
def select(
    context: typer.Context,
    facts: shared.TrainingFacts,
    output: shared.Output,
    model: shared.ModelName,
    prompts: Annotated[
        list[Path], option(shared.TEMPLATES, "Templates to choose among. May be repeated.", "FILE")
    ],
    source: shared.Sources = None,
    relations: shared.Relations = None,
    template: shared.Template = None,
    method: Annotated[
        str | None,
        option(SEARCH, "`top-1`, `top-k` or `ensemble`.", "NAME", "ensemble; top-1 for questions"),
    ] = None,
    top_k: Annotated[int | None, option(SEARCH, "For `top-k`.", "N", probing.DEFAULT_TOP_K)] = None,
    backward: Annotated[
        bool, switch(SEARCH, "--backward", "Also score the subject, given the object.")
    ] = False,
    race: Annotated[
        bool, switch(SEARCH, "--race", "Drop weak templates early, which is much faster.")
    ] = False,
    vocab: shared.Vocab = None,
    candidates: shared.Candidates = None,
    only: shared.Only = None,
    limit: shared.Limit = None,
    seed: flags.Seed = 0,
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
    batch_size: shared.BatchSize = None,
    control: shared.Control = None,
) -> None:
    """Pick the best templates, or weigh them together. Questions for a chat model work too.

    Example: `knowwhen prompts select train.csv --prompts mined.jsonl
    --model google-bert/bert-base-cased -o best.jsonl`
    """
    from knowwhen.lab.probing.selection import select_prompts

    settings = shared.arguments(context.params, "method", "top_k", "backward", "race")
    say_beside([output], select_prompts(facts, output, **settings).summary)


@app.command()
def autoprompt(
    context: typer.Context,
    facts: shared.TrainingFacts,
    output: shared.Output,
    model: shared.LocalName,
    triggers: Annotated[
        int | None, option(SEARCH, "Start from so many masks.", "N", "the template's tokens, or 5")
    ] = None,
    steps: Annotated[
        int | None, option(SEARCH, "Each may change one token.", "N", probing.DEFAULT_STEPS)
    ] = None,
    tries: Annotated[
        int | None, option(SEARCH, "Tokens tried in a step.", "N", probing.DEFAULT_TRIES)
    ] = None,
    facts_in_a_step: Annotated[
        int | None, option(SEARCH, "To try them on.", "N", probing.DEFAULT_FACTS_IN_A_STEP)
    ] = None,
    label_tokens: Annotated[
        int | None, option(SEARCH, "For each class of texts.", "N", probing.DEFAULT_LABEL_TOKENS)
    ] = None,
    relations: shared.Relations = None,
    template: shared.Template = None,
    vocab: shared.Vocab = None,
    candidates: shared.Candidates = None,
    only: shared.Only = None,
    limit: shared.Limit = None,
    seed: flags.Seed = 0,
    device: flags.Device = None,
    batch_size: shared.BatchSize = None,
    control: shared.Control = None,
) -> None:
    """Search a masked model's vocabulary for trigger tokens. Rows of `text` and `label` work too.

    Example: `knowwhen prompts autoprompt train.csv --model google-bert/bert-base-cased
    -o triggers.jsonl`
    """
    from knowwhen.lab.probing import gradients

    own = ("triggers", "steps", "tries", "facts_in_a_step", "label_tokens")
    found = gradients.autoprompt(facts, output, **shared.arguments(context.params, *own))
    say_beside([output], found.summary)


@app.command()
def tune(
    context: typer.Context,
    facts: shared.TrainingFacts,
    output: shared.Output,
    model: shared.LocalName,
    vectors: Annotated[
        int | None,
        option(SEARCH, "How many to train.", "N", "the template's tokens; 10 for a prefix"),
    ] = None,
    epochs: Annotated[int | None, option(SEARCH, "Passes.", "N", "10; 5 for a prefix")] = None,
    learning_rate: Annotated[
        float | None, option(SEARCH, "At its peak.", "RATE", "0.003; 0.001 for a prefix")
    ] = None,
    relations: shared.Relations = None,
    template: shared.Template = None,
    vocab: shared.Vocab = None,
    candidates: shared.Candidates = None,
    only: shared.Only = None,
    limit: shared.Limit = None,
    seed: flags.Seed = 0,
    no_chat: flags.NoChat = False,
    device: flags.Device = None,
    batch_size: shared.BatchSize = None,
    control: shared.Control = None,
) -> None:
    """Train continuous prompts: input vectors for a masked model, or a prefix for a generator.

    Example: `knowwhen prompts tune train.csv --relations relations.csv
    --model google-bert/bert-base-cased -o tuned.jsonl`
    """
    from knowwhen.lab.probing.gradients import tune_prompts

    settings = shared.arguments(context.params, "vectors", "epochs", "learning_rate")
    say_beside([output], tune_prompts(facts, output, **settings).summary)
