"""Split text into words, in any script."""

import re
import unicodedata

import regex

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
WORD = regex.compile(rf"(?V1)[{UNSPACED}]\p{{M}}*|[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]+")
ASCII_WORD = re.compile("[a-z0-9]+")  # The same, for the usual text, and several times as fast.
# Marks on Latin letters are often dropped in typing. In other scripts they make another letter.
LATIN_ACCENT = regex.compile(r"(?<=\p{Latin})\p{M}+")
SENTENCE_END = regex.compile(r"(?<=[^\s.]{2}[.!?][\"”)]?)\s+(?=\P{Ll})|(?<=[。！？])|\n+")

ARTICLES = frozenset({"a", "an", "the"})
_FUNCTION_WORDS = """
    about also am and are as at be been being but by can could did do does for from had has have
    he her his how i if in into is it its of on or s she so such than that their them then there
    these they this those to was we were what when where which while who whom whose why will with
    would you your
"""
STOP_WORDS = ARTICLES | frozenset(_FUNCTION_WORDS.split())


def fold(text: str) -> str:
    """Remove differences of case, width and Latin accents."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", text).casefold()
    return unicodedata.normalize("NFC", LATIN_ACCENT.sub("", decomposed)).replace("’", "'")


def words(text: str) -> list[str]:
    """Return the folded words. A script that has no spaces is split into characters."""
    return ASCII_WORD.findall(text.lower()) if text.isascii() else WORD.findall(fold(text))


def sentences(text: str) -> list[str]:
    """Split a text into sentences. Initials and decimals do not end one."""
    return [sentence for part in SENTENCE_END.split(text) if (sentence := part.strip())]


def without_middle(text: str, longest: int, joint: str) -> str:
    """Shorten a text by cutting out its middle. The end stays, since conclusions come last."""
    half = longest // 2
    return text if len(text) <= longest else f"{text[:half]}{joint}{text[-half:]}"


def contains_run(whole: list[str], part: list[str]) -> bool:
    """Tell whether the words of `part` stand together in `whole`. An empty part never does."""
    return bool(part) and f" {' '.join(part)} " in f" {' '.join(whole)} "
