"""Score every candidate of every question, keeping what is done in case the run is killed."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from knowwhen.errors import InputError
from knowwhen.lab.choosing.proposing import best_apart, propose
from knowwhen.lab.choosing.questions import Question
from knowwhen.lab.choosing.slates import Slate
from knowwhen.lab.translation import BackTranslator
from knowwhen.storage.checkpoints import Checkpoints
from knowwhen.storage.fingerprints import fingerprint
from knowwhen.terminal.progress import progress

if TYPE_CHECKING:
    from knowwhen.models.torch.likelihoods import Reader
Item = TypeVar("Item")
Wordings = dict[str, list[str]]

QUESTIONS_AT_ONCE = 100
MOST_PARAPHRASES = 4


@dataclass(frozen=True, slots=True)
class CandidateScorer:
    reader: "Reader"
    most: int  # Candidates to propose.
    translator: BackTranslator | None
    checkpoints: Checkpoints
    identity: object  # All that decides a score, beyond the question.

    def slates(self, questions: Sequence[Question]) -> list[Slate]:
        def size(question: Question) -> int:
            return len(question.views[0].prompt)

        found = self._resumably("candidates", questions, size, asdict, self._slates)
        return [Slate(**fields) for fields in found]

    def input_scores(self, questions: Sequence[Question]) -> list[float]:
        """Return each question's mean log-probability per token, with nothing to go by."""
        reader = self.reader

        def score(some: Sequence[list[int]]) -> list[float]:
            (scores,) = reader.scores([reader.prompt_ids("")], [some])
            return [total / len(ids) for total, ids in zip(scores.tolist(), some, strict=True)]

        room = reader.window - len(reader.prompt_ids(""))
        texts = [reader.answer_ids(question.text)[:room] for question in questions]
        return self._resumably("inputs", texts, len, list, score)

    def _resumably(
        self,
        kind: str,
        items: Sequence[Item],
        size: Callable[[Item], int],
        key: Callable[[Item], object],
        compute: Callable[[Sequence[Item]], list[Any]],
    ) -> list[Any]:
        order = sorted(range(len(items)), key=lambda number: -size(items[number]))
        found: dict[int, Any] = {}
        with progress(f"Scoring {kind}", total=len(items), unit="questions") as bar:
            for start in range(0, len(items), QUESTIONS_AT_ONCE):
                numbers = order[start : start + QUESTIONS_AT_ONCE]
                some = [items[number] for number in numbers]
                name = f"{kind}-{fingerprint(self.identity, list(map(key, some)))}.json"
                if (results := self._kept(name)) is None:
                    with self.reader.not_learning():
                        results = compute(some)
                    self.checkpoints.write(name, json.dumps(results).encode())
                found |= zip(numbers, results, strict=True)
                bar.update(len(some))
        return [found[number] for number in range(len(items))]

    def _kept(self, name: str) -> list[Any] | None:
        content = self.checkpoints.read(name)
        try:
            return list(json.loads(content)) if content else None
        except ValueError:
            self.checkpoints.warn_of_damage(name)
            return None

    def _slates(self, questions: Sequence[Question]) -> list[dict[str, Any]]:
        reader = self.reader
        self._reworded([question.options for question in questions])  # All at once is quicker.
        views = [(number, view) for number, own in enumerate(questions) for view in own.views]
        by_order: list[dict[int, dict[str, float]]] = [{} for _ in questions]
        for batch in reader.batches([view.prompt for _, view in views]):
            some = [views[number] for number in batch]
            reading = reader.read([view.prompt for _, view in some])
            open_ones = [None if questions[owner].options else view for owner, view in some]
            proposals = propose(reader, reading, open_ones, self.most)
            groups = self._reworded(
                [
                    questions[owner].options or {text: [text] for text in proposed}
                    for (owner, _), proposed in zip(some, proposals, strict=True)
                ]
            )
            ids = [
                self._fitting(view.prompt, own) for (_, view), own in zip(some, groups, strict=True)
            ]
            scores = reading.scores([[each for part in own for each in part] for own in ids])
            for (owner, view), texts, parts, own in zip(some, groups, ids, scores, strict=True):
                if not own.isfinite().all():
                    raise InputError(
                        f"{reader.name} gives scores that are no numbers. Try --device cpu."
                    )
                best = by_order[owner].setdefault(view.order, {})
                for text, part in zip(
                    texts, own.split_with_sizes(list(map(len, parts))), strict=True
                ):
                    # Of several windows, the one that speaks most for a candidate counts.
                    best[text] = max(best.get(text, -math.inf), float(part.logsumexp(0)))
        return [asdict(self._slate(*pair)) for pair in zip(questions, by_order, strict=True)]

    def _fitting(self, prompt: list[int], groups: Wordings) -> list[list[list[int]]]:
        """Room was left for a candidate's own words, but a paraphrase may be longer."""
        room = self.reader.room_after(prompt)
        tokenized = (map(self.reader.answer_ids, wordings) for wordings in groups.values())
        return [[own, *(ids for ids in others if len(ids) <= room)] for own, *others in tokenized]

    def _slate(self, question: Question, by_order: dict[int, dict[str, float]]) -> Slate:
        texts = list(question.options or by_order[0])
        if not question.options and len(question.views) > 1:
            texts = best_apart(by_order[0], self.most) or texts
        return Slate(
            texts=texts,
            scores=[[by_order[order][text] for text in texts] for order in sorted(by_order)],
            lengths=[len(self.reader.answer_ids(text)) for text in texts],
            input_length=len(question.views[0].prompt),
        )

    def _reworded(self, groups: list[Wordings]) -> list[Wordings]:
        if self.translator is None:
            return groups
        texts = [wordings[0] for own in groups for wordings in own.values() if wordings[0]]
        trips = self.translator.round_trips(texts)
        return [with_paraphrases(own, trips) for own in groups]


def with_paraphrases(candidates: Wordings, trips: dict[str, list[str]]) -> Wordings:
    """A wording that two candidates share speaks for neither, and none may count twice."""
    offered = {text: trips.get(wordings[0], []) for text, wordings in candidates.items()}

    def others_of(text: str) -> set[str]:
        rivals = (other for other in candidates if other != text)
        return {own.casefold() for other in rivals for own in (*candidates[other], *offered[other])}

    reworded = {}
    for text, wordings in candidates.items():
        taken = others_of(text)
        new = [own for own in offered[text] if own not in wordings and own.casefold() not in taken]
        reworded[text] = [*wordings, *new[:MOST_PARAPHRASES]]
    return reworded
