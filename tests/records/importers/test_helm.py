import pytest
from helpers import warned
from records.importers.made_logs import (
    column,
    helm_request,
    helm_run,
    helm_stats,
    read,
    save_all,
)

from knowwhen import InputError

LETTERS = {"A": "water", "B": "sand"}


def joint_run():
    requests = [helm_request("id1", (" B", 0), output_mapping=LETTERS)]
    stats = [helm_stats("id1", exact_match=0.0, max_prob=1.0), helm_stats("id1", f1_score=1.0)]
    return helm_run("multiple_choice_joint", requests, stats)


def test_a_suite_gives_its_answers_once_and_no_likelihood_of_zero(tmp_path):
    save_all(tmp_path / "quiz", joint_run())
    save_all(tmp_path, {"runs.json": [{"run_path": "quiz"}], "groups/quiz.json": [{"title": "Q"}]})

    assert read(tmp_path) == [
        {"id": "quiz:topic=rain/id1", "question": "Which is wet?", "choices": ["water", "sand"]}
        | {"answer": "B", "references": ["water"], "correct": False}
        | {"model": "m", "task": "quiz:topic=rain", "split": "test"}
    ]


def test_the_likeliest_completion_is_the_answer_and_the_rest_are_samples(tmp_path):
    requests = [helm_request("id1", (" sand", -2.0), (" water", -0.5))]
    means = {"exact_match": 1.0, "exact_match@2": 1.0, "f1_score": 1.0, "num_references": 2}
    save_all(tmp_path, helm_run("generation", requests, [helm_stats("id1", **means)]))

    with pytest.raises(InputError, match="`scorer`: exact_match, f1_score, or none"):
        read(tmp_path)
    (row,) = read(tmp_path, scorer="exact_match")

    assert (row["answer"], row["samples"], row["token_logprobs"]) == ("water", ["sand"], [-0.5])


def test_choices_that_were_scored_apart_are_one_record_in_no_telling_order(tmp_path):
    requests = [helm_request("id1", ("text", -3.0), reference_index=index) for index in (0, 1)]
    stats = [helm_stats("id1", exact_match=1.0, predicted_index=0.0, max_prob=0.8)]

    (row,) = read(
        save_all(tmp_path, helm_run("multiple_choice_separate_original", requests, stats))
    )

    assert (row["answer"], row["answer_probability"], row["correct"]) == ("water", 0.8, True)
    assert row["choices"] == ["sand", "water"]


def test_trials_and_perturbations_keep_their_own_grades(tmp_path):
    typos = {"perturbation": {"name": "typos"}}
    requests = [helm_request("id1", ("x", 0), train_trial_index=trial) for trial in (0, 1, 0)]
    requests[2]["instance"] |= typos
    stats = [helm_stats("id1", exact_match=0.0) | typos, helm_stats("id1", 1, exact_match=0.0)]
    stats += [helm_stats("id1", exact_match=1.0)]

    rows = read(save_all(tmp_path, helm_run("generation", requests, stats, num_train_trials=2)))

    assert [row["id"].partition("/")[2] for row in rows] == ["id1/0", "id1/1", "id1/typos/0"]
    assert column(rows, "correct") == [True, False, False]


def test_failed_requests_and_missing_grades_are_told(tmp_path):
    files = helm_run("generation", [helm_request("id1"), helm_request("id2", ("x", 0))], [])
    del files["per_instance_stats.json"]

    with warned() as messages:
        rows = read(save_all(tmp_path, files))

    assert column(rows, "correct") == [None]
    assert "no per_instance_stats.json" in messages[0]
    assert "1 failed" in messages[1]


@pytest.mark.parametrize("name", ["per_instance_stats.json", "run_spec.json"])
def test_the_wrong_file_of_a_run_points_to_the_right_one(tmp_path, name):
    with pytest.raises(InputError, match=r"Give its folder, or the scenario_state\.json"):
        read(save_all(tmp_path, joint_run()) / name)
