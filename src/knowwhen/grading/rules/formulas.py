"""Find formulas in text, write them in LaTeX, and have a worker process compare them."""

import atexit
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import regex

from knowwhen.errors import InputError
from knowwhen.grading.rules.final_answer import BOX

LONGEST_FORMULA = 500
FUNCTIONS = "arcsin|arccos|arctan|sinh|cosh|tanh|sin|cos|tan|cot|sec|csc|log|ln|exp|sqrt|pi|theta"
# A command, a number, a function, a lone letter, a few letters beside an operator, or a sign.
_PIECE = rf"""
    \\(?:begin|end|text[a-z]*|math[a-z]*|operatorname)\{{[^{{}}]{{0,40}}\}}
    |\\[a-zA-Z]+|\\[^a-zA-Z\n]
  | \d+(?:\.\d+)?(?:e[-+]?\d+)?|\.\d+|(?<![a-zA-Z])(?:{FUNCTIONS}|inf(?:inity)?|oo)(?![a-zA-Z])
  | (?<![\p{{Latin}}'])[a-zA-Z](?![\p{{Latin}}]|'[a-z]|\.[a-z]\b)
  | (?<=[\d^*/+=({{}})]|[-+=]\ )(?!(?:st|nd|rd|th|is|of|or|in|to|so|as|at|if|it|and|the|for)\b)
    [a-z]{{2,3}}(?![\p{{Latin}}]|\ [a-z]{{2}})
  | (?<![\p{{Latin}}])[a-z]{{2,3}}(?=[\^/*]|\ ?[-+=]\ ?[\d\\]|\ [-+=]\ )
  | [-+*/^_=<>()\[\]{{}}|!%&$±∓×·⋅÷√∛∞≤≥≠≈∪∩∈°\p{{Greek}}]
"""
FORMULA = regex.compile(
    rf"(?x)(?:{_PIECE})(?:(?:\ *+[,;]\ *+(?:(?:and|or)\ )?|\ ?:\ ?(?=\d)(?<=\d\ ?:\ ?)"
    rf"|\ (?:and|or)\ |\ *+)(?:{_PIECE}))*+"
)
DELIMITER = re.compile(r"(?<!\\)\$|(?<!\\)\\[()\[\]]")
# What a match takes from the sentence around it: an article, a dash, half of a bracket.
STRAY = re.compile(
    r"^(?:[aAI] (?=[\d\\(])|- |[)\]},;:!=≈ ])+|(?:,? (?:(?:and|or) )?[aAI]|[-({\[,;:= ]){1,9}$"
)
_GROUP = r"(\((?:[^()]++|(?1))*+\))"
_UNIT_IN_WORDS = r"\\(?:text|mathrm|mbox)\{(?! *(?:or|and) )[^{}]*\}(?:\^\{?\d\}?)?"
_SIGNS = {"**": "^", "<=": r"\le ", ">=": r"\ge ", "!=": r"\ne ", "≤": r"\le ", "≥": r"\ge "}
_SIGNS |= {"≠": r"\ne ", "±": r"\pm ", "×": r"\times ", "·": r"\cdot ", "⋅": r"\cdot ", "÷": "/"}
_SIGNS |= {
    "π": r"\pi ",
    "θ": r"\theta ",
    "∞": r"\infty ",
    "∪": r"\cup ",
    "∈": r"\in ",
    "√": " sqrt",
}
# In order: drop spacing and units, join lists by commas, and write typed functions as commands.
TO_LATEX = [
    (regex.compile(pattern), replacement)
    for pattern, replacement in {
        r"(?<=\d)(?:,\\!|\{,\}|\\,)\s?(?=\d{3})|\\[!$]|\\(?:left|right|displaystyle)(?![a-z])": "",
        r"\\[,;: ](?<!\\\\.)|\\q?quad": " ",
        rf"(?<=(?:[\d}})]|\\pi) *){_UNIT_IN_WORDS}$": "",
        r"°|\^\{?\\circ\}?|(?:≈|\\approx).*": "",
        r",? *(?:\\text\{ *(?:or|and) *\}|\b(?:or|and)\b)|;": ",",
        r"(?<=[)\]]) ?U ?(?=[(\[])": r"\\cup ",
        r"(?<![\\a-z])(?:inf(?:inity)?|oo)\b": r"\\infty ",
        r"\+/-": r"\\pm ",
        rf"(?<![\\a-zA-Z])({FUNCTIONS})(?![a-z])": r"\\\1",
        rf"(?<=\\sqrt|\^) ?{_GROUP}": r"{\1}",
        r"(?<=\\sqrt) ?(\d+(?:\.\d+)?|[a-z])|(?<=\^)(-\w+|\d+\.\d+)": r"{\1\2}",
        r"(?<=\d)e([-+]?\d+)\b": r"\\times 10^{\1}",
        r"^[a-z] *\\in\b": "",
        r"^(?:<|\\langle)(.*,.*)(?:>|\\rangle)$": r"(\1)",
        r"^\{([^{}]*,[^{}]*)\}$": r"\\{\1\\}",
    }.items()
]
# The worker would run out of time on these too. This spares the wait for it to start.
TOWER = re.compile(r"\^[{( ]*\d+ ?\^[{( ]*(?:\d+ ?\^|[7-9]|\d\d)|\^[{( ]*\d{8}")
HUGE_FACTORIAL = re.compile(r"(?:\d{7}|\d\d\^\{?(?:[6-9]|\d\d)\}?\)|!\)!\))\)?!")


class FormulaComparison(NamedTuple):
    """The outcome of comparing two formulas, with the value of each that is a real number."""

    outcome: Literal["equal", "different", "unreadable", "slow"]
    reference_value: float | None = None
    answer_value: float | None = None


def formulas(text: str) -> list[str]:
    """Return the stretches of a text that are mathematics, down to a lone number."""
    found = []
    for match in FORMULA.finditer(BOX.sub(r"$\g<box>$", text)):
        formula = STRAY.sub("", DELIMITER.sub("", match[0]))
        if "!" in formula and not DELIMITER.search(match[0]) and match[0] != text.strip():
            formula = formula.rstrip("!")  # It ends a sentence.
        if formula.endswith(")") and not re.search(r"[(\[]", formula):
            formula = formula[:-1]
        if re.search(r"[\d\\πθ∞]|\bpi\b|\w ?[-+*/^=<>] ?\w", formula) or (
            formula and match[0] == text.strip(" .")
        ):
            found.append(formula)
    return found


def is_one_formula(text: str) -> bool:
    """Tell whether a text is mathematics from end to end."""
    return len(text) <= LONGEST_FORMULA and bool(FORMULA.fullmatch(text.strip().removesuffix(".")))


def compare_formulas(reference: str, answer: str) -> FormulaComparison:
    """Compare two formulas, in LaTeX or as typed, for at most 0.8 seconds of processor time."""
    if max(len(reference), len(answer)) > LONGEST_FORMULA:
        return FormulaComparison("slow")
    reference, answer = _as_latex(reference), _as_latex(answer)
    if reference.replace(" ", "") == answer.replace(" ", ""):
        return FormulaComparison("equal")
    if any(TOWER.search(text) or HUGE_FACTORIAL.search(text) for text in (reference, answer)):
        return FormulaComparison("slow")
    return WORKER.ask(reference, answer)


def _as_latex(formula: str) -> str:
    for sign, command in _SIGNS.items():
        formula = formula.replace(sign, command)
    for pattern, replacement in TO_LATEX:
        formula = pattern.sub(replacement, formula.strip())
    return formula


class FormulaWorker:
    """The process that runs `formula_worker.py`. It starts when needed, and threads take turns."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """Start afresh. A forked process does this, as it must not share its parent's worker."""
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None

    def ask(self, reference: str, answer: str) -> FormulaComparison:
        """Have two formulas in LaTeX compared."""
        with self._lock:
            reply = ""
            try:
                if self._process is None or self._process.poll() is not None:
                    self.stop()
                    self._process = _start_worker()
                    if not _read_line(self._process):
                        raise InputError(
                            "Formulas are compared by math-verify, which did not start. To see "
                            'why, run: python -c "import math_verify"'
                        )
                print(json.dumps([reference, answer]), file=self._process.stdin, flush=True)
                reply = _read_line(self._process)
            finally:
                if not reply:  # It was killed, or we were interrupted before it replied.
                    self.stop()
        return FormulaComparison(*json.loads(reply)) if reply else FormulaComparison("slow")

    def stop(self) -> None:
        """End the process, if there is one."""
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()


def _start_worker() -> "subprocess.Popen[str]":
    # -P keeps this folder, whose files have names such as number.py, off the path of imports.
    command = [sys.executable, "-P", str(Path(__file__).with_name("formula_worker.py"))]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True)


def _read_line(process: "subprocess.Popen[str]") -> str:
    return process.stdout.readline() if process.stdout else ""


WORKER = FormulaWorker()
atexit.register(WORKER.stop)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=WORKER.forget)
