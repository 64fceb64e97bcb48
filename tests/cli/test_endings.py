"""A full disk or an interruption gives one line, and leaves earlier files as they were."""

import os
import resource
import subprocess
import sys

import pytest
from helpers import command, write_jsonl

LIMIT = 4000  # The most bytes in any file, past which a write fails as it does on a full disk.


def on_a_full_disk(folder, line, outputs, piped=None):
    for name in outputs:
        (folder / name).write_text("earlier")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    done = subprocess.run(
        command(*line.split()),
        cwd=folder,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},  # Python would keep a cut-off cache.
        input=piped,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (LIMIT, LIMIT)),
    )
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("name", "rows"),
    # One row fits where rows wait, so that it is the format's own library that runs out of room.
    [("o.jsonl.gz", 300), ("o.csv", 300), ("o.xlsx", 1), ("o.parquet", 1)],
)
def test_a_full_disk_is_one_line_that_names_the_output(tmp_path, name, rows):
    wide = ({f"c{n}": hash((row, n)) % 999 for n in range(30)} for row in range(rows))
    write_jsonl(tmp_path / "a.jsonl", wide)
    said = on_a_full_disk(tmp_path, f"convert a.jsonl -o {name}", [name])
    assert said.startswith(f"Error: {name} cannot be written")


def test_no_room_for_the_copy_of_a_pipe_is_not_blamed_on_the_input(tmp_path):
    said = on_a_full_disk(tmp_path, "convert - -o o.csv", ["o.csv"], '{"question": "q"}\n' * LIMIT)
    assert "TMPDIR" in said


def test_no_output_is_replaced_unless_there_is_room_for_all(tmp_path, train):
    write_jsonl(tmp_path / "a.jsonl", train[:40])
    write_jsonl(tmp_path / "b.jsonl", train[40:50])
    line = "compare a.jsonl b.jsonl --methods constant -o o.md -o o.html"
    assert "o.html cannot be written" in on_a_full_disk(tmp_path, line, ["o.md", "o.html"])


@pytest.mark.parametrize(
    "library",
    [
        "type('Writer', (), {'__del__': interrupt})()",
        "try: interrupt()\n    except BaseException: pass",
        "try: interrupt()\n    except BaseException: raise ImportError('initialization failed')",
    ],
)
def test_an_interruption_that_a_library_drops_or_disguises_still_ends_the_run(library):
    script = f"""
import signal, time
from knowwhen.cli.endings import ending_plainly
interrupt = lambda *_: signal.raise_signal(signal.SIGINT)
with ending_plainly():
    {library}
    for _ in range(600):
        time.sleep(0.05)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "Interrupted. No file is left half-written.\n")
