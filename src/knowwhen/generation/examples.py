"""Solved examples to show before a question, drawn afresh for each."""

from knowwhen.errors import InputError, count, setting
from knowwhen.records.record import SCORE_FIELDS, SIGNAL_FIELDS, Record
from knowwhen.records.sources import Source, read_records, source_name
from knowwhen.storage.fingerprints import draw, fingerprint
from knowwhen.text.choices import chosen_option, referenced_option
from knowwhen.text.words import words

SolvedExample = tuple[Record, str]


class ExamplePool:
    """The solved rows of a file of examples."""

    def __init__(self, source: Source) -> None:
        self._name = source_name(source)
        records = read_records(source, columns=["question"], unread=SCORE_FIELDS | SIGNAL_FIELDS)
        self._solved = [(record, answer) for record in records if (answer := _solution(record))]
        if not self._solved:
            raise InputError(
                f"{self._name} has no solved example. Give its rows 'references', or an 'answer' "
                "that is right."
            )
        shown = [(r.question, r.context, r.choices, r.reasoning, a) for r, a in self._solved]
        self.fingerprint = fingerprint(shown)

    def draw(self, shots: int, record: Record, seed: int) -> list[SolvedExample]:
        """Return distinct examples, none of which gives this question's answer away."""
        question, total = fingerprint(record.question.strip(), record.context), len(self._solved)
        moved: dict[int, int] = {}  # A shuffle that stops early and stores only its swaps.
        drawn: list[SolvedExample] = []
        for place in range(total):
            other = place + draw(total - place, seed, question, place)
            example = self._solved[moved.get(other, other)]
            moved[other] = moved.get(place, place)
            if not _gives_away(example[0], record):
                drawn.append(example)
            if len(drawn) == shots:
                return drawn
        raise InputError(
            f"{record.place}: {setting('shots')} is {shots}, but {self._name} has only "
            f"{count(len(drawn), 'example')} unrelated to this question. Give fewer shots or more "
            "examples."
        )


def _solution(record: Record) -> str:
    """Return the right answer as the model should write it: an option by its letter."""
    given = record.answer if record.correct is not False else ""
    answer = record.references[0] if record.references else given
    if not answer or not record.choices:
        return answer
    position = (referenced_option if record.references else chosen_option)(answer, record.choices)
    if position is None:
        raise InputError(
            f"{record.place}: {answer!r} names none of the choices. Give the right option's letter "
            "(A is the first) or its text."
        )
    return chr(ord("A") + position)


def _gives_away(example: Record, record: Record) -> bool:
    """Tell whether an example is the same question, or another turn about the same passage."""
    if example.context and record.context:
        shorter, longer = sorted((" ".join(r.context) for r in (example, record)), key=len)
        if longer.startswith(shorter) and longer != shorter:
            return True
    first, second = (words(r.question) or r.question for r in (example, record))
    return first == second
