"""Continuous prompts: OptiPrompt's input vectors, and prefixes for generators."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from knowwhen.errors import InputError
from knowwhen.generation.prompt_files import Prompt
from knowwhen.lab.probing import encoding
from knowwhen.lab.probing.asking import question_for
from knowwhen.lab.probing.cloze import ClozeModel, Ids
from knowwhen.lab.probing.facts import Fact
from knowwhen.lab.probing.learning import (
    FACTS_IN_A_STEP,
    continuing,
    example,
    free_template,
    mean_loss,
    with_free_tokens,
)
from knowwhen.lab.probing.scoring import Scorer
from knowwhen.lab.probing.searching import Lesson
from knowwhen.models.torch.altering import to_bytes, with_new_prefix
from knowwhen.models.torch.likelihoods import Reader
from knowwhen.models.torch.schedule import share_of_peak
from knowwhen.terminal.progress import progress

BATCHES_SORTED_TOGETHER = 8
IGNORED = -100  # The label that Transformers leaves out of a loss.

Loss = Callable[[Sequence[Fact]], Tensor]


@dataclass(frozen=True, slots=True)
class Plan:
    vectors: int  # 0: one for each token of the manual template.
    epochs: int
    learning_rate: float
    seed: int


def tune_vectors(scorer: Scorer, manual: Prompt | None, lesson: Lesson, plan: Plan) -> Prompt:
    model = scorer.model
    if plan.vectors or manual is None:
        template = free_template(plan.vectors)
        table = model.model.get_input_embeddings().weight
        drawn = np.random.default_rng(plan.seed).normal(size=(plan.vectors, table.shape[1]))
        vectors = table.float().std() * torch.from_numpy(drawn).to(table.device, torch.float32)
    else:
        template, ids = with_free_tokens(model, manual, "--vectors")
        vectors = model.embed(ids).float()
    labels = manual.labels if manual else {}
    prompt = Prompt(template=template, vectors=to_bytes(vectors), labels=labels, weight=1.0)
    vectors.requires_grad_()

    def loss(facts: Sequence[Fact]) -> Tensor:
        return mean_loss(model, [example(scorer, prompt, fact) for fact in facts], vectors)

    best = _train([vectors], loss, lambda: vectors, lesson, plan)
    return prompt.but(vectors=best, source="optiprompt")


def tune_prefix(
    frozen: Scorer | ClozeModel | Reader, manual: Prompt, lesson: Lesson, plan: Plan
) -> Prompt:
    """A scorer's model is to fill blanks. A bare one is to answer questions, and then to stop."""
    model, length = frozen.model if isinstance(frozen, Scorer) else frozen, plan.vectors
    with torch.random.fork_rng([]):
        torch.manual_seed(plan.seed)
        wrapped = with_new_prefix(model.model, length, to_train=True)
    encoder = wrapped.prompt_encoder[wrapped.active_adapter]

    def loss(facts: Sequence[Fact]) -> Tensor:
        if isinstance(model, Reader):
            starts, answers = zip(*(_exchange(model, manual, own) for own in facts), strict=True)
            for fact, start, answer in zip(facts, starts, answers, strict=True):
                if model.positions:
                    encoding.check_fits(model, max(len(start), length + len(answer)), fact)
            (ids, mask), (labels, known) = model.padded(starts), model.padded(answers)
            labels = labels.masked_fill(known == 0, IGNORED)
            return torch.as_tensor(wrapped(input_ids=ids, attention_mask=mask, labels=labels).loss)
        if isinstance(frozen, Scorer):
            examples = [example(frozen, manual, fact) for fact in facts]
        else:
            assert model.reader
            examples = [continuing(*_exchange(model.reader, manual, fact)) for fact in facts]
        for fact, (cloze, _) in zip(facts, examples, strict=True):
            encoding.check_fits(model, length + len(cloze.ids), fact)
        return mean_loss(model, examples, wrapped=wrapped)

    def prefix() -> Tensor:
        return torch.as_tensor(encoder(torch.arange(length, device=model.device)))

    best = _train(list(encoder.parameters()), loss, prefix, lesson, plan)
    return manual.but(prefix=best, source="prefix")


def _exchange(reader: Reader, manual: Prompt, fact: Fact) -> tuple[Ids, Ids]:
    answer = (*reader.answer_ids(fact.objects[0])[:-1], reader.tokenizer.eos_token_id)
    return tuple(reader.prompt_ids(question_for(manual, fact)[1])), answer


def _train(
    parameters: list[Tensor], loss: Loss, result: Callable[[], Tensor], lesson: Lesson, plan: Plan
) -> bytes:
    """Return the result of the epoch with the lowest held-out loss."""
    optimizer = torch.optim.AdamW(parameters, plan.learning_rate, weight_decay=0, fused=True)
    rng = np.random.default_rng(plan.seed)
    steps = plan.epochs * math.ceil(len(lesson.train) / FACTS_IN_A_STEP)
    best, lowest, step = b"", math.inf, 0
    with progress(lesson.relation, total=steps, unit="steps") as bar:
        for _ in range(plan.epochs):
            for batch in _batches(lesson.train, rng):
                optimizer.param_groups[0]["lr"] = plan.learning_rate * share_of_peak(step, steps)
                torch.autograd.backward(loss(batch))
                optimizer.step()
                optimizer.zero_grad()
                step += 1
                bar.update()
            with torch.no_grad():
                held_out = sum(
                    float(loss(own)) * len(own) for own in _batches(lesson.held_out, rng)
                )
                if held_out < lowest:
                    best, lowest = to_bytes(result()), held_out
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
