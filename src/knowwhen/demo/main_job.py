"""The whole main job, run on the bundled answers: with their labels, or with only a hundred."""

import shlex
from collections.abc import Callable
from importlib.resources import as_file, files
from pathlib import Path

from knowwhen.calibrator.calibrator import manifest_of
from knowwhen.calibrator.verdicts import write_scored
from knowwhen.errors import warn
from knowwhen.evaluation.evaluating import evaluate
from knowwhen.fitting import DEFAULT_BUDGET
from knowwhen.fitting.few_labels import certify
from knowwhen.fitting.fit import fit
from knowwhen.grading.labels import grade
from knowwhen.models.onnx import DEFAULT_ENCODER, NO_ENCODER
from knowwhen.models.onnx.small_model import EncoderUnavailableError, find_encoder
from knowwhen.records.record import LABEL_FIELDS, Row
from knowwhen.records.writing import checked_output, write_rows
from knowwhen.report.reporting import analyse
from knowwhen.storage.files import check_writable

MAX_RISK = 0.2
TRAINING_SHARE = 0.7


def graded_answers() -> list[Row]:
    """Return the bundled answers, graded. They are stored in random order."""
    with as_file(files("knowwhen.demo") / "answers.jsonl.gz") as path:
        return grade(path)


def run_demo(folder: Path, encoder: str, say: Callable[[str], None], *, labels: bool) -> None:
    """Grade, fit, score, evaluate and report, showing the command for each step."""
    check_writable(folder, folder=True)
    encoder = _available_encoder(encoder)
    train, new, scored = (folder / f"{name}.jsonl" for name in ("train", "new", "scored"))
    saved, page = folder / "calibrator", folder / "report.html"

    def show_command(*command: object) -> None:
        say(f"\n$ knowwhen {shlex.join(map(str, command))}\n")

    rows = graded_answers()
    cut = round(TRAINING_SHARE * len(rows))
    hidden = () if labels else (*LABEL_FIELDS, "grader")
    write_rows(
        train, ({k: cell for k, cell in row.items() if k not in hidden} for row in rows[:cut])
    )
    write_rows(new, rows[cut:])
    say(f"Graded {len(rows):,} real answers of {rows[0]['model']}.")
    say(f"{cut:,} of them are the log to learn from, and {len(rows) - cut:,} play the new answers.")

    flags = [] if encoder == DEFAULT_ENCODER else ["--encoder", encoder]
    if labels:
        show_command("fit", train, "-o", saved, "--max-risk", MAX_RISK, *flags)
        calibrator = fit(train, max_risk=MAX_RISK, encoder=encoder)
    else:
        say("The log's labels are removed.")
        show_command("fit", train, "-o", saved, "--no-labels")
        ranker, truth = fit(train, labels=False), {row["id"]: row["correct"] for row in rows}
        say(ranker.summary())
        show_command("certify", saved, train, "--max-risk", MAX_RISK, "-o", saved)
        say(f"This would ask you about {DEFAULT_BUDGET} answers. The references reply for you.\n")
        calibrator = certify(ranker, train, max_risk=MAX_RISK, ask=lambda row: truth[row["id"]])
    calibrator.save(saved)
    say(calibrator.summary())

    show_command("score", saved, new, "-o", scored)
    say(write_scored(calibrator.score_rows(new), manifest_of(calibrator), checked_output(scored)))

    show_command("evaluate", scored)
    say(evaluate(scored).summary())

    show_command("report", scored, "-o", page, *flags)
    report = analyse(scored, encoder=encoder)
    report.save(page)
    say(f"{report.summary()}\n\nOpen the report: {page.resolve()}")


def _available_encoder(encoder: str) -> str:
    """Return the encoder to use: none at all, if the default one cannot be downloaded."""
    if encoder == DEFAULT_ENCODER:
        try:
            find_encoder(encoder)
        except EncoderUnavailableError:
            warn(f"{encoder} could not be downloaded, so the demo runs with no encoder.")
            return NO_ENCODER
    return encoder
