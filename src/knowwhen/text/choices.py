"""Find which option of a multiple-choice question a text picks."""

import re
from collections.abc import Sequence

from knowwhen.text.conclusions import conclusion
from knowwhen.text.words import contains_run, fold, words

BARE_LETTER = re.compile(r"[\s*(\[\"'$]*(?i:option |choice )?([A-Za-z])[\s*)\]}.:\"'$]*")
# "A" and "I" are words too, and "B" may begin "B cells", so a mark or a telling word must follow.
_STANDS_ALONE = (
    r"(?=\**(?:[).:,]\**(?:\s|$)|[ \t]*(?:\n|$)| +(?:- |\(|because|is (?:correct|right|the))))"
)
LEADING_LETTER = re.compile(rf"[\s*]*(?i:option |choice )?\(?([A-Z]){_STANDS_ALONE}")
MENTIONED_LETTER = re.compile(
    r"(?<!\w)\(([A-Z])\)|\b(?i:option|choice) ([A-Z])\b"
    rf"|(?:\bis|'s|\bbe|\bchoose|\bpick|\bsay|\bwith) \**([A-Z]){_STANDS_ALONE}"
)
SEVERAL_LETTERS = re.compile(r"[\s(]*[A-Z]\)?(?:,| or| and|/) ?\(?[A-Z]\)?(?:[\s.,]*$|,| or| and)")
RULED_OUT = re.compile(r"(?:\bnot|n't) [^,.;\n]*")
LISTED_OPTION = re.compile(r"(?:^|\s)\(?([A-Z])[).:] ")


def chosen_option(text: str, choices: Sequence[str]) -> int | None:
    """Return the position of the option that a text names by letter or by wording.

    Without choices only letters count. None means no option, or several.
    """
    if (position := _named_alone(text, choices)) is not None:
        return position
    if (marked := conclusion(text)) is not None:
        text = marked
        if (position := _named_alone(text, choices)) is not None:
            return position
    if SEVERAL_LETTERS.match(text):
        return None
    if leading := LEADING_LETTER.match(text):
        return _lettered(leading[1], choices)
    affirmed = RULED_OUT.sub("", text)
    letters = {"".join(groups) for groups in MENTIONED_LETTER.findall(affirmed)}
    if len(letters) == 1 and (position := _lettered(letters.pop(), choices)) is not None:
        return position
    # "Not" may be part of an option's own wording.
    return _worded_in(text if any(map(RULED_OUT.search, choices)) else affirmed, choices)


def referenced_option(reference: str, choices: Sequence[str]) -> int | None:
    """Return the position of the option that a reference names.

    In a reference, unlike a reply to lettered options, an option's text outranks a letter.
    """
    texts = [choice.strip() for choice in choices]
    wanted = reference.strip()
    return texts.index(wanted) if wanted and wanted in texts else chosen_option(reference, choices)


def options_in(question: str) -> tuple[str, ...]:
    """Return the options that a question lists as A) ... B) ..., or nothing."""
    _, *parts = LISTED_OPTION.split(question)
    letters, options = parts[::2], parts[1::2]
    in_order = letters == [chr(ord("A") + position) for position in range(len(letters))]
    return tuple(map(str.strip, options)) if in_order and len(options) > 1 else ()


def _named_alone(text: str, choices: Sequence[str]) -> int | None:
    """Read a text that is just a letter or just an option. A capital letter is a letter first."""
    bare = BARE_LETTER.fullmatch(text)
    lettered = _lettered(bare[1], choices) if bare else None
    if bare and bare[1].isupper() and lettered is not None:
        return lettered
    for same in (str.strip, lambda option: fold(option).strip(' ."')):
        wanted = same(text)
        for position, choice in enumerate(choices):
            if same(choice) == wanted:
                return position
    return lettered


def _worded_in(text: str, choices: Sequence[str]) -> int | None:
    """Return the position of the only option whose wording the text contains."""
    said = words(text)
    options = enumerate(map(words, choices))
    named = {position: option for position, option in options if contains_run(said, option)}
    # "New York" also contains the option "York".
    widest = [
        position
        for position, option in named.items()
        if not any(other != option and contains_run(other, option) for other in named.values())
    ]
    return widest[0] if len(widest) == 1 else None


def _lettered(letter: str, choices: Sequence[str]) -> int | None:
    """Return the position that a letter stands for, unless there are too few options."""
    position = ord(letter.upper()) - ord("A")
    return position if not choices or position < len(choices) else None
