"""The wrappers that one question shows by itself: ticket numbers, times, greetings and signatures.

Only the two ends of a text are read, since a number or a name inside a sentence is part of what
it asks. Wrappers that only a whole log can show are found in `boilerplate`.
"""

import re
import unicodedata
from functools import cache

import regex

from knowwhen.text.words import words

MOST_WRAPPERS = 12  # At each end.
EDGE = 400  # How many characters at an end are searched for one.
OPERATORS = {"+": "plus", "*": "times", "×": "times", "/": "over", "÷": "over", "^": "power"}
OPERATORS |= {"<": "below", ">": "above", "#": "sharp", "-": "minus", "−": "minus"}
# Punctuation is ignored, but for the signs that tell "9 + 2" from "9 - 2", and "C++" from "C#".
OPERATOR = re.compile(r"[-−+*×/÷^<>](?= ?[\d(])|(?<=\w)[+#]")
CASED = r"[\p{Lu}\p{Ll}]"


def _any_of(phrases: str) -> str:
    """Return a pattern for any of the comma-separated phrases, in any case, as whole words."""
    ordered = sorted((phrase.strip() for phrase in phrases.split(",")), key=len, reverse=True)
    return rf"(?i:(?<!{CASED})(?:{'|'.join(ordered)})(?!{CASED}))"


GREETING = _any_of("""
    hi, hii, hiya, hello, hey, heya, howdy, yo, greetings, dear, good morning, good afternoon,
    good evening, good day, hallo, guten tag, guten morgen, guten abend, moin, servus, liebe,
    liebes, lieber, sehr geehrte, sehr geehrter, bonjour, bonsoir, salut, hola, buenos d[ií]as,
    buenas tardes, buenas noches, buenas, ciao, salve, buongiorno, buonasera, ol[aá], oi, bom dia,
    boa tarde, hoi, goedemorgen, hej, hei, moi, ahoj, dobr[yý] den, cze[sś][cć], dzie[nń] dobry,
    merhaba, привет, здравствуйте, добрый день, مرحبا, السلام عليكم, سلام, नमस्ते, 你好, 您好,
    こんにちは, 안녕하세요
""")
COURTESY = _any_of("""
    (?:just |i have |i.ve got )?(?:a |one |another )?(?:quick |small |short )?question(?: for you)?,
    quick one, excuse me, sorry to (?:bother|trouble) you, how are you(?: doing| today)?,
    (?:i )?hope (?:you are|you.re|all is|this finds you) (?:doing )?well, any ideas?,
    (?:can|could) (?:you|someone|anyone) (?:please )?help(?: me)?(?: out| with this)?(?: please)?,
    i (?:was|am) (?:just )?wondering, please help, please advise, urgent, re, fwd?
""")
POLITE_OPENING = _any_of("""
    please, pls, (?:can|could) you (?:please )?tell me, (?:do you|does anyone) know, tell me,
    i(?: would|.d) like to know, 请问
""")
SIGN_OFFS = """
    (?:many )?thanks(?: a lot| so much| again)?(?: in advance| for (?:your|the|any) help)?, thx,
    thank you(?: very much| so much)?(?: in advance| for (?:your|the|any) (?:help|time))?, tia,
    cheers, (?:best |kind |warm )?regards, best wishes, all the best, (?:yours )?sincerely,
    much appreciated, please, danke(?: sch[oö]n| im voraus)?, vielen dank(?: im voraus)?,
    (?:viele |liebe |beste )?gr[uü](?:ß|ss)e?, mit freundlichen gr[uü](?:ß|ss)en, mfg,
    merci(?: beaucoup| d.avance)?, cordialement, (?:muchas )?gracias, (?:un )?saludos?,
    atentamente, grazie(?: mille)?, (?:cordiali )?saluti, obrigad[oa], bedankt, groeten, tack,
    kiitos, d[eě]kuji, dzi[eę]kuj[eę], te[sş]ekk[uü]rler, спасибо, с уважением, شكرا, ممنون,
    धन्यवाद, 谢谢, 謝謝, ありがとうございます, よろしくお願いします, 감사합니다
"""
SIGN_OFF = _any_of(SIGN_OFFS)
TICKET = _any_of("""
    (?:support )?ticket, case, ref, reference, request, req, issue, incident, inquiry, enquiry,
    query, question, message, msg, session, chat, conversation, thread, user, customer, client, id,
    anfrage, vorgang, demande, dossier, caso, solicitud, richiesta, заявка, тикет, 工单
""")
SENDER = _any_of("from, user, username, customer, client, name, sender, sent by, asked by")
INTRODUCTION = _any_of("""
    my name is, my name.s, this is, i am, i.m, it.s, ich bin, hier ist, mein name ist, je suis,
    je m.appelle, soy, me llamo, sono, mi chiamo, меня зовут, 我是, 我叫
""")
ASKS = _any_of("asks, asked, writes, wrote, wants to know, here")
MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\p{Ll}{0,6}\.?"
WEEKDAY = r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)\p{Ll}{0,6},? )"
DATE = (
    rf"{WEEKDAY}?(?:\d{{4}}[-/.年]\d\d?[-/.月]\d\d?日?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?"
    rf"|\d\d? {MONTH}(?: \d{{4}})?|{MONTH} \d\d?(?:,? \d{{4}})?)"
)
TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?(?i:[ap]m)\b)?(?:Z| ?[+-]\d\d:?\d\d| (?:UTC|GMT))?"
TIMESTAMP = rf"(?:(?:{DATE}(?:T|,? (?:at )?)|{WEEKDAY}){TIME})"
NUMBER_SIGN = r"(?i: ?(?:no|nr|n°|number|id)\b)?[ :#=._-]{0,3}"
CODE = r"(?:[A-Za-z_-]{0,12}\d[A-Za-z\d_-]{0,40})"
LONG_CODE = r"(?:#\d{3,}|#?(?:[A-Za-z]{1,8}[-_]?)?\d{5,})"
ADDRESS = r"(?:[\w.+-]{0,40}@[\w.-]{1,40}\w)"  # An email address, or a handle.
NAME = r"(?:\p{Lu}[\p{L}\p{M}'’-]{0,20}\.?(?: \p{Lu}[\p{L}\p{M}'’-]{0,20}){0,2}|\p{Lo}{1,4})"
ANY_NAME = r"(?:[\w.'’@-]{1,30}(?: [\w.'’-]{1,20}){0,2}?)"
# A dash before a number may be a minus sign, and a full stop a decimal point.
STOP = rf"(?: ?(?:[:,;.!](?!\d)|[|\])>。、،।】\n\t])| [-–—]+ (?!\d)| [-–—]+ (?={DATE}|{TIME}))"
BEFORE_A_SENTENCE = r"(?= [\p{Lu}¿\[(])"
GAP = r"(?:[\s:,;.!|\[\]()<>。、،।【】]|[-–—]+\s)*+"
OPENING_WRAPPERS = (
    TIMESTAMP,
    rf"(?:{DATE}|{TIME})(?:{STOP}|{BEFORE_A_SENTENCE})",
    rf"(?:{TICKET}{NUMBER_SIGN})?{LONG_CODE}(?:{STOP}|{BEFORE_A_SENTENCE})",
    rf"{TICKET}{NUMBER_SIGN}(?:{LONG_CODE}\b|{CODE}(?:{STOP}|{BEFORE_A_SENTENCE}))",
    r"#\d{4,}\b",
    ADDRESS,
    rf"{SENDER}(?:[:=] ?{ANY_NAME}| {NAME})(?: ?<{ADDRESS}|{STOP})",
    rf"{ANY_NAME} {ASKS}:|{NAME} {ASKS}{STOP}",
    rf"{INTRODUCTION} ?{NAME}(?: here)?{STOP}",
    rf"{GREETING}(?:(?: (?:Mrs?|Ms|Dr)\.)? {ANY_NAME}{STOP}|(?i: there| team| all)?\b)",
    rf"{COURTESY}(?:\?|{STOP})",
    POLITE_OPENING,
)
AFTER_A_SENTENCE = r"(?<=(?:[?.!。؟।\n|\[(]| [-–—]) {0,3})"
SIGNATURE = r"[^?؟]*"  # Whatever follows, unless it asks something.
CLOSING_WRAPPERS = (
    # A long remainder after "Please" is an instruction, so a sign-off must end its clause.
    rf"(?<!: ?){SIGN_OFF}(?: {NAME})?(?:{STOP}{SIGNATURE}|$)",
    rf"(?<=\n)(?:-- ?|—|_{{3,}})\n{SIGNATURE}",
    rf"(?<=[?؟\n] {{0,3}})(?:--?|[–—~]) ?{NAME}(?:{STOP}{SIGNATURE})?",
    rf"(?i:sent (?:from my|via) |get outlook for ){SIGNATURE}",
    rf"{AFTER_A_SENTENCE}{COURTESY}\??",
    rf"{AFTER_A_SENTENCE}(?:{TICKET}{NUMBER_SIGN}{CODE}|{LONG_CODE}|{ADDRESS})",
    rf"{AFTER_A_SENTENCE}(?i:(?:sent|asked|posted|received)(?: at| on)?:? )?{TIMESTAMP}",
)
# The places where one of those can start, in lower-case text. They are far quicker to find.
CLOSING_START = re.compile(
    r"(?<=[?.!。؟।\n|\[(–—-]) {0,3}(?=\S)|\b(?=sent |get outlook|"
    + "|".join(phrase.strip() for phrase in SIGN_OFFS.split(","))
    + ")"
)


@cache
def _patterns() -> tuple[regex.Pattern[str], regex.Pattern[str]]:
    """Compile the patterns of both ends, which is too slow to do on import."""
    opening = rf"{GAP}(?:{'|'.join(OPENING_WRAPPERS)}){GAP}"
    closing = rf"(?:{'|'.join(CLOSING_WRAPPERS)}){GAP}$"
    return regex.compile(opening), regex.compile(closing)


def without_wrappers(question: str) -> str:
    """Cut the wrappers off both ends of a question. One that is all wrapper keeps its last."""
    opening, closing = _patterns()
    text = unicodedata.normalize("NFKC", question).replace("\r\n", "\n").strip()
    for _ in range(MOST_WRAPPERS):
        found = opening.match(text, endpos=EDGE)
        if not found or not any(map(str.isalpha, text[found.end() :])):
            break
        text = text[found.end() :]
    for _ in range(MOST_WRAPPERS):
        # Of these wrappers only a last courtesy may ask something, as in "Any ideas?"
        earliest = max(text.rfind("?", 0, -1) + 1, len(text) - EDGE, 1)
        lowered = text.replace("İ", "i").lower()  # The one letter that would change in length.
        starts = (place.end() for place in CLOSING_START.finditer(lowered, earliest))
        found = next(filter(None, (closing.match(text, start) for start in starts)), None)
        if not found or not any(map(str.isalpha, text[: found.start()])):
            break
        text = text[: found.start()].rstrip(" \t\n,|[(-–—")
    return text


def plain_form(question: str) -> str:
    """Return a question's words and operators, without its case, accents and punctuation."""
    spelled_out = OPERATOR.sub(lambda sign: f" {OPERATORS[sign[0]]} ", question)
    return " ".join(words(spelled_out)) or question
