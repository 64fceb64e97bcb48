import numpy as np
import pytest
from helpers import noise_rows

import knowwhen
from knowwhen.analysis import clusters
from knowwhen.analysis.clusters import Embedder, analyse_clusters
from knowwhen.analysis.scored import read_scored
from knowwhen.calibrators import DEFAULT_ENCODER
from knowwhen.calibrators.encoder_files import EncoderUnavailableError


def analysed(rows, encoder=None):
    return analyse_clusters(
        read_scored([row | {"confidence": 0.5} for row in rows]), Embedder(encoder)
    )


@pytest.mark.parametrize("encoder", [DEFAULT_ENCODER, None])
def test_a_subject_that_the_model_always_gets_wrong_is_found_and_named(answers, encoder):
    rows = [
        row | {"correct": "currency" not in row["question"] and number % 4 > 0}
        for number, row in enumerate(answers[:800])
    ]
    analysis = analysed(rows, encoder)
    weakest = analysis.topics[0]
    assert (weakest.standing, "currency" in weakest.words) == ("weak", True)
    assert all("currency" in row.question and not row.correct for row in weakest.examples[:4])
    assert sum(topic.rows for topic in analysis.topics) == 800
    assert (
        len({(topic.row, topic.column) for topic in analysis.topics}) == len(analysis.topics) == 24
    )
    assert analysis.within.cosine > analysis.random.cosine + 0.3
    assert analysis.within.rouge_l > analysis.random.rouge_l + 0.2


def test_labels_drawn_by_chance_mark_no_topic(answers):
    rng = np.random.default_rng(0)
    analysis = analysed([row | {"correct": bool(rng.random() < 0.5)} for row in answers[:800]])
    assert {topic.standing for topic in analysis.topics} == {"usual"}


def test_sizes_targets_and_noise_worked_out_by_hand():
    rows = [{"question": f"alone{n}", "correct": True} for n in range(8)]
    rows += [{"question": "red red", "correct": n == 0} for n in range(3)]
    rows += [{"question": "blue blue", "correct": n > 0} for n in range(5)]
    analysis = analysed(rows)
    assert (analysis.count, analysis.noise_share, analysis.topics) == (2, 0.5, [])
    assert analysis.sizes == {"3": 1, "4": 0, "5": 1}
    assert analysis.targets == [0, 0, 0, 3, 0, 0, 0, 0, 5, 0]
    assert (analysis.within.rouge_l, analysis.random.rouge_l) == (1, 0)


def test_a_large_file_is_sampled_and_one_without_questions_has_no_analysis(monkeypatch):
    monkeypatch.setattr(clusters, "MOST_ROWS_FOR_A_TABLE", 60)
    assert analysed(noise_rows(100, seed=0)).rows == 60
    assert analysed([{"correct": True}] * 100) is None


def test_questions_with_no_words_are_still_divided():
    rows = [{"question": "?" * (n + 1), "correct": n % 2} for n in range(60)]
    assert sum(topic.rows for topic in analysed(rows).topics) == 60


def test_only_the_default_encoder_may_be_out_of_reach(monkeypatch):
    def unreachable(name):
        raise EncoderUnavailableError(name)

    monkeypatch.setattr(clusters, "Encoder", unreachable)
    with pytest.warns(knowwhen.KnowwhenWarning, match="by shared words alone"):
        assert analysed(noise_rows(60, seed=0), DEFAULT_ENCODER).encoder is None
    with pytest.raises(knowwhen.InputError, match="mine"):
        analysed(noise_rows(60, seed=0), "mine")
