"""The candidates of questions, and their scores, which are kept in case the run is killed.

A question that lists no candidates gets spans of its passage, or else the model's own answers.
"""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from scipy.special import entr, logsumexp, softmax

from knowwhen.errors import InputError, setting
from knowwhen.lab.choosing.questions import LONGEST_PROPOSAL, PromptView, Question
from knowwhen.lab.translation import BackTranslator
from knowwhen.stats.arrays import Floats
from knowwhen.storage.checkpoints import Checkpoints
from knowwhen.storage.fingerprints import fingerprint
from knowwhen.terminal.progress import progress
from knowwhen.text.words import WORD, contains_run, words

if TYPE_CHECKING:
    from knowwhen.models.torch.likelihoods import EncodedPrompts, LikelihoodModel

Scorable = TypeVar("Scorable")
Wordings = dict[str, list[str]]  # Each candidate, with the texts that count as it.

QUESTIONS_AT_ONCE = 100
MOST_PARAPHRASES = 4
STARTS = 10  # The likeliest first words, from which spans are tried.
CHARACTERS_IN_A_RUN = 400


@dataclass(frozen=True, slots=True)
class Slate:
    """A question's candidates and their scores. Checkpoints store these fields by name."""

    texts: list[str]
    scores: list[list[float]]  # Log-probabilities: a list for each order of the options.
    lengths: list[int]  # In tokens.
    input_length: int

    @property
    def probabilities(self) -> Floats:
        """Each candidate's probability, normalised over the candidates and averaged over orders."""
        return np.asarray(softmax(self.scores, axis=1).mean(axis=0), dtype=np.float64)

    @property
    def log_probabilities(self) -> Floats:
        """The logarithms of `probabilities`, which hold even where those round to zero."""
        each = self.scores - logsumexp(self.scores, axis=1, keepdims=True)
        return np.asarray(logsumexp(each, axis=0) - np.log(len(self.scores)), dtype=np.float64)

    @property
    def entropy(self) -> float:
        return float(entr(self.probabilities).sum())

    def likelihood(self, candidate: int) -> float:
        """Return the model's probability of a candidate, among all that it could write."""
        return min(float(np.exp(np.array(self.scores)[:, candidate]).mean()), 1.0)

    def signals(self, candidate: int) -> dict[str, float]:
        """Return evidence about one candidate for `fit`. None of it has seen a label."""
        probabilities = self.probabilities
        runner_up = np.delete(probabilities, candidate).max(initial=0)
        signals = {
            "candidate_probability": probabilities[candidate],
            "candidate_margin": probabilities[candidate] - runner_up,
            "candidate_entropy": self.entropy,
            "candidate_log_mass": logsumexp(self.scores) - np.log(len(self.scores)),
        }
        if len(self.scores) > 1:
            signals["order_agreement"] = np.mean(np.argmax(self.scores, axis=1) == candidate)
        return {name: round(float(value), 6) for name, value in signals.items()}


@dataclass(frozen=True, slots=True)
class CandidateScorer:
    """Scores the candidates of questions with a model, and proposes some where there are none."""

    reader: "LikelihoodModel"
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
        """Return each question's own mean log-probability per token, after an empty prompt."""
        reader = self.reader

        def score(some: Sequence[list[int]]) -> list[float]:
            (scores,) = reader.scores([reader.prompt_ids("")], [some])
            return [total / len(ids) for total, ids in zip(scores.tolist(), some, strict=True)]

        budget = reader.window - len(reader.prompt_ids(""))
        texts = [reader.answer_ids(question.text)[:budget] for question in questions]
        return self._resumably("inputs", texts, len, list, score)

    def _resumably(
        self,
        kind: str,
        items: Sequence[Scorable],
        size: Callable[[Scorable], int],
        key: Callable[[Scorable], object],
        compute: Callable[[Sequence[Scorable]], list[Any]],
    ) -> list[Any]:
        """Compute a result for each item, the largest first, with a checkpoint for each chunk."""
        order = sorted(range(len(items)), key=lambda number: -size(items[number]))
        found: dict[int, Any] = {}
        with progress(f"Scoring {kind}", total=len(items), unit="questions") as bar:
            for start in range(0, len(items), QUESTIONS_AT_ONCE):
                numbers = order[start : start + QUESTIONS_AT_ONCE]
                some = [items[number] for number in numbers]
                name = f"{kind}-{fingerprint(self.identity, list(map(key, some)))}.json"
                if (results := self.checkpoints.load(name, json.loads)) is None:
                    with self.reader.not_learning():
                        results = compute(some)
                    self.checkpoints.write(name, json.dumps(results).encode())
                found |= zip(numbers, results, strict=True)
                bar.update(len(some))
        return [found[number] for number in range(len(items))]

    def _slates(self, questions: Sequence[Question]) -> list[dict[str, Any]]:
        """Score some questions, and return their slates as plain data."""
        reader = self.reader
        self._reworded([question.options for question in questions])  # All at once is quicker.
        views = [(n, view) for n, question in enumerate(questions) for view in question.views]
        by_order: list[dict[int, dict[str, float]]] = [{} for _ in questions]
        for batch in reader.batches([view.prompt for _, view in views]):
            some = [views[number] for number in batch]
            scored = self._score_views([(questions[number], view) for number, view in some])
            for (number, view), scores in zip(some, scored, strict=True):
                best = by_order[number].setdefault(view.order, {})
                # Of several windows, the one that speaks most for a candidate counts.
                best |= {text: max(best.get(text, -math.inf), scores[text]) for text in scores}
        return [asdict(self._slate(*pair)) for pair in zip(questions, by_order, strict=True)]

    def _score_views(self, batch: list[tuple[Question, PromptView]]) -> Iterator[dict[str, float]]:
        """Yield the log-probability of each candidate in each view, summed over its wordings."""
        reader = self.reader
        encoded = reader.read([view.prompt for _, view in batch])
        groups = self._reworded(self._candidates(batch, encoded))
        ids = [self._tokenized(view, group) for (_, view), group in zip(batch, groups, strict=True)]
        all_scores = encoded.scores([list(chain.from_iterable(candidates)) for candidates in ids])
        for texts, candidates, scores in zip(groups, ids, all_scores, strict=True):
            if not scores.isfinite().all():
                remedy = f"Try {setting('device', 'cpu')}."
                raise InputError(f"{reader.name} gives scores that are no numbers. {remedy}")
            parts = scores.split_with_sizes(list(map(len, candidates)))
            yield {text: float(part.logsumexp(0)) for text, part in zip(texts, parts, strict=True)}

    def _candidates(
        self, batch: list[tuple[Question, PromptView]], encoded: "EncodedPrompts"
    ) -> list[Wordings]:
        """Return each view's options, or else spans of its passage, or else the model's answers."""
        reader = self.reader

        def fitting(view: PromptView, texts: list[str]) -> Wordings:
            """Drop texts that overrun the window, as one may take more tokens when read alone."""
            budget = reader.answer_budget(view.prompt)
            return {text: [text] for text in texts if len(reader.answer_ids(text)) <= budget}

        spans = score_spans(reader, encoded, ["" if q.options else v.passage for q, v in batch])
        found = [
            question.options or fitting(view, best_apart(scores, self.most))
            for (question, view), scores in zip(batch, spans, strict=True)
        ]
        if others := {n: view.prompt for n, (_, view) in enumerate(batch) if not found[n]}:
            prompts = list(others.values())
            beams = reader.beams(prompts, self.most, LONGEST_PROPOSAL, length_penalty=0.0)
            for number, texts in zip(others, beams, strict=True):
                found[number] = fitting(batch[number][1], _distinct(texts)) or {"": [""]}
        return found

    def _tokenized(self, view: PromptView, candidates: Wordings) -> list[list[list[int]]]:
        """Tokenize each wording of each candidate, but for paraphrases that overrun the window."""
        budget = self.reader.answer_budget(view.prompt)
        tokenized = (map(self.reader.answer_ids, wordings) for wordings in candidates.values())
        return [[first, *(ids for ids in rest if len(ids) <= budget)] for first, *rest in tokenized]

    def _slate(self, question: Question, by_order: dict[int, dict[str, float]]) -> Slate:
        """Gather a question's scores. Of the candidates of several windows, the best stay."""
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
        """Add paraphrases to each group of candidates, if there is a translator."""
        if self.translator is None:
            return groups
        texts = [wordings[0] for group in groups for wordings in group.values() if wordings[0]]
        trips = self.translator.round_trips(texts)
        return [with_paraphrases(group, trips) for group in groups]


def with_paraphrases(candidates: Wordings, trips: dict[str, list[str]]) -> Wordings:
    """Add round trips to each candidate's wordings, but none that another candidate shares."""
    offered = {text: trips.get(wordings[0], []) for text, wordings in candidates.items()}
    reworded = {}
    for text, wordings in candidates.items():
        others = (candidates[other] + offered[other] for other in candidates if other != text)
        taken = set(map(str.casefold, chain.from_iterable(others)))
        added = [
            new for new in offered[text] if new not in wordings and new.casefold() not in taken
        ]
        reworded[text] = [*wordings, *added[:MOST_PARAPHRASES]]
    return reworded


def best_apart(scores: Mapping[str, float], most: int) -> list[str]:
    """Keep the best, preferring those that neither hold nor lie inside a better one."""
    apart: dict[str, list[str]] = {}
    nested = []
    for text in _distinct(sorted(scores, key=lambda text: -scores[text])):
        run = words(text)
        if any(contains_run(run, other) or contains_run(other, run) for other in apart.values()):
            nested.append(text)
        else:
            apart[text] = run
    return [*apart, *nested][:most]


def _distinct(texts: Sequence[str]) -> list[str]:
    """Keep the first of the texts that have the same words."""
    firsts: dict[str, str] = {}
    for text in filter(None, texts):
        firsts.setdefault(" ".join(words(text)) or text, text)
    return list(firsts.values())


def score_spans(
    reader: "LikelihoodModel", encoded: "EncodedPrompts", passages: Sequence[str]
) -> list[dict[str, float]]:
    """Score the spans of each passage that begin with one of its likeliest words.

    One pass along the text from a start scores every span from there, by where it could end.
    """
    if not any(passages):
        return [{} for _ in passages]
    runs = []
    for passage, logits in zip(passages, encoded.first_token_logits(), strict=True):
        starts = list(WORD.finditer(passage))
        firsts = {word: reader.first_token(word) for word in {start[0] for start in starts}}
        ranks = logits[[firsts[start[0]] for start in starts]].argsort(descending=True, stable=True)
        best = (starts[number].start() for number in ranks[:STARTS].tolist())
        runs.append([passage[start : start + CHARACTERS_IN_A_RUN] for start in best])
    ids = [[reader.answer_ids(run)[:LONGEST_PROPOSAL] for run in texts] for texts in runs]
    spans = []
    for passage_runs, passage_steps in zip(runs, encoded.steps(ids), strict=True):
        scores = {}
        for run, steps in zip(passage_runs, passage_steps, strict=True):
            ending_after = (steps.tokens.cumsum(0)[:-1] + steps.endings[1:]).tolist()
            word_ends = {word.end() for word in WORD.finditer(run)}
            for end, score in zip(reader.token_ends(run), ending_after, strict=False):
                if end in word_ends:
                    scores[run[:end]] = score
        spans.append(scores)
    return spans
