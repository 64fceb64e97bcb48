"""Read a judge's verdict."""

import re

_RIGHT = r"correct|right|yes|true|pass"
_WRONG = r"incorrect|wrong|no|false|fail|not (?:correct|right)"
_WORD = rf"(?:(?P<wrong>{_WRONG})|{_RIGHT})"
# "Correct or incorrect", "correct answer" and "no way to tell" are no verdicts.
_ENDS = r"(?= ?(?:$|[.!;()\]}]|,(?! ?(?:in)?correct| ?or\b)|- |(?:because|since|as)\b))"
LABELLED = re.compile(
    rf"(?m)\b(?:verdict|grade|judge?ment)(?: ?[:=-]| is:?)\s*[(\[]?"
    rf"(?:(?:the answer|it) is )?(?:{_WORD}{_ENDS}|\S)"
)
ALONE = re.compile(rf"(?m)^[(\[]?{_WORD}{_ENDS}")
STATED = re.compile(
    rf"(?m)(?:^|[.:] |\b(?:so|thus|therefore|hence),? )(?:the|this) "
    rf"(?:(?:given|proposed|candidate|provided) )?answer is {_WORD}{_ENDS}"
)
REPEATS_THE_REQUEST = re.compile(r"verdict: correct or verdict: incorrect")
DECORATION = re.compile(r"""[*_`"'#]""")


def parse_verdict(reply: str) -> bool | None:
    """Return the last labelled verdict, or else one that the reply gives without wavering."""
    lines = DECORATION.sub("", reply).lower().splitlines()
    text = REPEATS_THE_REQUEST.sub("", "\n".join(" ".join(line.split()) for line in lines))
    if labelled := list(LABELLED.finditer(text)):
        last = labelled[-1]
        return not last["wrong"] if re.search(rf"\b{_WORD}$", last[0]) else None
    found = {not match["wrong"] for match in (*ALONE.finditer(text), *STATED.finditer(text))}
    return found.pop() if len(found) == 1 else None
