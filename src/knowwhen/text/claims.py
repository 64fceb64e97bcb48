"""Tell the sentences that claim something from greetings, offers of help, lead-ins and titles.

What claims nothing is never checked or trimmed. So these rules name what is known to be empty,
and a sentence in doubt is a claim.
"""

import re

import regex

from knowwhen.text.citations import without_citations
from knowwhen.text.words import fold, words

_VERY = r"(?:(?:so|very|really|truly|more than|always|most|sincerely) ){0,2}"
_I_AM = r"(?:(?:i am|i'm|we are|we're|i'd be|i would be|i'll be|i will be|we'd be) )"
_SUBJECT = r"(?: (?:about|on|regarding|with) (?:[\w'-]+ ?){1,6})?"
_NEEDS = r"""(?:you|you'd|you're|there|there's|is|are|anything|something|else|any|have|need|want
    |would|like|me|i|we|to|can|do|a|an|the|this|that|these|it|more|other|further|additional
    |questions?|concerns?|help|helps|assist|assistance|information|details?|clarification|clarify
    |explain|elaborate|unclear|clear|not|or|and|know|for|with|of|be|issues?|problems?|requests?
    |at|all|time|today|again|us|out|your|works?|still|queries|support|explanation|in|future)"""
_REQUEST = rf"(?: {_NEEDS}){{0,16}}{_SUBJECT}"
_SOURCES = r"""(?:the |these |this |your )?(?:(?:given|provided|above|available|three) ){0,2}
    (?:passages?|context|documents?|texts?|sources?|information|article|data)
    (?: (?:provided|given|above|you provided))?
    (?: in(?: the)?(?: given| provided)? ?(?:passages?)?)?"""
_ENGLISH = (
    r"(?:hi|hello|hey|greetings|welcome|good (?:morning|afternoon|evening|day))(?: there| again)?",
    r"sure(?: thing)?|certainly|of course|absolutely|ok(?:ay)?|alright|great|well|got it|and|so",
    r"no problem|no worries|you're welcome|you are welcome|my pleasure|understood|otherwise",
    rf"(?:(?:that's|that is|what) an? )?{_VERY}(?:great|good|excellent|interesting) question",
    r"(?:many )?(?:thanks|thank you)(?: (?:so|very) much| a lot| again)?(?: for (?:asking"
    r"|reaching out(?: to us)?|(?:contacting|choosing) \w+|getting in touch|writing|waiting"
    rf"|letting (?:me|us) know|(?:your|the) (?:\w+ )?\w+){_SUBJECT})?",
    rf"{_I_AM}?{_VERY}(?:happy|glad|here|pleased) (?:to|i could) (?:help|assist|explain){_REQUEST}",
    rf"i can (?:certainly |definitely )?(?:help|assist){_REQUEST}",
    rf"(?:{_I_AM}?{_VERY}sorry|(?:i|we) {_VERY}apologi[sz]e|(?:my |our )?apologies)"
    r"(?: to hear (?:that|this)| about that| for (?:the|any) \w+(?: this may have caused)?)?",
    r"i (?:completely )?understand(?: your (?:concern|frustration)s?)?",
    r"(?:(?:i|we) )?hope (?:this|that|it|these|the above)(?: \w+)? "
    rf"(?:helps?|helped|(?:is|was) (?:helpful|useful)|answers your question){_REQUEST}",
    rf"(?:if|should)(?= you| there| anything){_REQUEST}",
    rf"(?:(?:if|should){_REQUEST} )?(?:please |just )?"
    r"(?:(?:feel free|(?:don't|do not) hesitate) to )?"
    rf"(?:let (?:me|us) know|ask|reach out|get in touch)(?: (?:if|whether|how|should))?{_REQUEST}",
    rf"(?:please )?(?:feel free|(?:don't|do not) hesitate) to contact (?:me|us)(?: if)?{_REQUEST}",
    rf"(?:is there anything|anything else|how (?:else )?(?:can|may) i|does (?:this|that))"
    rf"{_REQUEST}",
    r"have an? (?:great|good|nice|wonderful|lovely|fantastic) \w+|enjoy(?: your \w+)?",
    r"good luck(?: with (?:your|the) \w+)?|take care|(?:good)?bye|cheers|happy \w+ing|bon appetit",
    r"(?:best|kind|warm|warmest) (?:regards|wishes)|regards|(?:yours )?sincerely|all the best",
    r"(?:let's|let us|let me|we'll|i'll) (?:think|see|begin|start|explain|check|get started"
    r"|(?:solve|work through|go through|think about|break down|break) (?:this|it|the problem)"
    r"(?: problem)?(?: down)?)(?: step[ -]by[ -]step)?",
    rf"(?:based on|according to) {_SOURCES}",
)
# As `fold` leaves them: in lower case, and without the accents of Latin letters.
_OTHER_LANGUAGES = (
    "hola|buenos dias|buenas tardes|(?:muchas )?gracias(?: por (?:su|tu) \\w+)?|por supuesto",
    "espero que (?:esto )?(?:te |le )?(?:ayude|sirva)|saludos|(?:buena|excelente) pregunta",
    "bonjour|bonsoir|merci(?: beaucoup)?(?: pour votre \\w+)?|bien sur|bonne journee|cordialement",
    "j'espere que cela (?:vous )?aide(?:ra)?|(?:bonne|excellente) question",
    "hallo|guten (?:tag|morgen|abend)|(?:danke|vielen dank)(?: fur (?:ihre|deine) \\w+)?|gerne?",
    "ich hoffe|das hilft(?: ihnen| dir)?(?: weiter)?|mit freundlichen grussen|gute frage",
    "ciao|buongiorno|grazie(?: mille)?|ola|bom dia|obrigad[oa]|espero ter ajudado|merhaba",
    "привет|здравствуйте|добрый день|спасибо(?: за (?:ваш )?\\w+)?|конечно|надеюсь|это поможет",
    "[你您]好|谢谢(?:[你您]的(?:提问|问题))?|感谢[你您]的(?:提问|咨询)|好的|当然(?:可以)?",
    "希望(?:这|以上)?(?:些)?(?:信息|回答)?(?:能)?(?:对[你您]有(?:所)?帮助|帮到[你您])",
    "如(?:果)?[你您]?还?有(?:其他|任何)(?:问题|疑问)|(?:请|欢迎)随时(?:告诉我|提问|联系我们?)",
    "こんにちは|(?:ご質問)?ありがとうございます|お役に立てれば幸いです|안녕하세요|감사합니다",
    "नमस्ते|नमस्कार|(?:आपके प्रश्न के लिए |पूछने के लिए )?धन्यवाद|शुक्रिया|आपका दिन शुभ हो",
    "مرحبا(?: بك)?|أهلا(?: وسهلا| بك)?|السلام عليكم|شكرا(?: لك| جزيلا| على سؤالك)?|بالتأكيد|شکریہ",
)
COURTESY = re.compile(re.sub(r"\n *", "", "|".join(_ENGLISH + _OTHER_LANGUAGES)))
# These say "yes" where a question asks for yes or no.
ASSENT = re.compile(
    r"sure|certainly|of course|absolutely|por supuesto|bien sur|конечно|当然(可以)?"
)
OFFER = re.compile(
    r"(?:would you like|do you (?:want|need)|(?:shall|should|can|may) i|want me to"
    r"|(?:could|can) you (?:please )?(?:tell|clarify|provide|share|specify|confirm))\b[^,;:]*\?"
)
SALUTATION = regex.compile(
    r"(?:Hi|Hello|Hey|Dear|Thanks|Thank you),?(?: (?:Mr|Mrs|Ms|Dr)\.?)?(?: \p{Lu}\p{L}+){1,2}[,!.]?"
)
SIGN_OFF = re.compile(r"(?i)(?:\w+ )?(?:regards|wishes|sincerely|best|cheers|thanks|thank you),")
SIGNATURE = regex.compile(r"(?:\[?\p{Lu}[\p{L}.]*\]? ?){1,4}")
CLAUSE_BREAK = regex.compile(r"[,;:!.?،、。।؟۔—–]| - ")
DECORATION = regex.compile(r"[*_#¡¿()\p{So}\p{Sk}\ufe0f\u200d\u064b-\u0652]")
ANY_WORD = regex.compile(r"[\p{L}\p{N}]")

NUMBERING = re.compile(r"^(?:(?:step|part|option|case|method) \d{1,2}\b[.:)]?|\d{1,2}[.)] ) ?")
COUNT_OF_ITEMS = re.compile(r"(?<=here are )(?:the )?\w+|\w+(?= (?:\w+ )?steps\b)")
FIGURE = re.compile(
    r"\d|@|https?:|www\.|\b(?:two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|twenty"
    r"|hundred|thousand|million|billion|half|twice)\b"
)
ADDS_A_CLAUSE = re.compile(
    r"\b(?:because|since|which|who|whose|whom|but|although|though|while|whereas|so|as it|that"
    r"|why|never|always|only|not|cannot|free)\b|n't\b|[;(—]"
)
VERB = re.compile(r"\b(?:is|are|was|were|has|have|had|can|will|must|should|does|did|may)\b")
# A word between two others that may be a verb, as in "Aspirin cures cancer".
LIKELY_VERB = re.compile(r"\w \w{2,}(?:[^\Ws]s|ed) (?!(?:and|of|for|to|or|in|on|with)\b)\w")
POINTS_AHEAD = re.compile(
    r"^(?:here(?:'s| is| are)|below (?:is|are)|the following (?:is|are)|these are)\b"
    r"|^(?:you (?:can|should|will|may) |we (?:can |will |need to )?)?(?:need to )?"
    r"(?:follow|use|try|do|take|consider) (?:these|the following|the)(?: \w+){0,2}$"
    r"|^(?:[\w'-]+ ){1,10}(?:are|is|include|includes)(?: as follows| the following)?$"
    r"|(?:如下|以下の通りです)$|^以下是|^voici\b|^hier (?:sind|ist)\b|^aqui (?:estan?|tienes)\b"
)
STATES_A_PURPOSE = re.compile(r"(?:in order )?to \w+|for example$|in summary$|however$")
ASKS = re.compile(r"(?:how|what|when|where|who|why)\b")
LONGEST_EMPTY_SENTENCE = 300
LONGEST_TITLE = 6  # In words.


def is_courtesy(sentence: str) -> bool:
    """Tell whether a sentence only greets, thanks, offers help, signs off or cites."""
    if len(sentence) > LONGEST_EMPTY_SENTENCE:
        return not ANY_WORD.search(sentence)
    plain = _plain(sentence)
    if SALUTATION.fullmatch(sentence) or SIGN_OFF.fullmatch(sentence):
        return True
    is_empty = OFFER.fullmatch(plain) or all(map(COURTESY.fullmatch, _clauses(plain)))
    return bool(is_empty) and not _may_hold_a_fact(
        re.sub(r"\b(?:that|so|not|free)\b|n't", "", plain)
    )


def is_assent(sentence: str) -> bool:
    """Tell whether a courtesy, such as "Of course!", could also be the answer."""
    return any(map(ASSENT.fullmatch, _clauses(_plain(sentence))))


def is_signature(line: str, above: str) -> bool:
    """Tell whether a line is the name below a sign-off."""
    is_short = len(line) <= LONGEST_TITLE * 10
    return is_short and bool(SIGN_OFF.fullmatch(above) and SIGNATURE.fullmatch(line))


def is_title(heading: str) -> bool:
    """Tell whether a heading names a subject, and says nothing about it."""
    if len(heading) > LONGEST_EMPTY_SENTENCE:
        return False
    plain = NUMBERING.sub("", _plain(heading)).rstrip(": ")
    if FIGURE.search(plain) or ":" in plain:
        return False
    if ASKS.match(plain) and (plain.endswith("?") or plain.startswith("how to ")):
        return True
    says_something = ADDS_A_CLAUSE.search(plain) or VERB.search(plain) or LIKELY_VERB.search(plain)
    return not says_something and len(words(plain)) <= LONGEST_TITLE


def is_bare_lead_in(sentence: str) -> bool:
    """Tell whether a sentence that ends in a colon only announces what follows."""
    if len(sentence) > LONGEST_EMPTY_SENTENCE:
        return False
    plain = COUNT_OF_ITEMS.sub("some", NUMBERING.sub("", _plain(sentence)))
    if _may_hold_a_fact(plain):
        return False
    clauses = [clause for clause in _clauses(plain) if not COURTESY.fullmatch(clause)]
    if clauses and STATES_A_PURPOSE.match(clauses[0]) and not VERB.search(clauses[0]):
        clauses = clauses[1:]
    if len(clauses) != 1:
        return not clauses
    (clause,) = clauses
    if POINTS_AHEAD.search(clause):
        return len(VERB.findall(clause)) <= 1
    return len(words(clause)) <= LONGEST_TITLE // 2 and is_title(clause)


def _may_hold_a_fact(plain: str) -> bool:
    return bool(FIGURE.search(plain) or ADDS_A_CLAUSE.search(plain))


def _plain(sentence: str) -> str:
    """Return a sentence folded, without citations, emphasis and emoji."""
    return " ".join(DECORATION.sub("", fold(without_citations(sentence))).split())


def _clauses(plain: str) -> list[str]:
    return [clause.strip() for clause in CLAUSE_BREAK.split(plain) if ANY_WORD.search(clause)]
