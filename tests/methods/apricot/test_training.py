"""The steps of training, without the export that a whole fit waits for."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from backbones import learnable_rows
from helpers import labels, warned

import knowwhen
from knowwhen.methods.apricot import loop as loop_module
from knowwhen.methods.apricot import tuning
from knowwhen.methods.apricot.loop import (
    FineTuningLoss,
    TrainingExamples,
    TrainingLoop,
    rate_factor,
    rows_of_step,
    seeded,
)
from knowwhen.methods.apricot.network import open_network
from knowwhen.methods.apricot.settings import PRESETS
from knowwhen.records.record import Record
from knowwhen.storage.checkpoints import Checkpoints

ROWS, VALIDATION = learnable_rows(64, seed=0), learnable_rows(40, seed=1)
NO_CHECKPOINTS = Checkpoints(None)


@pytest.fixture
def start(tiny_bert):
    def start(**changes):
        settings = {"backbone": str(tiny_bert), "inputs": ("question", "answer"), "steps": 12}
        settings |= {"check_every": 2, "learning_rate": 3e-3, "batch_size": 16}
        recipe = PRESETS["laptop"](False).model_copy(update=settings | changes)
        with seeded(torch.device("cpu"), 0):
            network, reader = open_network(recipe)
        tokens = [reader.tokens(list(map(Record.from_row, rows))) for rows in (ROWS, VALIDATION)]
        loss = FineTuningLoss.of(recipe, labels(ROWS))
        examples = TrainingExamples(
            tokens[0], 1.0 * labels(ROWS), tokens[1], labels(VALIDATION), loss
        )
        network.start_head(examples.tokens, examples.targets, balanced=False)
        return TrainingLoop(network, examples, recipe, seed=0)

    return start


def kill_at(monkeypatch, moves):
    real, made = TrainingLoop._move, []

    def move(self):
        made.append(self.step)
        if len(made) == moves:
            raise KeyboardInterrupt
        real(self)

    monkeypatch.setattr(TrainingLoop, "_move", move)
    return made


def test_the_schedule_is_the_papers():
    assert [rate_factor(step, 600) for step in (0, 29, 59, 60, 360)] == pytest.approx(
        [1 / 60, 0.5, 1, 1, 0.5]
    )
    assert rate_factor(600, 600) == pytest.approx((1 + math.cos(0.9 * math.pi)) / 2)
    assert rate_factor(99, 5000) == 1
    assert rate_factor(0, 1) == 1


def test_each_pass_visits_every_row_once_in_a_new_order():
    order = np.concatenate([rows_of_step(step, 10, 4, seed=0) for step in range(5)])
    assert sorted(order[:10]) == sorted(order[10:]) == list(range(10))
    assert order[:10].tolist() != order[10:].tolist()
    assert len(rows_of_step(0, 3, 32, seed=0)) == 32


def test_the_losses_against_values_worked_out_by_hand():
    logits, correct = np.log([[3.0, 3, 3, 3]]), np.array([True, True, True, False])

    def loss(preset, clusters):
        return FineTuningLoss.of(PRESETS[preset](clusters), correct).against(logits, correct)[0, 2:]

    assert loss("paper", clusters=True) == pytest.approx([0.25**2, 0.75**2])
    assert loss("laptop", clusters=False) == pytest.approx(-np.log([0.75, 0.25]))
    assert loss("paper", clusters=False) == pytest.approx(-np.log([0.75, 0.25]) * [4 / 6, 4 / 2])


def test_the_weights_kept_are_the_best_and_not_the_last(start):
    loop = start()
    # Validation labels that training contradicts make every further step worse.
    loop.examples = replace(loop.examples, validation_correct=~labels(VALIDATION))
    logits = loop.run(NO_CHECKPOINTS, "")
    best = loop.examples.loss.against(logits, ~labels(VALIDATION)).mean(axis=1).argmin()
    assert loop.checked_steps == [2, 4, 6, 8, 10, 12]
    assert np.abs(logits[best] - logits[-1]).max() > 0.1
    kept = loop.network.logits(loop.examples.validation_tokens, 512)
    assert kept == pytest.approx(logits[best], abs=1e-5)


def test_a_resumed_run_equals_an_unbroken_one(start, tmp_path, monkeypatch):
    unbroken = start()
    expected = unbroken.run(NO_CHECKPOINTS, "")
    made = kill_at(monkeypatch, 8)
    with pytest.raises(KeyboardInterrupt):
        start().run(Checkpoints(tmp_path), "key")
    resumed = start()
    logits = resumed.run(Checkpoints(tmp_path), "key")
    assert made[8] >= 2
    assert (logits == expected).all()
    assert all(map(torch.equal, resumed.network.parameters(), unbroken.network.parameters()))


def test_a_damaged_or_unwritable_checkpoint_costs_only_a_warning(start, tmp_path):
    (tmp_path / "training-key.safetensors").write_bytes(b"torn")
    (tmp_path / "file").write_text("mine")
    with warned() as messages:
        first = start(steps=4).run(Checkpoints(tmp_path), "key")
        second = start(steps=4).run(Checkpoints(tmp_path / "file"), "key")
    assert ["damaged" in messages[0], "cannot be kept" in messages[1], len(messages)] == [1, 1, 2]
    assert (first == second).all()


def test_pieces_sorted_by_length_give_the_gradient_of_the_whole_batch(start, monkeypatch):
    def gradient(most_tokens):
        monkeypatch.setattr(loop_module, "batch_tokens", lambda _: most_tokens)
        loop = start()
        loop.network.start_training = loop.network.eval  # No dropout.
        loop._find_gradient()
        return torch.cat([weight.grad.flatten() for weight in loop.network.trained().values()])

    whole = gradient(10_000)
    assert whole.abs().max() > 1e-3
    assert torch.allclose(gradient(40), whole, atol=1e-5)


def test_a_batch_too_large_for_memory_is_run_in_smaller_pieces(start, monkeypatch):
    monkeypatch.setattr(loop_module, "batch_tokens", lambda _: 4096)
    loop, sizes = start(batch_size=64, steps=1), []

    def short_of_memory(_, inputs):
        sizes.append(inputs[0].numel())
        if sizes[-1] > 300:
            raise torch.OutOfMemoryError("CUDA out of memory")

    loop.network.register_forward_pre_hook(short_of_memory)
    assert len(list(loop.checks(lambda: None))) == 1
    assert sizes[0] > 300 >= sizes[-1]


def test_a_loss_that_is_not_a_number_stops_at_once(start):
    loop = start()
    loop.network.register_forward_hook(lambda _, __, logits: logits * math.nan)
    with pytest.raises(knowwhen.InputError, match=r"diverged by step 1.*`learning_rate=0.0003`"):
        list(loop.checks(lambda: None))


def test_training_leaves_the_callers_random_state_alone(start):
    before = torch.random.get_rng_state()
    list(start(steps=2).checks(lambda: None))
    assert torch.equal(torch.random.get_rng_state(), before)


def test_the_search_prunes_picks_the_best_and_resumes_exactly(start, tmp_path, monkeypatch):
    def search(folder):
        loop = start(learning_rate=5e-3)
        before = loop.network.snapshot()
        found = tuning.search(
            loop.network, loop.examples, loop.recipe, 8, 0, Checkpoints(folder), "k"
        )
        assert all(map(torch.equal, before.values(), loop.network.snapshot().values()))
        return found, tuning.TRIALS.validate_json((folder / "search-k.json").read_bytes())

    found, trials = search(tmp_path / "unbroken")
    assert trials[0].settings == {"learning_rate": 5e-3, "weight_decay": 0.01}
    assert len({trial.settings["learning_rate"] for trial in trials}) == 8
    assert any(0 < len(trial.losses) < 6 for trial in trials)
    best = min((t for t in trials if t.finished), key=lambda trial: min(trial.losses.values()))
    assert best.settings == {name: getattr(found, name) for name in best.settings}

    made = kill_at(monkeypatch, 30)
    with pytest.raises(KeyboardInterrupt):
        search(tmp_path / "killed")
    assert search(tmp_path / "killed") == (found, trials)
    assert made.count(0) == 9  # Only the trial that was under way began twice.


def test_the_trials_of_a_long_run_are_checked_often_enough_to_be_pruned():
    long = PRESETS["laptop"](True).model_copy(update={"steps": 5000, "check_every": 1000})
    assert (tuning.shortened(long).steps, tuning.shortened(long).check_every) == (250, 50)
