"""The wrappers that a log shows: clauses that stand before or after many unrelated questions.

A clause's frame is its text with names and codes masked, so "Priya from sales here." and "Tom from
sales here." have one frame. No list of words is needed to find these, in any language.
"""

import math
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

import regex

from knowwhen.records.wrappers import EDGE, MOST_WRAPPERS, plain_form, without_wrappers

FEWEST_QUESTIONS_OF_A_FRAME, QUESTIONS_COMPARED = 4, 12
MOST_OVERLAP_OF_UNRELATED = 0.35  # Jaccard similarity of words.
FEWEST_USES_OF_A_TEMPLATE, SMALLEST_SHARE_OF_A_TEMPLATE = 20, 0.04
MOST_WORDS_OF_A_LABEL, LONGEST_UNSPACED_NAME = 2, 4
MASK = "_"

CLAUSE_END = re.compile(
    r"[?؟。।!\n\t|\]】]+|(?<=\w{3})\.(?=\s)|[:,;،、](?!\d)|[)>](?=\s)|\s[-–—~]+(?=\s|[A-Z])|\s(?=[\[(])"
)
# A question that is typed in small letters, with no question mark, ends at the next capital.
UNMARKED_END = re.compile(r"(?:[a-z][a-z\d']* )(?:[a-z\d'.&-]+ ){3,}(?=[A-Z][a-z]+(?:,| [a-z]))")
TOKEN = regex.compile(r"\+\d[\d ()-]{7,}\d|#?\w+(?:[-./:@'’]\w+)*")
QUANTITY = re.compile(r"\d{1,4}(?:\.\d+)?")
# A clause with one of these asks, quotes, or holds a formula or code.
CONTENT_SIGN = regex.compile(r'(?V1)[?؟"“`{}*^·[\p{Sm}--[+|~<>=]]]|\b[B-HJ-Z]\b(?!\.)')
YEAR = re.compile(r"1\d{3}|20\d\d")
# A clause that opens like this says what is asked, as in "In Roman myth," or "Translate this:".
_NARROWING = """
    according after as at before besides between during except for given if in on since under
    unlike when with without not no only what which who whom whose where why how answer calculate
    classify compare convert define describe explain give list name rewrite solve summarise
    summarize translate write en im bei dans nel nella na v в
"""
NARROWING = frozenset(_NARROWING.split())


@dataclass(frozen=True, slots=True)
class Clause:
    """A piece of a question, up to and including its punctuation."""

    text: str
    frame: str
    may_be_wrapper: bool

    @property
    def asks(self) -> bool:
        return "?" in self.text or "؟" in self.text

    @property
    def runs_on(self) -> bool:
        """Whether the next clause completes this one, as after "Springfield," or "Translate:"."""
        return self.text.rstrip(" \n").endswith((",", ":", ";", "،", "、"))


def without_boilerplate(questions: Collection[str]) -> dict[str, str]:
    """Map each of the distinct questions to itself without the log's boilerplate."""
    split = {text: _clauses(text) for text in questions}
    uses = Counter(frame for clauses in split.values() for frame in {c.frame for c in clauses})

    def information(clause: Clause) -> float:
        rarity = math.log1p(len(split) / uses[clause.frame]) ** 2
        return len(clause.text) * rarity * (3 if clause.asks else 1)

    mains = {
        text: clauses.index(max(clauses, key=information))
        for text, clauses in split.items()
        if len(clauses) > 1
    }
    company: dict[tuple[bool, str], list[Clause]] = defaultdict(list)
    for text, main in mains.items():
        for place, clause in enumerate(split[text]):
            if place != main and clause.may_be_wrapper:
                company[place < main, clause.frame].append(split[text][main])
    asked = Counter(split[text][main].text.strip() for text, main in mains.items())
    many = max(FEWEST_USES_OF_A_TEMPLATE, SMALLEST_SHARE_OF_A_TEMPLATE * len(split))
    templates = {text for text, number in asked.items() if number >= many}
    wrappers = {key for key, found in company.items() if _is_wrapper(key[1], found, templates)}
    bare = {text: text for text in split}
    for text, main in mains.items():
        if (kept := _peeled(split[text], main, wrappers)) != text:
            bare[text] = without_wrappers(kept)
    return bare


def possible_cores(question: str) -> Iterator[str]:
    """Yield what might be left of one question, whatever a log's boilerplate turned out to be."""
    clauses = _clauses(question)
    needed = [place for place, clause in enumerate(clauses) if not clause.may_be_wrapper]
    if not needed and clauses:
        needed = [clauses.index(max(clauses, key=lambda clause: len(clause.text)))]
    for start in range(min(needed, default=-1) + 1):
        for end in range(max(needed) + 1, len(clauses) + 1):
            if end == len(clauses) or not clauses[end - 1].runs_on:
                yield "".join(clause.text for clause in clauses[start:end])


def _is_wrapper(frame: str, questions: Sequence[Clause], templates: Set[str]) -> bool:
    """Tell a wrapper from a template's slot, by the questions that a frame stands beside."""
    if 2 * sum(clause.text.strip() in templates for clause in questions) > len(questions):
        return False  # As in "Peru: what is its capital?"
    by_text = {clause.text.strip(): clause for clause in questions}
    if len(by_text) < FEWEST_QUESTIONS_OF_A_FRAME:
        return False
    if frame.rstrip(":") == MASK:
        return True
    # Hashes draw a sample that does not depend on the order of the rows.
    drawn = sorted(by_text, key=lambda text: zlib.crc32(text.encode(errors="replace")))
    vocabularies = [
        set(plain_form(by_text[text].frame).split()) for text in drawn[:QUESTIONS_COMPARED]
    ]
    overlaps = (len(a & b) / max(len(a | b), 1) for a, b in pairwise(vocabularies))
    return median(overlaps) <= MOST_OVERLAP_OF_UNRELATED


def _peeled(clauses: Sequence[Clause], main: int, wrappers: Set[tuple[bool, str]]) -> str:
    """Drop wrappers from both ends, up to the first clause that is none."""

    def is_wrapper(place: int) -> bool:
        return clauses[place].may_be_wrapper and (place < main, clauses[place].frame) in wrappers

    start, end = 0, len(clauses)
    while start < main and is_wrapper(start):
        start += 1
    while end - 1 > main and is_wrapper(end - 1):
        end -= 1
    while end < len(clauses) and clauses[end - 1].runs_on:
        end += 1
    return "".join(clause.text for clause in clauses[start:end])


def _clauses(text: str) -> list[Clause]:
    """Split a text near its two ends. The middle of a long one stays in one piece."""
    ends = [found.end() for found in CLAUSE_END.finditer(text, 0, EDGE)]
    ends += [found.end() for found in CLAUSE_END.finditer(text, max(EDGE, len(text) - EDGE))]
    if len(ends) > 2 * MOST_WRAPPERS:
        del ends[MOST_WRAPPERS:-MOST_WRAPPERS]
    pieces: list[str] = []
    for start, end in pairwise([0, *ends, len(text)]):
        piece = text[start:end]
        if pieces and not any(map(str.isalnum, piece)):
            pieces[-1] += piece
        elif unmarked := UNMARKED_END.match(piece, piece.startswith(" "), EDGE):
            pieces += [piece[: unmarked.end()], piece[unmarked.end() :]]
        else:
            pieces.append(piece)
    if len(pieces) == 1:
        return [Clause(text, text, may_be_wrapper=False)]
    return [_clause(piece) for piece in pieces]


def _clause(text: str) -> Clause:
    if len(text) > EDGE:
        return Clause(text, text, may_be_wrapper=False)
    tokens = TOKEN.findall(text)
    masked = [MASK if _is_name_or_code(token) else token for token in tokens]
    is_label = len(tokens) <= MOST_WORDS_OF_A_LABEL and not text.rstrip().endswith(",")
    if is_label and len(tokens) == 1 and tokens[0].isascii():
        masked = [MASK]  # A user name in small letters.
    frame = " ".join(word for last, word in pairwise(["", *masked]) if not word == last == MASK)
    narrows = bool(tokens) and tokens[0].lower() in NARROWING
    has_quantity = any(map((YEAR if is_label else QUANTITY).fullmatch, tokens))
    is_content = narrows or has_quantity or CONTENT_SIGN.search(text)
    return Clause(text, frame + ":" * (":" in text[-2:]), may_be_wrapper=not is_content)


def _is_name_or_code(token: str) -> bool:
    if token.isascii() or token.islower():
        return token[0].isupper() or not token.replace("'", "").isalpha()
    return token[0].isupper() or len(token) <= LONGEST_UNSPACED_NAME or not token.isalpha()
