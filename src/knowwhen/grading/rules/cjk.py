"""Grading of names and terms in Chinese, Japanese and Korean.

One character makes another name in these languages, so a reference must be there whole. As
Chinese and Japanese have no spaces, it must also not be part of a longer word: 京都 is in 東京都.
"""

import regex
from rapidfuzz import fuzz

from knowwhen.grading.rules.final_answer import FinalAnswer
from knowwhen.grading.rules.ruling import Ruling, best
from knowwhen.records.record import Record
from knowwhen.text.words import fold

AS_A_NAME = "as a name in Chinese, Japanese or Korean"
CJK = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]")
SCRIPTS = [
    regex.compile(rf"[{script}]*")
    for script in (r"\p{Han}", r"\p{Katakana}ー", r"\p{Hangul}", r"a-z\d")
]
ASIDE = regex.compile(r"\([^()]*\)")
# Words that stand beside a name without changing it.
BEFORE = regex.compile(
    r"(?:[是在于於为為的了有和与與及叫由从從到即称属用被把自过着们說说]"
    r"|叫做|作家|诗人|总统|首都|中国|日本|我国|美国|英国|法国)$"
)
AFTER = regex.compile(
    r"[的是了在和与與及所于於为為写著作等啊吧呢吗市省县縣区都府県氏様]"
    r"|先生|女士|发明|创|提出|担任|位于|建立|共和国"
    r"|[은는이가을를의에와과도로으입예였님씨시군]|특별시|광역시|대왕|장군"
)
# Characters that turn a word into its opposite, or into another of its kind.
CHANGES_MEANING = frozenset("不非无無没未反亚副东東西南北")
ALTERNATIVE = ("或", "或者", "还是", "または", " 또는", "또는 ")
ADMINISTRATIVE = regex.compile(r"(?<=\w{2})(?:[市省县縣府県都]|특별시|광역시|시)$")
NEGATION = regex.compile(r"[不非无無没未]|ない|ません|않|없")
LONGEST_NAME = 10
SHORTEST_UNMISTAKABLE = 4
LEAST_SIMILARITY = 80


def compare_cjk(answer: FinalAnswer, reference: str, record: Record) -> Ruling | None:
    """Grade against a reference in one of these scripts."""
    if not CJK.search(reference):
        return None
    found = next(filter(CJK.search, answer.readings), answer.readings[0])
    text, question = fold(found), fold(record.question)
    name = _letters(ASIDE.sub("", fold(reference))) or _letters(fold(reference))
    verdicts = []
    for form in dict.fromkeys([name, ADMINISTRATIVE.sub("", name)]):
        pattern = r"[\s・·•=-]?".join(map(regex.escape, form[:200]))
        verdicts += [_in_context(match, question) for match in regex.finditer(pattern, text)]
    if verdicts:
        return best(Ruling(correct, found, AS_A_NAME, doubt) for correct, doubt in verdicts)
    if not CJK.search(text):
        return Ruling(False, found, AS_A_NAME, "the answer is in another script")
    said = _letters(text)
    if len(name) > LONGEST_NAME:  # A sentence, which may be worded a little differently.
        is_alike = (
            2 * len(said) > len(name) and fuzz.partial_ratio(name[:200], said) >= LEAST_SIMILARITY
        )
        correct = is_alike and bool(NEGATION.search(name)) == bool(NEGATION.search(said))
        return Ruling(correct, found, "by the characters that they share", "the wording differs")
    is_part = len(said) > 1 and said in name
    return Ruling(False, found, AS_A_NAME, "it is part of the reference" if is_part else "")


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def _in_context(match: regex.Match[str], question: str) -> tuple[bool, str]:
    """Return whether a match is the name itself and not part of another, and any doubt of that."""
    name, before, after = (
        match[0],
        match.string[: match.start()][-20:],
        match.string[match.end() :][:20],
    )
    left, right = _same_script(name[0], before[::-1])[::-1], _same_script(name[-1], after)
    if left[-1:] in CHANGES_MEANING:
        return False, ""
    if before.endswith(ALTERNATIVE) or after.startswith(ALTERNATIVE):
        return False, "it is one of several guesses"
    if BEFORE.search(left) or (len(left) > 1 and left[-2:] in question):
        left = ""
    if AFTER.match(right) or (len(right) > 1 and right[:2] in question):
        right = ""
    if not left and not right:
        return True, ""
    # A few characters more make another word. Many more are probably the rest of a sentence.
    is_han = bool(regex.match(r"\p{Han}", name))
    is_longer_word = len(left) == 1 or (0 < len(right) <= 3 and len(name) < SHORTEST_UNMISTAKABLE)
    return is_han and not is_longer_word, "the reference may be part of a longer word"


def _same_script(character: str, text: str) -> str:
    """Return the start of a text, for as long as it is in the character's script."""
    script = next((script for script in SCRIPTS if script.fullmatch(character)), None)
    return run[0] if script and (run := script.match(text)) else ""
