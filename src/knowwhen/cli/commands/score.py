"""`knowwhen score`."""

from typing import Annotated

import typer

from knowwhen.cli.flags.common import CalibratorFolder, MovedEncoderFlag, RecordsFile, RecordsOutput
from knowwhen.cli.flags.declaring import option
from knowwhen.cli.output import say_beside
from knowwhen.errors import InputError, check_extra, look_up
from knowwhen.storage.files import check_distinct

EXPLAIN_HELP = "Add what moved each score, and the sentence that the passages support least."
PANEL = "On several cores or machines"


def score(
    folder: CalibratorFolder,
    file: RecordsFile,
    output: RecordsOutput,
    explain: Annotated[bool, typer.Option("--explain", help=EXPLAIN_HELP)] = False,
    encoder: MovedEncoderFlag = None,
    engine: Annotated[str, option(PANEL, "`local` or `ray`.", "NAME", "local")] = "local",
    address: Annotated[
        str | None,
        option(PANEL, "A Ray cluster to join, or `auto`. Else one is started.", "HOST:PORT"),
    ] = None,
    workers: Annotated[int | None, option(PANEL, "Ray's workers.", "N", "one for each CPU")] = None,
) -> None:
    """Give each answer its probability of being right.

    Example: `knowwhen score calibrator new.jsonl -o scored.jsonl`
    """
    from knowwhen.calibrator.calibrator import load, manifest_of
    from knowwhen.calibrator.manifest import CALIBRATOR
    from knowwhen.calibrator.verdicts import write_scored
    from knowwhen.models.onnx.runtime import leave_cores_to_the_models
    from knowwhen.records.writing import checked_output
    from knowwhen.storage.folders import stored_paths

    check_distinct(stored_paths(folder, CALIBRATOR), [output])
    checked = checked_output(output, file)
    if look_up("--engine", engine, {"local": False, "ray": True}):
        check_extra("ray", "--engine ray", "ray", "pandas", "pyarrow")
        from knowwhen.ray_scoring import score_on_ray

        summary = score_on_ray(folder, file, checked, explain, encoder, address, workers)
    elif address is not None or workers is not None:
        raise InputError("--address and --workers are for Ray. Add --engine ray.")
    else:
        calibrator = load(folder, encoder=encoder)
        leave_cores_to_the_models()
        rows = calibrator.score_rows(file, explain=explain)
        summary = write_scored(rows, manifest_of(calibrator), checked)
    say_beside([output], f"{summary}\nWrote {output}")
