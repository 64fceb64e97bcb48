"""Facts put to a generator as questions, just as `generate` would put them."""

import shutil
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from knowwhen.errors import InputError
from knowwhen.generation.journal import RunJournal
from knowwhen.generation.ledger import Ledger, tasks_for
from knowwhen.generation.prompt_files import RelationPrompt
from knowwhen.generation.protocol import AnswerProtocol
from knowwhen.generation.remarks import Remarks
from knowwhen.generation.rows import OF_THE_ANSWER, rows_of
from knowwhen.generation.runner import Runner
from knowwhen.generation.templates import Template
from knowwhen.grading.rules.auto import grade_auto
from knowwhen.lab.probing.ensembles import IMPOSSIBLE, ScoreTable
from knowwhen.lab.probing.facts import OBJECTS, Fact
from knowwhen.lab.probing.prober import ProbeAnswer, Prober, identity_of
from knowwhen.models.specs import Control, Model, address_of, altered, settings_of
from knowwhen.records.record import LABEL_FIELDS, Record, Row
from knowwhen.storage.cache import cache_folder
from knowwhen.storage.fingerprints import fingerprint
from knowwhen.text.words import ARTICLES, words

PROTOCOL = AnswerProtocol()
UNREAD = OF_THE_ANSWER | LABEL_FIELDS | {*OBJECTS, "candidates"}
OUTVOTED = -5.0  # A template's log-probability, in effect, for an answer that it did not give.


def question_for(prompt: RelationPrompt, fact: Fact) -> tuple[Record, str]:
    """Return a fact as a record without its labels, and the question that asks for it."""
    template = Template(prompt.as_question(), needs="question", barred=UNREAD)
    record = Record.from_row(fact.row | {"question": fact.subject}, fact.place, UNREAD)
    return record, template.fill(record, {"question": fact.subject})


class QuestionProber(Prober):
    """A prober that has a generator write its answers. Several templates answer by a vote."""

    def __init__(self, model: Model, control: Control | None, job: object) -> None:
        self._model, self._control = altered(model, None, control), control
        self._remarks = Remarks(model.name)
        self._folder = cache_folder() / "journals" / fingerprint(identity_of(self._model), job)
        self._answered: dict[tuple[bytes | None, str], Row] = {}  # By prefix and question.

    def delete_journals(self) -> None:
        """Drop the stored answers. They serve only to resume, as an endpoint's model may change."""
        shutil.rmtree(self._folder, ignore_errors=True)

    def why_unusable(self, prompt: RelationPrompt, facts: Sequence[Fact]) -> str:
        if prompt.labels or not prompt.is_readable:
            return f"this prompt is for a masked model, and {self._model.name} is a generator."
        return ""

    def answer(self, prompts: Sequence[RelationPrompt], facts: Sequence[Fact]) -> list[ProbeAnswer]:
        answers = []
        for fact, rows in zip(facts, self._ask(prompts, facts), strict=True):
            votes: dict[str, float] = defaultdict(float)
            for prompt, row in zip(prompts, rows, strict=True):
                votes[_normalised(row)] += prompt.weight or 0
            row = max(rows, key=lambda row: votes[_normalised(row)])
            fields = {name: row[name] for name in row if name in OF_THE_ANSWER} | {"grader": "auto"}
            if len(prompts) > 1:
                fields["confidence"] = min(round(votes[_normalised(row)], 6), 1.0)
                fields["signals"] = {"prompt_agreement": fields["confidence"]}
            elif "answer_probability" in row:
                fields["confidence"] = row["answer_probability"]
            answers.append(ProbeAnswer(row["answer"], _is_right(row, fact), fields))
        return answers

    def score_table(self, prompts: Sequence[RelationPrompt], facts: Sequence[Fact]) -> ScoreTable:
        scores = np.full((len(prompts), len(facts), len(prompts)), IMPOSSIBLE)
        hits = np.zeros((len(prompts), len(facts)), bool)
        for number, rows in enumerate(self._ask(prompts, facts)):
            answers = list(map(_normalised, rows))
            hits[:, number] = [_is_right(row, facts[number]) for row in rows]
            for answer in set(answers):  # An answer's column is that of its first template.
                said = np.array(answers) == answer
                scores[:, number, answers.index(answer)] = np.where(said, 0, OUTVOTED)
        return ScoreTable(scores, hits.T & (scores[0] > IMPOSSIBLE), hits)

    def _ask(self, prompts: Sequence[RelationPrompt], facts: Sequence[Fact]) -> list[list[Row]]:
        """Return the rows of `generate`, by fact and template."""
        keys = defaultdict(list)
        new: dict[bytes | None, dict[str, Record]] = defaultdict(dict)
        for prompt in prompts:
            for fact in facts:
                record, text = question_for(prompt, fact)
                keys[fact].append((prompt.prefix, text))
                if (prompt.prefix, text) not in self._answered:
                    new[prompt.prefix][text] = record
        for prefix, records in new.items():
            rows = self._run(altered(self._model, prefix, self._control), records)
            self._answered |= zip(((prefix, text) for text in records), rows, strict=True)
        return [[self._answered[key] for key in keys[fact]] for fact in facts]

    def _run(self, model: Model, questions: dict[str, Record]) -> list[Row]:
        """Ask these questions through a journal, and return a row for each."""
        tasks = tasks_for((record, text) for text, record in questions.items())
        settings = settings_of(model) | PROTOCOL.settings()
        self._folder.mkdir(parents=True, exist_ok=True)
        path = self._folder / f"{fingerprint(settings, address_of(model), list(questions))}.journal"
        journal = RunJournal(path, settings, address_of(model))
        with journal.writing():
            ledger = Ledger(journal, PROTOCOL.plan, model.thinking_tokens)
            failures = Runner(model, journal, ledger, self._remarks).run(tasks, "Asking").failures
        if failures:
            key, reason = next(iter(failures.items()))
            place = next(task.record.place for task in tasks if task.key == key)
            raise InputError(
                f"{place}: {model.name} gave no answer ({reason}). The answers so far are kept, "
                "and the same command goes on from them."
            )
        return rows_of(PROTOCOL, settings, tasks, ledger, self._remarks)


def _normalised(row: Row) -> str:
    """Return a row's answer without case, punctuation or articles, to count votes by."""
    return " ".join(word for word in words(row["answer"]) if word not in ARTICLES) or row["answer"]


def _is_right(row: Row, fact: Fact) -> bool:
    record = Record(fact.subject, row["answer"], choices=fact.choices, references=fact.objects)
    return grade_auto(record)
