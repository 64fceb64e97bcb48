"""Citations: the marks and lines with which an answer points to its sources."""

import re

_SOURCE = r"(?:passage|document|doc|source|context|chunk|ref|reference|id|citation|cite|snippet)s?"
_NUMBERS = r"\d{1,3}(?:(?:,? and|,? &|[,;–-]) ?\d{1,3}){0,9}"
_NUMBERED = rf"{_SOURCE}[ _:#-]{{0,2}}{_NUMBERS}"
_URL = r"(?:https?://|www\.)[^\s<>()\[\]]{0,500}[^\s<>()\[\].,;:!?]"
_FILE = r"[\w/-]{1,80}\.(?:pdf|docx?|md|txt|html?|pptx?|xlsx?|csv)"
_PAGE = rf"(?:pp?\.|pages?|section|§) ?{_NUMBERS}"
_TARGET = r"\((?:https?://|www\.|[#/]|[\w/.-]{1,80}\.[a-z]{2,4}\b)[^\s()]{0,500}\)"
_LINK = rf"\[([^\[\]\n]{{1,120}})\]{_TARGET}"
_PLACE = rf"(?:{_NUMBERED}|{_URL}|{_FILE}|{_PAGE})"
_PLACES = rf"(?:(?:see|from|per|cf\.) (?:also )?)?{_PLACE}(?:(?:[,;]|,? and) {_PLACE}){{0,9}}"
_LABEL = r"(?:sources?|references?|refs?|citations?|quellen?|fuentes?|fontes?|источники?|来源|出典)"
_NAMED = rf"{_LABEL} ?[:：][^()\[\]\n]{{1,200}}"
_AUTHOR = r"(?-i:[A-Z][a-z]{1,20})"
# "(Paris, 1889)" may be a fact, so an author and a year count only with "et al.".
_AUTHORS = rf"{_AUTHOR} et al\.?,? \d{{4}}[a-z]?(?:, {_PAGE})?"
_MARKS = (
    rf"\(\s?{_LINK}\s?\)",
    # After `=` or `in`, numbers in brackets are an interval or a list.
    rf"(?<![=∈] )(?<!\bin )(?<!\bis )(?<!\bon )\[\[?\^?{_NUMBERS}\]\]?(?:{_TARGET})?",
    rf"\[(?:{_PLACES}|{_NAMED}|{_AUTHORS})\](?:{_TARGET})?",
    rf"(?<!\])\((?:{_PLACES}|{_NAMED}|{_AUTHORS})\)",
    r"【\d[^【】\n]{0,80}】",
    r"<sup>\[\d{1,3}\]</sup>",
)
MARK = re.compile(rf"(?i)(?=[\[(【<])(?:{'|'.join(_MARKS)})")
LINK, URL = re.compile(_LINK), re.compile(_URL)
# A link that ends a sentence cites, unless it is the object of a word such as "is" or "by".
LAST_LINK = re.compile(rf"(?i)(\w{{0,20}})\W{{0,3}}{_LINK}(?=\W{{0,3}}$)")
_TAKING_AN_OBJECT = "a an and are as at by called for from in is of on or the to was were with"
TAKES_AN_OBJECT = frozenset(_TAKING_AN_OBJECT.split())
MENTION = re.compile(rf"(?i)\b(?:passage|document|doc|source|context)s? ?#?{_NUMBERS}\b")
SOURCES_TITLE = re.compile(rf"(?i)\W{{0,4}}(?:{_LABEL}|bibliography|works cited)\W{{0,4}}")
SOURCE_LINE = re.compile(rf"(?i)\W{{0,4}}(?:{_LABEL}[*_ ]{{0,3}}[:：]|see\b)")
NAMES_A_SOURCE = re.compile(
    rf"(?i)\b{_PLACE}|{_LINK}|^\[\^?\d{{1,3}}\]|\(\d{{4}}\)|\bet al\b|\bwikipedia\b"
)
ONLY_PLACES = re.compile(rf"(?i)\W{{0,4}}(?:\[\^?\d{{1,3}}\]:? )?{_PLACES}\W{{0,4}}")
NUMBERED_MARK = re.compile(rf"\[\^?({_NUMBERS})\]")
LONGEST_REFERENCE = 400


def without_citations(sentence: str) -> str:
    """Return what a sentence says, without its citations and the addresses of its links."""
    plain = MARK.sub(" ", sentence)
    if "](" in plain:
        last = LAST_LINK.search(plain, max(len(plain) - LONGEST_REFERENCE, 0))
        if last and last[1] and last[1].lower() not in TAKES_AN_OBJECT:
            plain = plain[: last.end(1)]
        plain = LINK.sub(r"\1", plain)
    return MENTION.sub(" ", plain)


def is_reference(line: str, *, under_sources: bool) -> bool:
    """Tell whether a line only names a source. "Sources: beans, beef" names none."""
    if len(line) > LONGEST_REFERENCE:
        return False
    if under_sources or (SOURCE_LINE.match(line) and line[:3].lower() != "see"):
        return bool(NAMES_A_SOURCE.search(line))
    return bool(ONLY_PLACES.fullmatch(line))


def cited_numbers(text: str) -> set[int]:
    """Return the numbers of the sources that marks such as `[1, 3-5]` cite."""
    cited: set[int] = set()
    for mark in NUMBERED_MARK.finditer(text):
        for first, last in re.findall(r"(\d+)(?:[–-] ?(\d+))?", mark[1]):
            cited.update(range(int(first), int(last or first) + 1))
    return cited
