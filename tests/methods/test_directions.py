import numpy as np
import pytest
from helpers import labels, noise_rows, without
from simulated_logs import sampled_rows
from sklearn.metrics import roc_auc_score

from knowwhen.evidence.extraction import Extractor
from knowwhen.evidence.source import SourceSettings
from knowwhen.methods.dataset import Dataset
from knowwhen.methods.directions import FURTHER_DIRECTIONS, DirectionsScorer, KnownDirections
from knowwhen.methods.stacked.settings import ModelNames
from knowwhen.records.record import Record
from knowwhen.stats.risk_control import LOWEST_THRESHOLD

LOG, NEW = sampled_rows(200, 0), sampled_rows(200, 1)


def records(rows):
    return [Record.from_row(row) for row in rows]


def dataset(rows):
    return Dataset.of("log", records(rows), np.arange(len(rows)))


def fit(rows, **settings):
    return KnownDirections(name="directions", **settings).fit(dataset(rows), None, 0)


@pytest.fixture(scope="module")
def fitted():
    return fit(without(LOG, "correct"))


def test_it_ranks_a_real_models_answers_as_well_as_their_likelihood_does(train, new):
    scores = fit(without(train[:400], "correct", "references")).scorer.predict(records(new))
    likelihoods = [record.likelihood or 0 for record in records(new)]
    assert roc_auc_score(labels(new), scores) > roc_auc_score(labels(new), likelihoods) - 0.02


def test_labels_and_references_change_nothing(fitted):
    misleading = [row | {"correct": not row["correct"], "references": ["Lyon"]} for row in LOG]
    assert fit(misleading).scorer.to_files() == fitted.scorer.to_files()


def test_scores_are_spread_evenly_over_the_log_and_survive_saving(fitted):
    loaded = DirectionsScorer.from_files(fitted.scorer.to_files(), None)
    evenly = np.linspace(LOWEST_THRESHOLD, 1, len(LOG))
    assert np.sort(fitted.held_out) == pytest.approx(evenly, abs=0.01)
    assert loaded.predict(records(LOG)) == pytest.approx(fitted.held_out)
    assert loaded.predict(records(LOG[:1])) == pytest.approx(fitted.held_out[:1])
    assert loaded.evidence == ("samples", "likelihood")


def test_a_row_that_lacks_a_signal_is_ranked_by_the_others(fitted):
    whole, partial, bare = (
        fitted.scorer.predict(records(without(NEW, *fields)))
        for fields in ([], ["samples"], ["samples", "answer_probability"])
    )
    assert roc_auc_score(labels(NEW), whole) > 0.95 > roc_auc_score(labels(NEW), partial) > 0.65
    assert 0.3 < bare.min() <= bare.max() < 0.7


def test_answers_beyond_the_logs_range_keep_their_order():
    log = [row | {"answer_probability": 0.4 + 0.001 * n} for n, row in enumerate(LOG)]
    beyond = [LOG[0] | {"answer_probability": p} for p in (0.3, 0.35, 0.65, 0.7)]
    scores = fit(without(log, "samples")).scorer.predict(records(beyond))
    assert (np.diff([LOWEST_THRESHOLD, *scores.round(6), 1]) > 0).all()


@pytest.mark.parametrize(
    ("answer", "reason"), [("", "an empty answer"), ("I don't know.", "a refusal")]
)
def test_a_non_answer_comes_last_however_sure_the_model_is(fitted, answer, reason):
    row = LOG[0] | {"answer": answer, "samples": [answer] * 5, "answer_probability": 0.99}
    (score,), (drivers,) = fitted.scorer.explain(records([row]))
    assert 0 < score < LOWEST_THRESHOLD < fitted.held_out.min()
    assert any(driver.evidence == reason and driver.effect < -2 for driver in drivers)


def test_an_explanation_names_the_samples_that_disagree(fitted):
    rows = records([LOG[0] | {"samples": ["Lyon"] * 5, "answer_probability": 0.6}])
    scores, (drivers,) = fitted.scorer.explain(rows)
    assert scores == fitted.scorer.predict(rows)
    assert (drivers[0].evidence, drivers[0].effect < 0) == ("agreement with samples", True)


@pytest.mark.parametrize(
    ("fields", "evidence"),
    [
        (lambda n: {}, ()),
        (lambda n: {"stated_confidence": 1.0}, ()),
        (lambda n: {"stated_confidence": n / 100}, ("stated confidence",)),
        (lambda n: {"stated_confidence": n / 100} if n < 12 else {}, ()),
        (lambda n: {"signals": {"p_true": n / 100}}, ("P(True)",)),
        (lambda n: {"reasoning": "So it goes. " * (n % 7 + 1)}, ("reasoning",)),
    ],
)
def test_only_a_common_signal_that_varies_counts_as_evidence(fields, evidence):
    rows = [row | fields(n) for n, row in enumerate(noise_rows(60, 0))]
    assert fit(rows).scorer.evidence == evidence


def test_passages_rank_an_answer_that_they_support_above_one_that_they_do_not():
    rows = [
        row | {"context": [f"It is {row['answer'] if row['correct'] else 'unknown'}."]}
        for row in noise_rows(60, 0)
    ]
    fitted = fit(rows)
    assert fitted.scorer.evidence == ("passages",)
    assert roc_auc_score(labels(rows), fitted.held_out) == 1


def test_it_asks_for_no_signal_or_model_that_it_cannot_use():
    rows = [row | {"model": "ab"[n % 2], "signals": {"mine": n}} for n, row in enumerate(LOG)]
    fitted = fit(rows, model_names=ModelNames(encoder="no/such-model"))
    assert (fitted.scorer.signals, fitted.encoder) == (("likelihood", "samples"), None)


def test_a_log_of_one_repeated_row_scores_in_the_middle():
    assert fit(LOG[:1] * 20).held_out == pytest.approx(0.525)


def test_every_further_direction_names_a_cue():
    row = LOG[0] | {"token_logprobs": [-0.1], "question": "2 and 3?", "reasoning": "2 + 3 = 5"}
    _, evidence = Extractor.fit(records([row] * 10), SourceSettings())
    assert set(FURTHER_DIRECTIONS) <= set(evidence.names)
