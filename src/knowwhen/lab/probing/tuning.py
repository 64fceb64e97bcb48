"""Continuous prompts: OptiPrompt's input vectors, and prefixes for generators."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from knowwhen.errors import InputError, setting
from knowwhen.generation.prompt_files import RelationPrompt
from knowwhen.lab.probing import encoding
from knowwhen.lab.probing.asking import question_for
from knowwhen.lab.probing.cloze import ClozeModel, TokenTuple
from knowwhen.lab.probing.facts import Fact
from knowwhen.lab.probing.scoring import ClozeProber
from knowwhen.lab.probing.searching import FACTS_IN_A_STEP, RelationSplit
from knowwhen.models.specs import Control, LocalModel
from knowwhen.models.torch.altering import randomise, to_bytes, with_new_prefix
from knowwhen.models.torch.likelihoods import LikelihoodModel
from knowwhen.models.torch.training import linear_schedule, take_step
from knowwhen.terminal.progress import progress

BATCHES_SORTED_TOGETHER = 8
IGNORED = -100  # The label that Transformers leaves out of a loss.


@dataclass(frozen=True, slots=True)
class TuningSettings:
    """How a prompt is tuned. The names of the fields are hashed into those of checkpoints."""

    vectors: int  # 0: one for each token of the manual template.
    epochs: int
    learning_rate: float
    seed: int = 0


OPTIPROMPT = TuningSettings(vectors=5, epochs=10, learning_rate=3e-3)
PREFIX_TUNING = TuningSettings(vectors=10, epochs=5, learning_rate=1e-3)


def load_generator(
    spec: LocalModel, kind: str, control: Control | None
) -> ClozeModel | LikelihoodModel:
    """Load a causal or encoder-decoder model, to tune a prefix with which it answers questions."""
    if kind == "causal":
        return ClozeModel(spec, control)
    reader = LikelihoodModel(spec)
    randomise(reader.model, control)
    return reader


def tune_vectors(
    prober: ClozeProber, split: RelationSplit, settings: TuningSettings
) -> RelationPrompt:
    """Train a masked model's input vectors, from random ones or the manual template's tokens."""
    model, manual = prober.model, split.manual
    if settings.vectors or manual is None:
        template = encoding.free_template(settings.vectors)
        table = model.model.get_input_embeddings().weight
        drawn = np.random.default_rng(settings.seed).normal(size=(settings.vectors, table.shape[1]))
        vectors = table.float().std() * torch.from_numpy(drawn).to(table.device, torch.float32)
    else:
        template, ids = encoding.with_free_tokens(model, manual, "vectors")
        vectors = model.embed(ids).float()
    labels = manual.labels if manual else {}
    prompt = RelationPrompt(template=template, vectors=to_bytes(vectors), labels=labels, weight=1.0)
    vectors.requires_grad_()

    def loss(facts: Sequence[Fact]) -> Tensor:
        return model.loss([prober.example(prompt, fact) for fact in facts], vectors)

    best = _train([vectors], loss, lambda: vectors, split, settings)
    return prompt.but(vectors=best, source="optiprompt")


def tune_prefix(
    frozen: ClozeProber | ClozeModel | LikelihoodModel,
    split: RelationSplit,
    settings: TuningSettings,
) -> RelationPrompt:
    """Train a generator's prefix: to fill blanks for a prober, or else to answer and then stop."""
    model = frozen.model if isinstance(frozen, ClozeProber) else frozen
    manual, length = split.manual, settings.vectors
    assert manual  # A generator's relations were checked for one.
    with torch.random.fork_rng([]):
        torch.manual_seed(settings.seed)
        wrapped = with_new_prefix(model.model, length, to_train=True)
    encoder = wrapped.prompt_encoder[wrapped.active_adapter]

    def loss(facts: Sequence[Fact]) -> Tensor:
        if isinstance(model, LikelihoodModel):
            starts, answers = zip(*(_exchange(model, manual, fact) for fact in facts), strict=True)
            for fact, start, answer in zip(facts, starts, answers, strict=True):
                if model.positions:
                    encoding.check_fits(model, max(len(start), length + len(answer)), fact)
            (ids, mask), (labels, known) = model.padded(starts), model.padded(answers)
            labels = labels.masked_fill(known == 0, IGNORED)
            return torch.as_tensor(wrapped(input_ids=ids, attention_mask=mask, labels=labels).loss)
        if isinstance(frozen, ClozeProber):
            examples = [frozen.example(manual, fact) for fact in facts]
        else:
            assert model.reader
            examples = [
                encoding.continuing(*_exchange(model.reader, manual, fact)) for fact in facts
            ]
        for fact, (cloze, _) in zip(facts, examples, strict=True):
            encoding.check_fits(model, length + len(cloze.ids), fact)
        return model.loss(examples, wrapped=wrapped)

    def prefix() -> Tensor:
        return torch.as_tensor(encoder(torch.arange(length, device=model.device)))

    best = _train(list(encoder.parameters()), loss, prefix, split, settings)
    return manual.but(prefix=best, source="prefix")


def _exchange(
    reader: LikelihoodModel, manual: RelationPrompt, fact: Fact
) -> tuple[TokenTuple, TokenTuple]:
    """Return the tokens of a fact's question, and those of its answer with an end of text."""
    answer = (*reader.answer_ids(fact.objects[0])[:-1], reader.tokenizer.eos_token_id)
    return tuple(reader.prompt_ids(question_for(manual, fact)[1])), answer


def _train(
    parameters: list[Tensor],
    loss: Callable[[Sequence[Fact]], Tensor],
    result: Callable[[], Tensor],
    split: RelationSplit,
    settings: TuningSettings,
) -> bytes:
    """Train the parameters, and return the `result` of the epoch with the lowest held-out loss."""
    optimizer = torch.optim.AdamW(parameters, settings.learning_rate, weight_decay=0, fused=True)
    rng = np.random.default_rng(settings.seed)
    steps = settings.epochs * math.ceil(len(split.train) / FACTS_IN_A_STEP)
    best, lowest, step = b"", math.inf, 0
    with progress(split.relation, total=steps, unit="steps") as bar:
        for _ in range(settings.epochs):
            for batch in _batches(split.train, rng):
                torch.autograd.backward(loss(batch))
                take_step(optimizer, settings.learning_rate * linear_schedule(step, steps))
                step += 1
                bar.update()
            with torch.no_grad():
                batches = _batches(split.held_out, rng)
                held_out = sum(float(loss(batch)) * len(batch) for batch in batches)
                if held_out < lowest:
                    best, lowest = to_bytes(result()), held_out
    if not best:
        raise InputError(
            f"Tuning diverged on {split.relation!r}. Lower {setting('learning_rate')}."
        )
    return best


def _batches(facts: Sequence[Fact], rng: np.random.Generator) -> list[list[Fact]]:
    """Return random batches whose subjects are of like length, so that little is padding."""
    order, size = [facts[number] for number in rng.permutation(len(facts))], FACTS_IN_A_STEP
    for start in range(0, len(order), size * BATCHES_SORTED_TOGETHER):
        together = slice(start, start + size * BATCHES_SORTED_TOGETHER)
        order[together] = sorted(order[together], key=lambda fact: len(fact.subject))
    return [order[start : start + size] for start in rng.permutation(range(0, len(order), size))]
