"""Turn records into prompts. No label reaches these: they are added once the scores are in."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Literal

from knowwhen.errors import InputError, count, setting, warn
from knowwhen.generation.templates import Template
from knowwhen.lab.choosing.fitted import ChooserRecipe
from knowwhen.lab.choosing.retrieval import Corpus
from knowwhen.records.fields import is_blank
from knowwhen.records.record import LABEL_FIELDS, Record
from knowwhen.storage.files import StrPath

if TYPE_CHECKING:
    from knowwhen.models.torch.likelihoods import LikelihoodModel

LONGEST_PROPOSAL = 20  # Tokens, with the one that ends it.
SHARE_OF_OVERLAP = 4  # Windows overlap by one part in so many.
FEWEST_CHARACTERS_IN_A_WINDOW = 100

EMPTY_CHOICE = "a choice is empty, and is no candidate"
REPEATED_CHOICE = "a choice is repeated, and counts once"
SINGLE_CHOICE = "there is only one choice, so its probability is 1 and says nothing"
UNKNOWN = "a choice has characters that the model's tokenizer lacks, so the model cannot see them"
UNKNOWN_IN_PROMPT = "the prompt has characters that the model's tokenizer lacks, so it misses them"
WINDOWS = "the passage is longer than the model's window, so it is read in overlapping parts"
OVERLONG = "the prompt is longer than those that the model was trained on, and is read whole"
NO_PASSAGE = "no passage of the corpus shares a word with the question, so none is added"
SHORTENED = "the passage from the corpus is too long for the model's window, so its end is left out"
# An earlier run's `candidates` say which of them is right.
BARRED = LABEL_FIELDS | {"answer", "candidates"}


@dataclass(frozen=True, slots=True)
class PromptView:
    """One prompt for a question: one order of its options, and one window of its passage."""

    prompt: list[int]
    order: int
    passage: str  # What spans are taken from.


@dataclass(frozen=True, slots=True)
class Question:
    """A record as it is put to the model.

    The names of its fields, and of a view's, are hashed into the names of checkpoints.
    """

    text: str
    options: dict[str, list[str]]  # Each with its wordings. Empty: the model proposes candidates.
    views: list[PromptView]
    retrieved: str

    @property
    def kind(self) -> Literal["choices", "spans", "open answers"]:
        return "choices" if self.options else "spans" if self.views[0].passage else "open answers"


class QuestionBuilder:
    """Builds the prompts of records so that they fit the model's window."""

    def __init__(
        self, recipe: ChooserRecipe, reader: "LikelihoodModel", corpus: Corpus | None
    ) -> None:
        self._recipe, self._reader, self._corpus = recipe, reader, corpus
        self._template = template_of(recipe.template)
        self._flaws: list[str] = []  # Of the record whose prompts are being built.

    def build(self, records: Sequence[Record]) -> list[Question]:
        """Return a question for each record, with one warning for each kind of flaw among them."""
        questions, flawed = [], defaultdict(list)
        for record in records:
            self._flaws = []
            questions.append(self._question(record))
            for flaw in self._flaws:
                flawed[flaw].append(record.place)
        for flaw, places in flawed.items():
            warn(f"{places[0]}: {flaw}. Such rows: {len(places):,} of {len(records):,}.")
        return questions

    def _question(self, labelled: Record) -> Question:
        """Build a prompt for each order of the options and each window of the passage."""
        row = {name: value for name, value in labelled.row.items() if name not in LABEL_FIELDS}
        record = replace(labelled, references=(), correct=None, row=row)
        reader, whole = self._reader, "\n".join(record.context)
        options = self._recipe.labels or self._options(record)
        shown = [wordings[0] for wordings in options.values()]
        text = record.question or self._prompt(record, whole, shown)
        retrieved = self._corpus.best(text) if self._corpus else ""
        if self._corpus and not retrieved:
            self._flaws.append(NO_PASSAGE)
        self._check_columns(record, has_options=bool(options))
        answers = list(map(reader.answer_ids, chain.from_iterable(options.values())))
        longest = max(map(len, answers), default=LONGEST_PROPOSAL)
        rotations = min(self._recipe.orders, len(shown)) or 1
        orders = [
            shown[at:] + shown[:at]
            for at in (n * len(shown) // rotations for n in range(rotations))
        ]

        def prompt(passage: str, order: list[str]) -> list[int]:
            context = "\n".join(filter(None, (retrieved, passage)))
            return reader.prompt_ids(self._prompt(record, context, order))

        def fits(passage: str) -> bool:
            size = max(len(prompt(passage, order)) for order in orders)
            if reader.is_causal:  # Its answer shares the window with the prompt.
                size += longest
            return size <= reader.window and longest <= (reader.positions or longest)

        found = retrieved
        while (passages := self._windows(whole, fits)) is None:
            if not retrieved:
                raise InputError(
                    f"{record.place}: the question and its choices leave no room in the "
                    f"{count(reader.window, 'token')} that {reader.name} reads. Move a long text "
                    "to 'context', which is read in parts, remove the row, or use a model with a "
                    "longer window."
                )
            opening = retrieved[: len(retrieved) * 4 // 5]
            retrieved = opening.rpartition(" ")[0] or opening
        if retrieved != found:
            self._flaws.append(SHORTENED)
        views = [
            PromptView(prompt(p, order), n, p) for n, order in enumerate(orders) for p in passages
        ]
        if any(map(reader.lacks_characters, answers)):
            self._flaws.append(UNKNOWN)
        elif any(reader.lacks_characters(view.prompt) for view in views):
            self._flaws.append(UNKNOWN_IN_PROMPT)
        return Question(text, options, views, retrieved)

    def _check_columns(self, record: Record, *, has_options: bool) -> None:
        """Note what the row has and the model does not get, or the other way round."""
        if not has_options and "signals" not in record.row:  # Those come with our `candidates`.
            self._flaws += [
                f"the model proposes its own answers. If {name!r} lists them, name it 'choices'"
                for name in ("options", "candidates")
                if record.row.get(name)
            ]
        if self._template:
            places, flag = self._template.places, setting("template")
            if record.context and "context" not in places:
                self._flaws.append(f"the model will not see 'context', as {flag} lacks it")
            is_filled = {name: not is_blank(record.row.get(name)) for name in places}
            is_filled |= {"context": bool(record.context or self._corpus), "choices": has_options}
            self._flaws += [
                f"there is nothing to put in the {{{name}}} of {flag}"
                for name in sorted(places)
                if not is_filled[name]
            ]

    def _options(self, record: Record) -> dict[str, list[str]]:
        """Return a record's distinct choices, each as its own only wording."""
        filled = [choice.strip() for choice in record.choices if choice.strip()]
        options = {choice: [choice] for choice in filled}
        if len(filled) < len(record.choices):
            self._flaws.append(EMPTY_CHOICE)
        if len(options) < len(filled):
            self._flaws.append(REPEATED_CHOICE)
        if len(options) == 1:
            self._flaws.append(SINGLE_CHOICE)
        return options

    def _prompt(self, record: Record, context: str, options: list[str]) -> str:
        """Fill the user's template, or else write the default prompt."""
        listed = "\n".join(f"- {option}" for option in options)
        if self._template:
            question = {"question": record.question} if record.question else {}
            return self._template.fill(record, {"context": context, "choices": listed} | question)
        lines = [context, f"Question: {record.question}", listed and f"Options:\n{listed}"]
        if self._reader.is_chat:
            how = "the text of the right option" if options else "a few words"
            return "\n".join(filter(None, [*lines, f"Reply with {how} and nothing else."]))
        return "\n".join(filter(None, [*lines, "Answer:"]))

    def _windows(self, passage: str, fits: Callable[[str], bool]) -> list[str] | None:
        """Cut a passage into windows that fit. None: the rest of the prompt is too long."""
        if fits(passage):
            return [passage]
        size = len(passage)
        while (size := size * 4 // 5) >= FEWEST_CHARACTERS_IN_A_WINDOW and fits(""):
            if all(map(fits, windows := _overlapping(passage, size))):
                self._flaws.append(WINDOWS)
                return windows
        if self._reader.positions:
            return None
        self._flaws.append(OVERLONG)
        return [passage]


def template_of(given: StrPath | None) -> Template | None:
    """Read the user's template, which may show no label."""
    template = None if given is None else Template(given, needs=None, barred=BARRED)
    if template and not template.places:
        raise InputError(
            f"{setting('template')} has no place such as {{question}}, so every row would get the "
            "same prompt. Add one."
        )
    return template


def _overlapping(text: str, size: int) -> list[str]:
    """Cut a text into overlapping windows, at spaces where there are any near."""

    def at_a_space(place: int) -> int:
        space = text.rfind(" ", max(place - size // 10, 0), place)
        return place if space <= 0 or place >= len(text) else space

    step = size - size // SHARE_OF_OVERLAP
    starts = range(0, max(len(text) - size, 0) + step, step)
    return [text[at_a_space(start) : at_a_space(start + size)].strip() for start in starts]
