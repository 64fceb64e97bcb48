"""What the fine-tuned model reads: parts of a record, as one sequence of tokens.

Training and scoring both come through here, so they cannot differ.
"""

from collections.abc import Callable, Sequence

from pydantic import BaseModel
from tokenizers import Tokenizer

from knowwhen.evidence.parsed import ParsedRecord, tidied
from knowwhen.evidence.signals import FEWEST_ROWS_WITH_A_SIGNAL
from knowwhen.models.batches import Tokens, both_ends
from knowwhen.records.record import Record
from knowwhen.text.words import without_middle

MOST_CHARACTERS_A_TOKEN = 16
ANSWERS_SHARE = 0.75  # Of the token budget, which a long answer gets before any other part.


def _stated(record: Record) -> str:
    """Return the confidence reply as it was written, or else the row's figure."""
    if record.confidence_reply or record.stated_confidence is None:
        return record.confidence_reply
    return f"{record.stated_confidence:.0%}"


# The texts that each input stands for. The last must be there for a row to have the input.
TEXTS: dict[str, tuple[Callable[[Record], str], ...]] = {
    "question": (lambda record: record.question,),
    "choices": (lambda record: "; ".join(record.choices),),
    "context": (lambda record: "\n".join(record.context),),
    "reasoning": (lambda record: record.reasoning,),
    "answer": (lambda record: ParsedRecord(record).answer,),
    "confidence": (lambda record: record.confidence_request, _stated),
}
SIGNALS = {
    "choices": "choices",
    "context": "context",
    "reasoning": "reasoning",
    "confidence": "stated_confidence",
}


def unmet_input(inputs: Sequence[str], records: Sequence[Record]) -> str | None:
    """Name an input that too few of the rows have to learn from."""
    for name in inputs:
        if name in SIGNALS and rows_with(name, records) < FEWEST_ROWS_WITH_A_SIGNAL:
            return name
    return None


def rows_with(name: str, records: Sequence[Record]) -> int:
    """Count the rows that have an input."""
    return sum(bool(TEXTS[name][-1](record)) for record in records)


def usual_inputs(records: Sequence[Record]) -> tuple[str, ...]:
    """Return the paper's main setting: the question, and all that the model wrote in answer."""
    if unmet_input(["reasoning"], records):
        return "question", "answer"
    return "question", "reasoning", "answer"


class InputFormat(BaseModel, frozen=True):
    """Which parts are read, and the backbone's special tokens around and between them."""

    inputs: tuple[str, ...]
    max_tokens: int
    opening: tuple[int, ...]
    separator: tuple[int, ...]
    closing: tuple[int, ...]

    @property
    def parts(self) -> int:
        return sum(len(TEXTS[name]) for name in self.inputs)


class InputTokenizer:
    """Turns records into the token sequences that the model reads."""

    def __init__(self, form: InputFormat, tokenizer: str) -> None:
        self.form, self.tokenizer_json = form, tokenizer
        self._tokenizer = Tokenizer.from_str(tokenizer)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # A "[SEP]" in a user's text is only text.
        self._parts = [(name, text_of) for name in form.inputs for text_of in TEXTS[name]]

    def tokens(self, records: Sequence[Record]) -> list[Tokens]:
        return [self._joined(self._shortened(self._split(record))) for record in records]

    def _split(self, record: Record) -> list[Tokens]:
        longest = MOST_CHARACTERS_A_TOKEN * self.form.max_tokens
        texts = (
            without_middle(tidied(text_of(record)), longest, " ") for _, text_of in self._parts
        )
        return [self._tokenizer.encode(text, add_special_tokens=False).ids for text in texts]

    def _shortened(self, parts: list[Tokens]) -> list[Tokens]:
        """Cut the parts to fit. Reasoning keeps its end, and any other part both of its ends."""
        form, names = self.form, [name for name, _ in self._parts]
        special = len(form.opening) + len(form.separator) * (len(parts) - 1) + len(form.closing)
        answer = names.index("answer") if "answer" in names else None
        shares = share_budget(list(map(len, parts)), form.max_tokens - special, answer)
        return [
            part[len(part) - share :] if name == "reasoning" else both_ends(part, share)
            for name, part, share in zip(names, parts, shares, strict=True)
        ]

    def _joined(self, parts: list[Tokens]) -> Tokens:
        tokens = [*self.form.opening, *parts[0]]
        for part in parts[1:]:
            tokens += [*self.form.separator, *part]
        return [*tokens, *self.form.closing]


def share_budget(lengths: Sequence[int], budget: int, answer: int | None) -> list[int]:
    """Divide the token budget: first to the answer, then evenly, passing on what is unused."""
    shares = [0] * len(lengths)
    if answer is not None:
        shares[answer] = min(lengths[answer], int(ANSWERS_SHARE * budget))
    others = sorted(set(range(len(lengths))) - {answer}, key=lambda part: (lengths[part], part))
    for done, part in enumerate(others):
        shares[part] = min(lengths[part], (budget - sum(shares)) // (len(others) - done))
    if answer is not None:
        shares[answer] = min(lengths[answer], shares[answer] + budget - sum(shares))
    return shares
