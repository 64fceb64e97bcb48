"""AutoPrompt's search (Shin et al. 2020): gradients shortlist tokens, and trials pick one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice

import numpy as np
import torch
from torch import Tensor

from knowwhen.errors import InputError, setting
from knowwhen.generation.prompt_files import RelationPrompt
from knowwhen.lab.probing import encoding
from knowwhen.lab.probing.cloze import ClozeModel
from knowwhen.lab.probing.facts import Fact
from knowwhen.lab.probing.scoring import ClozeProber
from knowwhen.lab.probing.searching import FACTS_IN_A_STEP, RelationSplit
from knowwhen.models.torch.altering import to_bytes
from knowwhen.models.torch.training import take_step
from knowwhen.terminal.progress import progress

STEPS_OF_THE_CLASSIFIER, RATE_OF_THE_CLASSIFIER = 300, 3e-4


@dataclass(frozen=True, slots=True)
class TriggerSettings:
    """How triggers are searched. The names of the fields are hashed into those of checkpoints."""

    triggers: int
    steps: int
    tries: int
    facts_in_a_step: int
    label_tokens: int
    seed: int


def search_triggers(
    prober: ClozeProber,
    manual: RelationPrompt | None,
    split: RelationSplit,
    settings: TriggerSettings,
) -> RelationPrompt:
    """Swap one trigger at a time, and return the prompt that did best on the held-out facts."""
    model, rng = prober.model, np.random.default_rng(settings.seed)
    prompt = _first_prompt(model, manual, settings.triggers)
    if split.train[0].is_class:
        prompt = prompt.but(labels=label_tokens(prober, prompt, split.train, settings.label_tokens))
    barred = _barred(prober, prompt, split.train)
    batches = _batches(split.train, settings.facts_in_a_step, rng)
    embeddings = model.embed(torch.arange(len(barred))).float()
    # Positions take turns, so even a short search reaches each, and no mask is left.
    positions = (n for _ in count() for n in rng.permutation(len(prompt.triggers)).tolist())
    masks = prompt.triggers.count(model.tokenizer.mask_token)
    best = prompt
    best_score = -np.inf if masks else _held_out_score(prober, prompt, split.held_out)
    with progress(split.relation, total=settings.steps, unit="steps") as bar:
        for step, position in enumerate(islice(positions, settings.steps)):
            gradient = _gradient(prober, prompt, next(batches))[position]
            # To first order, this is how much each token would lower the loss.
            gains = -(embeddings @ gradient).masked_fill(barred, torch.inf)
            gains[model.tokenizer.convert_tokens_to_ids(prompt.triggers[position])] = -torch.inf
            shortlist = gains.topk(min(settings.tries, int(gains.isfinite().sum()))).indices
            before, after = prompt.triggers[:position], prompt.triggers[position + 1 :]
            candidates = [
                prompt.but(triggers=(*before, token, *after))
                for token in model.tokenizer.convert_ids_to_tokens(shortlist.tolist())
            ]
            if step >= masks:  # A mask has to go, but any other token may stay.
                candidates.insert(0, prompt)
            winner = _winner(prober, candidates, next(batches))
            if winner is not prompt and step + 1 >= masks:
                score = _held_out_score(prober, winner, split.held_out)
                if score > best_score:
                    best, best_score = winner, score
            prompt = winner
            bar.update()
    return best


def _first_prompt(model: ClozeModel, manual: RelationPrompt | None, number: int) -> RelationPrompt:
    """Start from the manual template's tokens, or else from so many masks."""
    template, ids = encoding.free_template(number), [model.tokenizer.mask_token_id] * number
    if manual:
        template, ids = encoding.with_free_tokens(model, manual, "triggers")
    triggers = tuple(model.tokenizer.convert_ids_to_tokens(ids))
    return RelationPrompt(template=template, triggers=triggers, source="autoprompt", weight=1.0)


def _gradient(prober: ClozeProber, prompt: RelationPrompt, facts: Sequence[Fact]) -> Tensor:
    """Return the gradient of the loss for the embedding of each trigger."""
    ids = prober.model.tokenizer.convert_tokens_to_ids(list(prompt.triggers))
    vectors = prober.model.embed(ids).float().requires_grad_()
    prompt = prompt.but(triggers=(), vectors=to_bytes(vectors))
    ordered = sorted(facts, key=lambda fact: len(prober.model.tokens(fact.subject)))
    for start in range(0, len(ordered), FACTS_IN_A_STEP):  # Batches of like length pad little.
        some = [prober.example(prompt, f) for f in ordered[start : start + FACTS_IN_A_STEP]]
        torch.autograd.backward(prober.model.loss(some, vectors) * len(some))
    return torch.as_tensor(vectors.grad)


def _winner(
    prober: ClozeProber, candidates: Sequence[RelationPrompt], facts: Sequence[Fact]
) -> RelationPrompt:
    """Pick the best: all are tried on half the facts, and the best third on the rest."""
    half = (len(facts) + 1) // 2
    totals = _right_logprobs(prober, candidates, facts[:half]).sum(dim=1)
    leaders = sorted({0, *totals.topk(len(candidates) // 3 + 1).indices.tolist()})
    if facts[half:]:
        left = [candidates[number] for number in leaders]
        totals[leaders] += _right_logprobs(prober, left, facts[half:]).sum(dim=1)
    return candidates[leaders[int(totals[leaders].argmax())]]


@torch.no_grad()
def _right_logprobs(
    prober: ClozeProber, prompts: Sequence[RelationPrompt], facts: Sequence[Fact]
) -> Tensor:
    """Score the right objects by template and fact, uncached, as few trials come again."""
    examples = [prober.example(prompt, fact) for prompt in prompts for fact in facts]
    states = prober.model.read([cloze for cloze, _ in examples], cached_as=None)
    return prober.model.logprobs(torch.cat(states), examples).view(len(prompts), -1)


def _held_out_score(prober: ClozeProber, prompt: RelationPrompt, facts: Sequence[Fact]) -> float:
    if prompt.labels:
        return prober.accuracy([prompt], facts)
    return float(_right_logprobs(prober, [prompt], facts).mean())


def _batches(facts: Sequence[Fact], size: int, rng: np.random.Generator) -> Iterator[list[Fact]]:
    """Yield full batches of shuffled facts without end."""
    size = min(size, len(facts))
    while True:
        order = rng.permutation(len(facts))
        for start in range(0, len(facts) - size + 1, size):
            yield [facts[number] for number in order[start : start + size]]


def _barred(prober: ClozeProber, prompt: RelationPrompt, facts: Sequence[Fact]) -> Tensor:
    """Mark the tokens that may be no trigger: one that names an answer would win unfairly."""
    model = prober.model
    barred = [text.lstrip(" #")[:1].isupper() or "[unused" in text for text in model.spellings]
    named = list(model.tokenizer.all_special_ids)
    for fact in facts:
        options = prober.options(prompt, fact)
        named += [token for blank in options.targets(fact, True) for token in blank]
        for number in () if prompt.labels else options.right(fact):
            named += options.tokens(options.words[number], True)
    for token in named:
        barred[token] = True
    return torch.tensor(barred, device=model.device)


def label_tokens(
    prober: ClozeProber, prompt: RelationPrompt, facts: Sequence[Fact], number: int
) -> dict[str, tuple[str, ...]]:
    """Choose tokens for each class.

    A classifier is trained on the states at the mask, and then classifies the output embeddings.
    """
    model, classes = prober.model, sorted({fact.objects[0] for fact in facts})
    if len(classes) < 2:
        raise InputError(f"{facts[0].place}: every training row has this label. Add other classes.")
    states = torch.cat(model.read([encoding.forward(model, prompt, fact) for fact in facts]))
    labels = states.new_tensor([classes.index(fact.objects[0]) for fact in facts]).long()
    weights = states.new_zeros(states.shape[1], len(classes), requires_grad=True)
    optimizer = torch.optim.Adam([weights])
    for _ in range(STEPS_OF_THE_CLASSIFIER):
        # Centring stands in for a bias, so that no class wins by what all states share.
        loss = torch.nn.functional.cross_entropy((states - states.mean(0)) @ weights, labels)
        torch.autograd.backward(loss)
        take_step(optimizer, RATE_OF_THE_CLASSIFIER)
    words = prober.vocabulary.words
    ids = [prober.vocabulary.tokens(word, True)[0] for word in words]
    scores = (model.head.weight @ weights if model.head else weights).detach()[ids]
    found: dict[str, tuple[str, ...]] = {}
    for name, shares in zip(classes, scores.log_softmax(dim=1).T, strict=True):
        ranked = (words[n] for n in shares.argsort(descending=True).tolist())
        taken = set(chain(*found.values()))
        found[name] = tuple([word for word in ranked if word not in taken][:number])
        if not found[name]:
            raise InputError(
                f"{setting('vocab')} has too few words for every class to get its own. Add more."
            )
    return found
