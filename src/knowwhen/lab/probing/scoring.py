"""Facts put to a masked or causal model as blanks to fill."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from knowwhen.errors import setting
from knowwhen.generation.prompt_files import OBJECT, SUBJECT, RelationPrompt
from knowwhen.lab.probing import encoding
from knowwhen.lab.probing.cloze import LOGITS_AT_ONCE, Cloze, ClozeExample, ClozeModel
from knowwhen.lab.probing.encoding import Classes, Options, Vocabulary
from knowwhen.lab.probing.ensembles import IMPOSSIBLE, ScoreTable
from knowwhen.lab.probing.facts import Fact, WordLists
from knowwhen.lab.probing.prober import ProbeAnswer, Prober
from knowwhen.models.torch.altering import check_fits, from_bytes, with_prefix
from knowwhen.models.torch.likelihoods import LikelihoodModel

SCORES_AT_ONCE = 2**26
MOST_FACTS_AT_ONCE = 1000
OPTIONS_TO_TRAIN_ON = 256  # The others have next to no probability under any template.
OPTIONS_TO_RERANK = CANDIDATES_SHOWN = 5


class ClozeProber(Prober):
    """A prober that scores the options for a template's blank with a local model."""

    def __init__(self, model: ClozeModel, words: WordLists) -> None:
        self.model, self._words = model, words
        self.scores_backward = model.reader is None
        self._candidates = lru_cache(1024)(lambda words: Options(model, words))
        self._classes = lru_cache(16)(lambda labels, place: Classes(model, dict(labels), place))
        self._wrapped = lru_cache(1)(lambda prefix: with_prefix(model.model, prefix))

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.model, self._words.vocabulary)

    def options(self, prompt: RelationPrompt, fact: Fact) -> Options:
        """Return what may fill the blank: classes, candidates or the vocabulary."""
        if prompt.labels:
            return self._classes(tuple(prompt.labels.items()), prompt.place)
        candidates = self._words.candidates_for(fact)
        return self._candidates(candidates) if candidates else self.vocabulary

    def why_unusable(self, prompt: RelationPrompt, facts: Sequence[Fact]) -> str:
        name, tokenizer = self.model.name, self.model.tokenizer
        if prompt.prefix and not self.model.reader:
            return f"a prefix is for a generator, and {name} is a masked model. Use its own model."
        if self.model.reader and not prompt.is_readable:
            return f"triggers and vectors are for a masked model, and {name} is a causal one."
        for token in prompt.triggers:
            if tokenizer.convert_tokens_to_ids(token) in (None, tokenizer.unk_token_id):
                return f"{name} has no token {token!r}. Use the model that it was found on."
        is_reversed = prompt.template.index(OBJECT) < prompt.template.index(SUBJECT)
        if is_reversed and not all(self.sees_text_after_blank(prompt, fact) for fact in facts):
            return (
                f"{name} reads from left to right, so in {prompt.template!r} it would not see the "
                f"subject. Put [X] first, or give {setting('candidates')}."
            )
        return ""

    def sees_text_after_blank(self, prompt: RelationPrompt, fact: Fact) -> bool:
        """Tell whether the text after [Y] bears on the prediction."""
        return self.model.reader is None or self.options(prompt, fact).are_phrases

    def can_predict(self, prompt: RelationPrompt, fact: Fact) -> bool:
        return bool(self.options(prompt, fact).right(fact))

    def example(self, prompt: RelationPrompt, fact: Fact) -> ClozeExample:
        """Make a training example that poses the object just as it would be scored."""
        options = self.options(prompt, fact)
        if self.model.reader and options.are_phrases:
            word = options.words[options.right(fact)[0]]
            start, (end,) = encoding.sentences(self.model, prompt, fact, [word])
            return encoding.continuing(start, end)
        targets = options.targets(fact, encoding.is_spaced(prompt))
        return encoding.forward(self.model, prompt, fact, len(targets)), targets

    @torch.no_grad()
    def answer(self, prompts: Sequence[RelationPrompt], facts: Sequence[Fact]) -> list[ProbeAnswer]:
        answers: dict[Fact, ProbeAnswer] = {}
        for some, options, scores in self._chunks(prompts, facts):
            total = _weighted(scores, [prompt.weight or 0 for prompt in prompts])
            if reverse := [prompt for prompt in prompts if prompt.backward_weight]:
                best, backward = self._backward(reverse, some, options, total)
                more = _weighted(backward, [prompt.backward_weight for prompt in reverse])
                reranked = total.gather(1, best) + more
                total = torch.full_like(total, IMPOSSIBLE).scatter(1, best, reranked)
            answers |= zip(some, _answers(some, options, scores, total), strict=True)
        return [answers[fact] for fact in facts]

    @torch.no_grad()
    def score_table(
        self, prompts: Sequence[RelationPrompt], facts: Sequence[Fact], *, both_ways: bool = False
    ) -> ScoreTable:
        """Tabulate each prompt's scores of the right options and of the likeliest others.

        With `both_ways`, tabulate instead the few best options of the weighted prompts: with each
        prompt forward, and then with each backward.
        """
        kept, right, hits = [], [], []
        for some, options, scores in self._chunks(prompts, facts):
            is_right = _right(some, options)
            hits.append(is_right.gather(1, scores.argmax(dim=2).T).T.cpu())
            if both_ways:
                total = _weighted(scores, [prompt.weight or 0 for prompt in prompts])
                best, backward = self._backward(prompts, some, options, total)
            else:
                scores = scores.log_softmax(dim=2)
                priority = scores.amax(dim=0).masked_fill(is_right, torch.inf)
                best = priority.topk(min(OPTIONS_TO_TRAIN_ON, priority.shape[1])).indices
            forward = scores.gather(2, best.expand(len(scores), -1, -1))
            kept.append((torch.cat([forward, backward]) if both_ways else forward).cpu())
            right.append(is_right.gather(1, best).cpu())
        return ScoreTable(
            torch.cat(_widened(kept, IMPOSSIBLE), dim=1).numpy(),
            torch.cat(_widened(right, False)).numpy(),
            torch.cat(hits, dim=1).numpy(),
        )

    def _chunks(
        self, prompts: Sequence[RelationPrompt], facts: Sequence[Fact]
    ) -> Iterator[tuple[list[Fact], Options, Tensor]]:
        """Yield facts that share their options, with scores by template, fact and option."""
        groups: dict[Options, list[Fact]] = defaultdict(list)
        for fact in sorted(facts, key=lambda fact: len(self.model.tokens(fact.subject))):
            groups[self.options(prompts[0], fact)].append(fact)
        for options, group in groups.items():
            # A fact holds a score for each option, and a state for each mask of each length.
            width = max(len(options.words), sum(options.lengths(True)) * self.model.state_size)
            size = min(SCORES_AT_ONCE // (len(prompts) * width) + 1, MOST_FACTS_AT_ONCE)
            for start in range(0, len(group), size):
                some = group[start : start + size]
                yield some, options, self.scores(prompts, some, options)

    def scores(
        self, prompts: Sequence[RelationPrompt], facts: Sequence[Fact], options: Options
    ) -> Tensor:
        """Return log-probabilities by template, fact and option."""
        model = self.model
        if (reader := model.reader) and options.are_phrases:
            return torch.stack([self._sentences(reader, p, facts, options) for p in prompts])
        # Each template may have its own label tokens for the classes.
        each = [self.options(prompt, facts[0]) if prompt.labels else options for prompt in prompts]
        asked = [
            (number, places, tokens, [encoding.forward(model, prompt, f, size) for f in facts])
            for number, prompt in enumerate(prompts)
            for size, (places, tokens) in each[number].lengths(encoding.is_spaced(prompt)).items()
        ]
        all_states = self._read([(prompts[number], clozes) for number, _, _, clozes in asked])
        scores = torch.empty(len(prompts), len(facts), len(options.words), device=model.device)
        for (number, places, tokens, _), states in zip(asked, all_states, strict=True):
            step = max(LOGITS_AT_ONCE // len(states[0]), 1)
            for start in range(0, len(facts), step):
                rows = slice(start, start + step)
                logprobs = model.logits(torch.stack(states[rows])).log_softmax(dim=2)
                scores[number, rows].index_copy_(1, places, each[number].scores(logprobs, tokens))
        return scores

    def _read(self, asked: Sequence[tuple[RelationPrompt, Sequence[Cloze]]]) -> list[list[Tensor]]:
        """Return the states of each prompt's clozes. Prompts that are not tuned share batches."""
        found = {}
        for name, prompt in {prompt.tuned_name: prompt for prompt, _ in asked}.items():
            clozes = [cloze for other, some in asked if other.tuned_name == name for cloze in some]
            vectors = from_bytes(prompt.vectors) if prompt.vectors else None
            if vectors is not None:
                check_fits(vectors, self.model.embed([0]).shape[1], self.model.model)
            states = self.model.read(clozes, vectors, self._wrapped(prompt.prefix), cached_as=name)
            found[name] = iter(states)
        return [list(islice(found[prompt.tuned_name], len(some))) for prompt, some in asked]

    def _sentences(
        self,
        reader: LikelihoodModel,
        prompt: RelationPrompt,
        facts: Sequence[Fact],
        options: Options,
    ) -> Tensor:
        """Score candidates with a causal model, each with the rest of its sentence to end it."""
        model, reader = self.model, copy.copy(reader)
        reader.model = self._wrapped(prompt.prefix)
        texts = [encoding.sentences(model, prompt, fact, options.words) for fact in facts]
        keys = [model.key(prompt.tuned_name, *text) for text in texts]
        asked = dict(zip(keys, texts, strict=True))
        found = model.cache.get(asked)
        if new := [key for key in asked if key not in found]:
            scores = reader.scores(*zip(*(asked[key] for key in new), strict=True))
            made = {key: row.cpu().numpy().tobytes() for key, row in zip(new, scores, strict=True)}
            model.cache.put(made)
            found |= made
        table = np.array([np.frombuffer(found[key], np.float32) for key in keys])
        return torch.from_numpy(table).to(model.device)

    def _backward(
        self,
        prompts: Sequence[RelationPrompt],
        facts: Sequence[Fact],
        options: Options,
        total: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Return each fact's best objects, and how likely each template finds the subject then."""
        best = total.topk(min(OPTIONS_TO_RERANK, total.shape[1])).indices
        by_fact = zip(facts, best.tolist(), strict=True)
        pairs = [(fact, options.words[number]) for fact, numbers in by_fact for number in numbers]
        asked = [[encoding.backward(self.model, p, *pair) for pair in pairs] for p in prompts]
        clozes = [[cloze for cloze, _ in examples] for examples in asked]
        all_states = self._read(list(zip(prompts, clozes, strict=True)))
        scores = list(map(self.model.logprobs, map(torch.cat, all_states), asked))
        return best, torch.stack(scores).view(len(prompts), *best.shape)


def _widened(parts: Sequence[Tensor], filler: float) -> list[Tensor]:
    """Pad the last axis of each tensor to that of the widest."""
    width = max(part.shape[-1] for part in parts)
    return [pad(part, (0, width - part.shape[-1]), value=filler) for part in parts]


def _weighted(scores: Tensor, weights: Sequence[float]) -> Tensor:
    """Sum scores by template, fact and option over the templates."""
    return torch.einsum("t,tfo->fo", scores.new_tensor(weights), scores)


def _right(facts: Sequence[Fact], options: Options) -> Tensor:
    """Mark the right options, by fact and option."""
    right = torch.zeros(len(facts), len(options.words), dtype=torch.bool)
    for number, fact in enumerate(facts):
        right[number, options.right(fact)] = True
    return right.to(options.model.device)


def _answers(
    facts: Sequence[Fact], options: Options, scores: Tensor, total: Tensor
) -> Iterator[ProbeAnswer]:
    """Yield each fact's best option by the ensemble's `total`, with signals for `fit`."""
    probabilities = total.softmax(dim=1)
    top = probabilities.topk(min(CANDIDATES_SHOWN, total.shape[1]))
    first = top.indices[:, :1]
    columns = {
        "candidate_probability": top.values[:, 0],
        "candidate_margin": top.values[:, 0] - top.values[:, 1:2].sum(dim=1),
        "candidate_entropy": torch.special.entr(probabilities).sum(dim=1),
        "candidate_log_mass": total.logsumexp(dim=1),
    }
    if len(scores) > 1:
        columns["prompt_agreement"] = (first == scores.argmax(dim=2).T).float().mean(dim=1)
    signals = torch.stack(list(columns.values()), dim=1).cpu().double().round(decimals=6).tolist()
    likelihoods = total.gather(1, first)[:, 0].exp().clamp(max=1).tolist()
    for fact, numbers, shares, values, likelihood in zip(
        facts, top.indices.tolist(), top.values.tolist(), signals, likelihoods, strict=True
    ):
        right = options.right(fact)
        fields = {
            "confidence": values[0],
            "answer_probability": float(f"{likelihood:.6g}"),
            "signals": dict(zip(columns, values, strict=True)),
            "candidates": [
                {"text": options.words[n], "confidence": round(share, 6), "correct": n in right}
                for n, share in zip(numbers, shares, strict=True)
            ],
            "grader": "exact",
        }
        yield ProbeAnswer(options.words[numbers[0]], numbers[0] in right, fields)
