"""AutoPrompt's search (Shin et al. 2020): gradients shortlist tokens, and trials pick one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice

import numpy as np
import torch
from torch import Tensor

from knowwhen.errors import InputError
from knowwhen.generation.prompt_files import Prompt
from knowwhen.lab.probing import encoding
from knowwhen.lab.probing.cloze import ClozeModel
from knowwhen.lab.probing.facts import Fact
from knowwhen.lab.probing.learning import (
    FACTS_IN_A_STEP,
    example,
    free_template,
    mean_loss,
    right_logprobs,
    with_free_tokens,
)
from knowwhen.lab.probing.scoring import Scorer
from knowwhen.lab.probing.searching import Lesson, accuracy
from knowwhen.models.torch.altering import to_bytes
from knowwhen.terminal.progress import progress

STEPS_OF_THE_CLASSIFIER, RATE_OF_THE_CLASSIFIER = 300, 3e-4


@dataclass(frozen=True, slots=True)
class Plan:
    triggers: int
    steps: int
    tries: int
    facts_in_a_step: int
    label_tokens: int
    seed: int


def search_triggers(scorer: Scorer, manual: Prompt | None, lesson: Lesson, plan: Plan) -> Prompt:
    model, rng = scorer.model, np.random.default_rng(plan.seed)
    prompt = _start(model, manual, plan.triggers)
    if lesson.train[0].is_class:
        prompt = prompt.but(labels=label_tokens(scorer, prompt, lesson.train, plan.label_tokens))
    barred = _barred(scorer, prompt, lesson.train)
    batches = _batches(lesson.train, plan.facts_in_a_step, rng)
    table = model.embed(torch.arange(len(barred))).float()
    # Positions take turns, so even a short search reaches each, and no mask is left.
    positions = (n for _ in count() for n in rng.permutation(len(prompt.triggers)).tolist())
    masks = prompt.triggers.count(model.tokenizer.mask_token)
    best, best_merit = prompt, -np.inf if masks else _merit(scorer, prompt, lesson.held_out)
    with progress(lesson.relation, total=plan.steps, unit="steps") as bar:
        for step, position in enumerate(islice(positions, plan.steps)):
            slope = _gradient(scorer, prompt, next(batches))[position]
            promise = -(table @ slope).masked_fill(barred, torch.inf)
            promise[model.tokenizer.convert_tokens_to_ids(prompt.triggers[position])] = -torch.inf
            shortlist = promise.topk(min(plan.tries, int(promise.isfinite().sum()))).indices
            before, after = prompt.triggers[:position], prompt.triggers[position + 1 :]
            rivals = [prompt] * (step >= masks) + [
                prompt.but(triggers=(*before, token, *after))
                for token in model.tokenizer.convert_ids_to_tokens(shortlist.tolist())
            ]
            winner = _winner(scorer, rivals, next(batches))
            if winner is not prompt and step + 1 >= masks:
                merit = _merit(scorer, winner, lesson.held_out)
                best, best_merit = (winner, merit) if merit > best_merit else (best, best_merit)
            prompt = winner
            bar.update()
    return best


def _start(model: ClozeModel, manual: Prompt | None, number: int) -> Prompt:
    template, ids = free_template(number), [model.tokenizer.mask_token_id] * number
    if manual:
        template, ids = with_free_tokens(model, manual, "--triggers")
    triggers = tuple(model.tokenizer.convert_ids_to_tokens(ids))
    return Prompt(template=template, triggers=triggers, source="autoprompt", weight=1.0)


def _gradient(scorer: Scorer, prompt: Prompt, facts: Sequence[Fact]) -> Tensor:
    ids = scorer.model.tokenizer.convert_tokens_to_ids(list(prompt.triggers))
    vectors = scorer.model.embed(ids).float().requires_grad_()
    prompt = prompt.but(triggers=(), vectors=to_bytes(vectors))
    ordered = sorted(facts, key=lambda fact: len(scorer.model.tokens(fact.subject)))
    for start in range(0, len(ordered), FACTS_IN_A_STEP):  # Batches of like length pad little.
        some = [example(scorer, prompt, own) for own in ordered[start : start + FACTS_IN_A_STEP]]
        torch.autograd.backward(mean_loss(scorer.model, some, vectors) * len(some))
    return torch.as_tensor(vectors.grad)


def _winner(scorer: Scorer, rivals: Sequence[Prompt], facts: Sequence[Fact]) -> Prompt:
    """All run on the first half of the facts, and the best third of them on the rest."""
    half = (len(facts) + 1) // 2
    totals = right_logprobs(scorer, rivals, facts[:half]).sum(dim=1)
    leaders = sorted({0, *totals.topk(len(rivals) // 3 + 1).indices.tolist()})
    if facts[half:]:
        left = [rivals[number] for number in leaders]
        totals[leaders] += right_logprobs(scorer, left, facts[half:]).sum(dim=1)
    return rivals[leaders[int(totals[leaders].argmax())]]


def _merit(scorer: Scorer, prompt: Prompt, facts: Sequence[Fact]) -> float:
    if prompt.labels:
        return accuracy(scorer, [prompt], facts)
    return float(right_logprobs(scorer, [prompt], facts).mean())


def _batches(facts: Sequence[Fact], size: int, rng: np.random.Generator) -> Iterator[list[Fact]]:
    size = min(size, len(facts))
    while True:
        order = rng.permutation(len(facts))
        for start in range(0, len(facts) - size + 1, size):
            yield [facts[number] for number in order[start : start + size]]


def _barred(scorer: Scorer, prompt: Prompt, facts: Sequence[Fact]) -> Tensor:
    """A trigger that names an answer would win without drawing anything out."""
    model = scorer.model
    barred = [text.lstrip(" #")[:1].isupper() or "[unused" in text for text in model.spellings]
    named = list(model.tokenizer.all_special_ids)
    for fact in facts:
        options = scorer.options(prompt, fact)
        named += [token for own in options.targets(fact, True) for token in own]
        for number in () if prompt.labels else options.right(fact):
            named += options.tokens(options.words[number], True)
    for token in named:
        barred[token] = True
    return torch.tensor(barred, device=model.device)


def label_tokens(
    scorer: Scorer, prompt: Prompt, facts: Sequence[Fact], number: int
) -> dict[str, tuple[str, ...]]:
    """Train a classifier on the states at the mask, and let it classify the output embeddings."""
    model, classes = scorer.model, sorted({fact.objects[0] for fact in facts})
    if len(classes) < 2:
        raise InputError(f"{facts[0].place}: every training row has this label. Add other classes.")
    states = torch.cat(model.read([encoding.forward(model, prompt, fact) for fact in facts]))
    labels = states.new_tensor([classes.index(fact.objects[0]) for fact in facts]).long()
    weights = states.new_zeros(states.shape[1], len(classes), requires_grad=True)
    optimizer = torch.optim.Adam([weights], RATE_OF_THE_CLASSIFIER)
    for _ in range(STEPS_OF_THE_CLASSIFIER):
        optimizer.zero_grad()
        # Centring stands in for a bias, so that no class wins by what all states share.
        loss = torch.nn.functional.cross_entropy((states - states.mean(0)) @ weights, labels)
        torch.autograd.backward(loss)
        optimizer.step()
    words = scorer.vocabulary.words
    ids = [scorer.vocabulary.tokens(word, True)[0] for word in words]
    scores = (model.head.weight @ weights if model.head else weights).detach()[ids]
    shares = scores.log_softmax(dim=1)
    taken: set[str] = set()
    found: dict[str, tuple[str, ...]] = {}
    for column, name in enumerate(classes):
        ranked = (words[n] for n in shares[:, column].argsort(descending=True).tolist())
        found[name] = tuple([word for word in ranked if word not in taken][:number])
        taken.update(found[name])
        if not found[name]:
            raise InputError("--vocab has too few words for every class to get its own. Add more.")
    return found
