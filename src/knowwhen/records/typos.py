"""Find the questions of a log that are other questions of it, mistyped.

One letter also parts Iran from Iraq, and nitrate from nitrite. So an edit is judged by its kind,
by how often the log uses each spelling, and by whether the word fills the slot of a template.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum

import numpy as np
from rapidfuzz.distance import OSA, Levenshtein, Prefix
from rapidfuzz.process import cpdist

MOST_TYPOS = 2  # Between two questions, each of which may have one.
FEWEST_WORDS = 3
NEIGHBOURS, RARE_WORDS = 3, 2
MOST_USES_OF_A_TYPO, COMMON_WORD_RATIO = 2, 10
SHORT_WORD, LONG_WORD = 4, 6
FILLERS_READ, MOST_SPELLINGS = 12, 10
FEWEST_CLEAR_TYPOS, MOST_DOUBTFUL_PER_CLEAR = 5, 4
VOWELS = frozenset("aeiouy")
NUMBER = re.compile(r"[\d〇一二三四五六七八九十百千万]+")
ROMAN_NUMERAL = re.compile("[ivx]+")
# The words that two questions may have in place of each other: a space can be mistyped too.
SPANS = ((1, 1), (1, 2), (2, 1), (2, 2), (0, 1), (1, 0))


class Typo(IntEnum):
    """How surely a difference is a typo."""

    NO = 0
    DOUBTFUL = 1
    CLEAR = 2


def correct_typos(rows_of: Mapping[str, int]) -> dict[str, str]:
    """Map each question, in its plain form, to its best attested spelling in the log.

    `rows_of` counts the rows of each. Doubtful typos count only in a log that has many clear ones.
    """
    log = _Spellings(rows_of)
    pairs = log.close_pairs()
    clear, doubtful = log.join(pairs, Typo.CLEAR)
    if clear >= max(FEWEST_CLEAR_TYPOS, len(set(map(max, doubtful))) / MOST_DOUBTFUL_PER_CLEAR):
        log.join(doubtful, Typo.DOUBTFUL)
    return {text: log.texts[log.best(number)] for number, text in enumerate(log.texts)}


class _Spellings:
    """A log's distinct questions in alphabetical order, in sets that are spellings of one."""

    def __init__(self, rows_of: Mapping[str, int]) -> None:
        self.texts = sorted(rows_of)
        self.backwards = sorted(text[::-1] for text in self.texts)
        self.rows_of = rows_of
        self.uses = Counter(word for text in self.texts for word in set(text.split()))
        self.better = list(range(len(self.texts)))

    def best(self, number: int) -> int:
        while self.better[number] != number:
            number = self.better[number]
        return number

    def close_pairs(self) -> list[tuple[int, int]]:
        """Return pairs that have the same numbers and are few edits apart, the closest first.

        Each question meets only its neighbours in a few sort orders (the sorted neighbourhood
        method), so the time is about linear even if all questions share a template.
        """
        texts, size = np.array(self.texts, dtype=object), len(self.texts)
        figures = np.array([" ".join(NUMBER.findall(text)) for text in texts], dtype=object)
        by_end = sorted(range(size), key=lambda number: self.texts[number][::-1])
        by_word = sorted((word, n) for n, text in enumerate(texts) for word in self._rarest(text))
        found: set[tuple[int, int, int]] = set()
        for listed in (range(size), by_end, [number for _, number in by_word]):
            order = np.array(listed, dtype=np.int64)
            for step in range(1, NEIGHBOURS + 1):
                first, second = np.sort([order[:-step], order[step:]], axis=0)
                alike = (first != second) & (figures[first] == figures[second])
                first, second = first[alike], second[alike]
                most = 2 * MOST_TYPOS  # A swap of two letters is two edits.
                edits = cpdist(
                    texts[first], texts[second], scorer=Levenshtein.distance, score_cutoff=most
                )
                found.update(map(tuple, np.c_[edits, first, second][edits <= most].tolist()))
        return [(first, second) for _, first, second in sorted(found)]

    def join(
        self, pairs: Sequence[tuple[int, int]], least: Typo
    ) -> tuple[int, list[tuple[int, int]]]:
        """Join the pairs that are typos this surely. Return how many, and the doubtful rest."""
        joined, doubtful = 0, []
        for pair in pairs:
            # Sets are compared by their best spellings, so that small steps cannot form a chain.
            first, second = map(self.best, pair)
            if first == second:
                continue
            verdict = self._compare(self.texts[first], self.texts[second])
            if verdict >= least:
                worse, better = sorted((first, second), key=self._attestation)
                self.better[worse] = better
                joined += 1
            elif verdict:
                doubtful.append(pair)
        return joined, doubtful

    def _rarest(self, text: str) -> list[str]:
        shared = ((uses, word) for word in set(text.split()) if (uses := self.uses[word]) > 1)
        return [word for _, word in sorted(shared)[:RARE_WORDS]]

    def _attestation(self, number: int) -> tuple[int, int, int]:
        uses = [self.uses[word] for word in self.texts[number].split()]
        return -uses.count(1), self.rows_of[self.texts[number]], sum(uses)

    def _compare(self, first: str, second: str) -> Typo:
        left, right = first.split(), second.split()
        if max(len(left), len(right)) < FEWEST_WORDS:
            return Typo.NO
        return max(self._readings(left, right, 0, MOST_TYPOS), default=Typo.NO)

    def _readings(
        self, left: list[str], right: list[str], start: int, typos_left: int
    ) -> Iterator[Typo]:
        """Yield a verdict for each way in which typos after `start` turn `left` into `right`."""
        if left == right:
            yield Typo.CLEAR
            return
        if not typos_left:
            return
        while left[start : start + 1] == right[start : start + 1]:
            start += 1
        for taken, given in SPANS:
            old, new = left[start : start + taken], right[start : start + given]
            if (len(old), len(new)) != (taken, given):  # The span runs past the end.
                continue
            if old[-1:] == new[-1:] or OSA.distance("".join(old), "".join(new)) > 1:
                continue
            mended = [*left[:start], *new, *left[start + taken :]]
            if rest := max(self._readings(mended, right, start + given, typos_left - 1), default=0):
                around = " ".join([*left[:start], ""]), " ".join(["", *left[start + taken :]])
                yield min(Typo(rest), self._judge(old, new, *around))

    def _judge(self, old: list[str], new: list[str], before: str, after: str) -> Typo:
        """Judge one edit, which turns the `old` words into the `new`."""
        short, long = sorted(("".join(old), "".join(new)), key=len)
        if not (short + long).isalpha() and NUMBER.search(short + long):
            return Typo.NO
        if short == long:
            return Typo.CLEAR  # Only a space differs.
        if ROMAN_NUMERAL.fullmatch(short + long):
            return Typo.NO
        place = Prefix.similarity(short, long)
        is_swap = sorted(short) == sorted(long)
        is_doubled = len(short) < len(long) and place > 0 and long[place] == long[place - 1]
        is_slip = is_swap or is_doubled
        if len(old) != 1 or len(new) != 1 or len(long) == 1:
            # Scripts without spaces have a word for each character. In others, "x" is not "y".
            if long.isascii() or long.islower():
                return Typo.NO
            if is_swap:
                return Typo.CLEAR
            return Typo.NO if self._is_slot(short, before, after) else Typo.DOUBTFUL
        rare, common = sorted((self.uses[short], self.uses[long]))
        is_lopsided = common >= COMMON_WORD_RATIO * rare
        if rare > MOST_USES_OF_A_TYPO and not is_lopsided:
            return Typo.NO  # The log uses both words.
        is_inner = 1 < place < len(long) - 1
        if self._is_slot(old[0], before, after):
            if is_slip and len(long) > SHORT_WORD:
                return Typo.CLEAR
            return Typo.DOUBTFUL if is_inner and rare == 1 < common else Typo.NO
        if len(long) >= SHORT_WORD and is_slip:
            return Typo.CLEAR
        swaps_vowels = len(short) == len(long) and {short[place], long[place]} <= VOWELS
        if len(long) >= LONG_WORD and is_inner and not swaps_vowels:
            return Typo.CLEAR
        return Typo.CLEAR if is_lopsided and is_swap else Typo.DOUBTFUL

    def _is_slot(self, word: str, before: str, after: str) -> bool:
        """Tell whether other questions have quite other words between `before` and `after`."""
        forwards = _fillers(self.texts, before, word, after)
        backwards = _fillers(self.backwards, after[::-1], word[::-1], before[::-1])
        fillers = {*forwards, *(filler[::-1] for filler in backwards)}
        unlike = sum(OSA.distance(word, filler, score_cutoff=2) > 2 for filler in fillers)
        return unlike > 1 or len(fillers) > MOST_SPELLINGS


def _fillers(ordered: Sequence[str], before: str, word: str, after: str) -> Iterator[str]:
    """Yield what the texts near this one in the order have in place of the word."""
    place = bisect_left(ordered, before + word + after)
    for text in ordered[max(place - FILLERS_READ, 0) : place + FILLERS_READ]:
        if text.startswith(before) and text.endswith(after):
            yield text[len(before) : len(text) - len(after)]
