"""Read a judge's verdict."""

import re

_PLAIN = r"(?:(?P<wrong>incorrect|wrong|not (?:correct|right))|correct|right)"
_ANY = r"(?:(?P<wrong>incorrect|wrong|not (?:correct|right)|no|false|fail)|correct|yes|true|pass)"
# "Correct or incorrect", "correct answer" and "no way to tell" are no verdicts.
_ENDS = (
    r"(?= ?(?:$|[.!;()\]]|,(?! ?(?:(?:in)?correct|or|but|let)\b)|- |(?:because|since)\b"
    r"|as (?!far|long)))"
)
LABEL = re.compile(r"\b(?:verdict|grade|judge?ment)(?: ?[:=]| - | is:)\s*|\bverdict is ")
AFTER_A_LABEL = re.compile(rf"(?m)[(\[]?(?:(?:the answer|it) is )?{_ANY}{_ENDS}")
# "Yes, the answer is incorrect" shows that a yes or no counts only as a sentence by itself.
UNLABELLED = (
    re.compile(rf"(?m)^[(\[]?{_ANY}(?= ?(?:$|[.!)\]]))"),
    re.compile(rf"(?m)^(?!right){_PLAIN}{_ENDS}"),
    re.compile(
        rf"(?m)(?:^|[.:] |\b(?:so|thus|therefore|hence|yes|no),? )(?:the|this) "
        rf"(?:(?:given|proposed|candidate|provided) )?answer is {_PLAIN}{_ENDS}"
    ),
)
REPEATS_THE_REQUEST = re.compile(r"verdict: correct or verdict: incorrect")
DECORATION = re.compile(r"\\[a-z]+|[^\w\s.,:;!?=()\[\]/-]|_")


def parse_verdict(reply: str, *, cut_off: bool = False) -> bool | None:
    """Return the last labelled verdict, or else one that a whole reply gives without wavering."""
    lines = DECORATION.sub("", re.sub("[–—]", " - ", reply.lower())).splitlines()
    text = REPEATS_THE_REQUEST.sub("", "\n".join(" ".join(line.split()) for line in lines))
    if labels := list(LABEL.finditer(text)):
        verdict = AFTER_A_LABEL.match(text, labels[-1].end())
        return not verdict["wrong"] if verdict else None
    found = {not match["wrong"] for pattern in UNLABELLED for match in pattern.finditer(text)}
    return found.pop() if len(found) == 1 and not cut_off else None
