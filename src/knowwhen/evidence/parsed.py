"""One record, parsed once for all the cues that are measured on it."""

import re
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from knowwhen.evidence.claims import MOST_CLAIMS, Claim, Support
from knowwhen.evidence.signals import COLUMN, NAMED_SIGNAL, signals_of, stated_confidence
from knowwhen.evidence.statements import Passages, Statement, read_passages, statements
from knowwhen.evidence.windows import WindowIndex, index_of, roots
from knowwhen.records.passages import Passage
from knowwhen.records.record import Record
from knowwhen.records.structure import Field, fields_of
from knowwhen.text.choices import chosen_option
from knowwhen.text.numbers import numbers
from knowwhen.text.sentences import Sentence, split_sentences
from knowwhen.text.terms import has_term, terms
from knowwhen.text.words import sentences, without_middle, words

# Cues by name. One that does not apply to a row is left out, and learners see it as missing.
Cues = Mapping[str, float]

LONGEST_TEXT, LONGEST_LEAD = 20_000, 800
MOST_HITS_TO_COMPARE = 2
LONGEST_BARE_PICK = 40  # A longer reply says more than which option it picks.
ASKS_FOR = {
    "person": re.compile(r"\bwho(?:m|se)?\b"),
    "time": re.compile(r"^when\b|\b(?:what|which) (?:year|date|day|month|century|decade)\b"),
    "place": re.compile(r"^where\b|\b(?:what|which) (?:\w+ )?(?:country|city|state|town|island)\b"),
    "amount": re.compile(r"\bhow (?:many|much|long|old|far|tall|big)\b|\bnumber of\b"),
    "explanation": re.compile(r"^(?:why|how (?:do|does|did|is|are|can|to))\b|\b(?:mean|purpose)"),
    "superlative": re.compile(r"\b(?:first|last|most|only|\w{3,}est)\b"),
    "recent": re.compile(r"\b(?:current\w*|now|latest|new|next|last time|this year|will|season)\b"),
}


def tidied(text: str) -> str:
    """Even out spacing, and keep only the ends of a runaway text, which would stall a batch."""
    text = text.strip().replace("\r\n", "\n").replace("\N{NO-BREAK SPACE}", " ")
    return without_middle(text, LONGEST_TEXT, "\n")


class ParsedRecord:
    """A record's texts and signals, parsed on demand. It is all that a source may know of a row.

    Labels are not among it, nor reasoning and choices unless `signals` names them. With
    `claims_only`, an answer that has passages or documents is read without its greetings and
    citations.
    """

    def __init__(
        self,
        record: Record,
        signals: Collection[str] = ("reasoning", "choices"),
        *,
        claims_only: bool = False,
    ) -> None:
        self._record, self._signals_in_use = record, signals
        self.question = tidied(record.question)
        self.given_answer = record.answer  # Offsets count in this.
        self.reply = tidied(record.answer_with_calls)
        self.reasoning = tidied(record.reasoning) if "reasoning" in signals else ""
        self.choices = record.choices if "choices" in signals else ()
        self.context, self.looked_up = record.context, record.looked_up
        self.tool_calls, self.steps = record.tool_calls, record.steps if "steps" in signals else ()
        self.tools = record.tools if "tools" in signals else ()
        self.schema = record.schema if "response_format" in signals else None
        self.option = chosen_option(self.reply, self.choices) if self.choices else None
        self.answer = self.spelled_out(self.reply)
        self._picked = self.answer if self.answer != self.reply else None
        has_passages = (record.context or record.looked_up) and not record.tool_calls
        if claims_only and has_passages and not self._picked and self.sentence_claims:
            self.answer = self.reply = tidied("\n".join(c.text for c in self.sentence_claims))
        self.samples = [self.spelled_out(tidied(sample)) for sample in record.samples]
        self.token_logprobs, self.token_offsets = record.token_logprobs, record.token_offsets
        self.likelihood = record.likelihood
        self.stated_confidence = stated_confidence(record)

    @cached_property
    def signals(self) -> frozenset[str]:
        """The signals in use that this row has."""
        in_use = self._signals_in_use
        features = [name.removeprefix(COLUMN) for name in in_use if name.startswith(COLUMN)]
        return signals_of(self._record, features).intersection(in_use)

    @property
    def place(self) -> str:
        """Where the row is, for messages."""
        return self._record.place

    def metadata(self, signal: str) -> object:
        """Return the value of a ready-made signal: the model, a named signal or a column."""
        if signal == "model":
            return self._record.model
        if signal.startswith(COLUMN):
            return self._record.row.get(signal.removeprefix(COLUMN))
        return self._record.signals.get(signal.removeprefix(NAMED_SIGNAL))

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
    def asks_for_a_figure(self) -> bool:
        plain = " ".join(self.question_words)
        return any(ASKS_FOR[kind].search(plain) for kind in ("time", "amount"))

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
        """The distinct terms that the answer adds to the question."""
        return self.claims_in(self.answer_terms)

    @cached_property
    def lead(self) -> tuple[str, list[str]]:
        """The answer's first sentence that adds to the question, and the terms that it adds."""
        return self.lead_of(self.answer)

    @cached_property
    def sentences(self) -> list[Sentence]:
        """The sentences of the whole answer that claim something. A query is never cut."""
        if (query := self.given_answer.strip()).startswith(("SELECT ", "SELECT\n", "WITH ")):
            start = self.given_answer.index(query)
            return [Sentence(start, start + len(query), query, is_claim=True)]
        return [sentence for sentence in split_sentences(self.given_answer) if sentence.is_claim]

    @cached_property
    def sentence_claims(self) -> list[Claim]:
        """Those sentences, parsed. An option's letter stands for the option."""
        return [Claim(sentence, self._picked) for sentence in self.sentences[:MOST_CLAIMS]]

    @cached_property
    def fields(self) -> list[Field]:
        """The names and arguments of the answer's calls, or else the values of its JSON."""
        return fields_of(self.tool_calls, self.given_answer)[:MOST_CLAIMS]

    @property
    def earlier_texts(self) -> list[str]:
        """What the model was told beside the question: the context, and the results of tools."""
        context = self.context if "context" in self._signals_in_use else ()
        return [*context, *(step.text for step in self.steps if step.role != "assistant")]

    @cached_property
    def question_roots(self) -> frozenset[str]:
        return frozenset(roots(self.question))

    @cached_property
    def passage_index(self) -> WindowIndex:
        return index_of(self.context)

    @cached_property
    def sample_index(self) -> WindowIndex:
        return WindowIndex(self.samples)

    @property
    def passage_numbers(self) -> list[int]:
        """The number that the user knows each passage by: from 1, with empty ones counted."""
        return [n for n, text in enumerate(self._record.all_passages, start=1) if text]

    @property
    def sample_numbers(self) -> list[int]:
        """Likewise for the samples."""
        numbers = [n for n, text in enumerate(self._record.all_samples, start=1) if text]
        return numbers if len(numbers) == len(self.samples) else [*range(1, len(self.samples) + 1)]

    @cached_property
    def supports(self) -> list[Support]:
        """Each claim, set against the passages."""
        return self._set_against(self.passage_index)

    @cached_property
    def documents(self) -> list[Passage]:
        """The passages that were looked up for the question and for the answer's sentences."""
        if (found := self.looked_up) is None:
            return []
        hits = filter(None, (*found.hits[:MOST_HITS_TO_COMPARE], found.with_answer))
        return list(dict.fromkeys([*(hit.passage for hit in hits), *found.for_claims]))

    @cached_property
    def document_index(self) -> WindowIndex:
        return WindowIndex([passage.titled for passage in self.documents])

    @cached_property
    def document_supports(self) -> list[Support]:
        return self._set_against(self.document_index)

    def _set_against(self, passages: WindowIndex) -> list[Support]:
        return [Support.of(c, passages, self.question_roots) for c in self.sentence_claims]

    @property
    def passages(self) -> Passages:
        """The passages as `statements` reads them."""
        return read_passages(self.context)

    @cached_property
    def statements(self) -> list[Statement]:
        """The answer's sentences by a rougher rule, from the least supported by the passages."""
        return statements(self.answer, self.passages, self.question_terms)

    def lead_of(self, text: str) -> tuple[str, list[str]]:
        """Return the first sentence that adds to the question, and the terms that it adds."""
        text = text[:LONGEST_LEAD]
        for sentence in sentences(text):
            if added := self.added_by(terms(sentence)):
                return sentence, added
        return text, list(terms(text))

    def added_by(self, said: Iterable[str]) -> list[str]:
        """Return the distinct terms that the question has in no spelling."""
        return [term for term in dict.fromkeys(said) if not has_term(term, self.question_terms)]

    def claims_in(self, said: tuple[str, ...]) -> list[str]:
        """Return the distinct terms that a text adds to the question, or all if it adds none."""
        distinct = list(dict.fromkeys(said))
        return [term for term in distinct if term not in self.question_terms] or distinct
