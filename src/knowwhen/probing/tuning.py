"""Continuous prompts: OptiPrompt's input vectors, and prefixes for generators."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from knowwhen.collect.prompt_files import FREE, OBJECT, SLOT, SUBJECT, Prompt
from knowwhen.errors import InputError
from knowwhen.models.altering import to_bytes, with_new_prefix
from knowwhen.models.cloze import Cloze, ClozeModel, Ids
from knowwhen.models.likelihoods import Reader
from knowwhen.probing import encoding
from knowwhen.probing.asking import question_for
from knowwhen.probing.facts import Fact
from knowwhen.probing.scoring import Scorer
from knowwhen.probing.searching import Lesson
from knowwhen.progress import progress

FACTS_IN_A_STEP = 16
BATCHES_SORTED_TOGETHER = 8
SHARE_OF_WARM_UP = 0.1
IGNORED = -100  # The label that Transformers leaves out of a loss.

Loss = Callable[[Sequence[Fact]], Tensor]


@dataclass(frozen=True, slots=True)
class Plan:
    vectors: int | None  # None: one for each token of the manual template.
    epochs: int
    learning_rate: float
    seed: int


def _examples(
    scorer: Scorer, prompt: Prompt, facts: Sequence[Fact]
) -> tuple[list[Cloze], list[list[Ids]]]:
    spaced = encoding.is_spaced(prompt)
    targets = [scorer.options(prompt, fact).targets(fact, spaced) for fact in facts]
    pairs = zip(facts, targets, strict=True)
    return [encoding.forward(scorer.model, prompt, fact, len(own)) for fact, own in pairs], targets


def right_logprobs(scorer: Scorer, prompts: Sequence[Prompt], facts: Sequence[Fact]) -> Tensor:
    """Score the right objects by template and fact. Such trials would only clog the cache."""
    examples = [_examples(scorer, own, facts) for own in prompts]
    states = scorer.model.read([cloze for own, _ in examples for cloze in own], kept_as=None)
    targets = [target for _, own in examples for target in own]
    with torch.no_grad():
        return scorer.model.logprobs(states, targets).view(len(prompts), -1)


def _loss(
    model: ClozeModel, clozes: Sequence[Cloze], targets: Sequence[Sequence[Ids]], **tuned: Any
) -> Tensor:
    states = model.states(clozes, **tuned).split_with_sizes(list(map(len, targets)))
    return -model.logprobs(states, targets).mean()


def backpropagate(scorer: Scorer, prompt: Prompt, facts: Sequence[Fact], vectors: Tensor) -> None:
    """Add the gradient of the loss to `vectors`, in batches of like length."""
    ordered = sorted(facts, key=lambda fact: len(scorer.model.tokens(fact.subject)))
    for start in range(0, len(ordered), FACTS_IN_A_STEP):
        some = ordered[start : start + FACTS_IN_A_STEP]
        loss = _loss(scorer.model, *_examples(scorer, prompt, some), vectors=vectors)
        (loss * len(some)).backward()  # type: ignore[no-untyped-call]


def tune_vectors(scorer: Scorer, manual: Prompt | None, lesson: Lesson, plan: Plan) -> Prompt:
    model = scorer.model
    if plan.vectors or manual is None:
        template = free_template(plan.vectors or 0)
        table = model.model.get_input_embeddings().weight
        drawn = np.random.default_rng(plan.seed).normal(size=(plan.vectors or 0, table.shape[1]))
        vectors = table.float().std() * torch.from_numpy(drawn).to(table.device, torch.float32)
    else:
        template, ids = with_free_tokens(model, manual, "--vectors")
        vectors = model.embed(ids).float()
    labels = manual.labels if manual else {}
    prompt = Prompt(template=template, vectors=to_bytes(vectors), labels=labels, weight=1.0)
    vectors.requires_grad_()

    def loss(facts: Sequence[Fact]) -> Tensor:
        return _loss(model, *_examples(scorer, prompt, facts), vectors=vectors)

    best = _train([vectors], loss, lambda: vectors, lesson, plan)
    return prompt.but(vectors=best, source="optiprompt")


def free_template(tokens: int) -> str:
    return " ".join([SUBJECT, *[FREE] * tokens, OBJECT, "."])


def with_free_tokens(model: ClozeModel, manual: Prompt, flag: str) -> tuple[str, list[int]]:
    """Return the template with a [T] in place of each token, and those tokens."""
    template = ""
    ids: list[int] = []
    for piece in SLOT.split(manual.template):
        if piece in (SUBJECT, OBJECT):
            template += piece
            continue
        tokens = model.tokens(piece.rstrip())
        ids += tokens
        template += " " * piece.startswith(" ") * bool(tokens) + " ".join([FREE] * len(tokens))
        template += " " * piece.endswith(" ")
    if not ids or not manual.is_readable:
        raise InputError(f"{manual.place}: the template has no words to start from. Give {flag}.")
    return template, ids


def tune_prefix(
    model: ClozeModel | Reader, manual: Prompt, lesson: Lesson, plan: Plan, *, asks: bool
) -> Prompt:
    """`asks` says that the model will be put questions, and must also learn to end its answer."""
    with torch.random.fork_rng([]):
        torch.manual_seed(plan.seed)
        wrapped = with_new_prefix(model.model, plan.vectors or 0, to_train=True)
    encoder = wrapped.prompt_encoder[wrapped.active_adapter]
    reader: Any = model if isinstance(model, Reader) else model.reader

    def example(fact: Fact) -> tuple[Ids, Ids]:
        if isinstance(model, ClozeModel) and not asks:
            answer = model.tokens(" " * encoding.is_spaced(manual) + fact.objects[0])
            start = encoding.forward(model, manual, fact).ids
        else:
            answer = (*reader.answer_ids(fact.objects[0])[:-1], reader.tokenizer.eos_token_id)
            start = tuple(reader.prompt_ids(question_for(manual, fact)[1]))
        if isinstance(model, ClozeModel):
            encoding.check_fits(model, (plan.vectors or 0) + len(start) + len(answer), fact)
        return start, answer

    def loss(facts: Sequence[Fact]) -> Tensor:
        starts, answers = zip(*map(example, facts), strict=True)
        if isinstance(model, Reader):
            (ids, mask), (labels, known) = model.padded(starts), model.padded(answers)
            labels = labels.masked_fill(known == 0, IGNORED)
            return torch.as_tensor(wrapped(input_ids=ids, attention_mask=mask, labels=labels).loss)
        clozes = [
            Cloze((*start, *answer[:-1]), tuple(range(len(start) - 1, len(start + answer) - 1)))
            for start, answer in zip(starts, answers, strict=True)
        ]
        return _loss(
            model, clozes, [[(token,) for token in own] for own in answers], wrapped=wrapped
        )

    def prefix() -> Tensor:
        return torch.as_tensor(encoder(torch.arange(plan.vectors or 0, device=model.device)))

    best = _train(list(encoder.parameters()), loss, prefix, lesson, plan)
    return manual.but(prefix=best, source="prefix")


def _train(
    parameters: list[Tensor], loss: Loss, result: Callable[[], Tensor], lesson: Lesson, plan: Plan
) -> bytes:
    """Return the result of the epoch with the lowest held-out loss."""
    optimizer = torch.optim.AdamW(parameters, plan.learning_rate, weight_decay=0, fused=True)
    rng = np.random.default_rng(plan.seed)
    steps = plan.epochs * math.ceil(len(lesson.train) / FACTS_IN_A_STEP)
    warm_up, step = max(SHARE_OF_WARM_UP * steps, 1), 0
    best, lowest = b"", math.inf
    with progress(lesson.relation, total=steps, unit="steps") as bar:
        for _ in range(plan.epochs):
            for batch in _batches(lesson.train, rng):
                share = min((step + 1) / warm_up, (steps - step) / max(steps - warm_up, 1), 1)
                optimizer.param_groups[0]["lr"] = plan.learning_rate * share
                loss(batch).backward()  # type: ignore[no-untyped-call]
                optimizer.step()
                optimizer.zero_grad()
                step += 1
                bar.update()
            with torch.no_grad():
                held_out = sum(
                    float(loss(own)) * len(own) for own in _batches(lesson.held_out, rng)
                )
                best, lowest = (
                    (to_bytes(result()), held_out) if held_out < lowest else (best, lowest)
                )
    if not best:
        raise InputError(f"Tuning diverged on {lesson.relation!r}. Lower --learning-rate.")
    return best


def _batches(facts: Sequence[Fact], rng: np.random.Generator) -> list[list[Fact]]:
    """Return random batches whose subjects are of like length, so that little is padding."""
    order, size = [facts[number] for number in rng.permutation(len(facts))], FACTS_IN_A_STEP
    for start in range(0, len(order), size * BATCHES_SORTED_TOGETHER):
        together = slice(start, start + size * BATCHES_SORTED_TOGETHER)
        order[together] = sorted(order[together], key=lambda fact: len(fact.subject))
    return [order[start : start + size] for start in rng.permutation(range(0, len(order), size))]
