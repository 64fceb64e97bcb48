import numpy as np
import pytest
from helpers import analysed, noise_rows

import knowwhen
from knowwhen.models.onnx import DEFAULT_ENCODER
from knowwhen.models.onnx.small_model import EncoderUnavailableError
from knowwhen.report.analysis import topics


def weak_on_currencies(answers):
    return [
        row | {"correct": "currency" not in row["question"] and number % 4 > 0}
        for number, row in enumerate(answers[:800])
    ]


def weakest_topic(system):
    return min(system.buckets["topic"], key=lambda topic: topic.metrics["accuracy"].high)


@pytest.mark.parametrize("encoder", [DEFAULT_ENCODER, None])
def test_a_subject_that_the_model_always_gets_wrong_is_found_and_named(answers, encoder):
    report = analysed(weak_on_currencies(answers), encoder=encoder)
    (system,), (dataset,) = report.systems, report.datasets
    weakest = weakest_topic(system)
    assert (weakest.standing, "currency" in weakest.label) == ("weak", True)
    assert sum(topic.n for topic in system.buckets["topic"]) == 800
    assert len({(topic.row, topic.column) for topic in dataset.topics}) == 24
    for topic in dataset.topics:
        assert system.buckets["topic"][topic.bucket].label.startswith(", ".join(topic.words))
    assert system.clusters.within.cosine > system.clusters.random.cosine + 0.3
    assert system.clusters.within.rouge_l > system.clusters.random.rouge_l + 0.2


def test_labels_drawn_by_chance_mark_no_bucket(answers):
    rng = np.random.default_rng(0)
    rows = [row | {"correct": bool(rng.random() < 0.5)} for row in answers[:800]]
    buckets = analysed(rows).systems[0].buckets.values()
    assert {bucket.standing for of_a_feature in buckets for bucket in of_a_feature} == {"usual"}


def test_sizes_targets_and_noise_worked_out_by_hand():
    rows = [{"question": f"alone{n}", "correct": True} for n in range(8)]
    rows += [{"question": "red red", "correct": n == 0} for n in range(3)]
    rows += [{"question": "blue blue", "correct": n > 0} for n in range(5)]
    report = analysed(rows)
    clusters = report.systems[0].clusters
    assert (clusters.count, clusters.noise_share, report.datasets[0].topics) == (2, 0.5, [])
    assert clusters.sizes == {"3": 1, "4": 0, "5": 1}
    assert clusters.targets == [0, 0, 0, 3, 0, 0, 0, 0, 5, 0]
    assert (clusters.within.rouge_l, clusters.random.rouge_l) == (1, 0)


def test_topics_are_found_in_a_sample_and_then_take_in_every_row(monkeypatch, answers):
    monkeypatch.setattr(topics, "MOST_ROWS_FOR_A_TABLE", 400)
    rows = weak_on_currencies(answers)
    (system,) = analysed(rows).systems
    assert (system.clusters.rows, sum(topic.n for topic in system.buckets["topic"])) == (400, 800)
    weakest = weakest_topic(system)
    assert weakest.metrics["accuracy"].value == 0
    assert weakest.n == sum("currency" in row["question"] for row in rows)


def test_rows_without_questions_have_no_clusters():
    assert analysed([{"correct": True}] * 100).systems[0].clusters is None


def test_questions_with_no_words_are_still_divided():
    rows = [{"question": "?" * (n + 1), "correct": n % 2} for n in range(60)]
    assert sum(topic.n for topic in analysed(rows).systems[0].buckets["topic"]) == 60


def test_only_the_default_encoder_may_be_out_of_reach(monkeypatch):
    def unreachable(name):
        raise EncoderUnavailableError(name)

    monkeypatch.setattr(topics, "Encoder", unreachable)
    with pytest.warns(knowwhen.KnowwhenWarning, match="by shared words alone"):
        assert knowwhen.analyse(noise_rows(60, seed=0)).systems[0].clusters.encoder is None
    with pytest.raises(knowwhen.InputError, match="mine"):
        analysed(noise_rows(60, seed=0), encoder="mine")
