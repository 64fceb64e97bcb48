"""Ordinary logs on which a naive guarantee is false. Each is mended, or the guarantee says so."""

import numpy as np
import pytest
from helpers import invoke, noise_rows, read_jsonl, warned, without, write_jsonl
from scipy.special import expit
from scipy.stats import binom
from simulated_logs import fit, topical_rows

import knowwhen
from knowwhen.fitting.leaks import find_leak
from knowwhen.fitting.reading import read_dataset


def plain_rows(size, seed):
    """The likelihood is the true chance that the answer is right."""
    return without(topical_rows(size, seed, {"any": 0.0}), "topic")


def said(calibrator):
    return " ".join(calibrator.summary().split())


def scored(calibrator, rows):
    with warned():
        return list(calibrator.score_rows(rows))


def risk_of(rows):
    answered = [row for row in rows if row["decision"] == "answer" and row["guaranteed"]]
    return np.mean([not row["correct"] for row in answered]) if answered else 0


def test_rows_without_a_signal_get_a_threshold_of_their_own_or_are_abstained_on():
    """Without the likelihood, every row gets the base rate: 65% right."""
    log, bare = plain_rows(1500, 0), without(plain_rows(400, 1), "answer_probability")
    strict, lenient = fit(log, max_risk=0.25), fit(log, max_risk=0.45)
    assert strict.guarantee.threshold < np.mean([row["correct"] for row in log])
    assert {
        (row["decision"], row["guaranteed"], row["not_guaranteed_because"])
        for row in scored(strict, bare)
    } == {("abstain", False, "no threshold is certified for rows without likelihood")}
    assert {(row["decision"], row["guaranteed"]) for row in scored(lenient, bare)} == {
        ("answer", True)
    }
    assert "100% without likelihood" in said(lenient)


def test_rows_that_lack_a_signal_by_nature_must_pass_by_themselves():
    """Pooled with the rows whose signal is only hidden, they would pass."""
    good = [row | {"correct": True} for row in plain_rows(1000, 0)]
    good[::50] = [row | {"correct": False} for row in good[::50]]
    for size in (100, 400):
        rows = good + without(plain_rows(size, 1), "answer_probability")
        np.random.default_rng(0).shuffle(rows)
        guarantee = fit(rows, max_risk=0.2).guarantee
        assert guarantee.threshold is not None
        assert guarantee.for_pattern({"likelihood"}).threshold is None


def test_the_threshold_for_a_missing_signal_fails_no_more_often_than_delta():
    """Without the signal, the true risk is just above the limit."""
    runs, passed = 40, 0
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        correct = rng.random(450) > 0.305
        rows = [
            {
                "question": f"Item {n}?",
                "answer": "A",
                "answer_probability": chance,
                "correct": right,
            }
            for n, (right, chance) in enumerate(
                zip(correct.tolist(), expit(rng.normal(4 * correct - 2)), strict=True)
            )
        ]
        guarantee = fit(rows, max_risk=0.3).guarantee
        assert guarantee.threshold is not None
        passed += guarantee.for_pattern({"likelihood"}).threshold is not None
    assert passed <= binom.ppf(0.99, runs, 0.1)


def test_missing_signals_are_warned_of_from_the_first_row_without_a_threshold_too():
    with pytest.warns(knowwhen.KnowwhenWarning, match="missing here: likelihood"):
        fit(plain_rows(100, 0)).score("What is item 7777?", "Paris")


def test_a_judges_labels_are_named_wherever_the_guarantee_is(tmp_path):
    judged = {"grader": "judge", "judge_settings": {"model": "big-one"}}
    calibrator = fit([row | judged for row in plain_rows(600, 0)], max_risk=0.2)
    assert "at most 20% are wrong as the judge sees it." in said(calibrator)
    calibrator.save(tmp_path / "fitted")
    new = write_jsonl(tmp_path / "new.jsonl", plain_rows(20, 1))
    done = invoke("score", tmp_path / "fitted", new, "-o", tmp_path / "scored.jsonl")
    assert "The judge big-one made the labels" in " ".join(done.stdout.split())
    assert "judge" not in said(fit(plain_rows(600, 0), max_risk=0.2))


def test_audits_that_nobody_labelled_count_as_wrong():
    rng, audited = np.random.default_rng(0), {"audit": True, "calibrator": "abc"}
    log = [row | audited for row in plain_rows(1500, 0)]
    partly = [
        row if rng.random() < (0.9 if row["correct"] else 0.1) else row | {"correct": None}
        for row in log
    ]
    with warned():
        calibrator = fit(partly, max_risk=0.25)
        naive = fit([row for row in partly if row["correct"] is not None], max_risk=0.25)
    new = plain_rows(2000, 1)
    assert 0 < risk_of(scored(calibrator, new)) < 0.25 < risk_of(scored(naive, new))
    assert calibrator.guarantee.reserved == 500
    assert f"{calibrator.guarantee.unlabelled} reserved rows drawn for audit" in said(calibrator)
    assert f"on {sum(row['correct'] is not None for row in partly):,} answers" in said(calibrator)


LEAKS = {
    "a rating": lambda right, rng: int(rng.choice([4, 5] if right else [1, 2])),
    "a note on wrong answers only": lambda right, rng: None if right else f"note {rng.random()}",
    "a status": lambda right, rng: "closed" if right else "reopened",
    "a number, large either way": lambda right, rng: rng.normal(
        0 if right else rng.choice([-9, 9])
    ),
}


@pytest.mark.parametrize("kind", LEAKS)
def test_a_column_that_gives_the_label_away_is_found(kind):
    rng = np.random.default_rng(0)
    rows = [row | {"extra": LEAKS[kind](row["correct"], rng)} for row in plain_rows(300, 0)]
    assert "'extra'" in find_leak(read_dataset(rows, (), None), np.arange(300) % 5, ["extra"])


def test_useful_columns_and_ids_raise_no_alarm():
    for seed in range(30):
        rows = [
            row | {"useful": row["answer_probability"], "ticket": f"T-{number}", "number": number}
            for number, row in enumerate(plain_rows(100, seed))
        ]
        dataset = read_dataset(rows, (), None)
        assert find_leak(dataset, np.arange(100) % 5, ["useful", "ticket", "number"]) is None


def test_a_leak_stops_the_guarantee_unless_the_user_insists():
    rows = [row | {"rating": 5 * row["correct"]} for row in plain_rows(150, 0)]
    options = {"method": "stacked", "encoder": None, "features": ["rating"], "max_risk": 0.2}
    with pytest.warns(knowwhen.KnowwhenWarning, match="insist with `trust_features`"):
        stopped = fit(rows, **options)
    assert "No guarantee is given, because the column 'rating'" in said(stopped)
    verdict = stopped.score("What is item 7777?", "Paris", answer_probability=0.99, rating=5)
    assert (verdict.decision, verdict.guaranteed) == ("abstain", False)
    assert fit(rows, **options, trust_features=True).guarantee.is_certified


def worsened(rows, seed):
    rng = np.random.default_rng(seed)
    return [row | {"correct": False} if rng.random() < 0.25 else row for row in rows]


@pytest.mark.parametrize("order", ["by time", "by Unix time", "oldest first", "newest first"])
def test_a_model_that_got_worse_is_certified_on_its_recent_rows(order):
    rows = plain_rows(2400, 0) + worsened(plain_rows(800, 1), 0)
    if order.startswith("by"):
        times = np.datetime64("2026-01-01T00:00") + np.arange(len(rows)) * np.timedelta64(1, "h")
        cells = times.astype(str) if order == "by time" else times.astype("M8[s]").astype(int)
        rows = [row | {"Created At": cell} for row, cell in zip(rows, cells.tolist(), strict=True)]
        np.random.default_rng(0).shuffle(rows)
    calibrator = fit(rows[::-1] if order == "newest first" else rows, max_risk=0.42)
    assert "rows are worse than the rest" in said(calibrator)
    assert ("newest" in said(calibrator)) == order.startswith("by")
    assert 200 < calibrator.guarantee.reserved < 350
    assert 0 < risk_of(scored(calibrator, worsened(plain_rows(2000, 2), 1))) < 0.42


def test_harder_rows_at_the_start_cost_nothing_if_the_promise_holds_on_them():
    easier = [row for row in plain_rows(1500, 1) if row["answer_probability"] > 0.4]
    rows = plain_rows(400, 0) + easier
    guarantee = fit(rows, max_risk=0.2).guarantee
    assert (guarantee.is_certified, guarantee.recent_only) == (True, None)
    assert "are worse than the rest" in fit(rows[::-1], max_risk=0.2).guarantee.recent_only


def test_a_model_that_got_better_keeps_all_its_rows():
    rows = worsened(plain_rows(600, 1), 0) + plain_rows(900, 0)
    timed = [row | {"time": 1_800_000_000 + number} for number, row in enumerate(rows)]
    assert fit(timed, max_risk=0.4).guarantee.reserved == 500


def test_a_risk_within_reach_is_advised_and_certifies():
    rows = worsened(plain_rows(600, 0), 0)
    calibrator = fit(rows, max_risk=0.05)
    advice = calibrator.guarantee.advice
    assert f"could have certified a risk of {advice.max_risk:.0%}" in said(calibrator)
    assert fit(rows, max_risk=advice.max_risk).guarantee.coverage == advice.coverage > 0
    assert not fit(rows, max_risk=advice.max_risk - 0.05).guarantee.is_certified


def test_a_refit_without_a_threshold_keeps_the_earlier_calibrator(tmp_path):
    log, folder = write_jsonl(tmp_path / "log.jsonl", plain_rows(300, 0)), tmp_path / "live"
    arguments = ["fit", log, "-o", folder, "--method", "platt", "--max-risk"]
    assert invoke(*arguments, 0.3, "--only-if-certified").exit_code == 0
    refused = invoke(*arguments, 0.001, "--only-if-certified")
    assert (refused.exit_code, knowwhen.load(folder).guarantee.max_risk) == (1, 0.3)
    assert "Nothing was saved" in refused.stdout
    with pytest.warns(knowwhen.KnowwhenWarning, match="is kept in .*previous"):
        invoke(*arguments, 0.001)
    assert invoke(*arguments, 0.002).exit_code == 0
    assert not knowwhen.load(folder).guarantee.is_certified
    assert knowwhen.load(folder / "previous").guarantee.max_risk == 0.3


def test_score_says_how_many_rows_the_guarantee_does_not_cover(tmp_path):
    log = plain_rows(600, 0)
    fit(log, max_risk=0.2).save(tmp_path / "fitted")
    rows = write_jsonl(tmp_path / "rows.jsonl", log + plain_rows(50, 1))
    done = invoke("score", tmp_path / "fitted", rows, "-o", tmp_path / "scored.jsonl")
    written = read_jsonl(tmp_path / "scored.jsonl")
    seen = [row for row in written if row.get("seen_in_training")]
    assert len(seen) == 400
    assert all(row["guaranteed"] for row in written[600:])
    assert not any(row["guaranteed"] for row in seen)
    assert "does not cover 400 rows, because the calibrator was" in " ".join(done.stdout.split())


def test_near_repeats_count_once_and_a_training_question_is_known_in_a_new_wrapper():
    rng, originals = np.random.default_rng(0), noise_rows(60, 0, accuracy=0.6)

    def with_ticket(row):
        return row | {"question": f"Ticket {rng.integers(10**5, 10**6)}: {row['question']}"}

    with warned():
        repeated = [with_ticket(row) for row in originals for _ in range(6)]
        calibrator = knowwhen.fit(repeated, encoder=None, max_risk=0.1)
    assert calibrator.guarantee.threshold is None
    assert calibrator.held_out.calibrator.auroc.value < 0.75
    asked_again = calibrator.score_rows(map(with_ticket, originals))
    assert sum("seen_in_training" in row for row in asked_again) == 40  # A third is reserved.
    new = calibrator.score_rows(map(with_ticket, noise_rows(60, 1)))
    assert not any("seen_in_training" in row for row in new)
