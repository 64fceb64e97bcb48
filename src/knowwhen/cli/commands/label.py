"""`knowwhen label`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from knowwhen.cli.flags.common import RecordsFile
from knowwhen.cli.output import say

if TYPE_CHECKING:
    from knowwhen.grading.labelling import Labelling

KEY_HELP = "[r]ight  [w]rong  [s]kip  [u]ndo  [m]ore  [q]uit"
KEY_OF_WORD = {word: word[0] for word in ("right", "wrong", "skip", "undo", "more", "quit")}
KEY_OF_WORD |= {"y": "r", "yes": "r", "n": "w", "no": "w"}
VERDICT_OF_KEY = {"r": True, "w": False, "s": None}


def label(
    file: RecordsFile,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="Where to write the rows.", show_default="FILE-labelled.jsonl"
        ),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Sets the order of the answers.")] = 0,
) -> None:
    """Mark answers right or wrong yourself, a key at a time. Run it again to go on.

    Example: `knowwhen label answers.csv -o graded.jsonl`
    """
    from knowwhen.grading.labelling import labelling

    with labelling(file, output, seed) as work:
        _ask_all(work)
    say(f"\n{work.summary()}")


def _ask_all(work: "Labelling") -> None:
    """Show one answer after another, until all have a verdict or the person quits."""
    is_whole = False
    while work.current:
        say(f"\n{work.shown(whole=is_whole)}\n\n{KEY_HELP}")
        while (key := _read_key()) not in KEY_OF_WORD.values():
            say(f"{'Press one of' if sys.stdin.isatty() else 'Give one to a line'}: {KEY_HELP}")
        is_whole = key == "m"
        if key == "q":
            return
        if key == "u" and not work.undo():
            say("There is nothing to undo.")
        elif key in VERDICT_OF_KEY:
            work.mark(VERDICT_OF_KEY[key])


def _read_key() -> str:
    """Read one key, without Enter at a terminal. The end of the input, or Ctrl-C, means quit."""
    try:
        typed = typer.getchar() if sys.stdin.isatty() else _read_piped_line()
    except (EOFError, KeyboardInterrupt):
        return "q"
    word = typed.strip().lower()
    return KEY_OF_WORD.get(word, word)


def _read_piped_line() -> str:
    """Read and decode one line, so that a stray byte costs no other line its verdict."""
    return sys.stdin.buffer.readline().decode("utf-8-sig", "replace") or "q"
