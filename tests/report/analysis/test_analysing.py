"""Buckets, findings, and systems beside each other."""

import numpy as np
import pytest
from helpers import analysed, warned
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

import knowwhen
from knowwhen.report.analysis import analysing
from knowwhen.report.analysis.buckets import bucket, even_cuts
from knowwhen.report.analysis.results import as_json
from knowwhen.report.tasks.task import Feature


def table(**columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def labelled(gold, said, **columns):
    return table(text=map(str, range(len(gold))), true_label=gold, predicted_label=said, **columns)


def compared(*systems):
    return analysed(list(systems), task="text-classification").datasets[0]


def sizes(system, feature):
    return {bucket.label: bucket.n for bucket in system.buckets[feature]}


def with_features(rng, size):
    columns = {
        "colour": rng.choice(["red", "green", "blue"], size),
        "weight": rng.normal(size=size),
    }
    return columns | {
        "shop": rng.choice(list("abcdefgh"), size),
        "age": rng.integers(90, size=size),
    }


@pytest.mark.parametrize(
    ("numbers", "cuts"),
    [
        (range(8), [2, 4, 6]),
        ([0] * 10 + [1, 2, 3, 4, 5, 6], [1, 3, 5]),
        ([1, 2, 3, 4] + [9] * 30, [9]),
        ([1, 2, 2, 2, 2, 2], [2]),
    ],
)
def test_buckets_are_even_and_keep_equal_values_together(numbers, cuts):
    assert even_cuts(np.array(numbers, dtype=float), 4) == cuts


@given(st.lists(st.integers(0, 12), min_size=1))
def test_numbers_that_differ_get_two_to_four_buckets(numbers):
    cuts = even_cuts(np.array(numbers, dtype=float), 4)
    assert set(cuts) <= set(numbers) - {min(numbers)}
    assert min(len(set(numbers)), 2) <= len(cuts) + 1 <= 4


def test_the_users_columns_become_buckets_if_they_suit():
    size = 100
    rows = table(
        correct=[n < 50 for n in range(size)],
        language=["en", "de", "en", ""] * 25,
        latency=[str(n / 10) for n in range(size)],
        stars=[n % 5 for n in range(size)],
        cached=[True, "FALSE"] * 50,
        trace=[f"t{n}" for n in range(size)],
        tags=[["a"], ["b"]] * 50,
        grader=["auto", "judge"] * 50,
    )
    (system,) = analysed(rows).systems
    assert [name[7:] for name in system.buckets] == ["language", "latency", "stars", "cached"]
    assert sizes(system, "column:language") == {"en": 50, "de": 25, "(none)": 25}
    assert sizes(system, "column:cached") == {"false": 50, "true": 50}
    assert list(sizes(system, "column:stars")) == list("01234")
    fastest = system.buckets["column:latency"][0]
    assert (fastest.label, fastest.standing) == ("0 to 2.4", "strong")
    assert str(fastest.metrics["accuracy"]) == "1.000 (0.867 to 1.000)"

    (system,) = analysed(rows, by=["latency", "trace"], cuts={"latency": [9, 1, 50]}).systems
    assert list(system.buckets) == ["column:latency", "column:trace"]
    assert sizes(system, "column:latency") == {"0 to 0.9": 10, "1 to 8.9": 80, "9 to 9.9": 10}
    assert sizes(system, "column:trace")["(all others)"] == 40


def test_a_bucket_shows_its_calibration_on_the_rows_that_have_a_confidence():
    rows = table(
        correct=[1, 0, 0, 1, 1, 1], confidence=[0.9, 0.9, 0.6, None, 0.5, 0.5], kind="aaaabb"
    )
    with warned() as messages:
        (system,) = analysed(rows).systems
    first = system.buckets["column:kind"][0]
    honesty = first.calibration
    assert (first.n, honesty.n, system.metrics["accuracy"].value) == (4, 3, 4 / 6)
    assert [honesty.confidence, honesty.accuracy.value, honesty.ece] == pytest.approx(
        [0.8, 1 / 3, 1.4 / 3]
    )
    assert system.calibration.largest_gap == pytest.approx(0.6)
    assert "row 4: there is no 'confidence'" in messages[0]


def test_a_planted_pair_of_features_opens_the_report_in_plain_words():
    rng = np.random.default_rng(0)
    columns = with_features(rng, 2000) | {"age": np.arange(2000) % 80}
    planted = (columns["colour"] == "red") & (columns["age"] >= 40)
    correct = rng.random(2000) < np.where(planted, 0.45, 0.8)
    (finding,) = analysed(table(**columns, correct=correct)).findings
    here, elsewhere = correct[planted].mean(), correct[~planted].mean()
    assert finding.sentence == (
        f"Where colour is “red” and age is at least 40 ({planted.sum()} answers), it is right "
        f"{here:.0%} of the time, against {elsewhere:.0%} elsewhere."
    )


def test_overconfidence_is_found_where_accuracy_is_as_usual():
    rng = np.random.default_rng(0)
    is_date, chance = np.arange(1500) < 200, rng.uniform(0.35, 0.55, 1500)
    correct = rng.random(1500) < np.where(is_date, 0.45, chance)
    references = np.where(is_date, "4 July 1776", "Rome")
    rows = table(references=references, correct=correct, confidence=np.where(is_date, 0.8, chance))
    (finding,) = analysed(rows).findings
    assert (finding.kind, finding.sentence) == (
        "overconfident",
        "Where the expected answer is a date (200 answers), its mean confidence is 80%, but "
        "it is right "
        f"{correct[:200].mean():.0%} of the time.",
    )


def test_a_report_on_noise_has_a_finding_in_at_most_one_run_of_twenty():
    rng, runs = np.random.default_rng(0), 100

    def has_a_finding():
        columns = with_features(rng, 200)
        systems = [table(**columns, correct=rng.random(200) < share) for share in (0.5, 0.9)]
        return bool(analysed(systems).findings)

    assert sum(has_a_finding() for _ in range(runs)) <= binom.ppf(0.975, runs, 0.05)


def test_the_leaderboard_tells_real_gaps_from_chance_and_gaps_are_paired():
    gold = np.array(["a", "b"] * 150)

    def wrong_on(rows):
        return labelled(gold, np.where(np.isin(np.arange(300), rows), gold[::-1], gold))

    dataset = compared(wrong_on(range(150)), wrong_on(range(137)), wrong_on(range(160, 294)))
    assert [(row.system[-1], row.rank, row.beats) for row in dataset.leaderboard] == [
        ("3", 1, []),
        ("2", 1, ["System 1"]),
        ("1", 2, []),
    ]
    nested, _, apart = dataset.pairs
    assert nested.gap.high < 0
    assert apart.gap.low < -0.08 < 0.08 < apart.gap.high
    assert [gap.value for gap in nested.buckets["label"]] == pytest.approx([-6 / 150, -7 / 150])
    assert dataset.shared_errors == 0


def test_votes_the_weighted_vote_and_the_oracle_worked_out_by_hand():
    gold = "aaabc"
    dataset = compared(
        labelled(gold, "aabab", confidence=[0.5, 0.3, 0.3, 0.3, 0.5]),
        labelled(gold, "aabaa", confidence=[0.5, 0.3, 0.3, 0.3, 0.5]),
        labelled(gold, "ababa", confidence=[0.5, 0.5, 0.9, 0.9, 0.5]),
    )
    figures = {way.name: way.metrics["accuracy"].value for way in dataset.combinations}
    assert figures == {"vote": 0.4, "weighted_vote": 0.8, "oracle": 0.8}
    assert (dataset.shared_errors, dataset.combinations[0].gain.value) == (1, pytest.approx(-0.2))


def test_a_tie_is_never_settled_by_the_items_own_label():
    # Each system is right only on its own item, so the other is always better elsewhere.
    vote = compared(labelled("ab", "aa"), labelled("ab", "bb")).combinations[0]
    assert vote.metrics["accuracy"].value == 0


def test_spans_are_voted_on_one_by_one():
    gold = [{"tokens": list("abcd"), "true_tags": ["B-X", "B-X", "B-X", "O"]}]
    tags = ["O B-X B-X B-X", "B-X O B-X O", "B-X B-X O O"]
    (dataset,) = analysed(
        [[{"predicted_tags": sequence}] for sequence in tags], gold=gold, task="ner"
    ).datasets
    assert [way.metrics["f1"].value for way in dataset.combinations] == [1, 1]


def test_examples_are_sampled_so_that_every_bucket_keeps_some_and_figures_use_all(monkeypatch):
    rng = np.random.default_rng(0)
    columns = with_features(rng, 3000) | {"answer": ['<"é\n' * 20] * 3000}
    columns["shop"][1500:1503] = "z"
    rows = table(**columns, correct=rng.random(3000) < 0.9)
    whole = analysed(rows)
    monkeypatch.setattr(analysing, "EXAMPLE_BYTES", 100_000)
    report = analysed(rows)
    (dataset,) = report.datasets
    assert (report.systems, dataset.is_sampled) == (whole.systems, True)
    assert 80_000 < len(as_json(dataset.examples).encode()) <= 100_000
    for number, buckets in enumerate(report.systems[0].buckets.values()):
        failed = {
            example.buckets[number] for example in dataset.examples if example.outputs[0].failed
        }
        assert failed == {n for n, one in enumerate(buckets) if one.metrics["accuracy"].value < 1}
        assert len({example.buckets[number] for example in dataset.examples}) == len(buckets)


def test_confidences_get_the_figures_that_evaluate_gives(scored):
    expected = knowwhen.evaluate(scored[:300], group_by="kind").to_dict()
    (system,) = analysed(scored[:300], group_by="kind").to_dict()["systems"]
    assert system["n"] == expected.pop("n")
    assert {name: system["metrics"][name] for name in expected} == expected


def test_that_an_answer_of_the_wrong_length_is_no_exact_match_is_no_finding():
    lengths = np.random.default_rng(0).integers(1, 3, (2, 400))
    references, answers = (["x " * n for n in sizes] for sizes in lengths)
    assert (
        analysed(table(references=references, answer=answers), task="extractive-qa").findings == []
    )


def swapped_labels(rng):
    def sentence(tags):
        said = [
            f"B-{rng.choice(list('XYZ'))}" if t != "O" and rng.random() < 0.15 else t for t in tags
        ]
        return {
            "tokens": rng.choice(["a", "B", "CC"], len(tags)),
            "true_tags": tags,
            "predicted_tags": said,
        }

    tags = (rng.choice(["O", "O", "B-X", "B-Y", "B-Z"], rng.integers(10, 30)) for _ in range(80))
    return [sentence(sequence) for sequence in tags], "ner"


def repeated_texts(rng):
    return labelled(
        rng.choice(["a", "b"], 40), rng.choice(["a", "b"], 40), shop=rng.choice(list("xyz"), 40)
    ) * 6, "text-classification"


@pytest.mark.parametrize("noise", [swapped_labels, repeated_texts])
def test_errors_that_come_together_are_not_taken_for_a_slice(noise):
    rng = np.random.default_rng(0)
    reports = (analysed(rows, task=task) for rows, task in (noise(rng) for _ in range(30)))
    assert sum(bool(report.findings) for report in reports) <= 2


def test_the_drift_of_sentence_bleu_with_length_is_no_finding():
    rng = np.random.default_rng(0)
    references = [rng.integers(999, size=rng.integers(3, 30)) for _ in range(1000)]
    outputs = [np.where(rng.random(len(words)) < 0.6, words, -1) for words in references]
    wanted, said = (
        [" ".join(f"w{n}".replace("-", "x") for n in words) for words in texts]
        for texts in (references, outputs)
    )
    assert (
        analysed(
            table(source=wanted, reference=wanted, hypothesis=said), task="translation"
        ).findings
        == []
    )


@given(st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=30), st.sampled_from([1, 1e-4]))
def test_a_buckets_label_takes_in_its_own_values_and_no_others(numbers, scale):
    values = 0.95 + scale * np.array(numbers)
    made = bucket(
        [Feature("x", "x", values)], np.arange(len(values)), np.ones(len(values), bool), None
    )
    for number, (low, high) in enumerate(made.ranges):
        if low != high:
            named = (float(low) <= values) & (values <= float(high))
            assert list(named) == list(made.buckets[0] == number)


def test_empty_answers_vote_together_and_examples_and_the_oracle_follow_the_metric():
    gold = [{"question": "q", "answers": {"text": []}}]
    outputs = [[{"answer": text}] for text in ("x", "", "")]
    vote = analysed(outputs, gold=gold, task="extractive-qa").datasets[0].combinations[0]
    assert vote.metrics["exact_match"].value == 1
    said = [("it is surely the very old red fox", True), ("red hen", False)]
    outputs = [
        [{"references": "red fox", "answer": text, "correct": right}] for text, right in said
    ]
    assert analysed(outputs, metric="f1").datasets[0].combinations[-1].gain.value == 0
    assert analysed(outputs, metric="exact_match").datasets[0].shared_errors == 1


def test_scores_ids_and_lists_in_cells_make_no_buckets(scored):
    rows = [
        row
        | {"least_supported": {"support": number / 60, "passage": 1 + number % 3}}
        | {
            "Chat ID": number // 3,
            "userId": f"u{number // 3}",
            "paid": number,
            "bot_id": number % 3,
        }
        | {"graded_score": 1 + 4 * row["correct"], "shift": number % 2, "ids": f"[{number % 2}]"}
        for number, row in enumerate(scored[:60])
    ]
    columns = {name for name in analysed(rows).systems[0].buckets if name.startswith("column:")}
    assert columns == {
        f"column:{name}" for name in ("kind", "answer_status", "shift", "paid", "bot_id")
    }


def test_the_graders_doubt_is_no_feature_since_it_knows_the_references(scored):
    rows = [row | {"grade_doubtful": not row["correct"]} for row in scored[:200]]
    assert "column:grade_doubtful" not in analysed(rows).systems[0].buckets
    assert "column:kind" in analysed(rows).systems[0].buckets
