"""The envelope: limits on a few plain measures, beyond which a row is unlike any in training.

A learner gives such a row some score, often a high one, but nothing stands behind it. The limits
come from the training rows alone, so a new row like them crosses one about once in as many rows.
What a measure computes must never change, as stored limits refer to it by name.
"""

import unicodedata
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Self

from pydantic import BaseModel

from knowwhen.calibrator.traffic import FEWEST_USES, read_question
from knowwhen.evidence.signals import NAMED_SIGNAL
from knowwhen.records.placeholders import zeros_after_the_first
from knowwhen.records.record import Record

ENVELOPE_FILE = "envelope.json"
SLACK = 3  # A limit is this many times the highest value in training.
MOST_CHARACTERS = 2000
FEWEST_ROWS_FOR_VOCABULARY, MOST_WORDS, RARE = 100, 5000, 0.005
FEWEST_LETTERS_FOR_A_SCRIPT, MOST_LETTERS_FOR_A_SCRIPT = 2, 200

ZERO_LOGPROBS = "token_logprobs.zeros"
# For each kind of measure: its lowest limit, and what is wrong with a row that goes beyond it.
KINDS = {
    "length": (200, "its {!r} is far longer than any in training"),
    "repetition": (4, "its {!r} is far more repetitive than any in training"),
    "magnitude": (1, "its {!r} is far outside the range seen in training"),
    "zeros": (1, "only the first of its {!r} looks real, as under speculative decoding"),
}


class Envelope(BaseModel, frozen=True):
    """What every training row kept within. By default there is no limit."""

    limits: dict[str, float] = {}  # By measure, named FIELD.KIND.
    scripts: dict[str, tuple[str, ...]] = {}  # By field: the writing systems that it was in.
    vocabulary: frozenset[int] = frozenset()  # Hashes of words. Every question had one of them.

    @classmethod
    def fit(cls, records: Sequence[Record], reads: Collection[str]) -> Self:
        """Find the limits. `reads` names the texts and signals that the method uses."""
        limits: dict[str, float] = {}
        for record in records:
            for name, value in _measures(record):
                field, _, kind = name.rpartition(".")
                if field in reads or field in ("question", "answer"):
                    limit = value if name == ZERO_LOGPROBS else SLACK * value
                    limits[name] = max(limits.get(name, KINDS[kind][0]), limit)
        fields = [field for field in ("question", "answer") if field in reads]
        texts = (text for record in records for text in (record.question, record.answer))
        scripts = tuple(sorted({_script(text) for text in texts} | {""}))
        return cls(
            limits=limits,
            scripts=dict.fromkeys(fields, scripts),
            vocabulary=_vocabulary(records) if "question" in reads else frozenset(),
        )

    @classmethod
    def assumed(cls, signals: Collection[str], certain_share: float) -> Self:
        """Return limits that no sound row reaches, for a calibrator that was stored without any."""
        limits = {"question.repetition": 20.0, "answer.repetition": 20.0}
        if "token_logprobs" in signals and not certain_share:
            limits[ZERO_LOGPROBS] = 3
        return cls(limits=limits)

    def why_outside(self, record: Record) -> str | None:
        """Say how a row is unlike any in training, if it is."""
        for name, value in _measures(record) if self.limits else ():
            if value > self.limits.get(name, value):
                field, _, kind = name.rpartition(".")
                return KINDS[kind][1].format(field)
        for field, scripts in self.scripts.items():
            if _script(getattr(record, field)) not in scripts:
                return f"its {field!r} is in a script that no training row was"
        if self.vocabulary and self.vocabulary.isdisjoint(read_question(record.question)[1]):
            return "its 'question' has no word that training questions had"
        return None


def _measures(record: Record) -> Iterator[tuple[str, float]]:
    for field, text in (("question", record.question), ("answer", record.answer)):
        yield f"{field}.length", len(text)
        start = text[:MOST_CHARACTERS].encode(errors="replace")
        yield f"{field}.repetition", len(start) / len(zlib.compress(start, level=1))
    yield "context.length", sum(map(len, record.context))
    yield "reasoning.length", len(record.reasoning)
    yield ZERO_LOGPROBS, zeros_after_the_first(record.token_logprobs)
    for name, value in record.signals.items():
        yield f"{NAMED_SIGNAL}{name}.magnitude", abs(value)


def _script(text: str) -> str:
    """Return the writing system of most of a text's letters, or nothing if it has hardly any."""
    letters = [letter for letter in text[:MOST_LETTERS_FOR_A_SCRIPT] if letter.isalpha()]
    if len(letters) < FEWEST_LETTERS_FOR_A_SCRIPT:
        return ""
    if text.isascii():
        return "LATIN"
    scripts = Counter(unicodedata.name(letter, "").partition(" ")[0] for letter in letters)
    return scripts.most_common(1)[0][0]


def _vocabulary(records: Sequence[Record]) -> frozenset[int]:
    """Return the words that recur in questions, unless some questions do without all of them."""
    questions = [read_question(question)[1] for question in {row.question: 0 for row in records}]
    uses = Counter(word for asked in questions for word in asked)
    known = {word: rows for word, rows in uses.most_common(MOST_WORDS) if rows >= FEWEST_USES}
    # A new question does not make its own words known, so neither may these.
    strangers = sum(all(known.get(word, 0) <= FEWEST_USES for word in asked) for asked in questions)
    is_telling = len(questions) >= FEWEST_ROWS_FOR_VOCABULARY and strangers <= RARE * len(questions)
    return frozenset(known if is_telling else ())
