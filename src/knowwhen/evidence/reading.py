"""One record, parsed once for all the cues that are measured on it."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from knowwhen.evidence.signals import stated_confidence
from knowwhen.evidence.statements import Passages, Statement, read_passages, statements
from knowwhen.records.record import Record
from knowwhen.text.choices import chosen_option
from knowwhen.text.numbers import numbers
from knowwhen.text.terms import has_term, terms
from knowwhen.text.words import sentences, without_middle, words

# Cues by name. One that does not apply to a row is left out, and learners see it as missing.
Cues = Mapping[str, float]

LONGEST_TEXT, LONGEST_LEAD = 20_000, 800
LONGEST_BARE_PICK = 40  # A longer reply says more than which option it picks.


def tidied(text: str) -> str:
    """Even out spacing, and keep only the ends of a runaway text, lest it stall a batch."""
    text = text.strip().replace("\r\n", "\n").replace("\N{NO-BREAK SPACE}", " ")
    return without_middle(text, LONGEST_TEXT, "\n")


class Reading:
    """What scoring may know of a record. Labels are not among it, nor texts outside `signals`."""

    def __init__(self, record: Record, signals: Collection[str] = ("reasoning", "choices")) -> None:
        self.question = tidied(record.question)
        self.reply = tidied(record.answer)
        self.reasoning = tidied(record.reasoning) if "reasoning" in signals else ""
        self.choices = record.choices if "choices" in signals else ()
        self.context = record.context
        self.option = chosen_option(self.reply, self.choices) if self.choices else None
        self.answer = self.spelled_out(self.reply)
        self.samples = [self.spelled_out(tidied(sample)) for sample in record.samples]
        self.token_logprobs = record.token_logprobs
        self.likelihood = record.likelihood
        self.stated_confidence = stated_confidence(record)

    def spelled_out(self, answer: str) -> str:
        """Replace an option's letter, which says nothing, by the option."""
        if not self.choices or len(answer) > LONGEST_BARE_PICK:
            return answer
        option = chosen_option(answer, self.choices)
        return answer if option is None else self.choices[option]

    @cached_property
    def question_words(self) -> list[str]:
        return words(self.question)

    @cached_property
    def answer_words(self) -> list[str]:
        return words(self.answer)

    @cached_property
    def reasoning_words(self) -> list[str]:
        return words(self.reasoning)

    @cached_property
    def question_numbers(self) -> list[float]:
        return numbers(self.question)

    @cached_property
    def answer_numbers(self) -> list[float]:
        return numbers(self.answer)

    @cached_property
    def question_terms(self) -> frozenset[str]:
        return frozenset(terms(self.question))

    @cached_property
    def answer_terms(self) -> tuple[str, ...]:
        return terms(self.answer)

    @cached_property
    def claims(self) -> list[str]:
        return self.claims_in(self.answer_terms)

    @cached_property
    def lead(self) -> tuple[str, list[str]]:
        return self.lead_of(self.answer)

    @property
    def passages(self) -> Passages:
        return read_passages(self.context)

    @cached_property
    def statements(self) -> list[Statement]:
        return statements(self.answer, self.passages, self.question_terms)

    def lead_of(self, text: str) -> tuple[str, list[str]]:
        """Return the first sentence that adds to the question, and the terms that it adds."""
        text = text[:LONGEST_LEAD]
        for sentence in sentences(text):
            if news := self.added_by(terms(sentence)):
                return sentence, news
        return text, list(terms(text))

    def added_by(self, said: Iterable[str]) -> list[str]:
        return [term for term in dict.fromkeys(said) if not has_term(term, self.question_terms)]

    def claims_in(self, said: tuple[str, ...]) -> list[str]:
        """Return the distinct terms that a text adds to the question, or all if it adds none."""
        distinct = list(dict.fromkeys(said))
        return [term for term in distinct if term not in self.question_terms] or distinct
