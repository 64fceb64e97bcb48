"""From a log with no labels to a guarantee: `fit(labels=False)`, and then `certify`."""

import json

import numpy as np
import pytest
from helpers import confidences, invoke, labels, read_jsonl, warned, without, write_jsonl
from simulated_logs import by_topic, cascade, fit, sampled_rows, topical_rows
from typer.testing import CliRunner

import knowwhen
from knowwhen.cli.application import app
from knowwhen.fitting.certify_queue import CertifyQueue
from knowwhen.stats.metrics import auroc, ece

LOG, NEW = sampled_rows(600, 0), sampled_rows(600, 1)
TRUTH = {row["question"]: row["correct"] for row in LOG + NEW}
UNLABELLED = without(LOG, "correct")


@pytest.fixture(scope="module")
def ranker():
    return knowwhen.fit(UNLABELLED, labels=False)


class Person:
    """Knows the truth, and remembers the questions."""

    def __init__(self):
        self.asked = []

    def __call__(self, row):
        self.asked.append(row["question"])
        return TRUTH.get(row["question"], row.get("correct"))


def certified(calibrator, rows=UNLABELLED, **options):
    return knowwhen.certify(calibrator, rows, **{"max_risk": 0.15, "ask": Person(), **options})


def said(calibrator):
    return " ".join(calibrator.summary().split())


def test_a_fit_without_labels_ranks_and_says_that_it_gives_no_probabilities(ranker, tmp_path):
    ranker.save(tmp_path / "ranker")
    assert auroc(confidences(knowwhen.load(tmp_path / "ranker"), NEW), labels(NEW)) > 0.9
    assert "not yet probabilities" in said(ranker)
    new = write_jsonl(tmp_path / "new.jsonl", NEW[:5])
    done = invoke("score", tmp_path / "ranker", new, "-o", tmp_path / "scored.jsonl")
    assert "not yet probabilities" in " ".join(done.stdout.split())
    assert {row["calibrated"] for row in read_jsonl(tmp_path / "scored.jsonl")} == {False}


def test_it_reads_no_label(ranker):
    unreadable = [row | {"correct": "unreadable", "references": {"no": "list"}} for row in LOG]
    same = knowwhen.fit(unreadable, labels=False)
    assert (confidences(same, NEW[:50]) == confidences(ranker, NEW[:50])).all()


def test_on_text_alone_it_says_which_signal_to_collect():
    bare = without(UNLABELLED[:40], "samples", "answer_probability")
    with pytest.warns(knowwhen.KnowwhenWarning, match="near chance.*--keep-answers --samples"):
        knowwhen.fit(bare, labels=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_risk": 0.1}, "`max_risk` needs labels.*`certify`"),
        ({"method": "platt"}, "`method` needs labels"),
        ({"features": ["team"]}, "`features` needs labels"),
    ],
)
def test_settings_that_need_labels_are_refused(options, message):
    with pytest.raises(knowwhen.InputError, match=message):
        knowwhen.fit(UNLABELLED, labels=False, **options)


def test_a_hundred_labels_give_a_guarantee_and_probabilities(ranker, tmp_path):
    person = Person()
    certified(ranker, ask=person).save(tmp_path / "certified")
    assert len(person.asked) == len(set(person.asked)) <= 100
    calibrator = knowwhen.load(tmp_path / "certified")
    rows = list(calibrator.score_rows(NEW))
    answered = [row for row in rows if row["decision"] == "answer"]
    assert all(row["guaranteed"] and "calibrated" not in row for row in rows)
    assert answered == [row for row in rows if row["confidence"] >= calibrator.guarantee.threshold]
    assert len(answered) / len(rows) == pytest.approx(calibrator.guarantee.coverage, abs=0.06)
    assert len(answered) > 0.45 * len(rows)
    assert 1 - labels(answered).mean() < 0.15
    after, before = confidences(calibrator, NEW), confidences(ranker, NEW)
    assert (np.diff(after[before.argsort()]) >= 0).all()
    assert ece(after, labels(NEW)) < ece(before, labels(NEW))


def test_a_higher_budget_goes_on_from_a_lower_one_in_any_order_of_the_rows(ranker):
    brief, long = Person(), Person()
    first = certified(ranker, ask=brief, budget=30)
    again = certified(first, UNLABELLED[::-1], ask=long, budget=80)
    assert long.asked[:30] == brief.asked
    assert again.guarantee == certified(ranker, budget=80).guarantee


def test_a_person_may_stop_and_keeps_what_is_certified(ranker):
    answers = iter([True] * 40)
    stopped = certified(ranker, ask=lambda row: next(answers))
    assert stopped.guarantee == certified(ranker, ask=lambda row: True, budget=40).guarantee
    assert stopped.guarantee.is_certified


def test_skipping_the_wrong_answers_certifies_no_more(ranker):
    evasive = certified(ranker, ask=lambda row: TRUTH[row["question"]] or None)
    assert evasive.guarantee.coverage == certified(ranker).guarantee.coverage
    assert "counted as wrong" in said(evasive)


def test_when_every_answer_is_wrong_it_stops_asking_and_abstains(ranker):
    asked = []
    calibrator = certified(ranker, ask=lambda row: bool(asked.append(row)))
    assert len(asked) < 20
    assert "More labels will not help" in said(calibrator)
    assert {row["decision"] for row in calibrator.score_rows(NEW[:50])} == {"abstain"}


def test_it_never_asks_about_a_question_that_was_fitted_on_or_its_repeats():
    person, trained = Person(), fit(LOG[:300])
    certified(trained, UNLABELLED * 2, ask=person, max_risk=0.3)
    assert len(person.asked) == len(set(person.asked)) > 10
    assert not {row["question"] for row in LOG[:300]} & set(person.asked)
    with pytest.raises(knowwhen.InputError, match="fitted on the labels of every question"):
        certified(trained, UNLABELLED[:300])


def test_a_judges_labels_train_and_only_a_persons_certify():
    def judged(rows):
        return [
            row | {"judge_correct": TRUTH[row["question"]] or number % 2 == 0}
            for number, row in enumerate(without(rows, "correct"))
        ]

    trained = fit(judged(NEW), max_risk=0.15)
    assert "as the judge sees it" in said(trained)
    as_graded = [row | {"correct": row["judge_correct"], "grader": "judge"} for row in judged(LOG)]
    person = Person()
    calibrator = certified(trained, as_graded, ask=person, max_risk=0.3)
    assert len(person.asked) > 20
    assert "as the judge sees it" not in said(calibrator)
    assert "The judge passes" in said(calibrator)


def test_labels_that_a_person_gave_earlier_cost_nothing(ranker):
    person = Person()
    known = certified(ranker, [row | {"grader": "person"} for row in LOG], ask=person)
    assert (person.asked, known.guarantee.is_certified) == ([], True)


def test_rows_with_other_signals_than_the_tested_ones_are_abstained_on(ranker):
    with warned():
        (row,) = certified(ranker).score_rows(without(NEW[:1], "samples"))
    assert (row["decision"], row["guaranteed"]) == ("abstain", False)


def test_it_works_on_a_cascade_and_on_calibration_by_a_column():
    for calibrator, rows in ((cascade(), LOG), (by_topic(), topical_rows(600, 5))):
        result = certified(calibrator, rows, ask=lambda row: row["correct"], max_risk=0.25)
        assert "Guarantee: of the answers" in said(result)
        with warned():
            decisions = [row["decision"] for row in result.score_rows(rows)]
        assert decisions.count("answer") / len(rows) == pytest.approx(
            result.guarantee.coverage, abs=0.03
        )
    with pytest.raises(knowwhen.InputError, match="runs out of samples"):
        certified(cascade(), without(LOG, "samples"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_risk": 15}, "`max_risk` is 15"),
        ({"budget": 0}, "`budget` is 0"),
        ({"ask": "me"}, "`ask` is no function"),
        ({"ask": lambda row: "no"}, "`ask` returned 'no'"),
        ({"rows": UNLABELLED[:10]}, "10 distinct questions.*at least 30"),
    ],
)
def test_what_cannot_be_certified_is_explained(ranker, options, message):
    with pytest.raises(knowwhen.InputError, match=message):
        certified(ranker, **options)


def test_the_command_resumes_the_same_test_in_the_same_folder_as_the_log_grows(ranker, tmp_path):
    folder, log, person = tmp_path / "live", tmp_path / "log.jsonl", Person()
    expected = certified(ranker, ask=person, budget=60)
    keys = ["r" if TRUTH[question] else "w" for question in person.asked]
    ranker.save(folder)

    def sitting(rows, keys, risk=0.15):
        write_jsonl(log, rows)
        arguments = ["certify", folder, log, "--max-risk", risk, "--budget", 60, "-o", folder]
        done = CliRunner().invoke(app, list(map(str, arguments)), input="\n".join([*keys, "q\n"]))
        assert done.exit_code == 0, done.exception
        return " ".join(done.stdout.split())

    assert "nothing was saved" in sitting(UNLABELLED, [])
    assert "25 of 60 labels" in sitting(UNLABELLED, keys[:25])
    assert "Certified: " in sitting(without(NEW, "correct") + UNLABELLED, keys[25:] + ["w"] * 5)
    assert knowwhen.load(folder).guarantee == expected.guarantee
    labelled = read_jsonl(tmp_path / "live-labels.jsonl")
    assert {row["question"]: row["correct"] for row in labelled} == {
        question: TRUTH[question] for question in person.asked
    }
    assert {row["label_sample"] for row in labelled} == {"by_score"}
    assert "What is item" not in json.dumps([path.read_text() for path in folder.glob("*.json")])
    with pytest.warns(knowwhen.KnowwhenWarning, match="risk, delta or seed has changed"):
        sitting(UNLABELLED, [], risk=0.3)


def test_a_file_that_happens_to_have_the_labels_name_is_not_overwritten(ranker, tmp_path):
    log = write_jsonl(tmp_path / "log.jsonl", UNLABELLED)
    other = write_jsonl(tmp_path / "live-labels.jsonl", NEW[:3])
    with pytest.raises(knowwhen.InputError, match="holds something else"):
        CertifyQueue(ranker, log, other, max_risk=0.2, delta=0.1, budget=50, seed=0)
    assert read_jsonl(other) == NEW[:3]
