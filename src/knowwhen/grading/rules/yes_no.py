"""Grading of answers to questions that take yes or no, or true or false."""

import re

from knowwhen.grading.rules.final_answer import FinalAnswer, final_answer, without_styles
from knowwhen.grading.rules.ruling import Ruling
from knowwhen.records.record import Record
from knowwhen.text.terms import share_found, terms
from knowwhen.text.words import fold, sentences

AS_YES_OR_NO = "as yes or no"
# The words by which a reference is known to be of this type, in the major languages.
_YES = (
    r"yes|true|ja|oui|sim|vrai|wahr|verdadero|да|evet|نعم|हाँ"
    r"|はい|예|네|是的?|对的?|對|正确|正確|正しい"
)
_NO = (
    r"no|false|nein|nee|nao|faux|falsch|falso|нет|hayır|لا|नहीं|いいえ|아니[요오]"
    r"|否|不是的?|不对|不對"
    r"|不正确|不正確|错误?|錯誤?"
)
REFERENCE = re.compile(rf"(?:{_YES}|correct)|(?P<no>{_NO}|non|incorrect)")
_MORE_YES = (
    r"yeah|yep|yup|aye|si|sure|correct|right|affirmative|absolutely|certainly|definitely|indeed"
    r"|of course|exactly|i (?:think|believe) so|richtig|верно|そうです|맞습니다|可以|没错"
)
_MORE_NO = (
    r"nope|nah|non|negative|incorrect|wrong|untrue|never|no way|not at all|not really|not quite"
    r"|(?:absolutely|certainly|definitely|of course|unfortunately|sadly|probably|afraid|think) not"
    r"|i (?:do not|don't) (?:think|believe) so|неверно|違います|아닙니다|不可以|不能|没有"
)
# Such a word is a verdict where it ends a clause: not in "no air" or "the right bank".
_ENDS = (
    r"(?=\s*(?:$|[^\w\s'-]|\n|-\s"
    r"|(?:because|since|as|but|it|there|they|he|she|you|that|i|and|or)\b))"
)
_IS = (
    r"(?:(?:is|'s|are|be|ist|est|es|say|so|therefore|thus|hence|actually|think|with) "
    r"|[是为は](?=\w))"
)
VERDICT = re.compile(
    rf"(?:(?P<denied>(?:\bnot|n't) )(?=true|false|correct|yes)|^|(?<=[^\w\s'])\s*|\n"
    rf"|{_IS}|(?=不?正确|不?正確|不对|错误)|\b(?=(?:yes|true|false|no)\b))"
    rf"(?:(?P<no>{_MORE_NO}|{_NO})|{_YES}|{_MORE_YES})(?:的|です)?{_ENDS}"
)
OPENING = re.compile(
    r"\W*(?:(?P<no>no|nope|n(?=\W*$)|not(?= (?:at|yet|any|now|today|current|quite|really)))"
    r"|yes|y(?=\W*$))\b(?! (?:one|idea|clue|information|longer)\b|-)"
)
PLEASANTRY = re.compile(
    r"\bno (?:doubt|problem|wonder|question|worries)\b"
    r"|^(?:sure|certainly|of course|right)[!,.] (?=\w.{20})"
)
WAVERS = re.compile(
    r"\b(?:yes (?:and|or) no|true or false)\b(?![:?])|\bdepends\b"
    r"|^\W*(?:maybe|perhaps|possibly)\W*$"
    r"|\b(?:unclear|whether|no one knows|hard to say)\b"
)
CONCLUDES = re.compile(r"\b(?:so|therefore|thus|hence)\W*$")
NEGATION = re.compile(r"\b(?:not|no|never|cannot|neither)\b|n't\b")
POLAR_QUESTION = re.compile(
    r"(?i)(?:is|are|was|were|do|does|did|can|could|will|would|has|have|should)\b"
)


def compare_yes_no(answer: FinalAnswer, reference: str, record: Record) -> Ruling | None:
    """Grade against a reference that is yes or no, or that opens with one."""
    # Without its accent, Sí would be silicon.
    wanted = REFERENCE.fullmatch(fold(reference.lower().replace("sí", "yes")).strip(" .。!"))
    if not wanted and POLAR_QUESTION.match(record.question) and re.match(r"\w+[,.] ", reference):
        wanted = OPENING.match(fold(reference))
    if not wanted:
        return None
    # Here a denial is the answer, and is not to be left out.
    answer = final_answer(answer.reply, keep_denials=True)
    for reading in answer.readings:
        text = PLEASANTRY.sub(";", fold(without_styles(reading)).strip())
        text = re.sub(r"\b(?:yes or no|true or false)[:?]|^(?:yes|no)\?(?= \w)", ";", text)
        verdicts = list(VERDICT.finditer(text))
        first = OPENING.match(text) or next(iter(verdicts), None)
        if (wavering := WAVERS.search(text)) and (not first or wavering.start() <= first.end()):
            if not (verdicts and verdicts[-1].start() > wavering.end()):
                return Ruling(False, wavering[0], f"{AS_YES_OR_NO}, but it gives neither")
            first = verdicts[-1]
        if first:
            concluding = [
                v for v in verdicts if CONCLUDES.search(text[: v.end()].rpartition(" ")[0][-20:])
            ]
            verdict = concluding[-1] if concluding else first
            is_mixed = any(_is_yes(other) != _is_yes(verdict) for other in verdicts)
            doubt = "it says both yes and no" if is_mixed else ""
            return Ruling(
                _is_yes(verdict) == _is_yes(wanted), verdict[0].strip(), AS_YES_OR_NO, doubt
            )
    ruling = _by_restatement(answer.stated, record.question, _is_yes(wanted))
    # In "I checked. No, sorry", the no is the answer, and withdraws nothing.
    if not ruling.found and (no := re.search(r"(?i)\bno(?=[,.]| *$)", answer.reply)):
        return Ruling(not _is_yes(wanted), no[0], AS_YES_OR_NO, "its no may not be its answer")
    return ruling


def _is_yes(verdict: re.Match[str]) -> bool:
    return bool(verdict["no"]) == bool(verdict.groupdict().get("denied"))


def _by_restatement(reply: str, question: str, wanted: bool) -> Ruling:
    """Grade a reply that repeats the question as a statement: "It is not open", or "It isn't"."""
    asked = terms(question)
    for sentence in sentences(reply):
        for clause in re.split(r"[,;] |\b(?:but|because)\b", fold(sentence)):
            said = terms(NEGATION.sub(" ", clause.replace("n't", " ")))
            is_short = re.fullmatch(
                r"(?:it|he|she|they|there|you) \w+(?:n't| not)?\W*", clause.strip()
            )
            is_echo = asked and said and (asked[-1] in said or share_found(said, asked) == 1)
            if is_short or is_echo:
                is_yes = bool(NEGATION.search(clause)) == bool(NEGATION.search(fold(question)))
                return Ruling(
                    is_yes == wanted, sentence, AS_YES_OR_NO, "it says neither yes nor no"
                )
    return Ruling(False, "", AS_YES_OR_NO, "it says neither yes nor no")
