"""Turn records into prompts. No label reaches these: they are added once the scores are in."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from knowwhen.errors import InputError, count, warn
from knowwhen.generation.templates import Template
from knowwhen.lab.choosing.recipe import Recipe
from knowwhen.lab.choosing.retrieval import Corpus
from knowwhen.records.fields import is_blank
from knowwhen.records.record import LABEL_FIELDS, Record
from knowwhen.storage.files import StrPath

if TYPE_CHECKING:
    from knowwhen.models.torch.likelihoods import Reader
LONGEST_PROPOSAL = 20  # Tokens, with the one that ends it.
SHARE_OF_OVERLAP = 4  # Windows overlap by one part in so many.
FEWEST_CHARACTERS_IN_A_WINDOW = 100

OF_CHOICES = {
    "empty": "a choice is empty, and is no candidate",
    "repeated": "a choice is repeated, and counts once",
    "single": "there is only one choice, so its probability is 1 and says nothing",
}
UNKNOWN = "a choice has characters that the model's tokenizer lacks, so the model cannot see them"
UNKNOWN_IN_PROMPT = "the prompt has characters that the model's tokenizer lacks, so it misses them"
WINDOWS = "the passage is longer than the model's window, so it is read in overlapping parts"
OVERLONG = "the prompt is longer than those that the model was trained on, and is read whole"
NO_PASSAGE = "no passage of the corpus shares a word with the question, so none is added"
SHORTENED = "the passage from the corpus is too long for the model's window, so its end is left out"
UNSEEN = "the model will not see 'context', as --template lacks it"
# An earlier run's `candidates` say which of them is right.
BARRED = LABEL_FIELDS | {"answer", "candidates"}


@dataclass(frozen=True, slots=True)
class View:
    """One prompt for a question: one order of its options, and one window of its passage."""

    prompt: list[int]
    order: int
    passage: str  # What spans are taken from.


@dataclass(frozen=True, slots=True)
class Question:
    text: str
    options: dict[str, list[str]]  # Each with its wordings. Empty: the model proposes candidates.
    views: list[View]
    retrieved: str

    @property
    def kind(self) -> Literal["choices", "spans", "open answers"]:
        return "choices" if self.options else "spans" if self.views[0].passage else "open answers"


class Asker:
    def __init__(self, recipe: Recipe, reader: "Reader", corpus: Corpus | None) -> None:
        self._recipe, self._reader, self._corpus = recipe, reader, corpus
        self._template = template_of(recipe.template)
        self._remarks: dict[str, list[str]] = defaultdict(list)

    def ask(self, records: Sequence[Record]) -> list[Question]:
        self._remarks.clear()
        questions = [self._question(record) for record in records]
        for remark, places in self._remarks.items():
            warn(f"{places[0]}: {remark}. Such rows: {len(places):,} of {len(records):,}.")
        return questions

    def _question(self, labelled: Record) -> Question:
        row = {name: value for name, value in labelled.row.items() if name not in LABEL_FIELDS}
        record = replace(labelled, references=(), correct=None, row=row)
        options = self._recipe.labels or self._options(record)
        shown = [wordings[0] for wordings in options.values()]
        text = record.question or self._prompt(record, "\n".join(record.context), shown)
        retrieved = self._corpus.best(text) if self._corpus else ""
        if self._corpus and not retrieved:
            self._remarks[NO_PASSAGE].append(record.place)
        self._remark_on_columns(record, has_options=bool(options))
        answers = [
            self._reader.answer_ids(own) for wordings in options.values() for own in wordings
        ]
        longest = max(map(len, answers), default=LONGEST_PROPOSAL)
        turns = min(self._recipe.orders, len(shown)) or 1
        orders = [shown[at:] + shown[:at] for at in (n * len(shown) // turns for n in range(turns))]

        def prompt(passage: str, order: list[str]) -> list[int]:
            context = "\n".join(filter(None, (retrieved, passage)))
            return self._reader.prompt_ids(self._prompt(record, context, order))

        def fits(passage: str) -> bool:
            size = max(len(prompt(passage, own)) for own in orders)
            size += longest * self._reader.is_causal
            return size <= self._reader.window and longest <= (self._reader.positions or longest)

        whole, found = "\n".join(record.context), retrieved
        while (passages := self._windows(whole, fits, record.place)) is None:
            if not retrieved:
                raise self._too_long(record.place)
            opening = retrieved[: len(retrieved) * 4 // 5]
            retrieved = opening.rpartition(" ")[0] or opening
        if retrieved != found:
            self._remarks[SHORTENED].append(record.place)
        views = [View(prompt(p, own), n, p) for n, own in enumerate(orders) for p in passages]
        if any(map(self._reader.lacks_characters, answers)):
            self._remarks[UNKNOWN].append(record.place)
        elif any(self._reader.lacks_characters(view.prompt) for view in views):
            self._remarks[UNKNOWN_IN_PROMPT].append(record.place)
        return Question(text, options, views, retrieved)

    def _remark_on_columns(self, record: Record, *, has_options: bool) -> None:
        """Say what the row has and the model does not get, or the other way round."""
        remarks = []
        if not has_options and "signals" not in record.row:  # Those come with our `candidates`.
            remarks += [
                f"the model proposes its own answers. If {name!r} lists them, name it 'choices'"
                for name in ("options", "candidates")
                if record.row.get(name)
            ]
        if self._template:
            places = self._template.places
            if record.context and "context" not in places:
                remarks.append(UNSEEN)
            is_filled = {name: not is_blank(record.row.get(name)) for name in places}
            is_filled |= {"context": bool(record.context or self._corpus), "choices": has_options}
            remarks += [
                f"there is nothing to put in the {{{name}}} of --template"
                for name in sorted(places)
                if not is_filled[name]
            ]
        for remark in remarks:
            self._remarks[remark].append(record.place)

    def _options(self, record: Record) -> dict[str, list[str]]:
        filled = [choice.strip() for choice in record.choices if choice.strip()]
        options = {choice: [choice] for choice in filled}
        faults = len(filled) < len(record.choices), len(options) < len(filled), len(options) == 1
        for remark, is_so in zip(OF_CHOICES.values(), faults, strict=True):
            if is_so:
                self._remarks[remark].append(record.place)
        return options

    def _prompt(self, record: Record, context: str, options: list[str]) -> str:
        listed = "\n".join(f"- {option}" for option in options)
        if self._template:
            parts = {"context": context, "choices": listed}
            return self._template.fill(
                record, parts | ({"question": record.question} if record.question else {})
            )
        lines = [context, f"Question: {record.question}", listed and f"Options:\n{listed}"]
        if self._reader.is_chat:
            how = "the text of the right option" if options else "a few words"
            return "\n".join(filter(None, [*lines, f"Reply with {how} and nothing else."]))
        return "\n".join(filter(None, [*lines, "Answer:"]))

    def _windows(self, passage: str, fits: Callable[[str], bool], place: str) -> list[str] | None:
        """None: the rest of the prompt leaves no room."""
        if fits(passage):
            return [passage]
        size = len(passage)
        while (size := size * 4 // 5) >= FEWEST_CHARACTERS_IN_A_WINDOW and fits(""):
            if all(map(fits, windows := _overlapping(passage, size))):
                self._remarks[WINDOWS].append(place)
                return windows
        if self._reader.positions:
            return None
        self._remarks[OVERLONG].append(place)
        return [passage]

    def _too_long(self, place: str) -> InputError:
        return InputError(
            f"{place}: the question and its choices leave no room in the "
            f"{count(self._reader.window, 'token')} that {self._reader.name} reads. Move a long "
            "text to 'context', which is read in parts, remove the row, or use a model with a "
            "longer window."
        )


def template_of(given: StrPath | None) -> Template | None:
    template = None if given is None else Template(given, needs=None, barred=BARRED)
    if template and not template.places:
        raise InputError(
            "--template has no place such as {question}, so every row would get the same prompt. "
            "Add one."
        )
    return template


def _overlapping(text: str, size: int) -> list[str]:
    """Cut at spaces where there are any near, so that no window has half a word."""

    def at_a_space(place: int) -> int:
        space = text.rfind(" ", max(place - size // 10, 0), place)
        return place if space <= 0 or place >= len(text) else space

    step = size - size // SHARE_OF_OVERLAP
    starts = range(0, max(len(text) - size, 0) + step, step)
    return [text[at_a_space(start) : at_a_space(start + size)].strip() for start in starts]
