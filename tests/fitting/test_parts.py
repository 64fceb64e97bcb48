"""A confidence for each sentence, and trimming under a guarantee."""

import numpy as np
import pytest
from helpers import invoke, read_jsonl, record, warned, without, write_jsonl
from marked_answers import MIXED, PASSAGES, QUESTION, RIGHT, WRONG, marked_answers
from sklearn.metrics import average_precision_score

import knowwhen
from knowwhen.evidence import parsed
from knowwhen.evidence.least_supported import least_supported
from knowwhen.methods.parts.table import expected_labels, fairly_marked
from knowwhen.models.onnx import DEFAULT_ENTAILMENT
from knowwhen.stats.metrics import average_precision
from knowwhen.stats.risk_control import highest_risky_threshold

NEW = marked_answers(80, seed=1)


def sentence_figures(calibrator, rows=NEW):
    return knowwhen.evaluate(list(calibrator.score_rows(rows))).parts


def said(calibrator):
    return " ".join(calibrator.summary().split())


def test_each_claim_gets_its_offsets_confidence_and_evidence(trimming):
    answer = f"Hi 😊! {MIXED} Have a nice day!"
    verdict = trimming.score(QUESTION, answer, context=["", *PASSAGES])

    assert [answer[part.start : part.end] for part in verdict.parts] == [RIGHT[0], WRONG, RIGHT[1]]
    assert [part.doubtful for part in verdict.parts] == [False, True, False]
    assert verdict.parts[1].confidence < 0.5 < 0.9 < verdict.parts[0].confidence
    evidence = verdict.parts[1].evidence
    assert (evidence.source, evidence.text) == (
        "passage 3",
        "A ticket for the tram costs 7 crowns.",
    )
    assert verdict.trimmed_answer == f"Hi 😊! {' '.join(RIGHT)} Have a nice day!"
    assert (verdict.guaranteed, verdict.decision) == (True, None)


def test_greetings_and_citations_move_no_confidence(trimming):
    dressed = f"Thanks for reaching out. {RIGHT[0][:-1]} [1]. {RIGHT[1]} Hope this helps!"
    plain, other = (
        trimming.score(QUESTION, a, context=PASSAGES) for a in (" ".join(RIGHT), dressed)
    )
    assert other.confidence == pytest.approx(plain.confidence, abs=0.01)


def test_the_least_supported_sentence_is_a_claim():
    answer = f"Thanks for reaching out. {MIXED} Feel free to ask if anything is unclear."
    assert least_supported(record(answer=answer, context=PASSAGES)).sentence == WRONG
    assert least_supported(record(answer="Hello!", context=PASSAGES)) is None


def test_evaluate_measures_sentences_and_trimming(trimming):
    figures = sentence_figures(trimming)
    assert figures.n == sum(row["answer"].count(".") for row in NEW)
    assert figures.auroc.value > 0.97
    assert figures.ece.value < 0.05
    assert figures.still_wrong.value <= 0.1 < 0.9 < figures.right_kept.value
    assert "at most 10% of answers still hold a wrong one" in said(trimming)


def test_labels_on_whole_answers_are_enough():
    fitted = knowwhen.fit(without(marked_answers(150, 2), "wrong_spans"), encoder=None, parts=True)
    figures = sentence_figures(fitted)
    assert (figures.auroc.value > 0.95, figures.ece.value < 0.08) == (True, True)
    assert figures.right_kept is None
    assert "knowing only which answers are wrong" in said(fitted)


def test_without_labels_sentences_are_ranked_and_say_so_even_after_certify():
    rows = marked_answers(120, 2)
    ranking = knowwhen.fit(rows, labels=False, parts=True)
    figures = sentence_figures(ranking)
    assert (figures.auroc.value > 0.9, figures.ece.value) == (True, None)
    certified = knowwhen.certify(
        ranking,
        without(rows, "correct", "wrong_spans"),
        max_risk=0.5,
        budget=20,
        ask=lambda _: True,
    )
    verdict = certified.score(QUESTION, MIXED, context=PASSAGES)
    assert (verdict.calibrated, {part.calibrated for part in verdict.parts}) == (True, {False})


def test_no_label_reaches_a_part_and_no_row_depends_on_another(trimming):
    flipped = [row | {"wrong_spans": [[0, 3]], "correct": False} for row in NEW[:9]]
    alone = [next(trimming.score_rows([row]))["parts"] for row in NEW[:9]]
    assert [row["parts"] for row in trimming.score_rows(flipped)] == alone


def with_tokens(row):
    """Hide the passages, and give each word a token that is unsure in a wrong sentence."""
    starts = [n for n, letter in enumerate(f" {row['answer']}") if letter == " "]
    unsure = [any(a <= start < b for a, b in row["wrong_spans"]) for start in starts]
    logprobs = [-2.0 if is_unsure else -0.1 for is_unsure in unsure]
    return row | {"context": None, "token_logprobs": logprobs, "token_offsets": starts}


def with_samples(row):
    return row | {"context": None, "samples": [" ".join(row["context"]), row["context"][0]]}


@pytest.mark.parametrize("with_signal", [with_tokens, with_samples])
def test_tokens_and_samples_find_the_wrong_sentence_too(with_signal):
    fitted = knowwhen.fit(list(map(with_signal, marked_answers(90, 3))), encoder=None, parts=True)
    assert sentence_figures(fitted, list(map(with_signal, NEW))).auroc.value > 0.95


@pytest.mark.usefixtures("shared_conversions")
def test_entailment_sees_a_dropped_not(tmp_path):
    def negated(row):
        denial = row["context"][0].replace(" has ", " does not have ").replace(" is ", " is not ")
        return row | {"context": [denial], "answer": row["context"][0].rpartition(" Its")[0]}

    sound = [row | {"answer": negated(row)["answer"]} for row in marked_answers(16, 4)]
    rows = [row | {"correct": True} for row in sound]
    rows += [negated(row) | {"correct": False} for row in marked_answers(16, 5)]
    knowwhen.fit(rows, labels=False, entailment=DEFAULT_ENTAILMENT, parts=True).save(tmp_path)
    scores = [
        knowwhen.load(tmp_path).score(QUESTION, RIGHT[0], context=[passage]).parts[0].confidence
        for passage in (
            "Velmora has 12 bridges.",
            "Nobody says that Velmora has 12 bridges. It has none.",
        )
    ]
    assert scores[0] > scores[1]


def test_the_middle_of_a_long_answer_is_read(trimming, monkeypatch):
    filler = f"{RIGHT[0]} " * 500
    answer = f"{filler}{WRONG} {filler}"
    with warned():
        verdict = trimming.score(QUESTION, answer, context=PASSAGES)
    weakest = min(verdict.parts, key=lambda part: part.confidence)
    assert (len(answer) > parsed.LONGEST_TEXT, answer[weakest.start : weakest.end]) == (True, WRONG)
    assert (verdict.trimmed_answer, verdict.guaranteed) == (
        "",
        False,
    )  # It is unlike any in training.
    monkeypatch.setattr(parsed, "MOST_CLAIMS", 2)
    assert trimming.score(QUESTION, MIXED, context=PASSAGES).parts[2].confidence == 0


def test_a_row_without_its_passages_has_a_threshold_of_its_own(trimming):
    with warned():
        rows = list(trimming.score_rows(without(NEW, "context")))
    assert all(row["guaranteed"] for row in rows)
    assert knowwhen.evaluate(rows).parts.still_wrong.value <= 0.15


def test_with_too_few_rows_nothing_is_kept_or_promised(tmp_path):
    log = write_jsonl(tmp_path / "log.jsonl", marked_answers(45, 6))
    flags = "--quality", "fast", "--max-part-risk", 0.05
    result = invoke("fit", log, "-o", tmp_path / "c", *flags)
    assert "No trimming could be certified" in " ".join(result.output.split())
    verdict = knowwhen.load(tmp_path / "c").score(QUESTION, MIXED, context=PASSAGES)
    assert (verdict.trimmed_answer, verdict.guaranteed) == ("", False)
    with pytest.raises(knowwhen.InputError, match=r"max_part_risk.* needs labels"):
        knowwhen.fit(log, labels=False, max_part_risk=0.1)


@pytest.mark.parametrize("extension", ["jsonl", "csv", "xlsx", "parquet"])
def test_parts_survive_a_file_and_a_users_column_is_kept(trimming, tmp_path, extension):
    trimming.save(tmp_path / "c")
    log = write_jsonl(tmp_path / "new.jsonl", [row | {"parts": "wheels"} for row in NEW])
    scored, again = tmp_path / f"scored.{extension}", tmp_path / "again.jsonl"
    assert "doubtful" in invoke("score", tmp_path / "c", log, "-o", scored).output
    assert knowwhen.evaluate(scored).parts == sentence_figures(trimming)
    with warned():
        invoke("score", tmp_path / "c", scored, "-o", again)
    assert {row["given_parts"] for row in read_jsonl(again)} == {"wheels"}


def test_a_calibrator_without_parts_drops_only_stale_ones(trimming, calibrator):
    rows = [next(trimming.score_rows(NEW[:1])), NEW[1] | {"parts": ["wheel"]}]
    with warned():
        stale, own = calibrator.score_rows(rows)
    assert (stale.keys() & {"parts", "trimmed_answer"}, own["parts"]) == (set(), ["wheel"])


@pytest.mark.parametrize("rows_in_a_group", [1, 2, 6])
def test_the_trimming_guarantee_fails_no_more_often_than_delta(rows_in_a_group):
    """An answer is wrong up to a uniform threshold, if at all, so the true risk is known."""
    rng, max_risk, delta, failures, kept = np.random.default_rng(0), 0.2, 0.1, 0, 0
    groups = np.repeat(np.arange(60), rows_in_a_group)
    for _ in range(300):
        # Groups differ, and the first of several rows is always right.
        is_wrong = rng.random(len(groups)) < rng.choice([0.2, 1.0], 60)[groups]
        is_wrong[::rows_in_a_group] &= rows_in_a_group == 1
        share_wrong = 0.6 * (1 - (rows_in_a_group > 1) / rows_in_a_group)
        up_to = np.where(is_wrong, rng.random(60)[groups], -np.inf)
        threshold = highest_risky_threshold(up_to, groups, max_risk, delta, rng)
        risk = share_wrong * (1 - np.clip(threshold, 0, 1))
        failures, kept = failures + (risk > max_risk), kept + (risk > max_risk / 4)
    assert failures <= 300 * delta + 10
    assert kept > 250


def test_blame_is_shared_among_the_sentences_of_a_wrong_answer():
    labels, logits = np.array([1, np.nan, np.nan]), np.log([1.0, 1.0, 3.0])
    expected = expected_labels(labels, np.array([0, 1, 1]), logits)
    assert expected == pytest.approx([1, 1 - 0.5 / 0.625, 1 - 0.25 / 0.625])


def test_right_answers_are_thinned_as_the_marked_ones_are():
    kinds = [{"wrong_spans": [[0, 1]]}] + [{"correct": False}] * 3 + [{"correct": True}] * 8
    taken = fairly_marked([record(answer="No.", **kind) for kind in kinds])
    assert (taken[:4].tolist(), taken[4:].sum()) == ([True, False, False, False], 2)


def test_average_precision_is_scikit_learns():
    rng = np.random.default_rng(0)
    confidence, correct = rng.integers(0, 9, 200) / 8, rng.random(200) < 0.7
    expected = average_precision_score(~correct, -confidence)
    assert average_precision(confidence, correct) == pytest.approx(expected)
