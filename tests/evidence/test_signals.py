"""Each kind of evidence is used where rows have it, and missed gracefully where they do not."""

import numpy as np
import pytest
from helpers import confidences, labels, noise_rows, record, warned, without
from sklearn.metrics import roc_auc_score

import knowwhen
from knowwhen.evidence.parsed import ParsedRecord
from knowwhen.evidence.sources.agreement import agreement, consensus_cues
from knowwhen.evidence.sources.reasoning import reasoning_cues
from knowwhen.evidence.sources.support import support_cues
from knowwhen.evidence.sources.surface import breakdown_cues, hedging_cues
from knowwhen.stats.metrics import ece

# What a row gains, given whether the evidence should speak for its answer.
EVIDENCE = {
    "token_logprobs": lambda row, good: [-0.1, -0.05] if good else [-0.1, -2.0],
    "answer_probability": lambda row, good: 0.9 if good else 0.4,
    "stated_confidence": lambda row, good: 0.95 if good else 0.8,
    "signals": lambda row, good: {"entropy": 0.2 if good else 3.0},
    "samples": lambda row, good: [f"It is {row['answer']}." if good else "zebra"],
    "context": lambda row, good: [f"They say {row['answer'] if good else 'zebra okapi'}."],
    "reasoning": lambda row, good: "So it follows." if good else "Wait, maybe not.",
    "model": lambda row, good: "large" if good else "small",
}


def rows_with(fields, size, seed):
    """Each field, independently, speaks the truth 85% of the time."""
    rng = np.random.default_rng(seed + 100)
    return [
        row | {f: EVIDENCE[f](row, row["correct"] == (rng.random() < 0.85)) for f in fields}
        for row in noise_rows(size, seed)
    ]


@pytest.mark.parametrize("field", EVIDENCE)
def test_each_signal_is_used(field):
    calibrator, fresh = (
        knowwhen.fit(rows_with([field], 200, 0), encoder=None),
        rows_with([field], 400, 1),
    )
    assert roc_auc_score(labels(fresh), confidences(calibrator, fresh)) > 0.78


MANY = ["token_logprobs", "stated_confidence", "samples", "context", "reasoning"]


@pytest.fixture(scope="module")
def with_many_signals():
    return knowwhen.fit(rows_with(MANY, 900, seed=0), encoder=None)


@pytest.mark.parametrize(
    "kept", [MANY, MANY[1:], MANY[:2], ["samples"], ["reasoning"], []], ids=str
)
def test_a_row_that_lacks_signals_still_gets_an_honest_score(with_many_signals, kept):
    fresh = rows_with(kept, 2000, seed=1)
    with warned() as messages:
        confidence = confidences(with_many_signals, fresh)
    assert bool(messages) == (kept != MANY)
    assert ece(confidence, labels(fresh)) < 0.06
    if kept:
        assert roc_auc_score(labels(fresh), confidence) > 0.8


def test_the_absence_of_a_signal_can_itself_be_evidence():
    def log(seed):
        lacking = noise_rows(300, seed + 50, accuracy=0.15)
        return rows_with(["stated_confidence"], 300, seed) + lacking

    confidence = confidences(knowwhen.fit(log(0), encoder=None), log(1))
    assert confidence[:300].mean() == pytest.approx(0.5, abs=0.08)
    assert confidence[300:].mean() == pytest.approx(0.15, abs=0.06)


def test_real_answers_without_the_likelihood_are_warned_of_and_honest(calibrator, new):
    bare = without(new, "token_logprobs", "answer_probability")
    with pytest.warns(knowwhen.KnowwhenWarning, match="missing here: likelihood"):
        confidence = confidences(calibrator, bare)
    assert ece(confidence, labels(new)) < 0.05
    assert roc_auc_score(labels(new), confidence) > 0.8


def test_one_row_without_a_signal_that_most_rows_had_is_warned_of(calibrator):
    with pytest.warns(knowwhen.KnowwhenWarning, match="missing here: likelihood"):
        calibrator.score("What is the capital of Peru?", "Lima")


def test_answers_of_another_model_are_warned_of(calibrator, new):
    with pytest.warns(knowwhen.KnowwhenWarning, match="Row 1: .* not fitted on answers of this"):
        confidences(calibrator, [{**row, "model": "other"} for row in new[:100]])


def test_a_flood_of_certain_rows_is_warned_of_even_beside_a_real_one(calibrator, new):
    flood = [row | {"token_logprobs": [0], "answer_probability": 1} for row in new[:50]]
    with pytest.warns(knowwhen.KnowwhenWarning, match="98% of these rows have a likelihood of"):
        confidences(calibrator, [*flood, next(row for row in new if row["answer"])])


def test_a_signal_too_rare_to_learn_from_is_named_and_left_out():
    rows = rows_with(["samples"], 3, seed=5) + noise_rows(60, seed=0)
    with pytest.warns(knowwhen.KnowwhenWarning, match="Fewer than 10 training rows have samples"):
        assert "It reads: question, answer." in " ".join(
            knowwhen.fit(rows, encoder=None).summary().split()
        )


def test_agreement_looks_past_the_words_of_the_question():
    samples = ["Jane Austen", "The author of Emma is Emily Brontë."]
    row = record(
        question="Who is the author of Emma?",
        answer="The author of Emma is Jane Austen.",
        samples=samples,
    )
    assert agreement(ParsedRecord(row)) == 0.5


def test_support_finds_the_invented_sentence_and_figure():
    context = ["The tower opened in 1889.", "It stands in Paris."]
    cues = support_cues(
        ParsedRecord(
            record(answer="The tower stands in Paris. Tickets cost 30 euros.", context=context)
        )
    )
    assert cues["new_share_worst"] == pytest.approx(4 / (4 + 2))
    assert cues["unsupported_share"] == pytest.approx(4 / 7)
    assert cues["unsupported_figures"] == pytest.approx(np.log(2))


def test_reasoning_is_checked_for_arithmetic_and_unused_givens():
    reasoning = "He has 3 * 4 = 12 pens. Then 12 + 1 + 1 = 14, and 14 - 5 = 8. The answer is 8."
    cues = reasoning_cues(
        ParsedRecord(record(question="Use 3, 4, 5 and 6.", answer="8", reasoning=reasoning))
    )
    assert (cues["wrong_sums"], cues["givens_unused"], cues["figure_reached"]) == (0.5, 0.25, True)


def test_hedging_looping_and_truncation_are_seen():
    plain = ParsedRecord(
        record(answer="The capital is Lima, which lies on the coast of the Pacific Ocean today.")
    )
    shaky = ParsedRecord(record(answer="I think it is perhaps " + "the city of " * 9))
    assert (hedging_cues(plain)["hedges"], breakdown_cues(plain)["cut_off"]) == (0, False)
    assert hedging_cues(shaky)["hedges"] == pytest.approx(np.log(3))
    assert breakdown_cues(shaky)["cut_off"]
    assert breakdown_cues(shaky)["repeats"] > 0.7 > breakdown_cues(plain)["repeats"]


@pytest.mark.parametrize(
    ("question", "answer", "sample", "same"),
    [
        ("Who flew?", "NASA", "It was the National Aeronautics and Space Administration.", 1),
        ("Which island?", "Iwo Jima", "Iwojima", 1),
        ("How many moons has Mars?", "Two", "Mars has 2 moons, Phobos and Deimos.", 1),
        ("When did it open?", "It opened in Paris in 1889.", "It opened in Paris in 1900.", 0),
        (
            "Who wrote it?",
            "The famous novelist Jane Austen.",
            "The famous novelist Mary Shelley.",
            0,
        ),
    ],
)
def test_answers_agree_by_what_they_name(question, answer, sample, same):
    row = record(question=question, answer=answer, samples=[sample])
    assert consensus_cues(ParsedRecord(row))["same"] == same


def test_semantic_entropy_counts_meanings_and_not_wordings():
    row = record(answer="Paris", samples=["It is Paris.", "Rome", "I think it is Rome."])
    cues = consensus_cues(ParsedRecord(row))
    assert cues["entropy"] == pytest.approx(np.log(2))
    assert (cues["surely_same"], cues["surely_other"]) == pytest.approx((1 / 3, 1 / 3))


def test_working_is_checked_for_wasted_results_and_figures_from_nowhere():
    def cues(reasoning):
        return reasoning_cues(
            ParsedRecord(record(question="3, 4, 5?", answer="17", reasoning=reasoning))
        )

    sound, muddled = cues("3 * 4 = 12\n12 + 5 = 17"), cues("3 * 5 = 15\n13 + 4 = 17")
    assert (sound["share_wasted"], sound["from_nowhere"], sound["ends_in_answer"]) == (0, 0, True)
    assert (muddled["share_wasted"], muddled["from_nowhere"]) == (0.5, 0.5)
