"""Grading of JSON, by its structure and field by field."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice

from knowwhen.grading.rules.dates import sole_date
from knowwhen.grading.rules.final_answer import FinalAnswer
from knowwhen.grading.rules.ruling import Ruling
from knowwhen.text.words import fold

DECODER = json.JSONDecoder(parse_float=Decimal, parse_int=Decimal, strict=False)
UNREADABLE = (ValueError, RecursionError, ArithmeticError)
MOST_ATTEMPTS = 50
DEEPEST = 100
LONGEST_DIALECT = 20_000
# What Python and JavaScript write otherwise than JSON. A JSON string is matched to be skipped.
DIALECT = re.compile(
    r""""(?:[^"\\]|\\.)*+"|(?<=[\[{,:\s])'(?P<single>(?:[^'\\\n]|\\.)*+)'|,(?=\s*+[}\]])"""
    r"|\b(?:True|False|None)\b|(?<=[{,\s])(?P<key>[A-Za-z_]\w*+)(?=:)"
)
NUMBER_IN_TEXT = re.compile(r"-?(?:0|[1-9]\d*|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?")


def compare_json(answer: FinalAnswer, written: str) -> Ruling | None:
    """Grade against a reference that is a JSON object or array."""
    if not written.startswith(("{", "[")):
        return None
    wanted, source = next(_values(written), (None, ""))
    if source not in (written, _as_json(written)):
        return None
    said = [found for found in _values(answer.reply) if type(found[0]) is type(wanted)]
    is_numeric = isinstance(wanted, list) and all(isinstance(item, Decimal) for item in wanted)
    if is_numeric and (not said or re.search(r"\\cup|∪", answer.reply)):
        return None  # An interval or a vector, which mathematics can write in other ways.
    if not said:
        return Ruling(False, "", "as JSON", "no JSON of the reference's shape was found")
    value, source = said[-1]
    differences = list(islice(_differences(value, wanted, "", 0), MOST_ATTEMPTS))
    if not differences:
        return Ruling(True, source, "as JSON")
    is_slight = all(
        text.endswith(("is extra", "is in another order", "too deep")) for text in differences
    )
    doubt = "no value is wrong" if is_slight else ""
    return Ruling(False, source, f"as JSON, and {differences[0]}", doubt)


def is_same_value(said: object, wanted: object) -> bool:
    """Tell whether two decoded values mean the same, as fields of JSON answers are compared."""
    first, second = (DECODER.decode(json.dumps(value, default=str)) for value in (said, wanted))
    return next(_differences(first, second, "", 0), None) is None


def _values(text: str) -> Iterator[tuple[object, str]]:
    """Yield the outermost objects and arrays in a text, each with its source."""
    position, is_broken = 0, False
    for _ in range(MOST_ATTEMPTS):
        if not (opening := re.compile(r"[{\[]").search(text, position)):
            return
        rest, position = text[opening.start() :], opening.end()
        if is_broken and text[: opening.start()].rstrip().endswith('":'):
            continue  # A field of an object that could not be read.
        is_broken = True
        for is_dialect in (False, True):
            source = _as_json(rest) if is_dialect else rest
            try:
                value, end = DECODER.raw_decode(source)
            except UNREADABLE:
                continue
            yield value, source[:end]
            text, position, is_broken = source, end, False
            break


def _as_json(text: str) -> str:
    def rewrite(match: re.Match[str]) -> str:
        if match["single"] is not None:
            return '"{}"'.format(match["single"].replace("\\'", "'").replace('"', '\\"'))
        words = {"True": "true", "False": "false", "None": "null", ",": ""}
        return f'"{match[0]}"' if match["key"] else words.get(match[0], match[0])

    return DIALECT.sub(rewrite, text[:LONGEST_DIALECT])


def _differences(said: object, wanted: object, path: str, depth: int) -> Iterator[str]:
    """Yield a few words on each place where two values differ."""
    name = path.lstrip(".") or "the value"
    if depth > DEEPEST:
        yield "the value is too deep"
    elif isinstance(said, dict) and isinstance(wanted, dict):
        for key in wanted:
            if key in said:
                yield from _differences(said[key], wanted[key], f"{path}.{key}", depth + 1)
            else:
                yield f"{path}.{key} is missing".lstrip(".")
        yield from (f"{path}.{key} is extra".lstrip(".") for key in said if key not in wanted)
    elif isinstance(said, list) and isinstance(wanted, list):
        if len(said) != len(wanted):
            yield f"{name} has another number of items"
        elif said != wanted and sorted(map(str, said)) == sorted(map(str, wanted)):
            yield f"{name} is in another order"
        else:
            for position, pair in enumerate(zip(said, wanted, strict=True)):
                yield from _differences(*pair, f"{path}[{position}]", depth + 1)
    elif _meaning(said) != _meaning(wanted):
        yield f"{name} differs"


def _meaning(value: object) -> object:
    """Return a value in a form that ignores case, spacing, and how a number or date is written."""
    if isinstance(value, bool) or value is None:
        return json.dumps(value)  # As text, or true would equal 1.
    if not isinstance(value, str):
        return value
    text = " ".join(fold(value).split())
    if NUMBER_IN_TEXT.fullmatch(text):
        return Decimal(text.replace(",", ""))
    date = sole_date(text)
    return date.meanings if date else text
