from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from knowwhen import models
from knowwhen.cli import model_options as flags
from knowwhen.cli import translator_options as translating
from knowwhen.cli.options import RecordsOutput, given, option, switch
from knowwhen.cli.output import say_beside
from knowwhen.errors import InputError, flag_name
from knowwhen.lab import choosing as defaults
from knowwhen.storage.files import check_distinct, check_writable, is_file, is_stream

if TYPE_CHECKING:
    from knowwhen.lab.choosing.chooser import Chooser

ASKING, FITTING = "Candidates and prompts", "Calibrating and fine-tuning"
OF_PARAPHRASES = ("translator", "translator_url", "languages", "paraphrase_beams")
OF_TUNING = ("train_on", "lora", "steps", "learning_rate")
SAVED = ("template", "labels", "keep", "orders", "corpus", "grader", "no_chat", "paraphrase")


def choose(
    context: typer.Context,
    questions: Annotated[
        Path, typer.Argument(metavar="QUESTIONS", help="Records, with or without `choices`.")
    ],
    output: RecordsOutput,
    model: Annotated[
        str, option(flags.MODEL, "A Hugging Face name or folder, or a saved chooser.", "NAME")
    ],
    limit: flags.Limit = None,
    seed: flags.Seed = 0,
    no_chat: flags.NoChat = False,
    device: flags.Device = None,
    batch_size: flags.BatchSize = None,
    template: Annotated[
        str | None,
        option(ASKING, "Your own prompt, with places such as `{question}`.", "FILE|TEXT"),
    ] = None,
    labels: Annotated[
        str | None,
        option(ASKING, "Classes for every row, as in `positive=great,negative=awful`.", "A,B"),
    ] = None,
    keep: Annotated[
        int | None, option(ASKING, "Spans or answers to keep.", "N", defaults.DEFAULT_KEPT)
    ] = None,
    orders: Annotated[
        int | None, option(ASKING, "Average over this many rotations of the options.", "N", 1)
    ] = None,
    corpus: Annotated[
        Path | None,
        option(ASKING, "Passages, of which the best is added to each question.", "FILE"),
    ] = None,
    grader: Annotated[
        str | None, option(ASKING, "What judges spans and answers.", "NAME", "auto")
    ] = None,
    calibrate_on: Annotated[
        Path | None, option(FITTING, "Other questions, with `references`.", "FILE")
    ] = None,
    method: Annotated[
        str | None, option(FITTING, "`temperature` or `tree`.", "NAME", defaults.DEFAULT_METHOD)
    ] = None,
    fine_tune: Annotated[
        str | None, option(FITTING, "First train with the `margin` or `softmax` loss.", "LOSS")
    ] = None,
    train_on: Annotated[
        Path | None, option(FITTING, "Questions to train on.", "FILE", "3/4 of --calibrate-on")
    ] = None,
    lora: Annotated[
        bool, switch(FITTING, "--lora", "Train small adapters, not all weights.")
    ] = False,
    steps: Annotated[
        int | None, option(FITTING, "Of eight questions each.", "N", "one pass")
    ] = None,
    learning_rate: Annotated[
        float | None, option(FITTING, "At its peak.", "RATE", "0.0001, or 0.0005 with --lora")
    ] = None,
    save: Annotated[
        Path | None, option(FITTING, "Where to keep what is fitted.", "DIR", "OUTPUT.chooser")
    ] = None,
    paraphrase: Annotated[
        bool, switch(translating.PANEL, "--paraphrase", "Add up each candidate's round trips.")
    ] = False,
    translator: translating.Translator = None,
    translator_url: translating.TranslatorUrl = None,
    languages: translating.Languages = None,
    paraphrase_beams: Annotated[
        int | None,
        option(translating.PANEL, translating.BEAMS_HELP, "N", models.DEFAULT_PARAPHRASE_BEAMS),
    ] = None,
) -> None:
    """Have an open model pick among candidate answers, with honest probabilities.

    Example: `knowwhen choose q.jsonl --model google/flan-t5-base --calibrate-on c.jsonl -o a.jsonl`
    """
    from knowwhen.lab.choosing.running import run
    from knowwhen.records.writing import check_format
    from knowwhen.storage import checkpoints

    present = context.params
    _needs(given(present, OF_TUNING), fine_tune, "--fine-tune")
    _needs(given(present, ("method",)), calibrate_on, "--calibrate-on")
    _needs(given(present, ("fine_tune",)), calibrate_on or train_on, "--calibrate-on or --train-on")
    if save is None and (calibrate_on or train_on) and not is_stream(output):
        save = output.with_name(f"{output.name}.chooser")
    inputs = (questions, calibrate_on, train_on, corpus, template)
    check_distinct((Path(own) for own in inputs if is_file(own)), filter(None, (output, save)))
    check_format(output)
    check_writable(output)
    if save:
        check_writable(save, folder=True)

    kept = None if is_stream(output) else checkpoints.beside(output)
    summary = run(
        _chooser(present, kept),
        questions,
        output,
        calibrate_on=calibrate_on,
        train_on=train_on,
        method=method or defaults.DEFAULT_METHOD,
        tuning={"loss": fine_tune, **given(present, OF_TUNING[1:])} if fine_tune else None,
        limit=limit,
        seed=seed,
        folder=save,
    )
    if kept:
        checkpoints.clear(kept)
    say_beside([output], summary)


def _needs(present: dict[str, Any], other: object, name: str) -> None:
    if present and not other:
        raise InputError(f"{flag_name(next(iter(present)))} does nothing without {name}. Add that.")


def _chooser(present: dict[str, Any], kept: Path | None) -> "Chooser":
    from knowwhen.lab.choosing.chooser import Chooser
    from knowwhen.lab.choosing.fitted import CHOOSER
    from knowwhen.models.specs import LocalModel

    model, url = present["model"], present["translator_url"]
    machine = given(present, ("device", "batch_size"))
    if (Path(model) / CHOOSER.file).is_file():
        if fixed := given(present, (*SAVED, "translator", "languages", "paraphrase_beams")):
            raise InputError(
                f"{model} was saved with its own {flag_name(next(iter(fixed)))}. Leave the "
                "flag out, or start from its model."
            )
        return Chooser.load(model, **machine, translator_url=url, checkpoints=kept)
    _needs(given(present, OF_PARAPHRASES), present["paraphrase"], "--paraphrase")
    settings = given(present, ("template", "keep", "orders", "corpus", "grader"))
    if present["labels"] is not None:
        classes = settings["labels"] = {}
        for name, _, words in (own.partition("=") for own in present["labels"].split(",")):
            classes.setdefault(name.strip(), []).extend((words or name).split("|"))
    if present["paraphrase"]:
        settings["paraphrase"] = translating.paraphrasing_from(present)
    return Chooser(
        LocalModel(model, **machine, chat=not present["no_chat"]), **settings, checkpoints=kept
    )
