"""Lists and objects as Python, NumPy and R print them.

Python's own parser joins the items that NumPy prints without commas, knows no `array(...)`, and
takes 200 times a text's size in memory.
"""

import ast
import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from knowwhen.records.limits import DEEPEST_NESTING

TOKEN = re.compile(
    r"""\s*+(?:,\s*+dtype=[^()]{1,30}+(?=\)))?(?:
        (?P<text>'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")
        |(?P<number>[-+]?(?:(?:0|[1-9]\d*+)(?:\.\d*+)?|\.\d++)(?:[eE][-+]?\d++)?(?![\w.+-]))
        |(?P<word>(?:None|True|False|nan|-?inf)\b)
        |(?P<wrapper>(?:array|tensor|np\.\w{1,12})\()
        |(?P<mark>c\(|[\[\](){},:])
    )""",
    re.VERBOSE | re.DOTALL,
)
WORDS = {"None": None, "nan": None, "True": True, "False": False}
CLOSERS = {"[": "]", "(": ")", "c(": ")", "{": "}"}

TokenStream = Iterator[tuple[str, str]]


def read_printed(text: str, number: Callable[[str], object] | None = None) -> Any:
    """Return the value that a text prints, or raise ValueError.

    `number` is given each number as it is written.
    """
    tokens = _tokens(text)
    found = _value(next(tokens), tokens, number or _number, DEEPEST_NESTING)
    if next(tokens)[0] != "end":
        raise ValueError("more follows")
    return found


def _tokens(text: str) -> TokenStream:
    """Yield the kind and text of each token, and then 'end' or 'unknown' for ever."""
    position = 0
    while match := TOKEN.match(text, position):
        kind, position = str(match.lastgroup), match.end()
        yield kind, match[kind]
    while True:
        yield "end" if position == len(text) else "unknown", ""


def _value(
    token: tuple[str, str], rest: TokenStream, number: Callable[[str], object], depth: int
) -> Any:
    """Parse the value that starts with `token`, nested at most `depth` deep."""
    kind, text = token
    if kind == "text":
        return _unescaped(text) if "\\" in text else text[1:-1]
    if kind == "number":
        return number(text)
    if kind == "word" and (text in WORDS or number is _number):  # Among texts, [0, inf] is one.
        return WORDS[text] if text in WORDS else float(text)
    closer = ")" if kind == "wrapper" else CLOSERS.get(text)
    if not closer or not depth:
        raise ValueError("no value starts here")
    items, token = [], next(rest)
    while token[1] != closer:
        item = _value(token, rest, number, depth - 1)
        if closer == "}":
            if next(rest)[1] != ":" or isinstance(item, list | dict):
                raise ValueError("this is no key")
            item = str(item), _value(next(rest), rest, number, depth - 1)
        items.append(item)
        if (token := next(rest))[1] == ",":
            token = next(rest)
    if kind == "wrapper":
        (inside,) = items
        return inside
    return dict(items) if closer == "}" else items


def _number(text: str) -> float:
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def _unescaped(text: str) -> object:
    with warnings.catch_warnings(action="ignore"):  # A stray backslash is no concern of the user's.
        try:
            return ast.literal_eval(text)
        except SyntaxError as error:
            raise ValueError(error) from None
