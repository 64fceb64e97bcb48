"""Cues in how a question and its answer are written."""

import math
import re
import zlib

import regex

from knowwhen.evidence.reading import Cues, Reading
from knowwhen.text.dates import dates
from knowwhen.text.names import name_terms
from knowwhen.text.numbers import sole_number
from knowwhen.text.refusals import mentions_refusal
from knowwhen.text.words import STOP_WORDS, sentences

HEDGE = re.compile(
    r"\b(?:maybe|perhaps|probably|possibly|likely|might|could be|may (?:be|have|vary)|i think"
    r"|i believe|believed|seems?|appears?|approximately|roughly|unclear|uncertain|unknown"
    r"|not (?:sure|clear|known|specified|possible)|depend(?:s|ing)|assum\w+|guess)\b"
)
CONTRAST = re.compile(r"\b(?:however|but|although|actually|wait|instead|unfortunately|sorry)\b")
NEGATION = re.compile(r"\b(?:no|not|never|none|cannot)\b|n't\b")
CAPITALISED = regex.compile(r"(?<=[^.!?\s] +\W?)\p{Lu}\w+")
YEAR = re.compile(r"\b(?:1\d|20)\d\d\b")
HORIZON = 2035
ENDS_A_SENTENCE = re.compile(r"[.!?。！？][\s\"'”’)\]*$]*$")
ASKS_FOR = {
    "person": re.compile(r"\bwho(?:m|se)?\b"),
    "time": re.compile(r"^when\b|\b(?:what|which) (?:year|date|day|month|century|decade)\b"),
    "place": re.compile(r"^where\b|\b(?:what|which) (?:\w+ )?(?:country|city|state|town|island)\b"),
    "amount": re.compile(r"\bhow (?:many|much|long|old|far|tall|big)\b|\bnumber of\b"),
    "explanation": re.compile(r"^(?:why|how (?:do|does|did|is|are|can|to))\b|\b(?:mean|purpose)"),
    "superlative": re.compile(r"\b(?:first|last|most|only|\w{3,}est)\b"),
    "recent": re.compile(r"\b(?:current\w*|now|latest|new|next|last time|this year|will|season)\b"),
}


def question_cues(reading: Reading) -> Cues:
    text, said = reading.question, reading.question_words
    plain = " ".join(said)
    return {
        "length": math.log1p(len(said)),
        "word_length": _mean_length(said),
        "numbers": math.log1p(len(reading.question_numbers)),
        "has_year": bool(YEAR.search(text)),
        "names": math.log1p(len(CAPITALISED.findall(text))),
        "negation": bool(NEGATION.search(text.lower())),
        "sentences": math.log1p(len(sentences(text))),
        **_recency(text),
        **{f"asks_{kind}": bool(pattern.search(plain)) for kind, pattern in ASKS_FOR.items()},
    }


def length_cues(reading: Reading) -> Cues:
    return {
        "words": math.log1p(len(reading.answer_words)),
        "characters": math.log1p(len(reading.reply)),
        "sentences": math.log1p(len(sentences(reading.reply))),
        "claims": math.log1p(len(reading.claims)),
    }


def hedging_cues(reading: Reading) -> Cues:
    return {**doubts(reading.reply), "refusal": mentions_refusal(reading.reply)}


def breakdown_cues(reading: Reading) -> Cues:
    return breakdowns(reading.reply, reading.answer_words)


def form_cues(reading: Reading) -> Cues:
    """Measure what kind of thing the answer is, and whether the question asked for that kind."""
    text, said, asked = reading.answer, set(reading.answer_terms), reading.question_terms
    figures = reading.answer_numbers
    has_new_figure = bool(set(figures) - set(reading.question_numbers))
    content = [word for word in reading.answer_words if word not in STOP_WORDS]
    cues = {
        "numbers": math.log1p(len(figures)),
        "has_year": bool(YEAR.search(text)),
        "full_date": any(date.day for date in dates(text)),
        "names": math.log1p(len(CAPITALISED.findall(text))),
        "capitalised": text[:1].isupper(),
        "word_length": _mean_length(content),
        "list": math.log1p(text.count(",") + text.count(" and ") + text.count("\n")),
        "quotes": '"' in text or "“" in text,
        "brackets": "(" in text,
        "only_echoes": said <= asked,
        "share_echoed": len(said & asked) / max(len(said), 1),
        "question_covered": len(said & asked) / max(len(asked), 1),
        "figure_missing": not has_new_figure and asks_for_a_figure(reading),
    }
    cues |= _lead_cues(reading) | _recency(text)
    if (value := sole_number(text)) is not None:
        cues["whole_number"] = value.is_integer()
        cues["round_number"] = value % 5 == 0
        cues["positive"] = value > 0
        cues["magnitude"] = math.log1p(abs(value))
    return cues


def choice_cues(reading: Reading) -> Cues:
    lengths = [len(choice) for choice in reading.choices]
    cues = {
        "count": len(lengths),
        "length": math.log1p(sum(lengths) / len(lengths)),
        "numeric": sum(bool(re.search(r"\d", choice)) for choice in reading.choices) / len(lengths),
        "none_picked": reading.option is None,
    }
    if reading.option is not None:
        picked = lengths[reading.option]
        cues["position"] = reading.option / len(lengths)
        cues["first"] = reading.option == 0
        cues["length_rank"] = sum(length < picked for length in lengths) / len(lengths)
    return cues


def asks_for_a_figure(reading: Reading) -> bool:
    plain = " ".join(reading.question_words)
    return any(ASKS_FOR[kind].search(plain) for kind in ("time", "amount"))


def doubts(text: str) -> Cues:
    lower = text.lower()
    return {
        "hedges": math.log1p(len(HEDGE.findall(lower))),
        "contrasts": math.log1p(len(CONTRAST.findall(lower))),
        "negations": math.log1p(len(NEGATION.findall(lower))),
    }


def breakdowns(text: str, said: list[str]) -> Cues:
    """Measure looping and being cut off."""
    triples = list(zip(said, said[1:], said[2:], strict=False))
    raw = text.encode()
    return {
        "repeats": 1 - len(set(triples)) / len(triples) if triples else 0,
        "compressed": min(len(zlib.compress(raw)) / max(len(raw), 1), 1),
        "cut_off": len(said) > 12 and not ENDS_A_SENTENCE.search(text[-20:]),
    }


def _lead_cues(reading: Reading) -> dict[str, float]:
    lead, news = reading.lead
    return {
        "lead_terms": math.log1p(len(news)),
        "lead_names": math.log1p(len(reading.added_by(name_terms(lead)))),
        "alternatives": " or " in lead,
    }


def _recency(text: str) -> dict[str, float]:
    """One year more matters little in the 1700s, and much near the end of a model's knowledge."""
    years = [int(year) for year in YEAR.findall(text)]
    return {"recency": -math.log(max(HORIZON - max(years), 3))} if years else {}


def _mean_length(said: list[str]) -> float:
    return sum(map(len, said)) / max(len(said), 1)
