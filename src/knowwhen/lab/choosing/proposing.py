"""Candidates for a question that lists none: spans of its passage, or the model's own answers."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from knowwhen.lab.choosing.questions import LONGEST_PROPOSAL, PromptView
from knowwhen.text.words import WORD, contains_run, words

if TYPE_CHECKING:
    from knowwhen.models.torch.likelihoods import EncodedPrompts, LikelihoodModel

STARTS = 10  # The likeliest first words, from which spans are tried.
CHARACTERS_IN_A_RUN = 400


def propose(
    reader: "LikelihoodModel",
    reading: "EncodedPrompts",
    views: Sequence[PromptView | None],
    most: int,
) -> list[list[str]]:
    """Return candidates for each of a reading's views. None stands for one that needs none."""

    def fitting(view: PromptView | None, texts: list[str]) -> list[str]:
        """Drop texts that overrun the window, as one may take more tokens when read alone."""
        budget = reader.room_after(view.prompt) if view else 0
        return [text for text in texts if len(reader.answer_ids(text)) <= budget]

    spans = score_spans(reader, reading, [view.passage if view else "" for view in views])
    found = [fitting(view, best_apart(each, most)) for view, each in zip(views, spans, strict=True)]
    if others := {n: view.prompt for n, view in enumerate(views) if view and not found[n]}:
        beams = reader.beams(list(others.values()), most, LONGEST_PROPOSAL, length_penalty=0.0)
        for number, texts in zip(others, beams, strict=True):
            found[number] = fitting(views[number], _distinct(texts)) or [""]
    return found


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
    reader: "LikelihoodModel", reading: "EncodedPrompts", passages: Sequence[str]
) -> list[dict[str, float]]:
    """Score the spans of each passage that begin with one of its likeliest words.

    One pass along the text from a start scores every span from there, by where it could end.
    """
    if not any(passages):
        return [{} for _ in passages]
    runs = []
    for passage, logits in zip(passages, reading.first_token_logits(), strict=True):
        starts = list(WORD.finditer(passage))
        firsts = {word: reader.first_token(word) for word in {start[0] for start in starts}}
        ranks = logits[[firsts[start[0]] for start in starts]].argsort(descending=True, stable=True)
        best = (starts[number].start() for number in ranks[:STARTS].tolist())
        runs.append([passage[start : start + CHARACTERS_IN_A_RUN] for start in best])
    ids = [[reader.answer_ids(run)[:LONGEST_PROPOSAL] for run in texts] for texts in runs]
    spans = []
    for passage_runs, passage_steps in zip(runs, reading.steps(ids), strict=True):
        scores = {}
        for run, steps in zip(passage_runs, passage_steps, strict=True):
            ending_after = (steps.tokens.cumsum(0)[:-1] + steps.endings[1:]).tolist()
            word_ends = {word.end() for word in WORD.finditer(run)}
            for end, score in zip(reader.token_ends(run), ending_after, strict=False):
                if end in word_ends:
                    scores[run[:end]] = score
        spans.append(scores)
    return spans
