"""`knowwhen fit`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from knowwhen.cli.flags.common import DeltaFlag, RecordsFile
from knowwhen.cli.flags.fitting import FittingFlags
from knowwhen.cli.output import say
from knowwhen.errors import InputError
from knowwhen.fitting import DEFAULT_DELTA
from knowwhen.methods import DEFAULT_METHOD
from knowwhen.storage.files import check_writable

METHOD_HELP = (
    "`stacked`, `apricot`, `apricot-binary`, `stacked-apricot`, or a baseline: `constant`, "
    "`likelihood`, `platt`, `isotonic`, `verbalized`, `agreement`."
)
BY_HELP = (
    "Calibrate and certify each value of this column on its own, such as a topic or `model`. To "
    "keep rows in one fold, see `--group-by`."
)
PARTS_HELP = "Also give each sentence a confidence, learned from `wrong_spans` or `correct`."
TRIMMING_HELP = "Trim answers so that at most this share still holds a wrong sentence."
LOSS_HELP = "Escalate so that accuracy is within this of a stronger model's, by `fallback_correct`."
DOCUMENTS_HELP = "Check answers against this folder of documents, or these records with a `text`."
INDEX_HELP = "Keep the documents' index, which holds their text, here and not with the calibrator."
READER_HELP = "An open language model, whose own likelihood of each answer is evidence."
CASCADE_HELP = "Use `samples` one at a time, only while in doubt, and N on average."


def fit(
    *,
    file: RecordsFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to save it in.")],
    no_labels: Annotated[
        bool,
        typer.Option("--no-labels", help="Read no label, and only rank. `certify` comes next."),
    ] = False,
    max_risk: Annotated[
        float | None,
        typer.Option(metavar="R", help="Abstain so that at most this share of answers is wrong."),
    ] = None,
    parts: Annotated[bool, typer.Option("--parts", help=PARTS_HELP)] = False,
    max_part_risk: Annotated[float | None, typer.Option(metavar="R", help=TRIMMING_HELP)] = None,
    max_loss: Annotated[float | None, typer.Option(metavar="X", help=LOSS_HELP)] = None,
    delta: DeltaFlag = DEFAULT_DELTA,
    only_if_certified: Annotated[
        bool,
        typer.Option(
            "--only-if-certified", help="Without a threshold, save nothing and exit with 1."
        ),
    ] = False,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help=BY_HELP)] = None,
    cascade: Annotated[float | None, typer.Option(metavar="N", help=CASCADE_HELP)] = None,
    documents: Annotated[Path | None, typer.Option(metavar="PATH", help=DOCUMENTS_HELP)] = None,
    index: Annotated[Path | None, typer.Option(metavar="DIR", help=INDEX_HELP)] = None,
    reader: Annotated[str | None, typer.Option(metavar="MODEL", help=READER_HELP)] = None,
    reader_url: Annotated[
        str | None, typer.Option(metavar="URL", help="A server that runs the reader, as vLLM does.")
    ] = None,
    method: Annotated[str, typer.Option(metavar="NAME", help=METHOD_HELP)] = DEFAULT_METHOD,
    fitting_flags: FittingFlags,
    trust_features: Annotated[
        bool,
        typer.Option(
            "--trust-features", help="Certify even if a `--feature` gives the label away."
        ),
    ] = False,
    start_from: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Begin from what an earlier calibrator learned."),
    ] = None,
    learning_curve: Annotated[
        bool, typer.Option("--learning-curve", help="Show what more labels would buy.")
    ] = False,
    seed: Annotated[
        int, typer.Option(metavar="N", help="The same seed gives the same calibrator.")
    ] = 0,
) -> None:
    """Train a calibrator on a log of answers, with whichever signals they have.

    Example: `knowwhen fit graded.jsonl -o calibrator --max-risk 0.1`
    """
    if only_if_certified and max_risk is None and max_part_risk is None and max_loss is None:
        raise InputError("--only-if-certified has nothing to certify. Add --max-risk.")
    check_writable(output, folder=True)
    from knowwhen.calibrator.documents import no_index_left_over
    from knowwhen.fitting import fit as fitting
    from knowwhen.storage import checkpoints

    with checkpoints.kept_beside(output) as checkpoint_folder, no_index_left_over(output):
        calibrator = fitting.fit(
            file,
            labels=not no_labels,
            method=method,
            max_risk=max_risk,
            parts=parts,
            max_part_risk=max_part_risk,
            max_loss=max_loss,
            delta=delta,
            by=by,
            cascade=cascade,
            documents=documents,
            index=index or (output if documents else None),
            reader=reader,
            reader_url=reader_url,
            start_from=start_from,
            learning_curve=learning_curve,
            trust_features=trust_features,
            seed=seed,
            **fitting_flags.arguments(checkpoint_folder),
        )
        asked_for = calibrator.guarantee, calibrator.part_guarantee, calibrator.loss_guarantee
        is_certified = all(each is None or each.is_certified for each in asked_for)
        if is_saved := is_certified or not only_if_certified:
            calibrator.save(output)
    say(calibrator.summary())
    if not is_saved:
        say(f"\nNothing was saved, so {output} is as it was.")
        raise typer.Exit(1)
    say(f"\nSaved the calibrator in {output}")
    if documents:
        holder = f"It needs the index in {index}, which" if index else "That folder"
        say(f"{holder} holds the text of your documents.")
    if no_labels:
        paths = shlex.join([str(output), str(file)])
        say(f"Next: knowwhen certify {paths} --max-risk 0.2 -o {shlex.quote(str(output))}")
