"""Where the sentences of a paragraph end, by `sentencex` and a few corrections."""

import re
from collections import Counter
from collections.abc import Iterator

import regex
import sentencex

from knowwhen.text.citations import LINK, MARK, URL

# `sentencex` takes quadratic time on a paragraph with many quotations.
LONGEST_STRETCH = 4_000
LONGEST_SENTENCE = 2_000
_COMMON_WORDS = {
    "en": "the and is of to with that it are was for",
    "de": "der das und ist nicht mit ein eine für wird von zum",
    "fr": "le les est et une des pour dans du avec",
    "es": "el los las es y una por para del",
    "it": "il gli è che di della per sono",
    "pt": "os é não uma em dos são foi",
    "nl": "het een van niet zijn voor",
}
LANGUAGE_OF_WORD = {word: code for code, text in _COMMON_WORDS.items() for word in text.split()}
SCRIPTS = {"ru": regex.compile(r"\p{Cyrillic}{4}"), "el": regex.compile(r"\p{Greek}{4}")}
# Stops inside these end no sentence. Lone surrogates cannot be passed to `sentencex` at all.
OPAQUE = re.compile(
    r"`[^`\n]{1,200}`|\\\((?s:.){1,400}?\\\)|\\\[(?s:.){1,1000}?\\\]|\$\$[^$]{1,1000}\$\$"
    r"|\\begin\{(?s:.){1,1000}?\\end\{|\$(?=[^\s\d$])[^$\n]{0,200}[^\s$]\$"
    rf"|{LINK.pattern}|{URL.pattern}|[\ud800-\udfff\0]|(?<=\d)!(?= ?[=/*×)])"
    r"|\b(?i:approx|ca|figs?|eqs?|vol|art|sec|ch|tel|ext|est|max|nr|rs|pp)\.(?= [\d(₹$€£])"
)
INCHES = re.compile(r'(?<= \d)"|(?<= \d\d)"|(?<=\d\.\d)"')
CLOSING = re.compile(r"[*_\"”’»)」』）]{0,4}")
TRAILING_CITATION = re.compile(rf"(?i) ?(?:{MARK.pattern.removeprefix('(?i)')})\.?")
SPACE = re.compile(r"\s*")
LOWER_CASE_WORD = regex.compile(r"\p{Ll}+\b|[,;:=]")
ANY_LETTER = regex.compile(r"\p{L}")
ANY_WORD = regex.compile(r"[\p{L}\p{N}]")


def guess_language(text: str) -> str:
    """Return the language whose abbreviations to expect. Other languages do well with English."""
    opening = text[:LONGEST_STRETCH]
    for code, script in SCRIPTS.items():
        if not opening.isascii() and script.search(opening):
            return code
    counts = Counter(filter(None, map(LANGUAGE_OF_WORD.get, opening.lower().split())))
    code, count = counts.most_common(1)[0] if counts else ("en", 0)
    return code if count > counts["en"] + 1 else "en"


def sentence_spans(paragraph: str, language: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each sentence. A citation stays with the sentence before it."""
    start = 0
    for end in _possible_ends(paragraph, language):
        if end <= start:
            continue
        end = _skip(CLOSING, paragraph, end)
        while citation := TRAILING_CITATION.match(paragraph, end):
            end = citation.end()
        following = _skip(SPACE, paragraph, end)
        if end - start >= LONGEST_SENTENCE or _is_an_end(paragraph, start, end, following):
            yield start, end
            start = following
    if start < len(paragraph):
        yield start, len(paragraph)


def _possible_ends(paragraph: str, language: str) -> Iterator[int]:
    """Yield the offsets at which `sentencex` ends a sentence."""
    masked = OPAQUE.sub(lambda match: "X" * len(match[0]), paragraph)
    masked = INCHES.sub("x", masked).replace("\n", " ").replace("\r", " ")
    start = 0
    while start < len(masked):
        stretch = masked[start : start + LONGEST_STRETCH]
        found = sentencex.get_sentence_boundaries(language, stretch)
        ends = [one["start_index"] + len(one["text"].rstrip()) for one in found]
        ends = [end for end in ends[:-1] if end]  # The last may be cut short.
        if start + len(stretch) == len(masked):
            yield from (start + end for end in ends)
            return
        ends = ends or [len(stretch.rpartition(" ")[0].rstrip()) or len(stretch)]
        yield from (start + end for end in ends if not masked[start + end - 1].isspace())
        start += max(ends[-1], LONGEST_STRETCH - LONGEST_SENTENCE)


def _is_an_end(paragraph: str, start: int, end: int, following: int) -> bool:
    """Tell whether a possible end is a true one."""
    if not ANY_LETTER.search(paragraph, start, end):
        return False  # The number of an item in a list that runs on in one line.
    if not ANY_WORD.search(paragraph, following, following + LONGEST_SENTENCE):
        return False  # Only an emoji or a stray mark follows.
    if following == end and paragraph[end - 1 : end + 1].isascii():
        return False  # As in "System.Console".
    # Where sentences begin with capitals, a stop before a small letter ends an abbreviation.
    return not (paragraph[start].isupper() and LOWER_CASE_WORD.match(paragraph, following))


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    """Return the offset after whatever a pattern matches at a position."""
    match = pattern.match(text, position)
    return match.end() if match else position
