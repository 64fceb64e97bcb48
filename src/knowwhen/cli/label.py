import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from knowwhen.cli.options import RecordsFile
from knowwhen.cli.output import say

if TYPE_CHECKING:
    from knowwhen.grading.labelling import Labelling

KEYS = "[r]ight  [w]rong  [s]kip  [u]ndo  [m]ore  [q]uit"
SAME_AS = {"y": "r", "yes": "r", "n": "w", "no": "w"}
SAME_AS |= {word: word[0] for word in ("right", "wrong", "skip", "undo", "more", "quit")}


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
    is_whole = False
    while work.current:
        say(f"\n{work.shown(whole=is_whole)}\n\n{KEYS}")
        while (key := _key()) not in SAME_AS.values():
            say(f"{'Press one of' if sys.stdin.isatty() else 'Give one to a line'}: {KEYS}")
        is_whole = key == "m"
        if key == "q":
            return
        if key == "u" and not work.undo():
            say("There is nothing to undo.")
        elif key in "rws":
            work.mark({"r": True, "w": False, "s": None}[key])


def _key() -> str:
    """A terminal needs no Enter. The end of the input, or Ctrl-C, quits."""
    try:
        typed = typer.getchar() if sys.stdin.isatty() else _piped_line()
    except (EOFError, KeyboardInterrupt):
        return "q"
    return SAME_AS.get(word := typed.strip().lower(), word)


def _piped_line() -> str:
    """Decoded by itself, so that a stray byte costs no other line and shifts no verdict."""
    return sys.stdin.buffer.readline().decode("utf-8-sig", "replace") or "q"
