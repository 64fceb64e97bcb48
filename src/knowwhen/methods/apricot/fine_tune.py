"""Fine-tune a model on rows: make the targets, search for settings, train, and export."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import torch

from knowwhen.errors import setting, warn
from knowwhen.methods.apricot.clusters import NOISE, cluster_targets, find_clusters
from knowwhen.methods.apricot.export import Graph
from knowwhen.methods.apricot.inputs import usual_inputs
from knowwhen.methods.apricot.loop import FineTuningLoss, TrainingExamples, TrainingLoop, seeded
from knowwhen.methods.apricot.network import Network, embed_questions, open_network
from knowwhen.methods.apricot.scorer import ApricotScorer, LabelRates
from knowwhen.methods.apricot.settings import CHECKS, FineTuningPlan
from knowwhen.methods.dataset import Dataset
from knowwhen.methods.fine_tuned import Clusters, FineTuned, Recipe
from knowwhen.methods.non_answers import answer_kinds, ceilings
from knowwhen.models.torch.loading import pick_device
from knowwhen.models.torch.memory import within_memory
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Bools, Floats
from knowwhen.stats.splits import first_half
from knowwhen.storage.checkpoints import Checkpoints
from knowwhen.storage.fingerprints import fingerprint
from knowwhen.version import __version__

PASSES = 2
FEWEST_STEPS, ENOUGH_STEPS = 40, 200
SMALLEST_STD = 1e-4


@dataclass(frozen=True, slots=True)
class FineTuningResult:
    """A fine-tuned model, and how it scored the validation rows at each check."""

    scorer: ApricotScorer
    summary: FineTuned
    validating: Bools
    confidences: Floats  # Checks by validation rows.
    losses: Floats  # Likewise.
    # Pairs of validation rows that may make choices, and those that can then judge them.
    halves: list[tuple[Bools, Bools]]

    def chosen_by(self, rows: Bools) -> Floats:
        """Return the confidences of all validation rows, at the check that did best on these."""
        return np.asarray(self.confidences[self.losses[:, rows].mean(axis=1).argmin()])

    def held_out(self, confidence_given: Callable[[Bools], Floats]) -> Floats:
        """Score each half of the validation rows by the choices that the other half would make."""
        scores, rows = np.full(len(self.validating), np.nan), np.flatnonzero(self.validating)
        for choosing, judged in self.halves:
            scores[rows[judged]] = confidence_given(choosing)[judged]
        return scores


def fine_tune(
    data: Dataset, validating: Bools, plan: FineTuningPlan, seed: int
) -> FineTuningResult:
    """Fine-tune on the rows that are not `validating`, and export the best step's model."""
    device = pick_device(plan.device)
    elsewhere = "" if device.type == "cpu" else f", or use {setting('device', 'cpu')}"
    with within_memory(
        f"Fine-tuning {plan.recipe.backbone} ran out of memory on {device.type}. Choose a "
        f"smaller {setting('backbone')} or a lower {setting('max_tokens')}{elsewhere}."
    ):
        return _fine_tune(data, validating, plan, seed, device)


def usual_steps(rows: int, batch_size: int) -> int:
    """Return the steps for about two passes: more for a tiny log, and one pass for a huge one."""
    one_pass = rows / batch_size
    return math.ceil(max(FEWEST_STEPS, one_pass, min(PASSES * one_pass, ENOUGH_STEPS)))


def _fine_tune(
    data: Dataset, validating: Bools, plan: FineTuningPlan, seed: int, device: torch.device
) -> FineTuningResult:
    records, correct = list(compress(data.records, ~validating)), data.correct[~validating]
    validation = list(compress(data.records, validating))
    recipe = _completed(plan.recipe, data.records, len(records))
    rates = LabelRates(base_rate=float(correct.mean()))
    if recipe.caps_non_answers and "answer" in recipe.inputs:
        rates = rates.model_copy(update={"ceilings": ceilings(answer_kinds(records), correct)})
    with seeded(device, seed):
        network, tokenizer = open_network(recipe)
    graph = Graph(network, recipe.backbone)
    targets, clusters = _targets(records, correct, recipe.cluster_encoder, device)
    examples = TrainingExamples(
        tokens=tokenizer.tokens(records),
        targets=targets,
        validation_tokens=tokenizer.tokens(validation),
        validation_correct=data.correct[validating],
        loss=FineTuningLoss.of(recipe, correct),
    )
    checkpoints, start = Checkpoints(plan.checkpoints), _fingerprint(network, examples, seed)
    network.to(device).start_head(examples.tokens, targets, balanced=recipe.class_weights)

    half = first_half(data.groups[validating])
    halves = [(half, ~half), (~half, half)]
    if plan.trials:
        from knowwhen.methods.apricot.tuning import search

        halves.pop()  # The rows that steer the search can judge nothing.
        key = fingerprint(start, recipe.model_dump(), half.tolist())
        tokens = list(compress(examples.validation_tokens, half))
        labels = examples.validation_correct[half]
        seen = replace(examples, validation_tokens=tokens, validation_correct=labels)
        recipe = search(network, seen, recipe, plan.trials, seed, checkpoints, key)

    if not plan.keeps_steps:
        checkpoints = Checkpoints(None)
    loop = TrainingLoop(network, examples, recipe, seed)
    logits = loop.run(checkpoints, fingerprint(start, recipe.model_dump()))
    losses = examples.validation_losses(logits)
    best = int(losses.mean(axis=1).argmin())
    _warn_if_flat(logits[best], examples, recipe)
    scorer = graph.scorer(tokenizer, rates, examples.validation_tokens, logits[best])
    summary = FineTuned(
        recipe=recipe,
        trials=plan.trials,
        training_rows=len(records),
        validation_rows=int(validating.sum()),
        best_step=loop.checked_steps[best],
        clusters=clusters,
    )
    confidences = rates.confidence(logits, validation)
    return FineTuningResult(scorer, summary, validating, confidences, losses, halves)


def _completed(recipe: Recipe, records: Sequence[Record], rows: int) -> Recipe:
    """Fill in what the recipe leaves to the rows."""
    steps = recipe.steps or usual_steps(rows, recipe.batch_size)
    chosen = {
        "inputs": recipe.inputs or usual_inputs(records),
        "steps": steps,
        "check_every": recipe.check_every or math.ceil(steps / CHECKS),
    }
    return recipe.model_copy(update=chosen)


def _targets(
    records: Sequence[Record], correct: Bools, encoder: str | None, device: torch.device
) -> tuple[Floats, Clusters | None]:
    """Return the labels, or with an encoder the accuracy of each question's cluster."""
    if encoder is None:
        return correct.astype(np.float64), None
    clusters = find_clusters(embed_questions(records, encoder, device))
    found = Clusters(count=int(clusters.max()) + 1, noise_share=float(np.mean(clusters == NOISE)))
    if not found.count:
        warn("The questions form no clusters, so each row's target is its own label.")
    return cluster_targets(clusters, correct), found


def _fingerprint(network: Network, examples: TrainingExamples, seed: int) -> str:
    """Name the starting point: the weights, for a folder's may change, and the rows."""
    weights = hashlib.sha256()
    for weight in network.parameters():
        weights.update(weight.detach().contiguous().numpy().data)
    rows = examples.tokens, examples.targets.tolist(), examples.validation_tokens
    labels = examples.validation_correct.tolist()
    return fingerprint(__version__, weights.hexdigest(), *rows, labels, seed)


def _warn_if_flat(logits: Floats, examples: TrainingExamples, recipe: Recipe) -> None:
    rows_differ = len(set(map(tuple, examples.validation_tokens))) > 1
    if rows_differ and logits.std() < SMALLEST_STD:
        warn(
            f"The fine-tuned model gives every row the same confidence. Its learning rate was "
            f"{recipe.learning_rate:g}: try another, more {setting('steps')}, or "
            f"{setting('tune', 10)}."
        )
