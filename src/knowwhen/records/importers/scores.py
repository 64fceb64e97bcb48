"""Which of a log's scores becomes the label."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from knowwhen.errors import InputError, setting, warn
from knowwhen.records.fields import GRADES, is_blank
from knowwhen.records.importers.log import ToolLog
from knowwhen.records.importers.spool import Spool
from knowwhen.records.record import Row

NO_SCORER = "none"

ScoredRow = tuple[Row, Mapping[str, Any]]  # A record, and its scores by name.


def labelled(
    log: ToolLog, answers: Iterable[ScoredRow], *, main: str | None = None, on_request: bool = False
) -> Iterator[Row]:
    """Yield each record with the chosen score in `correct`.

    `main` is the score that the tool itself reports. `on_request` is for tools whose scores may
    measure anything, such as toxicity, so that even a lone one is no label until it is named.
    """
    names: dict[str, None] = {}
    with Spool() as spool:
        for row, scores in answers:
            given = {name: score for name, score in scores.items() if not is_blank(score)}
            names |= dict.fromkeys(given)
            spool.add([log.place, row, given])
        scorer = _requested(log, names) if on_request else choose(log, names, main)
        for place, row, scores in spool:
            log.place = place
            yield row | {"correct": label(log, scores.get(scorer))}


def choose(log: ToolLog, names: Collection[str], main: str | None = None) -> str | None:
    """Return the name of the score to use, or None for no labels, and say which it is."""
    wanted = _wanted(log, names)
    if wanted == NO_SCORER or not names:
        log.announce("read without labels" if names else "with no grades")
        return None
    if wanted is None:
        wanted = next(iter(names)) if len(names) == 1 else main if main in names else None
    if wanted not in names:
        problem = "several scorers" if wanted is None else f"no scorer named {wanted!r}"
        raise InputError(
            f"{log.name} is {log.title} with {problem}. Choose with {setting('scorer')}: "
            f"{_listed(names)}, or {NO_SCORER} for no labels. For several logs, list names with "
            "commas, and each takes the first that it has."
        )
    others = [name for name in names if name != wanted]
    hint = f" ({setting('scorer')} also takes {_listed(others)})"
    log.announce(f"graded by {wanted}{hint if others and not log.options.scorer else ''}")
    return wanted


def preferences(log: ToolLog) -> list[str]:
    """Return what `scorer` may mean: one name, or else a list of them, as a folder may need."""
    given = log.options.scorer
    return [] if given is None else [given, *(name.strip() for name in given.split(","))]


def _wanted(log: ToolLog, names: Collection[str]) -> str | None:
    """Return the first of the user's scorers that the log has, or else what the user gave."""
    known = (name for name in preferences(log) if name in names or name == NO_SCORER)
    return next(known, log.options.scorer)


def _requested(log: ToolLog, names: Collection[str]) -> str | None:
    """Return the score that the user named, if the log has it. None is chosen by default."""
    wanted = _wanted(log, names)
    if wanted is None and names:
        hint = f"{setting('scorer')} makes one of {_listed(names)} the label"
        log.announce(f"read without labels ({hint})")
        return None
    if wanted not in (None, NO_SCORER, *names):
        # No error, since one trace of a folder may well be unscored.
        has = f"Its scores are {_listed(names)}" if names else "It has no scores"
        warn(f"{log.name} has no score named {wanted!r}, so its rows get no label. {has}.")
        return None
    return choose(log, names)


def label(log: ToolLog, score: object) -> bool | float | None:
    """Return a verdict as a boolean, and a graded score as its number."""
    if is_blank(score) or isinstance(score, bool):
        return score if isinstance(score, bool) else None
    word = str(score).strip().lower()
    try:
        number = float(word)
    except ValueError:
        if word in GRADES and not word.isdigit():
            return GRADES[word]
        raise InputError(
            f"{log.place}: the score {word[:40]!r} is neither a verdict nor a number. Choose "
            f"another with {setting('scorer')}, or {NO_SCORER} for no labels."
        ) from None
    if not math.isfinite(number):
        return None
    # Under a threshold, 1 may be the bottom of a scale from 1 to 5.
    return bool(number) if number in (0, 1) and log.options.label_threshold is None else number


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"'{name}'" if "," in name or " " in name else name for name in names)
