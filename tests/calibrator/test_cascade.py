import numpy as np
import pytest
from helpers import confidences, invoke, labels, read_jsonl, warned, without, write_jsonl
from scipy.special import logit
from simulated_logs import cascade, fit, sampled_rows

import knowwhen
from knowwhen import InputError
from knowwhen.fitting import split
from knowwhen.stats.metrics import brier, ece

NEW = sampled_rows(600, 1)


@pytest.fixture(scope="module")
def scored():
    return list(cascade().score_rows(NEW))


def ask(row, **fields):
    chance = row["answer_probability"]
    return cascade().score(row["question"], row["answer"], answer_probability=chance, **fields)


def test_on_new_rows_it_keeps_its_budget_and_its_promise(scored):
    used = [row["samples_used"] for row in scored]
    assert np.mean(used) == pytest.approx(2, abs=0.25)
    assert (min(used), max(used)) == (0, 5)
    assert not any(row["in_doubt"] for row in scored)
    answered = [row for row in scored if row["decision"] == "answer"]
    assert 1 - labels(answered).mean() < 0.15
    assert len(answered) > 0.5 * len(NEW)
    assert ece(np.array([row["confidence"] for row in scored]), labels(NEW)) < 0.06


def test_it_beats_as_many_samples_for_every_row():
    train = sampled_rows(300, 0)
    thrifty = fit(train, cascade=2)
    cut = [row | {"samples": row["samples"][:2]} for row in train]
    even = fit(cut, cascade=2)
    errors = [brier(confidences(fitted, NEW), labels(NEW)) for fitted in (thrifty, even)]
    assert errors[0] < 0.9 * errors[1]


def test_drawing_live_gives_what_the_replay_gives_and_draws_no_more(scored):
    for row in scored[:40]:
        left = row["samples"][1:]
        verdict = ask(row, samples=row["samples"][:1], draw=lambda left=left: left.pop(0))
        assert (verdict.confidence, verdict.decision) == (row["confidence"], row["decision"])
        assert 5 - len(left) == max(verdict.samples_used, 1) == max(row["samples_used"], 1)


def test_an_empty_sample_counts_as_a_draw_both_ways(scored):
    row = max(scored, key=lambda row: row["samples_used"])
    samples = ["", *row["samples"][:4]]
    assert ask(row, samples=samples) == ask(row, draw=iter(samples).__next__)
    assert ask(row, draw=lambda: "").samples_used == 5


def test_a_row_that_runs_out_in_doubt_is_withheld_however_high_it_stands():
    with warned() as said:
        rows = list(cascade().score_rows(without(NEW[:200], "samples")))
    doubtful = [row for row in rows if row["in_doubt"]]
    assert max(row["confidence"] for row in doubtful) > cascade().guarantee.threshold
    assert {row["decision"] for row in doubtful} == {"abstain"}
    (message,) = said
    assert f"ran out of samples in {len(doubtful)} of 200 rows" in message
    with warned():
        assert ask(doubtful[0], draw=lambda: None).in_doubt


def test_the_reserved_rows_certify_the_cascade_as_it_runs_and_shape_none_of_it(monkeypatch):
    rows, reserved = sampled_rows(300, 0), np.arange(300) % 3 == 0
    monkeypatch.setattr(split, "_reserve", lambda *_: reserved)

    def fitted(change):
        changed = [
            row | change(row) if is_reserved else row
            for row, is_reserved in zip(rows, reserved, strict=True)
        ]
        return fit(changed, cascade=2, max_risk=0.25)

    plain = fitted(lambda row: {})
    answered = [row for row in plain.score_rows(rows[::3]) if row["decision"] == "answer"]
    counts = len(answered), int((~labels(answered)).sum())
    assert (plain.guarantee.answered, plain.guarantee.errors) == counts
    spoiled = fitted(lambda row: {"correct": not row["correct"], "samples": ["Rome"] * 5})
    assert spoiled._pipeline.refiner == plain._pipeline.refiner
    assert spoiled.guarantee.threshold is None


def test_explanations_tell_what_the_samples_did(scored):
    row = next(row for row in scored if row["samples_used"] > 1)
    verdict = ask(row, samples=row["samples"], explain=True)
    effects = {driver.evidence: driver.effect for driver in verdict.drivers}
    moved = logit(row["confidence"]) - logit(row["answer_probability"])
    assert effects["agreement with samples"] == pytest.approx(moved, abs=0.01)


def test_the_commands_with_the_stack_and_a_column(tmp_path):
    rows = [row | {"lang": "en" if n % 2 else "de"} for n, row in enumerate(sampled_rows(80, 2))]
    rows[0] |= {"answer": "", "samples": [], "correct": False}
    log, folder, out = (
        write_jsonl(tmp_path / "log.jsonl", rows),
        tmp_path / "c",
        tmp_path / "o.jsonl",
    )
    fitted = invoke("fit", log, "-o", folder, "--cascade", 2, "--by", "lang", "--encoder", "none")
    assert "samples an answer on average, and at most 5" in " ".join(fitted.stdout.split())
    told = invoke("score", folder, log, "-o", out).stdout
    scored = read_jsonl(out)
    assert f"used {np.mean([row['samples_used'] for row in scored]):.1f} samples a row" in told
    assert (scored[0]["samples_used"], scored[0]["confidence"] <= 0.01) == (0, True)
    # Samples that it did not use have no say.
    cut = [
        row | {"samples": row["samples"][: result["samples_used"]]}
        for row, result in zip(rows, scored, strict=True)
    ]
    assert list(confidences(knowwhen.load(folder), cut)) == [row["confidence"] for row in scored]


@pytest.mark.parametrize(
    ("rows", "options", "words"),
    [
        (without(NEW[:50], "samples"), {"cascade": 3}, "generate --samples"),
        (NEW[:50], {"cascade": 9}, "only 5 samples"),
        (NEW[:50], {"cascade": 0}, "out of range"),
        (NEW[:50], {"cascade": 3, "method": "agreement"}, "starts without samples"),
    ],
)
def test_a_cascade_that_cannot_be_fitted_says_why(rows, options, words):
    with pytest.raises(InputError, match=words):
        fit(rows, encoder=None, **options)


def test_a_draw_that_gives_no_text_says_so(scored):
    row = next(row for row in scored if row["samples_used"])
    with pytest.raises(InputError, match="returned a list"):
        ask(row, draw=lambda: ["Paris"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cascade": 12}, "--samples 24"),
        ({"cascade": 40}, "out of range"),
        ({"cascade": 2, "entailment": "any", "method": "stacked"}, "reads only passages"),
        ({"by": "model", "group_by": "model"}, "count once"),
    ],
)
def test_settings_that_could_not_work_get_a_remedy_that_can(options, words):
    with pytest.raises(InputError, match=words):
        fit(sampled_rows(40, 0), encoder=None, **options)
