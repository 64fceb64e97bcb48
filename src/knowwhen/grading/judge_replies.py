"""Read the verdict that a judge gives, as opposed to any that it quotes."""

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
# Words that a judge cites from the answer or the reference. A key in JSON is its own.
QUOTED = re.compile(
    r"""(?m)(?:(?<=\w )|(?<=\w[:,] )|(?<=\())(?<!verdict: )(?<!verdict is )(?<!grade: )"""
    r"""(?:"[^"\n]*"(?!:)|“[^”\n]*”|`[^`\n]+`|«[^»\n]*»|'[^'\n]*'(?![\w:]))"""
    r"""|<(answer|references|question|context)>(?s:.{0,5000}?)</\1>"""
)
# Lines that may be cited, or may be how the judge lays out its reply.
SET_OFF = re.compile(r"""(?m)^ *>.*|^```(?s:.{0,5000}?)```|(?<=:\n) *["“].*["”]\.?$""")
# A label is the judge's own if it opens a line or a sentence, perhaps after such words.
OPENS_A_SENTENCE = re.compile(
    r"(?:^|\n|[.!?)\]] |^\W+|\n\W+|\b(?:final|my|overall|revised|so|thus|therefore),? )"
    r"(?:the |my )?\Z"
)


def parse_verdict(reply: str, *, cut_off: bool = False) -> bool | None:
    """Return the judge's last labelled verdict, or else one that its whole reply gives firmly."""
    unquoted = QUOTED.sub(_unless_it_is_harmless, reply.lower())
    for text in map(_undecorated, (SET_OFF.sub("", unquoted), unquoted)):
        if labels := list(LABEL.finditer(text)):
            # Of equally good labels the last counts, since a judge may change its mind.
            label = max(reversed(labels), key=_standing)
            verdict = AFTER_A_LABEL.match(text, label.end())
            return not verdict["wrong"] if verdict else None
        found = {not match["wrong"] for pattern in UNLABELLED for match in pattern.finditer(text)}
        if found:
            return found.pop() if len(found) == 1 and not cut_off else None
    return None


def _unless_it_is_harmless(quotation: re.Match[str]) -> str:
    """Cut a quotation, unless it is one word, as in: the answer is "correct"."""
    return quotation[0] if quotation[0][1:-1].isalpha() else "(quoted)"


def _undecorated(text: str) -> str:
    lines = DECORATION.sub("", re.sub("[–—]", " - ", text)).splitlines()
    return REPEATS_THE_REQUEST.sub("", "\n".join(" ".join(line.split()) for line in lines))


def _standing(label: re.Match[str]) -> tuple[bool, bool]:
    """Rank a label: by whether it opens a sentence, then by whether it is the one asked for."""
    before = label.string[: label.start()]
    opens = OPENS_A_SENTENCE.search(before if len(before) < 40 else f"x{before[-40:]}")
    return bool(opens), label[0].startswith("verdict")
