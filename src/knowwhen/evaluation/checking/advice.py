"""What to run next on a file, as commands to paste."""

import re
import shlex
from pathlib import Path

from knowwhen.evaluation.checking.findings import FileCheck
from knowwhen.fitting import DEFAULT_BUDGET
from knowwhen.fitting.reading import FEWEST_OF_EACH_OUTCOME, FEWEST_ROWS
from knowwhen.methods.directions import SMALLEST_SHARE_WITH_EVIDENCE, STRONG_EVIDENCE
from knowwhen.records.columns import map_flag
from knowwhen.records.formats.text import STANDARD_INPUT
from knowwhen.records.listing import is_several
from knowwhen.records.names import key_of

ROWS_FOR_A_GUARANTEE = 500
MAY_HOLD_GRADES = re.compile(
    "score|rating|grade|label|verdict|result|accura|correct|success|feedback|thumb"
)
NEED = f"Fitting takes {FEWEST_ROWS} labels of both kinds, and a few hundred work much better."

Advice = tuple[str, list[str]]  # A few sentences, and the commands that they introduce.


def next_steps(found: FileCheck, file: str, flags: str) -> Advice:
    """Advise on a file. `flags` are those that it is read with, which the commands need too."""
    source = f"{shlex.quote(file)} {flags}".strip()
    answers, graded = _unused("answers.jsonl"), _unused("graded.jsonl")
    report = f"knowwhen report {source} -o {_unused('report.html')}"
    fit = f"knowwhen fit {source} -o {_unused('calibrator')}"
    labelled = found.right + found.wrong

    if "answer" not in found.fields:
        advice = "It has no answers. If a column holds them, give --map answer=COLUMN. Otherwise:"
        return advice, [f"knowwhen generate {source} --model NAME -o {answers}"]
    if found.with_references:
        return "Grade the answers by their references:", [f"knowwhen grade {source} -o {graded}"]
    if labelled and "confidence" in found.fields:
        return "It has confidences and labels, so see how well they agree:", [report]
    if labelled >= FEWEST_ROWS and min(found.right, found.wrong) >= FEWEST_OF_EACH_OUTCOME:
        if labelled >= ROWS_FOR_A_GUARANTEE:
            return "That is enough to fit, and to try a guarantee:", [f"{fit} --max-risk 0.1"]
        return "That is enough to fit, though more labels would help:", [fit]
    if labelled == found.rows:
        return f"{NEED} Add rows. Until then, see where it fails:", [report]

    hint = _hint_of_grades(found)
    if file == STANDARD_INPUT:
        advice = f"{hint}To get labels, save the rows in a file, and check that:"
        return advice, [f"knowwhen convert {source} -o {answers}"]
    if found.rows - labelled >= FEWEST_ROWS:
        advice, commands = _day_one(found, source)
        return hint + advice, commands
    advice = f"{hint}{NEED} Let a model judge with `grade --grader judge`, or judge yourself:"
    output = f" -o {graded}" if is_several(file) else ""
    return advice, [f"knowwhen label {source}{output}"]


def _day_one(found: FileCheck, source: str) -> Advice:
    """Lead from a log with no labels to a proxy that abstains under a guarantee."""
    commands, steps = [], "Rank the answers without labels"
    most_with_evidence = max(found.signals.get(signal, 0) for signal in STRONG_EVIDENCE)
    if most_with_evidence < SMALLEST_SHARE_WITH_EVIDENCE * found.rows:
        model = shlex.quote(found.models[0]) if len(found.models) == 1 else "NAME"
        sampled = _unused("sampled.jsonl")
        commands.append(
            f"knowwhen generate {source} --keep-answers --samples 5 --model {model} -o {sampled}"
        )
        source, steps = sampled, "Draw samples (--dry-run counts the calls), rank the answers"
    ranker, calibrator = _unused("ranker"), _unused("calibrator")
    commands += [
        f"knowwhen fit {source} --no-labels -o {ranker}",
        f"knowwhen certify {ranker} {source} --max-risk 0.2 -o {calibrator} --web",
        f"knowwhen serve {calibrator} --upstream URL --policy abstain",
    ]
    advice = (
        f"About {DEFAULT_BUDGET} labels are enough for a guarantee. {steps}, judge a few on a "
        "local page, and put a proxy before your model's URL:"
    )
    return advice, commands


def _hint_of_grades(found: FileCheck) -> str:
    """Point to a column that may hold the labels which the file seems to lack."""
    columns = (name for name in found.other_columns if MAY_HOLD_GRADES.search(key_of(name)))
    if found.right or found.wrong or not (column := next(columns, None)):
        return ""
    flag = map_flag("correct", column)
    return f"If {column!r} holds grades, give {flag}, for a score with --label-threshold. "


def _unused(name: str) -> str:
    """Return the name, with a number added if needed, so that a command replaces no file."""
    path, number = Path(name), 1
    while path.exists():
        number += 1
        path = path.with_stem(f"{Path(name).stem}-{number}")
    return str(path)
