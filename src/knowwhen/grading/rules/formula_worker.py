"""The process in which math-verify compares formulas.

A formula can take for ever, and only a process can be stopped whatever it is doing, from whichever
thread asked. This file is run as a script, and imports nothing of knowwhen. Each line of input is
a JSON list of a reference and an answer, in LaTeX. Each line of output is a JSON list of an outcome
("equal", "different", "unreadable" or "slow") and the two formulas' values, where those are real.
"""

import faulthandler
import json
import logging
import math
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

# Seconds of processor time, not of the clock, so that a busy machine gives the same verdicts.
INTERRUPT_AFTER = 0.5
KILL_AFTER = 0.8
MOST_MEMORY = 2 * 2**30
PLAIN_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")


class OutOfTime(BaseException):
    """The time is up. It is no Exception, since sympy and math-verify catch all of those."""


def main() -> None:
    """Answer requests until the input ends."""
    logging.disable()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    compare(r"\frac{(x+1)^2}{\sqrt{2}}", "2x")  # The first comparison loads much of sympy.
    forbid_evaluating_text()
    if sys.platform == "linux":
        import resource

        ceiling = resource.getrlimit(resource.RLIMIT_DATA)[1]
        if ceiling == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, ceiling))
    print("ready", flush=True)
    for line in sys.stdin:
        try:
            with _time_limit():
                reply = compare(*json.loads(line))
        except (OutOfTime, MemoryError):
            reply = "slow", None, None
        except Exception:
            reply = "unreadable", None, None
        print(json.dumps(reply), flush=True)


def forbid_evaluating_text() -> None:
    """Make sympy refuse any text but a number or a name, since it reads text by running it."""
    import sympy
    from sympy.parsing import sympy_parser

    def read_plain(text: str, *_: object, **__: object) -> Any:
        if text.isidentifier():
            return sympy.Symbol(text)
        if not PLAIN_NUMBER.fullmatch(text):
            refuse()
        return sympy.Integer(int(text)) if text.lstrip("+-").isdigit() else sympy.Float(text)

    def refuse(*_: object, **__: object) -> NoReturn:
        raise ValueError("Text is never evaluated.")

    sympy_parser.parse_expr, sympy_parser.eval_expr = read_plain, refuse


def compare(reference: str, answer: str) -> tuple[str, float | None, float | None]:
    """Return whether two formulas are equal, and their values."""
    from math_verify import verify

    wanted, said = _parse(reference), _parse(answer)
    if wanted is None or said is None:
        return "unreadable", None, None
    one, other = _value(wanted), _value(said)
    # Math-verify rounds to six decimals, which makes all small numbers equal.
    if one is not None and other is not None and not math.isclose(one, other, rel_tol=1e-5):
        return "different", one, other
    is_equal = verify(wanted, said, allow_set_relation_comp=True, timeout_seconds=None)
    return "equal" if is_equal else "different", one, other


def _parse(latex: str) -> Any:
    import sympy
    from latex2sympy2_extended import NormalizationConfig
    from math_verify import LatexExtractionConfig, parse

    # Stripping units would turn 2ab and 3t into 2 and 3.
    tidying = NormalizationConfig(
        basic_latex=True, units=False, malformed_operators=True, nits=True
    )
    latex_only = [LatexExtractionConfig(normalization_config=tidying)]
    found = parse(f"$${latex}$$", latex_only, "no_fallback", "first_match", parsing_timeout=None)
    if not found:
        return None
    parts = found[0].args if isinstance(found[0], sympy.FiniteSet) else ()
    is_inequality = [part.is_Relational and not part.is_Equality for part in parts]
    if parts and all(is_inequality) and len(found[0].free_symbols) == 1:  # x < 0 or x > 2
        return sympy.Union(*(part.as_set() for part in parts))
    return found[0]


def _value(formula: Any) -> float | None:
    """Return the value of a formula that is one real number, within the range of a float."""
    if not getattr(formula, "is_number", False):
        return None
    value = formula.doit().evalf(20)
    return float(value) if value.is_Float and 1e-300 < abs(value) < 1e300 else None


@contextmanager
def _time_limit() -> Iterator[None]:
    """Interrupt the work when its time is up, and end the process if that does not stop it."""
    if sys.platform == "win32":  # It has no timers of processor time.
        faulthandler.dump_traceback_later(KILL_AFTER, exit=True)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
        return
    signal.signal(signal.SIGVTALRM, _interrupt)
    # The interruption repeats, since the parser sometimes catches it and carries on.
    signal.setitimer(signal.ITIMER_VIRTUAL, INTERRUPT_AFTER, 0.05)
    signal.setitimer(signal.ITIMER_PROF, KILL_AFTER)  # This signal has no handler, so it kills.
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.setitimer(signal.ITIMER_PROF, 0)


def _interrupt(*_: object) -> NoReturn:
    raise OutOfTime


if __name__ == "__main__":
    main()
