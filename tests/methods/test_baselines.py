import numpy as np
import pytest
from helpers import confidences, labels, noise_rows
from scipy.special import expit
from sklearn.isotonic import IsotonicRegression

import knowwhen


def rows_with_likelihood(size, seed):
    """Right with probability sigmoid(8·likelihood - 5)."""
    rng = np.random.default_rng(seed)
    return [
        row | {"answer_probability": value, "correct": bool(rng.random() < expit(8 * value - 5))}
        for row, value in zip(noise_rows(size, seed), rng.random(size).tolist(), strict=True)
    ]


ROWS = rows_with_likelihood(1500, seed=0)
GRID = np.linspace(0, 1, 11)
ON_THE_GRID = [{"question": "q", "answer": "a", "answer_probability": value} for value in GRID]


def reloaded(rows, method, folder):
    knowwhen.fit(rows, method=method).save(folder)
    return knowwhen.load(folder)


def test_the_constant_is_the_training_accuracy(tmp_path):
    calibrator = reloaded(ROWS[:100], "constant", tmp_path)
    assert confidences(calibrator, ON_THE_GRID) == pytest.approx(labels(ROWS[:100]).mean())
    assert "It reads: nothing" in " ".join(calibrator.summary().split())
    assert calibrator.score("q", "a", explain=True).drivers == ()


def test_the_likelihood_is_the_geometric_mean_and_its_absence_the_base_rate(tmp_path):
    calibrator = reloaded(ROWS[:100], "likelihood", tmp_path)
    assert calibrator.score("q", "a", token_logprobs=np.log([0.9, 0.4])).confidence == 0.6
    with pytest.warns(knowwhen.KnowwhenWarning, match="missing here: likelihood"):
        assert calibrator.score("q", "a").confidence == pytest.approx(labels(ROWS[:100]).mean())
    (driver,) = calibrator.score("q", "a", answer_probability=1, explain=True).drivers
    assert (driver.evidence, driver.effect > 5) == ("the likelihood", True)


def test_platt_recovers_the_true_curve(tmp_path):
    found = confidences(reloaded(ROWS, "platt", tmp_path), ON_THE_GRID)
    assert found == pytest.approx(expit(8 * GRID - 5), abs=0.05)


def test_platt_converges_on_likelihoods_that_crowd_below_one():
    crowded = [
        row | {"answer_probability": 1 - 1e-5 * (1 - row["answer_probability"])} for row in ROWS
    ]
    briers = [
        knowwhen.fit(r, method="platt").held_out.calibrator.brier.value for r in (ROWS, crowded)
    ]
    assert briers[0] == pytest.approx(briers[1], abs=1e-4)


def test_isotonic_equals_scikit_learns(tmp_path):
    oracle = IsotonicRegression(out_of_bounds="clip")
    oracle.fit([row["answer_probability"] for row in ROWS], labels(ROWS))
    found = confidences(reloaded(ROWS, "isotonic", tmp_path), ON_THE_GRID)
    assert found == pytest.approx(oracle.predict(GRID), abs=1e-6)


def test_isotonic_is_judged_on_rows_that_it_was_not_fitted_on():
    rows = [row | {"answer_probability": n / 60} for n, row in enumerate(noise_rows(60, seed=3))]
    calibrator = knowwhen.fit(rows, method="isotonic")
    in_sample = np.mean((confidences(calibrator, rows) - labels(rows)) ** 2)
    assert calibrator.held_out.calibrator.brier.value > in_sample + 0.005


def test_verbalized_reads_replies_and_gives_its_success_rate(tmp_path):
    replies = ["80%", "Very High", "no idea what you mean", "", None]
    rows = [row | {"confidence_reply": replies[n % 5]} for n, row in enumerate(ROWS[:100])]
    calibrator = reloaded(rows, "verbalized", tmp_path)
    assert confidences(calibrator, rows[:3]) == pytest.approx([0.8, 1, labels(rows).mean()])
    assert "Success rate: 50.0%" in " ".join(calibrator.summary().split())


@pytest.mark.parametrize("method", ["verbalized", "stacked"])
def test_a_reply_is_a_stated_confidence_to_every_method_and_to_the_guarantee(method):
    rows = [row | {"confidence_reply": f"{5 + 90 * row['correct']}%"} for row in noise_rows(300, 0)]
    calibrator = knowwhen.fit(rows, method=method, encoder=None, max_risk=0.2)
    assert calibrator.score("q", "a", confidence_reply="95%").confidence > 0.9
    with pytest.warns(knowwhen.KnowwhenWarning, match="missing here: stated_confidence"):
        calibrator.score("q", "a")


def test_agreement_is_the_share_of_samples_that_agree(tmp_path):
    calibrator = reloaded([row | {"samples": ["x"]} for row in ROWS[:50]], "agreement", tmp_path)
    samples = ["Paris", "It is Paris.", "paris", "Lyon"]
    assert calibrator.score("Which city?", "Paris", samples=samples).confidence == 0.75


def test_a_signal_that_ranks_but_overstates_is_not_called_useless():
    sure = [
        row | {"answer_probability": 0.9 + row["answer_probability"] / 10} for row in ROWS[:300]
    ]
    assert "as an order" in " ".join(knowwhen.fit(sure, method="likelihood").summary().split())


@pytest.mark.parametrize(
    ("method", "needed"),
    [("platt", "token_logprobs"), ("verbalized", "stated_confidence"), ("agreement", "samples")],
)
def test_a_baseline_without_its_signal_says_what_to_collect(method, needed):
    with pytest.raises(knowwhen.InputError, match=f"needs rows with '{needed}'.*has none"):
        knowwhen.fit(noise_rows(40, seed=0), method=method)
