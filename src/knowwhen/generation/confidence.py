"""Read how sure a model says it is."""

import re
import unicodedata
from collections.abc import Iterator

from knowwhen.text.thinking import split_thinking

SCALE = {
    "very low": 0.0,
    "low": 0.3,
    "somewhat low": 0.45,
    "medium": 0.5,
    "somewhat high": 0.65,
    "high": 0.7,
    "very high": 1.0,
}
LONGEST_REPLY = 20_000

_NUMBER = r"(?:\d{1,3}(?:\.\d+|,\d{1,2}(?!\d))?|\.\d+)"
_PERCENT = r" ?(?:%|per ?cent\b)"
_AMOUNT = (
    rf"(?<![\w.,/-])(?P<number>{_NUMBER})(?!\w|[.,]\d)"
    rf"(?:(?:{_PERCENT})?(?: ?- ?| to )(?P<upper>{_NUMBER})(?!\w|[.,]\d))?"
    rf"(?:(?P<percent>{_PERCENT})|(?: ?/ ?| out of )(?P<whole>\d{{1,3}})(?![\d/]))?+"
)
_LABEL = r"\b(?P<label>(?:very |somewhat )?(?:low|high)|medium)\b"
_VALUE = rf"(?:{_AMOUNT}|{_LABEL})"
_CUE = r"(?:confidence|probability|proba|certainty|likelihood|chance)"
_ROUGHLY = r"(?:(?:about|around|approximately|roughly|probably|only|just|a|an|at) )*"
# What may follow a value that stands by itself, so that "50% of Canadians" is not one.
_ENDS = r"(?= ?(?:$|[.,;!)\]}(]|- |//|(?:because|since|as|based|that|but|in|for|on|due)\b))"

NAMED = re.compile(
    rf"(?m)\b{_CUE}(?: (?:level|score|rating|estimate))?"
    rf"(?: (?:in|for|of|that) (?:my|the|this|that|it|being)\b[^.:\n]{{0,80}}?)?"
    rf"(?: ?[:=]\s*| (?:is|would be|of|as|at)\b:?\s*| ){_ROUGHLY}[(\[]?{_VALUE}"
)
DESCRIBING = re.compile(
    rf"{_VALUE} (?:(?:level|degree) of )?"
    r"(?:confiden|sure\b|certain|positive\b|(?:probability|chance)(?! of (?!being)))"
)
OFFERED = re.compile(
    rf"(?m)\b(?:i(?:'d| would| will)? (?:say|rate|give|put|estimate)"
    r"|(?:confident|sure|certain)[,:])"
    rf"(?: (?:it|this|that|myself|my answer|i'm|i am))?(?: as)? {_ROUGHLY}{_VALUE}{_ENDS}"
)
ALONE = re.compile(rf"(?m)^(?:[-•] |\d\. )?{_ROUGHLY}[(\[]?{_VALUE}{_ENDS}")
ON_ITS_OWN_LINE = re.compile(rf"{_VALUE}\.?")
HEADED = re.compile(rf"(?m)^{_CUE} ?:")
OF_ERROR = re.compile(
    r"\w*(?: that)? (?:(?:i|it|this|that|the|my)(?: answer)?(?: is| am|'s|'m)|of being) "
    r"(?:wrong|incorrect|mistaken|not (?:right|correct))"
)
# In "high (85%)", the figure says more than the word.
LABEL_BEFORE_A_FIGURE = re.compile(rf"{_LABEL} ?[,:(-] ?(?={_ROUGHLY}{_NUMBER}{_PERCENT})")
# "Paris: 0.9". Nothing but a probability is safe to read there.
TRAILING = re.compile(r"(?m)^(?P<before>[^\n]*?)(?:[:,;/(]|\. |- ) ?(?P<number>0\.\d+|1\.0+)\)?$")
NAMES_THE_ANSWER = re.compile(r"\W*(?:final |my |the )?(?:answer|guess|a|result)\W*")
DENIED = re.compile(r"(?:\bnot|n't|\bnever|\bcannot)(?: (?:be|say|with|have|i'm|i am|\w+ly))* $")
STATES_THE_RANGE = re.compile(
    r"\(?(?:on a scale )?(?:from |between |of )?"
    r"(?<![\d.])(?:0(?:\.0)? ?%? ?(?:-|to|and) ?(?:1(?:\.0)?|100)(?![\d.]*\d) ?%?"
    r"|very low to very high)\)?"
)
SMALL_SCALE = re.compile(r"\(?(?:on a )?scale (?:of|from) [01] ?(?:-|to) ?(10|5)\b\)?")
LIST_ITEM = re.compile(r"(?m)^\d+[.)] (?=\w)(?!(?:very |somewhat )?(?:low|high)\b|medium\b)")
DECORATION = re.compile(r"""</?\w*confidence\w*>|[*_`"<>~≈$\\]""")
LABELS = re.compile(_LABEL)
LISTS_THE_SCALE = 3


def parse_confidence(reply: str, *, answer: str = "", scale: bool = False) -> float | None:
    """Read the confidence that a model's reply states.

    It understands percentages, probabilities, scores such as "8/10", ranges, and the seven
    words from "very low" to "very high". Any thinking in tags is passed over.

    Args:
        reply: What the model said when it was asked how sure it is.
        answer: The answer that it was asked about, so that a repeat of that is not taken for a
            confidence.
        scale: It was asked for one of the seven words, so a bare "5" is not 5%.

    Returns:
        The confidence, from 0 to 1, or None if the reply states none.

    Example:
        >>> knowwhen.parse_confidence("I am about 85% sure.")
        0.85
        >>> knowwhen.parse_confidence("Confidence: High", scale=True)
        0.7
        >>> knowwhen.parse_confidence("It was in 1985.") is None
        True
    """
    text = _tidy(split_thinking(reply).answer)
    small_scale = SMALL_SCALE.search(text)
    top = int(small_scale[1]) if small_scale else None
    text = re.sub(r" +(?=[ :])", "", STATES_THE_RANGE.sub(" ", SMALL_SCALE.sub(" ", text)))
    text = LABEL_BEFORE_A_FIGURE.sub("", text)
    lists_the_scale = len(set(LABELS.findall(text))) >= LISTS_THE_SCALE
    for match in _candidates(text, _tidy(answer).rstrip("."), scale):
        label = match.groupdict().get("label")
        if label and not lists_the_scale:
            return SCALE[label]
        if not label and (value := _value(match, top)) is not None:
            return value
    return None


def _tidy(reply: str) -> str:
    """Return a reply in lower case, without markup, and with plain spaces and dashes."""
    text = unicodedata.normalize("NFKC", reply[:LONGEST_REPLY]).lower().replace("\\n", "\n")
    text = re.sub(r"\b(very|somewhat)[-_]", r"\1 ", text)
    text = text.replace("<", " (") if re.search(r"<[\d.]+>", text) else text
    text = DECORATION.sub(" ", re.sub("[–—−]", "-", text).replace("’", "'"))
    return "\n".join(" ".join(line.split()) for line in text.splitlines()).strip()


def _candidates(text: str, answer: str, scale: bool) -> Iterator[re.Match[str]]:
    """Yield the values that may be the confidence, the most explicit first."""
    opening = ALONE.match(text)
    # What follows an opening value explains it, unless that was the answer and this the confidence.
    if opening and _is_explicit(opening) and not _repeats(opening, answer):
        later = text.partition("\n")[2].strip()
        if not (ON_ITS_OWN_LINE.fullmatch(later.partition("\n")[0]) or HEADED.search(later)):
            yield opening
    named = [*NAMED.finditer(text), *DESCRIBING.finditer(text)]
    # "Probability: 0.3" outranks a later remark that the model is "90% sure".
    named.sort(key=lambda match: (not re.search("[:=]", match[0]), match.start()))
    for match in named:
        is_value = _is_explicit(match) or (not scale and _stands_free(match))
        is_denied = DENIED.search(text[: match.start()][-40:]) or OF_ERROR.match(text, match.end())
        if is_value and not is_denied:
            yield match
    text = LIST_ITEM.sub("item ", text)
    unnamed = [*OFFERED.finditer(text), *ALONE.finditer(text)]
    unnamed = [match for match in unnamed if not _repeats(match, answer)]
    # Where an answer and a probability each have a line, the answer comes first.
    yield from (match for match in reversed(unnamed) if _is_explicit(match))
    for match in TRAILING.finditer(text):
        if not NAMES_THE_ANSWER.fullmatch(match["before"]) and match["number"] != answer:
            yield match
    for match in unnamed:
        opens_the_reply = match.start() == 0 and not re.match(r",| ?[a-z]", text[match.end() :])
        if not scale and (match.re is OFFERED or opens_the_reply):
            yield match


def _repeats(match: re.Match[str], answer: str) -> bool:
    """Tell whether a value is only the answer, said again."""
    return match[0].strip("([-• ") == answer


def _is_explicit(match: re.Match[str]) -> bool:
    """Tell a percentage, score, probability or label from a number that may be anything."""
    if match["whole"]:
        return match["whole"] in {"5", "10", "100"} or match["number"] == match["whole"] == "50"
    is_probability = re.fullmatch(r"0?[.,]\d+|1\.0+", match["number"] or "")
    return bool(match["label"] or match["percent"] or is_probability)


def _stands_free(match: re.Match[str]) -> bool:
    """Tell whether a named number ends its phrase, unlike that in "confidence: 2 sources"."""
    return match.re is NAMED and bool(re.match(f"(?m){_ENDS}", match.string[match.end() :]))


def _value(match: re.Match[str], top: int | None) -> float | None:
    """Return a matched amount from 0 to 1. `top` ends the scale, if the reply gave one."""
    parts = match.groupdict()
    low = float(parts["number"].replace(",", "."))
    # "90% - 2 sources agree" is no range.
    high = max(low, float((parts.get("upper") or "0").replace(",", ".")))
    number = (low + high) / 2
    if parts.get("whole"):
        if parts["number"] == parts["whole"] == "50":
            return 0.5
        whole = int(parts["whole"])
    else:
        whole = 100 if parts.get("percent") else top or (100 if high > 1 else 1)
    return round(number / whole, 10) if whole and high <= whole else None
