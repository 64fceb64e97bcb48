"""The whole of `knowwhen choose`: check everything that can fail, then fit, choose and save."""

import math
from pathlib import Path
from typing import Any

from knowwhen.errors import check_range, setting
from knowwhen.lab.choosing import calibration
from knowwhen.lab.choosing.chooser import Chooser
from knowwhen.lab.choosing.files import QuestionFile
from knowwhen.records.writing import write_rows
from knowwhen.terminal.wrapping import wrap


def run(
    chooser: Chooser,
    questions: Path,
    output: Path,
    *,
    calibrate_on: Path | None,
    train_on: Path | None,
    method: str,
    tuning: dict[str, Any] | None,
    limit: int | None,
    seed: int,
    folder: Path | None,
) -> str:
    """Run the command, and return a summary. `tuning` has the arguments of `Chooser.fine_tune`."""
    calibration.check_settings(method, seed)
    check_range(setting("limit"), limit, 1, math.inf)
    asked = QuestionFile.read(questions, chooser._recipe, limit)
    held_out = QuestionFile.read(calibrate_on, chooser._recipe) if calibrate_on else None
    train = QuestionFile.read(train_on, chooser._recipe) if train_on else None
    held_out = held_out and held_out.with_references()
    if tuning is not None and train is None and held_out:
        train, held_out = held_out.split(seed)
    train = train and train.with_references()
    if held_out:
        held_out = held_out.without(train.hashes if train else [])
        calibration.check_enough(held_out, method)
    if train and held_out:
        chooser._check(held_out)
    if train or held_out:
        chooser._check(asked)
    if tuning is not None and train:
        chooser.fine_tune(train, seed=seed, **tuning)
    if held_out:
        chooser.calibrate(held_out, method=method, seed=seed)
    chosen = chooser.choose(asked)
    if folder:  # Only now, so that an interrupted run leaves an earlier chooser with its output.
        chooser.save(folder)
    write_rows(output, chosen.rows)
    lines = [*chosen.summary.splitlines(), f"Wrote {output}"]
    if folder:
        lines.append(f"Saved the chooser. For new questions, pass --model {folder}")
    return "\n".join(map(wrap, lines))
