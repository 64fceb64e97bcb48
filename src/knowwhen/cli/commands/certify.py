"""`knowwhen certify`."""

from pathlib import Path
from typing import Annotated

import typer

from knowwhen.cli.flags.common import (
    CalibratorFolder,
    DeltaFlag,
    MovedEncoderFlag,
    RecordsFile,
    SeedFlag,
)
from knowwhen.cli.flags.labelling import LabellingFlags
from knowwhen.cli.output import say
from knowwhen.errors import InputError
from knowwhen.fitting import DEFAULT_BUDGET, DEFAULT_DELTA
from knowwhen.storage.files import check_distinct, check_writable


def certify(
    *,
    folder: CalibratorFolder,
    file: RecordsFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to save it in.")],
    max_risk: Annotated[
        float, typer.Option(metavar="R", help="The share of given answers that may be wrong.")
    ],
    budget: Annotated[
        int, typer.Option(metavar="N", help="The most labels to ask for, over all sittings.")
    ] = DEFAULT_BUDGET,
    delta: DeltaFlag = DEFAULT_DELTA,
    seed: SeedFlag = 0,
    encoder: MovedEncoderFlag = None,
    asking: LabellingFlags,
) -> None:
    """Ask you about a few answers, and give a calibrator a guarantee. Run it again to go on.

    Example: `knowwhen certify ranker answers.jsonl --max-risk 0.2 --budget 100 -o calibrator`
    """
    from knowwhen.calibrator.calibrator import load
    from knowwhen.fitting.certify_queue import CertifyQueue
    from knowwhen.fitting.few_labels import check_settings
    from knowwhen.labelling.session import Session

    check_settings(max_risk, delta, budget, seed)
    if str(file) == "-":
        raise InputError("`certify` takes its verdicts from the terminal. Name a file, and not -.")
    check_writable(output, folder=True)
    # Beside the folder and not in it, so that a calibrator can be shipped without users' text.
    named = output if output.name not in ("", "..") else output.resolve()
    labels_file = named.with_name(f"{named.name}-labels.jsonl")
    check_distinct([file], [labels_file])
    queue = CertifyQueue(
        load(folder, encoder=encoder),
        file,
        labels_file,
        max_risk=max_risk,
        delta=delta,
        budget=budget,
        seed=seed,
    )
    asking.ask(Session(queue.store, queue))
    answers = queue.answers()
    if not queue.test.progress(answers).used:
        say("\nNo answer was labelled, so nothing was saved. The same command starts again.")
        return
    calibrator = queue.test.result(answers)
    calibrator.save(output)
    say(f"\n{calibrator.summary()}\n\nSaved the calibrator in {output}")
    if answers:
        queue.write_labelled_rows()
        say(f"Wrote the rows that you labelled to {labels_file}")
