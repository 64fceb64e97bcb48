"""The subcommands of `knowwhen prompts`, which search for prompts."""

from pathlib import Path
from typing import Annotated

import typer

from knowwhen.cli.flags.declaring import given, option, switch
from knowwhen.cli.flags.model import LOCAL, MODEL, HardwareFlags, ModelName, NoChatFlag
from knowwhen.cli.flags.probing import (
    FACTS_HELP,
    TEMPLATES,
    FactFlags,
    OnlyFlag,
    ProbingHardwareFlags,
    ProbingModelFlags,
    SourceFlag,
)
from knowwhen.cli.flags.translator import BEAMS_HELP, PARAPHRASES, TranslatorFlags
from knowwhen.cli.output import say_beside
from knowwhen.lab import probing

SEARCH = "The search"
KeepFlag = Annotated[
    int | None, option(SEARCH, "Templates for each relation.", "N", probing.DEFAULT_TEMPLATES_KEPT)
]
TrainingFacts = Annotated[Path, typer.Argument(metavar="FACTS", help=f"To train on. {FACTS_HELP}")]
PromptsOutput = Annotated[Path, typer.Option("--output", "-o", help="The prompts file to write.")]
LocalModelName = Annotated[str, option(MODEL, "A Hugging Face name or folder.", "NAME")]
ControlFlag = Annotated[
    str | None, option(LOCAL, "Search with `random-weights` or `random-embeddings`.", "KIND")
]


def mine(
    sentences: Annotated[
        Path, typer.Argument(metavar="SENTENCES", help="Facts that each have a `sentence`.")
    ],
    output: PromptsOutput,
    facts: Annotated[
        Path | None, option(SEARCH, "Look for these in SENTENCES, which is then any text.", "FILE")
    ] = None,
    method: Annotated[
        str | None, option(SEARCH, "`middle-words`, `dependency-path` or `both`.", "NAME", "both")
    ] = None,
    parser: Annotated[
        str | None, option(SEARCH, "A spaCy model or its folder.", "NAME", probing.DEFAULT_PARSER)
    ] = None,
    keep: KeepFlag = None,
    only: OnlyFlag = None,
) -> None:
    """Find templates in sentences that state facts.

    Example: `knowwhen prompts mine articles.txt --facts train.csv -o mined.jsonl`
    """
    from knowwhen.lab.probing.mining import mine_prompts

    settings = given(facts=facts, method=method, parser=parser, keep=keep, only=only)
    say_beside([output], mine_prompts(sentences, output, **settings).summary)


def paraphrase(
    *,
    prompts: Annotated[
        Path, typer.Argument(metavar="TEMPLATES", help="A relations file or a prompts file.")
    ],
    output: PromptsOutput,
    keep: KeepFlag = None,
    only: OnlyFlag = None,
    translation: TranslatorFlags,
    paraphrase_beams: Annotated[
        int, option(PARAPHRASES, BEAMS_HELP, "N", probing.DEFAULT_BEAMS)
    ] = probing.DEFAULT_BEAMS,
    hardware: HardwareFlags,
) -> None:
    """Reword each relation's template by translating it there and back.

    Example: `knowwhen prompts paraphrase relations.csv -o paraphrased.jsonl`
    """
    from knowwhen.lab.probing.paraphrasing import paraphrase_prompts

    route = translation.paraphrasing(paraphrase_beams, hardware)
    settings = given(keep=keep, only=only)
    say_beside([output], paraphrase_prompts(prompts, output, paraphrase=route, **settings).summary)


def select(
    *,
    facts: TrainingFacts,
    output: PromptsOutput,
    model: ModelName,
    prompts: Annotated[
        list[Path], option(TEMPLATES, "Templates to choose among. May be repeated.", "FILE")
    ],
    source: SourceFlag = None,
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
    fact_flags: FactFlags,
    model_flags: ProbingModelFlags,
    control: ControlFlag = None,
) -> None:
    """Pick the best templates, or weigh them together. Questions for a chat model work too.

    Example: `knowwhen prompts select train.csv --prompts mined.jsonl
    --model google-bert/bert-base-cased -o best.jsonl`
    """
    from knowwhen.lab.probing.selection import select_prompts

    settings = given(fact_flags, prompts=prompts, sources=source, control=control)
    settings |= given(method=method, top_k=top_k, backward=backward, race=race)
    found = select_prompts(facts, output, model=model_flags.model(model), **settings)
    say_beside([output], found.summary)


def autoprompt(
    *,
    facts: TrainingFacts,
    output: PromptsOutput,
    model: LocalModelName,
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
    fact_flags: FactFlags,
    hardware: ProbingHardwareFlags,
    control: ControlFlag = None,
) -> None:
    """Search a masked model's vocabulary for trigger tokens. Rows of `text` and `label` work too.

    Example: `knowwhen prompts autoprompt train.csv --model google-bert/bert-base-cased
    -o triggers.jsonl`
    """
    from knowwhen.lab.probing import gradients

    settings = given(fact_flags, control=control, triggers=triggers, steps=steps, tries=tries)
    settings |= given(facts_in_a_step=facts_in_a_step, label_tokens=label_tokens)
    found = gradients.autoprompt(facts, output, model=hardware.local_model(model), **settings)
    say_beside([output], found.summary)


def tune(
    *,
    facts: TrainingFacts,
    output: PromptsOutput,
    model: LocalModelName,
    vectors: Annotated[
        int | None,
        option(SEARCH, "How many to train.", "N", "the template's tokens; 10 for a prefix"),
    ] = None,
    epochs: Annotated[int | None, option(SEARCH, "Passes.", "N", "10; 5 for a prefix")] = None,
    learning_rate: Annotated[
        float | None, option(SEARCH, "At its peak.", "RATE", "0.003; 0.001 for a prefix")
    ] = None,
    fact_flags: FactFlags,
    no_chat: NoChatFlag = False,
    hardware: ProbingHardwareFlags,
    control: ControlFlag = None,
) -> None:
    """Train continuous prompts: input vectors for a masked model, or a prefix for a generator.

    Example: `knowwhen prompts tune train.csv --relations relations.csv
    --model google-bert/bert-base-cased -o tuned.jsonl`
    """
    from knowwhen.lab.probing.gradients import tune_prompts

    settings = given(fact_flags, control=control)
    settings |= given(vectors=vectors, epochs=epochs, learning_rate=learning_rate)
    local_model = hardware.local_model(model, chat=not no_chat)
    say_beside([output], tune_prompts(facts, output, model=local_model, **settings).summary)
