"""Facts put to a masked or causal model as blanks to fill."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor

from knowwhen.generation.prompt_files import OBJECT, SUBJECT, Prompt
from knowwhen.lab.probing import encoding
from knowwhen.lab.probing.cloze import LOGITS_AT_ONCE, Cloze, ClozeModel
from knowwhen.lab.probing.ensembles import NEVER, Sheet
from knowwhen.lab.probing.facts import Fact
from knowwhen.lab.probing.options import Classes, Options, Vocabulary
from knowwhen.lab.probing.prober import Answer
from knowwhen.lab.probing.word_lists import WordLists
from knowwhen.models.torch.altering import check_fits, from_bytes, with_prefix
from knowwhen.models.torch.likelihoods import Reader

SCORES_AT_ONCE = 2**26
MOST_FACTS_AT_ONCE = 1000
OPTIONS_TO_TRAIN_ON = 256  # The rest have next to no probability under any template.
OPTIONS_TO_RERANK = CANDIDATES_SHOWN = 5

# From facts, their options and their scores: the places of the options to keep, and their scores.
Shortlist = Callable[[Sequence[Fact], Options, Tensor], tuple[Tensor, Tensor]]


class Scorer:
    def __init__(self, model: ClozeModel, words: WordLists) -> None:
        self.model, self._words = model, words
        self.scores_backward = model.reader is None
        self._candidates = lru_cache(1024)(lambda words: Options(model, words))
        self._classes = lru_cache(16)(lambda labels, place: Classes(model, dict(labels), place))
        self._wrapped = lru_cache(1)(lambda prefix: with_prefix(model.model, prefix))

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.model, self._words.vocabulary)

    def options(self, prompt: Prompt, fact: Fact) -> Options:
        if prompt.labels:
            return self._classes(tuple(prompt.labels.items()), prompt.place)
        candidates = self._words.candidates_for(fact)
        return self._candidates(candidates) if candidates else self.vocabulary

    def objection(self, prompt: Prompt, facts: Sequence[Fact]) -> str:
        name, tokenizer = self.model.name, self.model.tokenizer
        if prompt.prefix and not self.model.reader:
            return f"a prefix is for a generator, and {name} is a masked model. Use its own model."
        if self.model.reader and not prompt.is_readable:
            return f"triggers and vectors are for a masked model, and {name} is a causal one."
        for token in prompt.triggers:
            if tokenizer.convert_tokens_to_ids(token) in (None, tokenizer.unk_token_id):
                return f"{name} has no token {token!r}. Use the model that it was found on."
        is_reversed = prompt.template.index(OBJECT) < prompt.template.index(SUBJECT)
        if is_reversed and not all(self.reads_on(prompt, fact) for fact in facts):
            return (
                f"{name} reads from left to right, so in {prompt.template!r} it would not see the "
                "subject. Put [X] first, or give --candidates."
            )
        return ""

    def reads_on(self, prompt: Prompt, fact: Fact) -> bool:
        """Tell whether the text after [Y] bears on the prediction."""
        return self.model.reader is None or self.options(prompt, fact).are_phrases

    def is_within_reach(self, prompt: Prompt, fact: Fact) -> bool:
        return bool(self.options(prompt, fact).right(fact))

    @torch.no_grad()
    def answer(self, prompts: Sequence[Prompt], facts: Sequence[Fact]) -> list[Answer]:
        answers: dict[Fact, Answer] = {}
        for some, options, scores in self._chunks(prompts, facts):
            total = _weighted(scores, [own.weight or 0 for own in prompts])
            if reverse := [own for own in prompts if own.backward_weight]:
                best, behind = self._backward(reverse, some, options, total)
                more = _weighted(behind, [own.backward_weight for own in reverse])
                total = torch.full_like(total, NEVER).scatter(1, best, total.gather(1, best) + more)
            answers |= zip(some, _answers(some, options, scores, total), strict=True)
        return [answers[fact] for fact in facts]

    @torch.no_grad()
    def sheet(self, prompts: Sequence[Prompt], facts: Sequence[Fact]) -> Sheet:
        def shortlist(
            some: Sequence[Fact], options: Options, scores: Tensor
        ) -> tuple[Tensor, Tensor]:
            scores = scores.log_softmax(dim=2)
            merit = scores.amax(dim=0).masked_fill(_right(some, options), torch.inf)
            best = merit.topk(min(OPTIONS_TO_TRAIN_ON, merit.shape[1])).indices
            return best, scores.gather(2, best.expand(len(scores), -1, -1))

        return self._sheet(prompts, facts, shortlist)

    @torch.no_grad()
    def sheet_both_ways(self, prompts: Sequence[Prompt], facts: Sequence[Fact]) -> Sheet:
        """Score the few best objects of weighted prompts: with each forward, then each backward."""

        def shortlist(
            some: Sequence[Fact], options: Options, scores: Tensor
        ) -> tuple[Tensor, Tensor]:
            total = _weighted(scores, [own.weight or 0 for own in prompts])
            best, behind = self._backward(prompts, some, options, total)
            return best, torch.cat([scores.gather(2, best.expand(len(scores), -1, -1)), behind])

        return self._sheet(prompts, facts, shortlist)

    def _sheet(
        self, prompts: Sequence[Prompt], facts: Sequence[Fact], shortlist: Shortlist
    ) -> Sheet:
        kept, right, hits = [], [], []
        for some, options, scores in self._chunks(prompts, facts):
            is_right, (best, own) = _right(some, options), shortlist(some, options, scores)
            kept.append(own.cpu())
            right.append(is_right.gather(1, best).cpu())
            hits.append(is_right.gather(1, scores.argmax(dim=2).T).T.cpu())
        return Sheet(
            torch.cat(_widened(kept, NEVER), dim=1).numpy(),
            torch.cat(_widened(right, False)).numpy(),
            torch.cat(hits, dim=1).numpy(),
        )

    def _chunks(
        self, prompts: Sequence[Prompt], facts: Sequence[Fact]
    ) -> Iterator[tuple[list[Fact], Options, Tensor]]:
        """Yield facts that share their options, with scores by template, fact and option."""
        groups: dict[Options, list[Fact]] = defaultdict(list)
        for fact in sorted(facts, key=lambda own: len(self.model.tokens(own.subject))):
            groups[self.options(prompts[0], fact)].append(fact)
        for options, own in groups.items():
            # A fact holds a score for each option, and a state for each mask of each length.
            width = max(len(options.words), sum(options.lengths(True)) * self.model.state_size)
            size = min(SCORES_AT_ONCE // (len(prompts) * width) + 1, MOST_FACTS_AT_ONCE)
            for start in range(0, len(own), size):
                some = own[start : start + size]
                yield some, options, self.scores(prompts, some, options)

    def scores(self, prompts: Sequence[Prompt], facts: Sequence[Fact], options: Options) -> Tensor:
        if (reader := self.model.reader) and options.are_phrases:
            return torch.stack([self._sentences(reader, own, facts, options) for own in prompts])
        # Each template may have its own label tokens for the classes.
        each = [self.options(own, facts[0]) if own.labels else options for own in prompts]
        asked = [
            (number, places, tokens, [encoding.forward(self.model, own, f, size) for f in facts])
            for number, own in enumerate(prompts)
            for size, (places, tokens) in each[number].lengths(encoding.is_spaced(own)).items()
        ]
        states = self._read([(prompts[number], clozes) for number, _, _, clozes in asked])
        scores = torch.empty(len(prompts), len(facts), len(options.words), device=self.model.device)
        for (number, places, tokens, _), own in zip(asked, states, strict=True):
            step = max(LOGITS_AT_ONCE // len(own[0]), 1)
            for start in range(0, len(facts), step):
                rows = slice(start, start + step)
                logprobs = self.model.logits(torch.stack(own[rows])).log_softmax(dim=2)
                scores[number, rows].index_copy_(1, places, each[number].scores(logprobs, tokens))
        return scores

    def _read(self, asked: Sequence[tuple[Prompt, Sequence[Cloze]]]) -> list[list[Tensor]]:
        """Read all templates together, which makes for full batches, unless they are tuned."""
        found: dict[tuple[str, Cloze], Tensor] = {}
        for name, prompt in {own.tuned_name: own for own, _ in asked}.items():
            clozes = [cloze for own, some in asked if own.tuned_name == name for cloze in some]
            vectors = from_bytes(prompt.vectors) if prompt.vectors else None
            if vectors is not None:
                check_fits(vectors, self.model.embed([0]).shape[1], self.model.model)
            states = self.model.read(clozes, vectors, self._wrapped(prompt.prefix), kept_as=name)
            found |= zip(((name, cloze) for cloze in clozes), states, strict=True)
        named = [(own.tuned_name, some) for own, some in asked]
        return [[found[name, cloze] for cloze in some] for name, some in named]

    def _sentences(
        self, reader: Reader, prompt: Prompt, facts: Sequence[Fact], options: Options
    ) -> Tensor:
        """A causal model scores a candidate with the rest of its sentence, which ends it."""
        model, reader, name = self.model, copy.copy(reader), prompt.tuned_name
        reader.model = self._wrapped(prompt.prefix)
        texts = [encoding.sentences(model, prompt, fact, options.words) for fact in facts]
        keys = [model.key(name, *own) for own in texts]
        asked = dict(zip(keys, texts, strict=True))
        found = model.cache.get(asked)
        if new := [key for key in asked if key not in found]:
            scores = reader.scores(*zip(*(asked[key] for key in new), strict=True))
            made = {key: own.cpu().numpy().tobytes() for key, own in zip(new, scores, strict=True)}
            model.cache.put(made)
            found |= made
        table = np.array([np.frombuffer(found[key], np.float32) for key in keys])
        return torch.from_numpy(table).to(model.device)

    def _backward(
        self, prompts: Sequence[Prompt], facts: Sequence[Fact], options: Options, total: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return each fact's best objects, and how likely each template finds the subject then."""
        best = total.topk(min(OPTIONS_TO_RERANK, total.shape[1])).indices
        by_fact = zip(facts, best.tolist(), strict=True)
        pairs = [(fact, options.words[number]) for fact, own in by_fact for number in own]
        asked = [[encoding.backward(self.model, own, *pair) for pair in pairs] for own in prompts]
        clozes = [[cloze for cloze, _ in own] for own in asked]
        states = self._read(list(zip(prompts, clozes, strict=True)))
        scores = [
            self.model.logprobs(read, [[(token,) for token in ids] for _, ids in own])
            for own, read in zip(asked, states, strict=True)
        ]
        return best, torch.stack(scores).view(len(prompts), *best.shape)


def _widened(parts: Sequence[Tensor], filler: float) -> list[Tensor]:
    width = max(own.shape[-1] for own in parts)
    return [torch.nn.functional.pad(own, (0, width - own.shape[-1]), value=filler) for own in parts]


def _weighted(scores: Tensor, weights: Sequence[float]) -> Tensor:
    return torch.einsum("t,tfo->fo", scores.new_tensor(weights), scores)


def _right(facts: Sequence[Fact], options: Options) -> Tensor:
    right = torch.zeros(len(facts), len(options.words), dtype=torch.bool)
    for number, fact in enumerate(facts):
        right[number, options.right(fact)] = True
    return right.to(options.model.device)


def _answers(
    facts: Sequence[Fact], options: Options, scores: Tensor, total: Tensor
) -> Iterator[Answer]:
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
    for fact, numbers, shares, own, likelihood in zip(
        facts, top.indices.tolist(), top.values.tolist(), signals, likelihoods, strict=True
    ):
        right = options.right(fact)
        fields = {
            "confidence": own[0],
            "answer_probability": float(f"{likelihood:.6g}"),
            "signals": dict(zip(columns, own, strict=True)),
            "candidates": [
                {"text": options.words[n], "confidence": round(share, 6), "correct": n in right}
                for n, share in zip(numbers, shares, strict=True)
            ],
            "grader": "exact",
        }
        yield Answer(options.words[numbers[0]], numbers[0] in right, fields)
