"""Cues in how a question and its answer are written."""

import math
import re
import zlib
from collections.abc import Mapping

import regex

from knowwhen.evidence.cues import FIT, QUESTION, WEAK, CueSet, Topic
from knowwhen.evidence.parsed import ASKS_FOR, Cues, ParsedRecord
from knowwhen.evidence.source import EvidenceSource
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
HORIZON_YEAR = 2035
ENDS_A_SENTENCE = re.compile(r"[.!?。！？][\s\"'”’)\]*$]*$")

HEDGING_DIRECTIONS = dict.fromkeys(("hedges", "refusal", "negations", "contrasts"), -WEAK)
FORM_DIRECTIONS = {
    **dict.fromkeys(("only_echoes", "figure_missing", "alternatives"), -WEAK),
    "whole_number": WEAK,
}


def question_cues(parsed: ParsedRecord) -> Cues:
    """Measure the question's length and style, and what kind of thing it asks for."""
    text, said = parsed.question, parsed.question_words
    plain = " ".join(said)
    return {
        "length": math.log1p(len(said)),
        "word_length": _mean_length(said),
        "numbers": math.log1p(len(parsed.question_numbers)),
        "has_year": bool(YEAR.search(text)),
        "names": math.log1p(len(CAPITALISED.findall(text))),
        "negation": bool(NEGATION.search(text.lower())),
        "sentences": math.log1p(len(sentences(text))),
        **_recency(text),
        **{f"asks_{kind}": bool(pattern.search(plain)) for kind, pattern in ASKS_FOR.items()},
    }


def length_cues(parsed: ParsedRecord) -> Cues:
    return {
        "words": math.log1p(len(parsed.answer_words)),
        "characters": math.log1p(len(parsed.reply)),
        "sentences": math.log1p(len(sentences(parsed.reply))),
        "claims": math.log1p(len(parsed.claims)),
    }


def hedging_cues(parsed: ParsedRecord) -> Cues:
    return {**doubt_markers(parsed.reply), "refusal": mentions_refusal(parsed.reply)}


def breakdown_cues(parsed: ParsedRecord) -> Cues:
    return breakdowns(parsed.reply, parsed.answer_words)


def form_cues(parsed: ParsedRecord) -> Cues:
    """Measure what kind of thing the answer is, and whether the question asked for that kind."""
    text, said, asked = parsed.answer, set(parsed.answer_terms), parsed.question_terms
    figures = parsed.answer_numbers
    has_new_figure = bool(set(figures) - set(parsed.question_numbers))
    content = [word for word in parsed.answer_words if word not in STOP_WORDS]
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
        "figure_missing": not has_new_figure and parsed.asks_for_a_figure,
    }
    cues |= _lead_cues(parsed) | _recency(text)
    if (value := sole_number(text)) is not None:
        cues["whole_number"] = value.is_integer()
        cues["round_number"] = value % 5 == 0
        cues["positive"] = value > 0
        cues["magnitude"] = math.log1p(abs(value))
    return cues


def choice_cues(parsed: ParsedRecord) -> Cues:
    """Measure the options of a multiple-choice question, and which one was picked."""
    lengths = [len(choice) for choice in parsed.choices]
    cues = {
        "count": len(lengths),
        "length": math.log1p(sum(lengths) / len(lengths)),
        "numeric": sum(bool(re.search(r"\d", choice)) for choice in parsed.choices) / len(lengths),
        "none_picked": parsed.option is None,
    }
    if parsed.option is not None:
        picked = lengths[parsed.option]
        cues["position"] = parsed.option / len(lengths)
        cues["first"] = parsed.option == 0
        cues["length_rank"] = sum(length < picked for length in lengths) / len(lengths)
    return cues


def doubt_markers(text: str) -> Cues:
    """Count hedges, contrasts and negations."""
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


def _lead_cues(parsed: ParsedRecord) -> dict[str, float]:
    """Measure the answer's first sentence that adds to the question."""
    lead, added = parsed.lead
    return {
        "lead_terms": math.log1p(len(added)),
        "lead_names": math.log1p(len(parsed.added_by(name_terms(lead)))),
        "alternatives": " or " in lead,
    }


def _recency(text: str) -> dict[str, float]:
    """Measure how recent the latest year is, on a scale that stretches the last few years."""
    years = [int(year) for year in YEAR.findall(text)]
    return {"recency": -math.log(max(HORIZON_YEAR - max(years), 3))} if years else {}


def _mean_length(said: list[str]) -> float:
    return sum(map(len, said)) / max(len(said), 1)


class SurfaceSource(EvidenceSource):
    """The style and form of the question and the answer, which every row has."""

    name = "surface"
    cue_sets: Mapping[str, CueSet] = {
        "question": CueSet(QUESTION, question_cues),
        "length": CueSet(Topic("the answer's length"), length_cues),
        "hedging": CueSet(Topic("hedging or its absence"), hedging_cues, HEDGING_DIRECTIONS),
        "breakdown": CueSet(
            Topic("repetition or being cut off"), breakdown_cues, {"repeats": -WEAK}
        ),
        "form": CueSet(FIT, form_cues, FORM_DIRECTIONS),
        "choice": CueSet(Topic("the choices", "choices"), choice_cues),
    }
