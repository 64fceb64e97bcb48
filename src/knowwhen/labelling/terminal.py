"""A session in the terminal, a key at a time."""

import sys
from collections.abc import Callable

import typer

from knowwhen.labelling.exhibit import Exhibit
from knowwhen.labelling.session import Session
from knowwhen.terminal.wrapping import WIDTH, wrap
from knowwhen.text.words import without_middle

KEY_HELP = "[r]ight  [w]rong  [s]kip  [u]ndo  [c]omment  [m]ore  [q]uit"
WORDS = ("right", "wrong", "skip", "undo", "comment", "more", "quit")
KEY_OF_WORD = {word: word[0] for word in WORDS} | {"y": "r", "yes": "r", "n": "w", "no": "w"}
VERDICT_OF_KEY = {"r": True, "w": False, "s": None}
LONGEST_SHOWN = 1200
INDENT = " " * 11


def ask_in_terminal(session: Session, say: Callable[[str], None], labeller: str = "") -> None:
    """Show one answer after another, until the queue has no more or the person quits."""
    prompt = "\n".join(filter(None, [wrap(session.queue.skip_warning), KEY_HELP]))
    is_whole, note = False, ""
    while session.current:
        exhibit, progress = Exhibit.of(session.current), session.queue.progress()
        say(f"\n{_laid_out(exhibit, is_whole)}\n\n{wrap(progress.sentence)}\n{prompt}")
        while (key := _read_key()) == "c" or key not in KEY_OF_WORD.values():
            if key == "c":
                say("Type a note on this answer, and press Enter:")
                note = _read_line()
            say(f"{'Press one of' if sys.stdin.isatty() else 'Give one to a line'}: {KEY_HELP}")
        if key == "q":
            return
        if is_whole := key == "m":
            continue
        if key in VERDICT_OF_KEY:
            session.mark(VERDICT_OF_KEY[key], note, labeller)
        elif not session.undo():
            say("There is nothing to undo.")
        note = ""


def _laid_out(exhibit: Exhibit, is_whole: bool) -> str:
    """Lay out an answer, with its long parts shortened unless `is_whole`."""
    chat = (f"{message.role}: {message.text}" for message in exhibit.conversation)
    parts = {
        "Chat": "\n\n".join(chat),
        "Context": "\n\n".join(filter(None, exhibit.passages)),
        "Question": "\n".join([exhibit.question, *exhibit.choices]),
        "Tools": "\n".join(exhibit.tools),
        "Steps": "\n\n".join(f"{step.role}: {step.text}" for step in exhibit.steps),
        "Reasoning": exhibit.reasoning,
        "Answer": exhibit.answer or "(empty)",
        "Expected": "; ".join(exhibit.references),
    }
    blocks = [f"── {exhibit.place} ".ljust(WIDTH, "─")]
    for title, text in parts.items():
        text = text if is_whole else without_middle(text, LONGEST_SHOWN, " […] ")
        lines = (wrap(INDENT + line, INDENT) for line in text.strip().splitlines())
        if body := "\n".join(lines):
            blocks.append(title.ljust(len(INDENT)) + body.removeprefix(INDENT))
    return "\n\n".join(blocks)


def _read_key() -> str:
    """Read one key, without Enter at a terminal. The end of the input, or Ctrl-C, means quit."""
    try:
        typed = typer.getchar() if sys.stdin.isatty() else _read_line() or "q"
    except (EOFError, KeyboardInterrupt):
        return "q"
    word = typed.strip().lower()
    return KEY_OF_WORD.get(word, word)


def _read_line() -> str:
    """Read and decode one line, so that a stray byte costs no other line its verdict."""
    return sys.stdin.buffer.readline().decode("utf-8-sig", "replace")
