"""Facts put to a generator as questions, just as `generate` would put them."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from knowwhen.errors import InputError
from knowwhen.generation.journal import Journal
from knowwhen.generation.ledger import Ledger, tasks_for
from knowwhen.generation.prompt_files import Prompt
from knowwhen.generation.protocol import Protocol
from knowwhen.generation.remarks import Remarks
from knowwhen.generation.rows import OF_THE_ANSWER, rows_of
from knowwhen.generation.runner import Runner
from knowwhen.generation.templates import Template
from knowwhen.grading.auto import grade_auto
from knowwhen.lab.probing.ensembles import NEVER, Sheet
from knowwhen.lab.probing.facts import OBJECTS, Fact
from knowwhen.lab.probing.prober import Answer, identity_of
from knowwhen.models.specs import Control, Model, address_of, altered, settings_of
from knowwhen.records.record import LABEL_FIELDS, Record, Row
from knowwhen.storage.cache import cache_folder
from knowwhen.storage.fingerprints import fingerprint
from knowwhen.text.words import ARTICLES, words

PROTOCOL = Protocol()
UNREAD = OF_THE_ANSWER | LABEL_FIELDS | {*OBJECTS, "candidates"}
OUTVOTED = -5.0  # A template's log-probability, in effect, for an answer that it did not give.


def question_for(prompt: Prompt, fact: Fact) -> tuple[Record, str]:
    template = Template(prompt.as_question(), needs="question", barred=UNREAD)
    record = Record.from_row(fact.row | {"question": fact.subject}, fact.place, UNREAD)
    return record, template.fill(record, {"question": fact.subject})


class Asker:
    """Several templates answer by a weighted vote. Calls are kept until `forget`."""

    scores_backward = False

    def __init__(self, model: Model, control: Control | None, job: object) -> None:
        self._model, self._control = altered(model, None, control), control
        self._remarks = Remarks(model.name)
        self._folder = cache_folder() / "journals" / fingerprint(identity_of(self._model), job)
        self._heard: dict[tuple[str, str], Row] = {}

    def forget(self) -> None:
        """The model behind an endpoint may change, so its answers serve only to resume."""
        shutil.rmtree(self._folder, ignore_errors=True)

    def objection(self, prompt: Prompt, facts: Sequence[Fact]) -> str:
        if prompt.labels or not prompt.is_readable:
            return f"this prompt is for a masked model, and {self._model.name} is a generator."
        return ""

    def is_within_reach(self, prompt: Prompt, fact: Fact) -> bool:
        return True

    def answer(self, prompts: Sequence[Prompt], facts: Sequence[Fact]) -> list[Answer]:
        answers = []
        for fact, rows in zip(facts, self._ask(prompts, facts), strict=True):
            votes: dict[str, float] = defaultdict(float)
            for prompt, row in zip(prompts, rows, strict=True):
                votes[_meaning(row)] += prompt.weight or 0
            row = max(rows, key=lambda own: votes[_meaning(own)])
            fields = {name: row[name] for name in row if name in OF_THE_ANSWER} | {"grader": "auto"}
            if len(prompts) > 1:
                fields["confidence"] = min(round(votes[_meaning(row)], 6), 1.0)
                fields["signals"] = {"prompt_agreement": fields["confidence"]}
            elif "answer_probability" in row:
                fields["confidence"] = row["answer_probability"]
            answers.append(Answer(row["answer"], _is_right(row, fact), fields))
        return answers

    def sheet(self, prompts: Sequence[Prompt], facts: Sequence[Fact]) -> Sheet:
        scores = np.full((len(prompts), len(facts), len(prompts)), NEVER)
        hits = np.zeros((len(prompts), len(facts)), bool)
        for number, rows in enumerate(self._ask(prompts, facts)):
            meanings = list(map(_meaning, rows))
            hits[:, number] = [_is_right(row, facts[number]) for row in rows]
            for meaning in set(meanings):  # An answer stands where its first template does.
                said = np.array(meanings) == meaning
                scores[:, number, meanings.index(meaning)] = np.where(said, 0, OUTVOTED)
        return Sheet(scores, hits.T & (scores[0] > NEVER), hits)

    def _ask(self, prompts: Sequence[Prompt], facts: Sequence[Fact]) -> list[list[Row]]:
        """Return the rows of `generate`, by fact and template."""
        asked = [[question_for(prompt, fact) for fact in facts] for prompt in prompts]
        names = [prompt.tuned_name for prompt in prompts]
        for name, prompt in dict(zip(names, prompts, strict=True)).items():
            new = {
                text: record
                for own, questions in zip(names, asked, strict=True)
                for record, text in questions
                if own == name and (name, text) not in self._heard
            }
            rows = self._run(altered(self._model, prompt.prefix, self._control), new)
            self._heard |= zip(((name, text) for text in new), rows, strict=True)
        by_template = (
            [self._heard[name, text] for _, text in own]
            for name, own in zip(names, asked, strict=True)
        )
        return list(map(list, zip(*by_template, strict=True)))

    def _run(self, model: Model, questions: dict[str, Record]) -> list[Row]:
        if not questions:
            return []
        tasks = tasks_for((record, text) for text, record in questions.items())
        settings = settings_of(model) | PROTOCOL.settings()
        self._folder.mkdir(parents=True, exist_ok=True)
        path = self._folder / f"{fingerprint(settings, address_of(model), list(questions))}.journal"
        journal = Journal(path, settings, address_of(model))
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


def _meaning(row: Row) -> str:
    return " ".join(word for word in words(row["answer"]) if word not in ARTICLES) or row["answer"]


def _is_right(row: Row, fact: Fact) -> bool:
    given = Record(fact.subject, row["answer"], choices=fact.choices)
    return grade_auto(replace(given, references=fact.objects))
