"""Find what a reply gives as its answer: not what it thinks, withdraws, denies or only cites."""

import unicodedata
from dataclasses import dataclass

import regex

from knowwhen.text.thinking import split_thinking
from knowwhen.text.words import without_middle

LONGEST_READ = 4000  # Characters. Of a longer reply, the start and the end are read.
LONGEST_MARKED = 400
MOST_MARKS = 5

SUPERSCRIPT = regex.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿ]+")
VULGAR_FRACTION = regex.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])")
OTHER_DIGIT = regex.compile(r"(?![0-9])\d")
PLAIN_SIGNS = str.maketrans("−⁄∕’٫٬", "-//'.,")
# Markdown and HTML, without the * and _ of formulas. What is struck through goes with its marks.
EMPHASIS = regex.compile(
    r"~~[^~\n]+~~|</?(?:b|i|u|p|br|em|strong|code)>|(?<![\w)])\*\*|\*\*(?![\w(-])|`+"
    r"|(?<![\w}])_{1,2}(?=\w)|(?<=[^\W_])_{1,2}(?![\w{(])"
    r"|(?<![\w)*])\*(?=\w[^*\n]{0,80}\*(?![\w(]))|(?<=(?<![\w)*])\*\w[^*\n]{0,80})\*(?![\w(])"
)
FOOTNOTE = regex.compile(
    r"(?<=[\p{L}.,\]]|\w )\[\^?\d{1,3}\](?=[\s.,;\[]|$)|【[^】]{0,30}†[^】]{0,30}】"
)

# Words by which a reply takes back what it has said. They count at the start of a clause.
_CORRECTION = r"""
    no[,.!]?\ wait|wait[,.!]?\ no(?=[,.:!]\ *\w)|(?:scratch|strike|ignore)\ that|i\ meant?(?!\ that)
  | on\ second\ thoughts?|on\ reflection|(?:correction|edit|update)(?=:)|my\ (?:mistake|bad)|oops
  | i\ (?:was\ wrong|made\ (?:a\ mistake|an\ error)|misspoke|take\ that\ back|stand\ corrected)
  | (?:that|this)(?:'s|\ is|\ was)\ (?:wrong|incorrect|not\ (?:right|correct))|make\ that|or\ rather
  | let\ me\ (?:correct|re-?(?:consider|think|calculate|compute|do|check))
  | (?:wait|hold\ on)(?=[,.:!…]|\ [-–—])
  | (?:actually|sorry|no|hmm+)[,:]?
    (?=\ (?:it(?:'s|\ is|\ was|\ should\ be)|the\ (?:\w+\ )?answer\ is)\ (?!also|not|a\ |an\ ))
  | (?:actually|sorry|no)[,:](?=(?:\ [^\s,]+){1,2}\s*$)|actually(?=\ (?:yes|no)\b)
  | (?:hmm+|actually|sorry),?\ no(?=[,.]\ \w)
  | nein,\ warte|korrektur(?=:)|corrección(?=:)|perdón|non,\ attendez
"""
CORRECTION = regex.compile(
    rf"(?ix)(?<=[^?\s]\ ?[.!…,;(\n—–-]\s{{0,3}}(?:but\ |oh,?\ |sorry,?\ )?)"
    rf"(?<!\b[DM]r\.\ )(?:{_CORRECTION})(?:\b|(?<=\W))[,.:!\s]*"
    r"|(?<=[。,.!])(?:不对|等等|更正|いや|訂正|아니)[,、:]"
)
CONFIRMATION = regex.compile(
    r"(?i)\b(?:that|it|this|answer)(?:'s| is| was) (?:right|correct)\b|\bstill\b|\bchecks out\b"
)
# A view that the reply brings up only to set it aside: "Many say Sydney, but ...".
SET_ASIDE = regex.compile(
    r"""(?ix)\b(?:
        (?:many|some|most|people|you|one)(?:\ people|\ sources)?(?:\ (?:might|may|would|often))?
        \ (?:say|think|believe|assume|expect|guess|claim)
      | i\ (?:(?:first|initially|originally)\ (?:thought|said|guessed)|thought)|at\ first
      | (?:often|commonly|widely|mistakenly)\ (?:thought|believed|assumed|mistaken|attributed)
      |used\ to\ be
      | common\ (?:misconception|mistake|guess)
    )\b[^.\n]{0,120}?(?:[,;.]?\ (?:but|however)\b,?)
  | \b(?:although|while|though)\ (?:many|some|most|people)\b[^,.\n]{0,100},
  | (?:^|(?<=[.!]\ ))(?:is\ it\ |maybe\ )?[\w'-]{1,20}(?:\ (?-i:\p{Lu})\w{1,20})?
  \?\ no[,.](?=\ \w)"""
)

# A denial is a word such as "not", a few small words, and then the thing that is denied.
_DENIER = r"""
    not(?!\ (?:only|just|until|sure|counting|including))|n't(?!\ (?:until|only|just))|cannot|never
  | no\ longer|neither|nor|rather\ than|instead\ of|unlike|anything\ but|(?<!none\ )other\ than
  |as\ opposed\ to
  | rul(?:e|es|ed|ing)\ out|eliminat(?:e|ing)|nicht|keine?|pas|no\ es|não\ é|non\ è|не
"""
_FILLER = r"""
    be|been|have|has|had|equals?|to|in|on|at|by|from|the|an?(?=\ (?-i:[a-z]))|exactly|really|called
  | contain|cost|take|option|choice|answer|located|\w+(?:ed|en)\ (?:by|as|in)|la|le|el|der|die|das
"""
# A name, a figure with its unit, a formula, or else one word.
_WORD = r"""(?-i:(?:[$€£(]?[\p{Lu}\d](?:[\w'-]|[.,:/](?=\d)){0,30}+\)?|\$[^$\n]{1,60}\$)
    (?:,?\ \d{4}\b|\ (?:of\ )?[\p{Lu}\d](?:[\w'-]|[.,:/](?=\d)){0,30}+
    |\ [ap]\.?m\b|\ [-+*/×=](?=\ \d)){0,8}|\w+)"""
_DENIED = rf"(?:\ (?:{_FILLER})\b){{0,3}}\ {_WORD}"
_LETTERS = r"(?-i:(?:\(?[A-J]\)?(?:,\ |,?\ and\ |[、和])){0,8})"
_CJK_NAME = r"[^\s,.。、;!?はが是]{1,20}"
DENIAL = regex.compile(
    rf"(?ix)(?:\b|(?=n't))(?:{_DENIER})(?:,\ as\ [^,]{{1,30}},)?{_DENIED}(?:\ or{_DENIED}){{0,4}}"
    rf"|(?:≠|(?<!\w)!=|\\neq?\b)\ ?[\w.]+"
    r"|(?:不是|并非|而非|不在|不选|排除)[^\s,.。;!?而]{1,20}"
)
# The same, said afterwards: "B is wrong". The second pattern is slow, so the first finds a need.
_REJECTED = r"""
    \ (?:is|are|was|would\ be)(?:\ (?:all|both|also|clearly))?
    (?:\ (?:wrong|incorrect|false|tempting|ruled\ out|an?\ (?:common\ )?(?:trap|distractor))
      | (?:\ not|n't)(?:\ (?:the|correct|right|it)\b|(?=\s*(?:[.,;]|$))))
  | \ (?:did|does)(?:\ not|n't)(?:\ \w+\ (?:it|this|that))?(?=\s*(?:[.,;]|$))
  | \ (?:ist\ falsch|es\ incorrect[ao]|est\ (?:faux|fausse)|неверен)
  | 项?是?(?:不对|错误|错的|不正确)|(?:では|じゃ)(?:なく|ない|ありません)|[이가]\ 아[니닙닌]
"""
HAS_REJECTION = regex.compile(rf"(?ix){_REJECTED}")
REJECTION = regex.compile(
    rf"(?ix)(?:\b{_LETTERS}(?=(?-i:[$(\p{{Lu}}\d])){_WORD}"
    rf"|(?=[^\x00-\u2fff]|\w[^\x00-\u2fff]){_CJK_NAME})"
    rf"(?:{_REJECTED})"
)

# Marks of a final answer, in the major languages: "the answer is", "Antwort:", a box.
_ANSWER_WORD = r"""
    answers?|(?:correct|right|best)\ (?:options?|choices?|letter)
    |antwort|lösung|réponses?|respuestas?
  | respostas?|risposta|antwoord|svar|odpowiedź|ответ|відповідь|cevap|jawaban(?:nya)?|đáp\ án
  | الإجابة|الجواب|उत्तर|উত্তর
"""
_IS = r"is|are|(?:would|should|must)\ be|ist|lautet|est|es|é|è|är|to|adalah|là|هي|هو"
# Braces may be nested eight deep. With no limit, unclosed ones would take long to give up on.
_IN_BRACES = r"(?:[^{}]++|\{" * 8 + r"[^{}]*+" + r"\})*+" * 8
_BOX = rf"\\(?:boxed|fbox)\ ?\{{(?P<box>{_IN_BRACES})\}}"
MARK = regex.compile(
    rf"""(?imx)\b(?:{_ANSWER_WORD})
        (?<!\ and\ answers|(?:\bif|whether|hope)\ (?:the|this|my)\ answer)
        (?:\ (?:correcta|correcte|correta|corretta|finale?|to\ (?:the|this|your)\ question))?
        (?:\ (?:{_IS})\b:?|["']?\ ?[:=]|\ [-–—]\ |(?<=final\ answer|^\W*answer)\ *\n)
      | "(?:choice|option|result|final_answer)"\ ?:
      | (?:答案|答え|正解|回答|정답|(?<!\w)답|คำตอบ)(?:应该|应)?(?:[是为為は은]:?|:|คือ|(?=选))
      | (?:故|应|所以|因此)[选選]|<answer>|(?<!\#)\#{{4}}(?=[^\#\n]*\s*\Z)|^(?-i:A):(?=[^\n]*\s*\Z)
      | {_BOX}"""
)
BOX = regex.compile(_BOX)
BETWEEN_BOXES = regex.compile(r"[\s$\\(),]*(?P<joint>and|or)?[\s$\\(]*")
LIST_ITEM = regex.compile(r"[-*•] |\(?[A-J][).] ")
LEAD_IN = regex.compile(r"(?:[\s:]|\$\$|\\\[)*")
END_OF_MARKED = regex.compile(
    r"\n|</answer>|。|(?<=(?:[^\s.]{2}|\d)[.!?]) +(?=\p{Lu})"
    r"|(?<=[.!]) (?=(?:A|I|It|The|This|Note|Options?|Answer)\b[^.])"  # After "B.", but no initial.
)
STYLE = regex.compile(r"\\(?:text|math)(?:bf|rm|it)?\s*\{([^{}]*)\}")
MOST_WORDS_AFTER_A_HEADING = 8


@dataclass(frozen=True, slots=True)
class FinalAnswer:
    """A reply, from all of it down to the words that it marks as its answer.

    Attributes:
        reply: The reply without its thinking, otherwise as written.
        stated: That in plain characters, without what it withdraws or sets aside.
        asserted: That without what it denies.
        marked: What follows each mark such as "the answer is", the last mark first. What stood in
            a box is between dollar signs.
    """

    reply: str
    stated: str
    asserted: str
    marked: tuple[str, ...]

    @property
    def readings(self) -> tuple[str, ...]:
        """The places to look for a value, best first. The first that holds one decides."""
        return (*self.marked, self.asserted)


def final_answer(reply: str, *, keep_denials: bool = False) -> FinalAnswer:
    """Take a reply apart. `keep_denials` suits a row whose right answer has a "not" in it."""
    reply = split_thinking(reply).answer.strip()
    text = plain(without_middle(reply, LONGEST_READ, "\n"))
    text = SET_ASIDE.sub(" ", _after_corrections(FOOTNOTE.sub("", EMPHASIS.sub("", text)) or text))
    stated, marked = _find_marked(text)
    if keep_denials:
        return FinalAnswer(reply, stated, stated, marked)
    return FinalAnswer(
        reply, stated, _without_denials(stated), tuple(map(_without_denials, marked))
    )


def plain(text: str) -> str:
    """Write full-width letters, other scripts' digits, ² and ½ in their plain forms."""
    if text.isascii():
        return text
    text = SUPERSCRIPT.sub(lambda power: f"^{{{power[0]}}}", VULGAR_FRACTION.sub(" ", text))
    text = unicodedata.normalize("NFKC", text.replace("º", "°")).translate(PLAIN_SIGNS)
    return OTHER_DIGIT.sub(lambda digit: str(unicodedata.digit(digit[0], 0)), text)


def has_denial(text: str) -> bool:
    """Tell whether a text denies something, as the option "does not change" does."""
    return bool(DENIAL.search(text) or HAS_REJECTION.search(text))


def _without_denials(text: str) -> str:
    # An ellipsis takes the place of what is cut, so that its neighbours do not run together.
    if HAS_REJECTION.search(text):
        text = REJECTION.sub("…", text)
    return DENIAL.sub("…", text)


def _after_corrections(text: str) -> str:
    """Return what follows the last correction, unless that only confirms what came before."""
    corrections = list(CORRECTION.finditer(text))
    for correction in reversed(corrections):
        rest = text[correction.end() :]
        if CONFIRMATION.search(rest):
            text = text[: correction.start()]
        elif any(map(str.isalnum, rest)):
            return rest
    return text


def _find_marked(text: str) -> tuple[str, tuple[str, ...]]:
    """Return the text without a mark that only heads it, and what each other mark points to."""
    marked: list[str] = []
    heading_end, box_end = 0, None
    for mark in MARK.finditer(text):
        if mark["box"] is not None:
            content = f"${mark['box'].strip('$ ')}$"
            between = box_end and BETWEEN_BOXES.fullmatch(text, box_end, mark.start())
            if between and marked[-1] != content:  # Boxes side by side are one answer.
                content = f"{marked.pop()} {between['joint'] or 'and'} {content}"
            marked.append(content)
            box_end = mark.end()
            continue
        after = text[mark.end() : mark.end() + LONGEST_MARKED]
        after = after[lead_in.end() :] if (lead_in := LEAD_IN.match(after)) else after
        sentence, *rest = END_OF_MARKED.split(after, maxsplit=1)
        is_heading = mark.start() == 0 and mark[0].endswith(":") and "".join(rest).strip()
        if is_heading and len(sentence.split()) > MOST_WORDS_AFTER_A_HEADING:
            heading_end = mark.end()
        else:
            # A list under the mark belongs to it.
            is_list = LIST_ITEM.match(sentence) and "\n" in text[mark.end() - 1 : mark.end() + 3]
            marked.append(after.split("\n\n")[0] if is_list else sentence)
            box_end = None
    return text[heading_end:], tuple(reversed(marked[-MOST_MARKS:]))


def without_styles(text: str) -> str:
    r"""Take text out of LaTeX's \text{...}, \textbf{...} and their like."""
    return STYLE.sub(r" \1", text) if "\\" in text else text
