"""`knowwhen choose`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from knowwhen.cli.flags.common import LimitFlag, RecordsOutput, SeedFlag
from knowwhen.cli.flags.declaring import first_flag, given, option, require, switch
from knowwhen.cli.flags.model import MODEL, HardwareFlags, NoChatFlag
from knowwhen.cli.flags.translator import BEAMS_HELP, PARAPHRASES, TranslatorFlags
from knowwhen.cli.output import say_beside
from knowwhen.errors import InputError
from knowwhen.lab.choosing import DEFAULT_KEPT, DEFAULT_METHOD
from knowwhen.models import DEFAULT_PARAPHRASE_BEAMS
from knowwhen.storage.files import check_distinct, check_writable, is_file, is_stream
from knowwhen.terminal.wrapping import wrap

if TYPE_CHECKING:
    from knowwhen.lab.choosing.chooser import Chooser

ASKING, FITTING = "Candidates and prompts", "Calibrating and fine-tuning"
KEEP_HELP = "Spans or answers to keep."


@dataclass(kw_only=True)
class CandidateFlags:
    """Where the candidate answers come from, and how the model is asked about them."""

    template: Annotated[
        str | None,
        option(ASKING, "Your own prompt, with places such as `{question}`.", "FILE|TEXT"),
    ] = None
    labels: Annotated[
        str | None,
        option(ASKING, "Classes for every row, as in `positive=great,negative=awful`.", "A,B"),
    ] = None
    keep: Annotated[int | None, option(ASKING, KEEP_HELP, "N", DEFAULT_KEPT)] = None
    orders: Annotated[
        int | None, option(ASKING, "Average over this many rotations of the options.", "N", 1)
    ] = None
    corpus: Annotated[
        Path | None,
        option(ASKING, "Passages, of which the best is added to each question.", "FILE"),
    ] = None
    grader: Annotated[
        str | None, option(ASKING, "What judges spans and answers.", "NAME", "auto")
    ] = None


@dataclass(kw_only=True)
class ParaphraseFlags:
    """Whether and how the candidates are reworded."""

    paraphrase: Annotated[
        bool, switch(PARAPHRASES, "--paraphrase", "Add up each candidate's round trips.")
    ] = False
    translation: TranslatorFlags
    paraphrase_beams: Annotated[
        int | None, option(PARAPHRASES, BEAMS_HELP, "N", DEFAULT_PARAPHRASE_BEAMS)
    ] = None


def choose(
    questions: Annotated[
        Path, typer.Argument(metavar="QUESTIONS", help="Records, with or without `choices`.")
    ],
    output: RecordsOutput,
    model: Annotated[
        str, option(MODEL, "A Hugging Face name or folder, or a saved chooser.", "NAME")
    ],
    *,
    no_chat: NoChatFlag = False,
    hardware: HardwareFlags,
    candidates: CandidateFlags,
    limit: LimitFlag = None,
    seed: SeedFlag = 0,
    calibrate_on: Annotated[
        Path | None, option(FITTING, "Other questions, with `references`.", "FILE")
    ] = None,
    method: Annotated[
        str | None, option(FITTING, "`temperature` or `tree`.", "NAME", DEFAULT_METHOD)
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
    paraphrases: ParaphraseFlags,
) -> None:
    """Have an open model pick among candidate answers, with honest probabilities.

    Example: `knowwhen choose q.jsonl --model google/flan-t5-base --calibrate-on c.jsonl -o a.jsonl`
    """
    from knowwhen.lab.choosing.chooser import fit_and_choose
    from knowwhen.records.writing import check_format, write_rows
    from knowwhen.storage import checkpoints

    tuning = given(lora=lora, steps=steps, learning_rate=learning_rate)
    is_fitted = bool(calibrate_on or train_on)
    require("--fine-tune", bool(fine_tune), given(train_on=train_on) | tuning)
    require("--calibrate-on", bool(calibrate_on), given(method=method))
    require("--calibrate-on or --train-on", is_fitted, given(fine_tune=fine_tune))
    if save is None and is_fitted and not is_stream(output):
        save = output.with_name(f"{output.name}.chooser")
    inputs = (questions, calibrate_on, train_on, candidates.corpus, candidates.template)
    check_distinct(map(Path, filter(is_file, inputs)), filter(None, (output, save)))
    check_format(output)
    check_writable(output)
    if save:
        check_writable(save, folder=True)

    with checkpoints.kept_beside(None if is_stream(output) else output) as checkpoint_folder:
        chooser = _chooser(model, no_chat, hardware, candidates, paraphrases, checkpoint_folder)
        chosen = fit_and_choose(
            chooser,
            questions,
            calibrate_on=calibrate_on,
            train_on=train_on,
            method=method or DEFAULT_METHOD,
            tuning={"loss": fine_tune, **tuning} if fine_tune else {},
            limit=limit,
            seed=seed,
        )
        lines = [*chosen.summary.splitlines(), f"Wrote {output}"]
        if save:  # Only now, so that an interrupted run leaves an earlier chooser with its output.
            chooser.save(save)
            lines.append(f"Saved the chooser. For new questions, pass --model {save}")
        write_rows(output, chosen.rows)
    say_beside([output], "\n".join(map(wrap, lines)))


def _chooser(
    model: str,
    no_chat: bool,
    hardware: HardwareFlags,
    candidates: CandidateFlags,
    paraphrases: ParaphraseFlags,
    checkpoints: Path | None,
) -> "Chooser":
    """Open the saved chooser that `model` names, or else make a new one from the flags."""
    from knowwhen.lab.choosing.chooser import Chooser
    from knowwhen.lab.choosing.fitted import CHOOSER

    settings, translation = given(candidates), paraphrases.translation
    if (Path(model) / CHOOSER.file).is_file():
        fixed = settings | given(no_chat=no_chat, paraphrases=paraphrases)
        url = fixed.pop("translator_url", None)  # An address may change after saving.
        if fixed:
            raise InputError(
                f"{model} was saved with its own {first_flag(fixed)}. Leave the flag out, or start "
                "from its model."
            )
        return Chooser.load(model, **given(hardware), translator_url=url, checkpoints=checkpoints)
    require("--paraphrase", paraphrases.paraphrase, given(paraphrases))
    if candidates.labels is not None:
        settings["labels"] = _parse_labels(candidates.labels)
    if paraphrases.paraphrase:
        settings["paraphrase"] = translation.paraphrasing(paraphrases.paraphrase_beams, hardware)
    local_model = hardware.local_model(model, chat=not no_chat)
    return Chooser(local_model, **settings, checkpoints=checkpoints)


def _parse_labels(text: str) -> dict[str, list[str]]:
    """Read `positive=great|good,negative` as each class's words. A bare class is its own word."""
    classes: dict[str, list[str]] = {}
    for entry in text.split(","):
        name, _, words = entry.partition("=")
        classes.setdefault(name.strip(), []).extend((words or name).split("|"))
    return classes
