"""Small tools that several test files share."""

import json
import os
import subprocess
import sys
import warnings
from contextlib import contextmanager

import numpy as np
import pytest
from typer.testing import CliRunner

from knowwhen import KnowwhenWarning, analyse
from knowwhen.cli.application import app
from knowwhen.records.record import Record


def needs_from_conda(path):
    """Return a file that `make test` gets from conda. Without it, skip, or in CI fail."""
    if not path.exists():
        stop = pytest.fail if os.environ.get("KNOWWHEN_SKIP_NOTHING") else pytest.skip
        stop(f"{path.name} is missing. Install micromamba, mamba or conda, and run `make test`.")
    return path


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def analysed(data, **options):
    return analyse(data, **{"encoder": None, **options})


def values(figures):
    return {name: estimate.value for name, estimate in figures.items()}


def record(**fields):
    return Record.from_row({"question": "Which one?", **fields})


def without(rows, *fields):
    return [{name: value for name, value in row.items() if name not in fields} for row in rows]


def confidences(calibrator, rows):
    return np.array([row["confidence"] for row in calibrator.score_rows(rows)])


def labels(rows):
    return np.array([row["correct"] for row in rows])


def noise_rows(size, seed, accuracy=0.5):
    """Rows whose text says nothing about their label."""
    rng = np.random.default_rng(seed)

    def text(length):
        return " ".join("".join(rng.choice(list("abcdefgh"), 4)) for _ in range(length))

    return [
        {"question": f"{text(5)}?", "answer": text(2), "correct": bool(rng.random() < accuracy)}
        for _ in range(size)
    ]


def questions(size):
    return [{"id": f"q{number}", "question": f"What is item {number}?"} for number in range(size)]


@contextmanager
def warned():
    """Collect the messages of knowwhen's warnings, so that a test can count them."""
    messages = []
    with warnings.catch_warnings():
        warnings.simplefilter("always", KnowwhenWarning)
        warnings.showwarning = lambda message, kind, *_: (
            kind is KnowwhenWarning and messages.append(str(message))
        )
        yield messages


def command(*arguments):
    return [sys.executable, "-m", "knowwhen", *map(str, arguments)]


def invoke(*arguments):
    """Run the command in this process, which has its libraries loaded already."""
    return CliRunner().invoke(app, list(map(str, arguments)))


def run(*arguments, cwd=None, **environment):
    """Run the real command in its own process."""
    return subprocess.run(
        command(*arguments),
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | environment,
        check=False,
    )
