"""Recognise English replies that decline to answer."""

import re

from knowwhen.text.words import fold, sentences

_I = r"\b(?:i|we) (?:really |honestly |simply )?"
_I_AM = r"\bi(?: am|'m| was)"
_I_CANNOT = (
    rf"(?:{_I}(?:can ?not|can't|could not|couldn't|won't|will not|did not|didn't|wasn't able to)"
    rf"|{_I_AM} (?:unable|not able|not allowed) to)"
)
_SOURCE = r"(?:passages?|context|documents?|texts?|sources?|articles?|information)"
_END = r"(?:\s*$|[,.!])"
_DECLINING = (
    rf"{_I}(?:do not|don't|dont) (?:know|recall|remember)(?:{_END}| (?:the|that|this|how)\b| wh)",
    rf"{_I}(?:do not|don't|dont) have (?:[\w-]+ ){{0,3}}"
    r"(?:information|access|answer|data|knowledge|context|details)",
    rf"{_I_CANNOT} (?:\w+ly )?(?:answer|assist|provide|determine|say|tell you|find|locate|access"
    rf"|comply|fulfil|share|verify|confirm|discuss|give you|do that|help(?:{_END}| you\b| with\b))",
    rf"{_I_AM} (?:not (?:\w+ly )?(?:sure|certain|aware|familiar)|unsure)\b",
    r"\bi have no (?:idea|information|way|knowledge)",
    r"\bi (?:(?:must|have to) decline|refuse to (?:answer|respond))",
    r"^(?:unable to|cannot|can't) (?:answer|determine)",
    r"^(?:(?:the|this|that) )?(?:\w+ )?(?:cannot|can't) be (?:answered|determined|found)",
    r"(?:^|\bthere(?: is|'s) )(?:no|not enough|insufficient) (?:\w+ )?(?:information|context)\b",
    rf"\b{_SOURCE}(?: provided| given)? (?:does|do)(?: not|n't) (?:\w+ly )?"
    r"(?:provide|contain|mention|say|specify|include|state|answer)",
    rf"\bnot (?:mentioned|stated|provided|found|specified) in the (?:\w+ )?{_SOURCE}",
    r"^(?:unknown|n/a|no answer|no idea|not sure|don't know|idk|unanswerable)\W*$",
)
_SAYING_NOTHING = (
    r"^(?:i'm |i am )?(?:\w+ )?(?:sorry|afraid)(?: about| for|\W*$)",
    r"^(?:i apologi[sz]e|my apologies)|^(?:unfortunately|as an ai[\w ]*)\W*$",
    r"\bplease\b|\bfeel free\b|\blet me know\b|\bmy (?:knowledge|training)\b",
    r"^(?:could|can|would|do|did) you\b|^(?:is there|how can i|can i)\b",
    r"\b(?:recommend|suggest)\w* (?:to |that you |you )?(?:check|consult|contact)",
    r"^you (?:can|could|may|might) (?:\w+ ){0,2}(?:check|consult|contact|try)",
)
DECLINES = re.compile("|".join(_DECLINING))
SAYS_NOTHING = re.compile("|".join(_SAYING_NOTHING))
CLAUSE_BREAK = re.compile(
    r",? \b(?:but|although|though)\b|\bhowever\b,?|;|, (?=it is|it's|it was|the answer is)"
)
OFFERS_A_GUESS = re.compile(r"\b(?:maybe|perhaps|probably|possibly|i think|i believe|my guess)\b")
LONGEST_REFUSAL = 600


def mentions_refusal(text: str) -> bool:
    """Tell whether any part of a text declines, even if another part answers."""
    return any(DECLINES.search(clause) for clause in _clauses(text))


def is_refusal(text: str) -> bool:
    """Tell whether a text declines and offers no answer beside that."""
    if len(text) > LONGEST_REFUSAL:
        return False
    clauses = _clauses(text)
    others = [clause for clause in clauses if not DECLINES.search(clause)]
    return (
        len(others) < len(clauses)
        and all(SAYS_NOTHING.search(clause) for clause in others)
        and not any(OFFERS_A_GUESS.search(clause) for clause in clauses)
    )


def _clauses(text: str) -> list[str]:
    """Split a text into folded clauses, at sentence ends and at words such as 'but'."""
    parts = (part for line in sentences(text) for part in CLAUSE_BREAK.split(fold(line)))
    return [clause for part in parts if (clause := part.strip())]
