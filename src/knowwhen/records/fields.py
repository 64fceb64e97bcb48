"""Turn what a file holds in a field into the field's type.

Each parser raises ValueError with the end of a sentence: what is wrong, and what to do.
`tidy_value` and `cell_reader` build on the parsers, and give values as JSON would best hold them.
"""

import json
import math
import re
import reprlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, Self

from knowwhen.errors import InputError, setting
from knowwhen.records.limits import DEEPEST_NESTING, is_too_deep
from knowwhen.records.literals import read_printed

# A spreadsheet saves TRUE and FALSE in its own language.
_RIGHT = "true t 1 yes y correct right pass passed ✓ ✔ ✅ wahr vrai verdadero verdadeiro vero waar"
_WRONG = "false f 0 no n incorrect wrong fail failed ✗ ✘ ❌ falsch faux falso onwaar"
_RIGHT += " ja richtig oui 👍"
_WRONG += " nein non 👎"
GRADES = dict.fromkeys(_RIGHT.split(), True) | dict.fromkeys(_WRONG.split(), False)
EMOJI_STYLES = "\ufe0f\U0001f3fb\U0001f3fc\U0001f3fd\U0001f3fe\U0001f3ff"  # Colour and skin tones.
DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
THOUSANDS_OR_DECIMALS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
# Round brackets make a list only around quoted texts: (1, 2) is more likely a point.
TUPLE_OF_TEXTS = re.compile(r"""\s*(c\(['"]|\(['"].*?['"],)""")
KEYS_AROUND_TEXTS = ({"text", "answer_start"}, {"text", "label"})
PASSAGE_KEYS = ("title", "text", "content", "page_content")
# Servers round a log-probability of zero to slightly either side of it.
LOGPROB_ROUNDING = 1e-3
TEXT_LISTS = frozenset({"references", "choices", "samples", "context"})
NO_NUMBER = frozenset({"na", "n/a", "#n/a", "nan", "null", "none", "-"})  # As R and Excel write it.
# Lists and objects that have no parser of their own, which a table holds as JSON.
NESTED = frozenset({"confidence_drivers", "least_supported", "parts", "evidence", "judge_settings"})
NESTED |= {"tools", "tool_calls", "steps", "response_format"}
TYPED_SPAN = re.compile(r"\s*(\d{1,9})\s*(?:[-–:]|\.\.|to)\s*(\d{1,9})\s*")  # As in "0-18; 40-52".
CELLS_REMEMBERED = 2**12
ONLY_TEXT = frozenset({str})

Span = tuple[int, int]  # In code points, so that `text[start:end]` is what it covers.

as_json = json.JSONEncoder(ensure_ascii=False).encode
_decode = json.JSONDecoder().raw_decode


class AmbiguousFileError(InputError):
    """A value that a setting must explain for the whole file.

    Its row is never skipped, since that would leave other rows misread.
    """


class FormattedNumber(float):
    """A number in a spreadsheet, with the text that its cell shows, such as 007 or 1.10."""

    text: str

    def __new__(cls, number: float, text: str = "") -> Self:
        shown = super().__new__(cls, number)
        shown.text = text
        return shown


def field_error(place: str, name: str, value: object, problem: ValueError) -> InputError:
    """Return the error for a field's value, of which `problem` says what is wrong."""
    kind = AmbiguousFileError if isinstance(problem, AmbiguousFileError) else InputError
    return kind(f"{place}: {name!r} is {reprlib.repr(value)}, {problem}")


def is_blank(value: object) -> bool:
    """Tell the ways of writing 'no value': null, NaN and an empty cell."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))


def without_surrogates(text: str) -> str:
    """Escape any half of a surrogate pair, which JSON can hold and UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()


def field_name(column: str) -> str:
    """Return the field that a header such as ' Stated Confidence' means, or else the header."""
    name = "_".join(column.lower().split())
    return name if name in PARSERS else column


def parses(parse: Callable[[Any], object], value: object) -> bool:
    """Tell whether a parser takes a value."""
    try:
        parse(value)
    except (ValueError, RecursionError):
        return False
    return True


def parse_text(value: object) -> str:
    """Read a text. A number or a boolean is the text that it was written as."""
    if isinstance(value, str):
        # JSON can hold half of a surrogate pair, which tokenizers reject.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, FormattedNumber):
        return value.text
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, int | float):
        return str(value)
    raise ValueError("which is not text. Give the text itself.")


def parse_texts(value: object) -> tuple[str, ...]:
    """Read a list of texts. One text alone is a list of one."""
    is_tuple = isinstance(value, str) and TUPLE_OF_TEXTS.match(value)
    items = unpack(value, ("(", "c(") if is_tuple else ("[", "{"), number=str)
    if isinstance(items, Mapping):  # As SQuAD and ARC have them. Other objects in a cell are text.
        is_wrapper = not isinstance(value, str) or set(items) in KEYS_AROUND_TEXTS
        items = items["text"] if is_wrapper and isinstance(items.get("text"), list) else value
    # "[1]" in a cell is a list, but a list of lists is more likely an answer about lists.
    if isinstance(value, str) and isinstance(items, list) and not all(map(_is_scalar, items)):
        items = value
    items = items if isinstance(items, list | tuple) else [items]
    if not all(map(_is_scalar, items)):
        raise ValueError('which is not a list of texts. Write it like ["first", "second"].')
    return tuple("" if is_blank(item) else parse_text(item) for item in items)


def parse_answers(value: object) -> tuple[str, ...]:
    """Read references or samples. An object stands for its JSON, and so does a list of calls."""
    try:
        return parse_texts(value)
    except ValueError:
        items = list(value) if isinstance(value, list | tuple) else [value]
        objects = [each for item in items for each in (item if isinstance(item, list) else [item])]
        if not all(isinstance(each, Mapping | str) for each in objects) or not any(
            isinstance(each, Mapping) for each in objects
        ):
            raise
    are_calls = all(isinstance(i, Mapping) and i.keys() & {"arguments", "function"} for i in items)
    return tuple(
        parse_text(
            item if isinstance(item, str) else json.dumps(item, ensure_ascii=False, default=str)
        )
        for item in ([items] if are_calls else items)
    )


def parse_passages(value: object) -> tuple[str, ...]:
    """Read texts, or the objects that retrievers and chats log in their place."""
    items = unpack(value, "[")
    if isinstance(items, list) and items and all(isinstance(item, Mapping) for item in items):
        parts = [[item[key] for key in PASSAGE_KEYS if item.get(key)] for item in items]
        if any(parts):
            return tuple("\n".join(parse_texts(texts)) for texts in parts)
    return parse_texts(value)


def parse_label(value: object) -> bool:
    """Read a grade: a word such as 'yes' or 'wrong', a mark, or the number 0 or 1."""
    if (grade := GRADES.get(str(value).strip().lower().rstrip(EMOJI_STYLES))) is not None:
        return grade
    try:
        score = parse_number(value)
    except ValueError:
        raise ValueError(
            "which is not a grade. Use true or false, or leave it blank for an ungraded answer."
        ) from None
    if score not in (0, 1):
        raise AmbiguousFileError(
            "which is a score and not a grade. Give the lowest that is right as "
            f"{setting('label_threshold')}."
        )
    return bool(score)


def parse_number(value: object) -> float:
    """Read a number, perhaps as a percentage or with a decimal comma."""
    try:
        if isinstance(value, int | float | str):
            return float(value)
    except (ValueError, OverflowError):
        pass
    if isinstance(value, str):
        text = value.replace("−", "-").strip()
        digits = text.removesuffix("%").rstrip()
        if THOUSANDS_OR_DECIMALS.fullmatch(text):
            raise AmbiguousFileError(
                "whose comma may mark decimals or thousands. "
                f"Give {setting('decimal', ',')} or {setting('decimal', '.')}"
            )
        with suppress(ValueError):
            plain = digits.replace(",", ".") if DECIMAL_COMMA.fullmatch(digits) else digits
            return float(f"{plain}e-2" if text.endswith("%") else plain)
    raise ValueError("which is not a number. Write it like 0.75, or leave it blank.")


def parse_probability(value: object) -> float | None:
    """Read a number from 0 to 1. NaN is no value."""
    # No probability has thousands, so its comma is beyond doubt.
    is_doubtful = isinstance(value, str) and THOUSANDS_OR_DECIMALS.fullmatch(value.strip())
    number = parse_number(str(value).replace(",", ".") if is_doubtful else value)
    if math.isnan(number):
        return None
    if not 0 <= number <= 1:
        remedy = (
            "Divide percentages by 100, or write them with %."
            if 1 < number <= 100
            else "Give a probability."
        )
        raise ValueError(f"which is outside 0 to 1. {remedy}")
    return number


def parse_logprobs(value: object) -> tuple[float, ...]:
    """Read log-probabilities. With a gap among them the rest would overstate the likelihood."""
    items = unpack(value, "[")
    if isinstance(items, Mapping) and "content" in items:  # As OpenAI's API sends them.
        items = items["content"]
    items = items if isinstance(items, list | tuple) else [items]
    items = [item.get("logprob", item) if type(item) is dict else item for item in items]
    try:
        numbers = [math.nan if is_blank(item) else parse_number(item) for item in items]
    except ValueError:
        raise ValueError("which is not a list of numbers. Write it like [-0.1, -2.3].") from None
    if any(number > LOGPROB_ROUNDING for number in numbers):
        raise ValueError("which has a value above 0. Give natural logarithms of probabilities.")
    return () if any(map(math.isnan, numbers)) else tuple(min(n, 0.0) for n in numbers)


def parse_offsets(value: object) -> tuple[int, ...]:
    """Read where each token starts. A tokenizer's pairs of a start and an end serve too."""
    items = unpack(value, "[")
    items = items if isinstance(items, list | tuple) else [items]
    try:
        return tuple(_position(i[0] if isinstance(i, list | tuple) and i else i) for i in items)
    except ValueError:
        raise ValueError(
            "which is not a list of positions in the answer. Write it like [0, 4, 11]."
        ) from None


def parse_spans(value: object) -> tuple[Span, ...]:
    """Read stretches of a text, each as a pair or as an object with a `start` and an `end`."""
    items = unpack(value, ("[", "(", "{"))
    if isinstance(items, str):
        typed = (TYPED_SPAN.fullmatch(part) for part in re.split("[,;\n]", items) if part.strip())
        items = [match and match.groups() for match in typed] or [None]
    elif not isinstance(items, list | tuple) or (items and all(map(_is_scalar, items))):
        items = [items]  # One span alone.
    try:
        spans = sorted(map(_span, items))
    except ValueError:
        raise ValueError(
            "which is not a list of spans. Give the start and end of each in characters, like "
            "[[0, 18], [40, 52]], or [] if nothing is wrong."
        ) from None
    for start, end in spans:
        if start >= end:
            raise ValueError(
                f"in which [{start}, {end}] holds no text. Give each span's start, and then the "
                "position after its last character."
            )
    return tuple(spans)


def _span(item: object) -> Span:
    pair = (item.get("start"), item.get("end")) if isinstance(item, Mapping) else item
    if not isinstance(pair, list | tuple):
        raise ValueError("this is no pair")
    start, end = map(_position, pair)
    return start, end


def _position(value: object) -> int:
    number = value if type(value) is int else parse_number(value)
    if isinstance(value, bool) or not 0 <= number < 2**31 or number != int(number):
        raise ValueError("this is no position")
    return int(number)


def parse_signals(value: object) -> dict[str, float]:
    """Read named numbers, leaving out those that are blank or not finite."""
    items = unpack(value, "{")
    problem = 'which does not map names to numbers. Write it like {"entropy": 0.4}.'
    if not isinstance(items, Mapping):
        raise ValueError(problem)
    try:
        numbers = {str(name): parse_number(n) for name, n in items.items() if not is_blank(n)}
    except ValueError:
        raise ValueError(problem) from None
    return {name: number for name, number in numbers.items() if math.isfinite(number)}


def parse_settings(value: object) -> dict[str, Any]:
    items = unpack(value, "{")
    if not isinstance(items, Mapping):
        raise ValueError("which does not map names to settings. Rename a column of your own.")
    return {str(name): setting for name, setting in items.items()}


def parse_decision(value: object) -> str:
    word = str(value).strip().lower()
    if word not in {"answer", "abstain"}:
        raise ValueError("which is neither answer nor abstain. Rename a column of your own.")
    return word


def _is_scalar(value: object) -> bool:
    return value is None or isinstance(value, str | int | float)


def unpack(
    value: object, opener: str | tuple[str, ...], number: Callable[[str], object] | None = None
) -> object:
    """Decode a list or mapping that a cell holds as JSON, or as Python, NumPy or R prints it."""
    if not isinstance(value, str) or not value.lstrip().startswith(opener):
        return value
    try:
        found = json.loads(value.strip(), parse_float=number)
    except (ValueError, RecursionError):
        try:
            return read_printed(value.strip(), number)
        except (ValueError, RecursionError):
            return value
    return value if len(value) > 2 * DEEPEST_NESTING and is_too_deep(found) else found


PARSERS: Mapping[str, Callable[[object], Any]] = {
    "id": parse_text,
    "question": parse_text,
    "context": parse_passages,
    "choices": parse_texts,
    "answer": parse_text,
    "reasoning": parse_text,
    "references": parse_answers,
    "correct": parse_label,
    "wrong_spans": parse_spans,
    "model": parse_text,
    "token_logprobs": parse_logprobs,
    "token_offsets": parse_offsets,
    "answer_probability": parse_probability,
    "stated_confidence": parse_probability,
    "confidence_request": parse_text,
    "confidence_reply": parse_text,
    "signals": parse_signals,
    "samples": parse_answers,
    "generation_settings": parse_settings,
    "confidence": parse_probability,
    "decision": parse_decision,
}
TEXT_FIELDS = frozenset(
    name for name, parse in PARSERS.items() if parse in (parse_text, parse_texts, parse_passages)
)


# The type in which each field needs no tidying. Probabilities and lists have their own checks.
TIDY_TYPES: dict[str, type] = {name: str for name, parse in PARSERS.items() if parse is parse_text}
TIDY_TYPES |= {"context": str, "correct": bool}
PROBABILITIES = frozenset(name for name, parse in PARSERS.items() if parse is parse_probability)


def tidy_value(field: str, value: Any) -> object:
    """Return a value in its field's type, or None for a blank. Raise ValueError if it has none."""
    kind = type(value)
    if kind is float and field in PROBABILITIES and 0 <= value <= 1:
        return value
    if kind is list and field in TEXT_LISTS and ONLY_TEXT.issuperset(map(type, value)):
        return value
    is_no_number = kind is str and field not in TEXT_FIELDS and value.strip().lower() in NO_NUMBER
    if is_no_number or is_blank(value):
        return None
    parsed = PARSERS[field](value)
    if field == "context":  # Its objects may hold more than the passages.
        return unpack(value, "[") if len(parsed) != 1 or parsed[0] != value else value
    if field == "wrong_spans":
        return list(map(list, parsed))
    return list(parsed) if type(parsed) is tuple else parsed


@lru_cache(1024)
def cell_reader(field: str) -> Callable[[Any], object]:
    """Return the function that gives a column's cells their field's type.

    A cell that does not fit stays as it is, and is an error only where the field is used.
    """
    general = partial(_typed, field)
    if field in NESTED:
        return lambda cell: None if is_blank(cell) else unpack(cell, ("[", "{"))
    if field not in PARSERS:
        return lambda cell: cell
    if PARSERS[field] is parse_text:
        return lambda cell: cell if type(cell) is str and cell.strip() else general(cell)
    if PARSERS[field] in (parse_label, parse_probability):
        remembered = lru_cache(CELLS_REMEMBERED)(general)
        return lambda cell: remembered(cell) if type(cell) is str else general(cell)
    return partial(_texts, general) if field in TEXT_LISTS else general


def _typed(field: str, cell: object) -> object:
    """Return a cell in its field's type, or as it is if it does not fit."""
    try:
        value = tidy_value(field, cell)
    except ValueError:
        return cell
    # Among graded scores 1 may be the worst, so only --label-threshold can say what it means.
    return int(value) if type(value) is bool and str(cell).strip()[:1].isdigit() else value


def _texts(general: Callable[[object], object], cell: object) -> object:
    """Read a list of texts quickly if it is plain JSON, as most are, and otherwise by `general`."""
    if type(cell) is str and cell[:2] == '["':
        try:
            items, end = _decode(cell)
        except (ValueError, RecursionError):
            return general(cell)
        if end == len(cell) and ONLY_TEXT.issuperset(map(type, items)):
            return items
    return general(cell)
