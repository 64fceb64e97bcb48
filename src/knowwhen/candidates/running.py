"""The whole of `knowwhen choose`: check everything that can fail, then fit, save and choose."""

from pathlib import Path
from typing import Any

from knowwhen.candidates.chooser import FEWEST_QUESTIONS, Chooser
from knowwhen.candidates.files import QuestionFile
from knowwhen.errors import check_range, look_up
from knowwhen.records.writing import write_rows
from knowwhen.text.wrapping import wrap


def run(
    chooser: Chooser,
    questions: Path,
    output: Path,
    *,
    calibrate_on: Path | None,
    train_on: Path | None,
    method: str,
    tuning: dict[str, Any] | None,
    seed: int,
    folder: Path | None,
) -> str:
    """Return a summary. `tuning` holds the arguments of `Chooser.fine_tune`."""
    fewest = look_up("method", method, FEWEST_QUESTIONS)
    check_range("--seed", seed, 0, 2**32 - 1)
    asked, held_out, train = (
        None if path is None else QuestionFile.read(path, chooser._recipe)
        for path in (questions, calibrate_on, train_on)
    )
    held_out = held_out and held_out.with_references()
    if tuning is not None and train is None and held_out:
        train, held_out = held_out.split(seed)
    train = train and train.with_references()
    if held_out:
        held_out = held_out.without(train.hashes if train else [])
        held_out.check_enough(fewest, method)
    for later in (held_out if train else None, asked if train or held_out else None):
        if later:
            chooser._check(later)
    if tuning is not None and train:
        chooser.fine_tune(train, seed=seed, **tuning)
    if held_out:
        chooser.calibrate(held_out, method=method, seed=seed)
    if folder:
        chooser.save(folder)
    chosen = chooser.choose(asked or questions)
    write_rows(output, chosen.rows)
    lines = [*chosen.summary.splitlines(), f"Wrote {output}"]
    if folder:
        lines.append(f"Saved the chooser. For new questions, pass --model {folder}")
    return "\n".join(map(wrap, lines))
