import json
import subprocess
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from backbones import learnable_rows, save_tiny_deberta_v3
from helpers import command, confidences, labels, run, warned, write_jsonl
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import knowwhen
from knowwhen import FineTuning
from knowwhen.calibrator.calibrator import pipeline_of
from knowwhen.fitting.reading import read_dataset
from knowwhen.methods.apricot import fine_tune
from knowwhen.methods.apricot.inputs import InputFormat, InputTokenizer
from knowwhen.methods.apricot.loop import TrainingLoop
from knowwhen.methods.apricot.settings import plan_for
from knowwhen.methods.registry import MethodSettings, set_up_methods
from knowwhen.models.onnx import DEFAULT_ENCODER
from knowwhen.records.record import Record
from knowwhen.stats.splits import Folds, first_half

ROWS, FRESH = learnable_rows(300, seed=0), learnable_rows(200, seed=1)


@pytest.fixture
def fit(tiny_bert):
    def fit(rows=ROWS, method="apricot-binary", tuning=(), **settings):
        quick = {"backbone": tiny_bert, "steps": 10} | dict(tuning)
        return knowwhen.fit(rows, method=method, fine_tuning=FineTuning(**quick), **settings)

    return fit


@pytest.fixture
def loops(monkeypatch):
    """Collect the real loops, each with its examples and its network."""
    seen, real = [], TrainingLoop.run
    monkeypatch.setattr(TrainingLoop, "run", lambda *given: seen.append(given[0]) or real(*given))
    return seen


@pytest.fixture
def no_export(monkeypatch):
    """For tests that read only what training saw and the held-out scores."""

    class Skipped:
        def __init__(self, *_):
            self.signals, self.scorer = (), Skipped

    monkeypatch.setattr(fine_tune, "Graph", Skipped)


def flat(summary):
    return " ".join(summary.split())


def gap_to_pytorch(folder, loop, rows):
    form = json.loads(next(folder.glob("apricot-*.json")).read_text())["format"]
    reader = InputTokenizer(InputFormat(**form), next(folder.glob("tokenizer-*.json")).read_text())
    direct = expit(loop.network.logits(reader.tokens(list(map(Record.from_row, rows))), 1))
    assert direct.std() > 0
    # The scorer alone, since a calibrator would lower the confidence of overlong rows.
    scorer = pipeline_of(knowwhen.load(folder)).scorer
    return np.abs(scorer.predict(list(map(Record.from_row, rows))) - direct).max()


def test_the_default_backbone_learns_real_answers_and_scores_alike_in_onnx(
    train, new, loops, tmp_path
):
    calibrator = knowwhen.fit(train[:500], method="apricot", fine_tuning=FineTuning(steps=5))
    calibrator.save(tmp_path)
    assert "clusters of questions" in flat(calibrator.summary())
    assert 0 < loops[0].examples.targets.std() < labels(train[:500]).std()
    assert roc_auc_score(labels(new[:300]), confidences(calibrator, new[:300])) > 0.75
    long = [row | {"question": row["question"] * n} for n, row in enumerate(new[:30], start=1)]
    assert gap_to_pytorch(tmp_path, loops[0], [r for r in new[30:80] + long if r["answer"]]) < 0.001
    assert b"site-packages" not in next(tmp_path.glob("model-*.onnx")).read_bytes()


def test_the_papers_preset_runs_on_the_architecture_of_deberta_v3(fit, loops, tiny_bert, tmp_path):
    backbone = save_tiny_deberta_v3(tmp_path, (f"{r['question']} {r['answer']}" for r in ROWS))
    tuning = {"preset": "paper", "backbone": backbone, "learning_rate": 0.01}
    # The encoder is in Transformers' format here, as the paper's is.
    fit(method="apricot", tuning=tuning, encoder=tiny_bert).save(tmp_path / "saved")
    assert type(loops[0].network.model).__name__ == "DebertaV2ForSequenceClassification"
    long = [row | {"question": row["question"] * 9 * n} for n, row in enumerate(FRESH[:8], start=1)]
    assert gap_to_pytorch(tmp_path / "saved", loops[0], [*FRESH[8:20], *long]) < 0.001


def test_the_papers_preset_has_its_settings():
    clustered, binary = (
        plan_for(FineTuning(preset="paper"), DEFAULT_ENCODER, clusters=kind).recipe
        for kind in (True, False)
    )
    assert (clustered.backbone, clustered.cluster_encoder) == (
        "microsoft/deberta-v3-base",
        "sentence-transformers/all-mpnet-base-v2",
    )
    assert (binary.steps, binary.check_every, binary.batch_size) == (600, 50, 32)
    assert (binary.max_tokens, binary.class_weights, clustered.class_weights) == (512, True, False)


def test_it_abstains_like_any_other_and_never_answers_with_nothing(fit, tmp_path):
    fit(
        learnable_rows(900, seed=2), tuning={"learning_rate": 0.01, "steps": 40}, max_risk=0.3
    ).save(tmp_path)
    calibrator = knowwhen.load(tmp_path)
    measured = knowwhen.evaluate(calibrator.score_rows(FRESH))
    assert measured.risk.value <= 0.3
    assert measured.coverage.value > 0.3
    assert calibrator.score("Which poem?", "").decision == "abstain"
    (driver,) = calibrator.score("Which poem?", "surely red", explain=True).drivers
    assert driver.effect > 0


@pytest.mark.usefixtures("no_export")
def test_no_validation_label_or_question_reaches_a_target(fit, loops):
    def targets(validation):
        fit(ROWS[:100], "apricot", {"steps": 1}, validation=validation)
        return loops[-1].examples.targets

    expected = targets(FRESH[:40])
    assert len(expected) == 100
    assert ((expected > 0) & (expected < 1)).any()
    flipped = [row | {"correct": not row["correct"]} for row in FRESH[:40]]
    assert (targets(flipped) == expected).all()
    assert (targets(FRESH[40:200]) == expected).all()


@pytest.mark.usefixtures("no_export")
@pytest.mark.parametrize(
    ("method", "trials"), [("apricot", 0), ("apricot-binary", 3), ("stacked-apricot", 0)]
)
def test_no_label_reaches_the_held_out_score_of_its_row(tiny_bert, method, trials):
    tuning = FineTuning(backbone=tiny_bert, steps=10, tune=trials)
    encoder = tiny_bert if method == "apricot" else None
    (chosen,) = set_up_methods([method], MethodSettings(encoder=encoder, fine_tuning=tuning))
    data = read_dataset(ROWS[:150], (), None)
    folds = Folds.draw(data.groups, data.correct, data.from_validation, np.random.default_rng(0))
    rows = np.flatnonzero(folds.validating)
    judged = rows[~first_half(data.groups[rows])]
    held_out = chosen.fit(data, folds, 0).held_out
    flips = np.isin(np.arange(150), judged)
    again = chosen.fit(replace(data, correct=data.correct ^ flips), folds, 0).held_out
    assert (again[judged] == held_out[judged]).all()
    assert np.isnan(held_out[~folds.validating]).all()
    others = np.setdiff1d(rows, judged)
    assert np.isnan(again[others]).all() if trials else (again[others] != held_out[others]).any()


@pytest.mark.usefixtures("no_export")
def test_training_rows_that_repeat_validation_questions_are_left_out(fit, loops):
    with pytest.warns(knowwhen.KnowwhenWarning, match="Row 91: .* not trained on: 10"):
        calibrator = fit(ROWS[:100], validation=ROWS[90:130])
    assert len(loops[0].examples.tokens) == 90
    assert calibrator.held_out.calibrator.n == 40


@pytest.mark.usefixtures("no_export")
def test_without_clusters_it_falls_back_to_the_labels_and_says_so(fit, loops, monkeypatch):
    # Equally far from each other, the questions can form no cluster.
    monkeypatch.setattr(fine_tune, "embed_questions", lambda rows, *_: np.eye(len(rows)))
    with warned() as messages:
        calibrator = fit(ROWS[:50], "apricot", validation=FRESH[:20])
    assert "no clusters" in messages[0]
    assert "No clusters were found" in flat(calibrator.summary())
    assert (loops[0].examples.targets == labels(ROWS[:50])).all()


def test_as_a_member_it_adds_what_the_stack_cannot_see(fit, tmp_path):
    def told_by_the_reply(rows):
        return [row | {"answer": "it", "confidence_reply": row["answer"]} for row in rows]

    tuning = {"inputs": "confidence", "learning_rate": 0.01}
    fit(told_by_the_reply(ROWS), "stacked-apricot", tuning, encoder=None).save(tmp_path)
    scored = list(knowwhen.load(tmp_path).score_rows(told_by_the_reply(FRESH), explain=True))
    assert knowwhen.evaluate(scored).auroc.value > 0.8
    assert "fine-tuned" in scored[0]["confidence_drivers"][0]["evidence"]


def test_the_command_goes_on_after_a_kill_and_clears_up(tiny_bert, tmp_path):
    log, out = write_jsonl(tmp_path / "log.jsonl", ROWS), tmp_path / "out"
    line = (
        "fit",
        log,
        "-o",
        out,
        "--method=apricot-binary",
        f"--backbone={tiny_bert}",
        "--steps=60",
    )
    with subprocess.Popen(command(*line)) as process:
        while not list(tmp_path.glob("out.checkpoints/*.safetensors")):
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    assert not out.exists()
    done = run(*line)
    assert done.returncode == 0, done.stderr
    assert done.stderr.startswith("Going on from step")
    assert "It beats a constant" in done.stdout
    assert {path.name for path in tmp_path.iterdir()} == {"log.jsonl", "out"}


@pytest.mark.usefixtures("no_export")
def test_memory_running_out_is_explained(fit, monkeypatch):
    monkeypatch.setattr(TrainingLoop, "_find_gradient", lambda _: torch.empty(2**58))
    with pytest.raises(knowwhen.InputError, match=r"ran out of memory on cpu.*`max_tokens`"):
        fit(tuning={"device": "cpu"})


def test_an_export_that_scores_differently_is_refused(fit, monkeypatch):
    real = fine_tune.ApricotScorer.logits
    monkeypatch.setattr(fine_tune.ApricotScorer, "logits", lambda *given: real(*given) + 0.01)
    with pytest.raises(knowwhen.InputError, match="scores would change by up to"):
        fit(ROWS[:60])


def test_a_folder_that_is_no_whole_encoder_is_explained(fit, tiny_bert, tmp_path):
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).write_bytes((tiny_bert / name).read_bytes())
    with pytest.raises(knowwhen.InputError, match="has no tokenizer"):
        fit(tuning={"backbone": tmp_path})
    (tmp_path / "tokenizer.json").write_bytes((tiny_bert / "tokenizer.json").read_bytes())
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 3}))
    with pytest.raises(knowwhen.InputError, match=r"lacks weights such as encoder\.layer\.2"):
        fit(tuning={"backbone": tmp_path})


@pytest.mark.parametrize(
    ("tuning", "settings", "message"),
    [
        ({"backbone": "./no/such/folder"}, {}, "could not be loaded.*`backbone`"),
        ({"backbone": "google/flan-t5-small"}, {}, "has a decoder too"),
        ({"preset": "huge"}, {}, "no preset named 'huge'.*laptop, paper"),
        ({"inputs": "question,correct"}, {}, "no input named 'correct'"),
        ({"inputs": []}, {}, "no input named ''"),
        ({"inputs": "question,reasoning"}, {}, "inputs include reasoning, which too few"),
        ({"steps": 0}, {}, "`steps` is 0"),
        ({"steps": 1.5}, {}, "whole number"),
        ({"learning_rate": float("nan")}, {}, "`learning_rate` is nan"),
        ({"tune": 3, "learning_rate": 1e-4}, {}, "either it or them"),
        ({"device": "tpu"}, {}, "`device='tpu'` is not available"),
        ({"device": "meta"}, {}, "`device='meta'` is not available"),
        ({"class_weights": True}, {"method": "apricot"}, "`class_weights` has no effect"),
        ({}, {"method": "apricot", "encoder": None}, "clusters with an encoder"),
        ({}, {"method": "stacked"}, "`backbone` has no effect on stacked"),
        ({}, {"features": ["team"]}, "`features` has no effect"),
        ({}, {"validation": ROWS}, "leaves too few to train on"),
        ({}, {"validation": FRESH[:3]}, "too few to validate on"),
    ],
)
def test_what_cannot_be_fine_tuned_is_explained(fit, tuning, settings, message):
    with pytest.raises(knowwhen.InputError, match=message):
        fit(tuning=tuning, **settings)
