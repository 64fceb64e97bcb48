"""Answers from retrieved passages, sentence by sentence."""

import pytest
from helpers import invoke, read_jsonl, record, write_jsonl
from hypothesis import given
from hypothesis import strategies as st

from knowwhen.evidence.least_supported import LeastSupported, least_supported
from knowwhen.evidence.parsed import ParsedRecord
from knowwhen.evidence.sources.support import support_cues

CONTEXT = [
    "The tower opened in 1889. It was designed by Gustave Eiffel.",
    "Tickets are sold at the gate.Children go free.",
]
FAITHFUL = """Based on the given passages:
1. The tower opened in 1889 (passage 1).
2. Children go free [2]."""


def cues(answer, context=CONTEXT):
    return support_cues(
        ParsedRecord(record(question="About the tower?", answer=answer, context=context))
    )


def test_numbering_citations_and_talk_of_sources_are_no_claims():
    assert (cues(FAITHFUL)["doubt"], cues(FAITHFUL)["new_terms"]) == (0, 0)


def test_a_changed_name_or_figure_is_seen_and_another_form_of_a_word_is_not():
    assert cues("The tower opened in 1898.")["new_figures"] > 0 == cues(FAITHFUL)["new_figures"]
    assert cues("It was designed by Henri Martin.")["new_names"] > 0
    assert cues("Its designer was Gustave Eiffel.")["new_terms"] == 0


def test_words_from_distant_sentences_are_not_support_for_one():
    joined = cues("Gustave Eiffel sold children in 1889.")
    assert joined["new_terms"] == 0
    assert joined["apart_worst"] > 0 == cues("Gustave Eiffel designed it.")["apart_worst"]


def test_the_invented_sentence_is_named_beside_its_nearest_passage():
    row = record(answer=f"{FAITHFUL}\n3. Tickets cost 30 euros.", context=CONTEXT)
    expected = LeastSupported("Tickets cost 30 euros.", 0.25, 2, "Tickets are sold at the gate.")
    assert least_supported(row) == expected


def test_support_is_found_deep_in_a_passage_with_no_full_stop():
    filler = " ".join(f"filler{number}" for number in range(5000))
    row = record(answer="Zebras graze.", context=["Nothing.", f"{filler} zebras graze {filler}"])
    found = least_supported(row)
    assert (found.support, found.passage, "zebras" in found.evidence) == (1, 2, True)
    assert len(found.evidence.split()) <= 60


def test_empty_passages_are_counted_and_a_letter_is_judged_by_its_option():
    row = record(answer="B", choices=["Cats", "Dogs"], context=["", "Cows graze.", "Dogs bark."])
    assert least_supported(row) == LeastSupported("B", 1, 3, "Dogs bark.")


def test_a_runaway_answer_is_not_copied_whole():
    row = record(answer="word " * 20_000, context=CONTEXT)
    assert len(least_supported(row).sentence) <= 10_000


TEXTS = st.text(st.sampled_from([*"abAB 19.!\n\r[]中é"]))


@given(TEXTS, st.lists(TEXTS, max_size=3))
def test_what_is_named_is_verbatim(answer, context):
    row = record(answer=answer, context=context)
    found = least_supported(row)
    assert (found is None) == (not row.context or not row.answer.strip())
    if found:
        assert found.sentence in row.answer
        assert found.evidence in context[found.passage - 1]
        assert 0 <= found.support <= 1


@pytest.mark.filterwarnings("ignore::knowwhen.KnowwhenWarning")
def test_score_names_the_sentence_when_asked_to_explain(saved, tmp_path):
    row = {"question": "Price?", "answer": "It opened in 1889. Tickets cost 30 euros."}
    file, out = (
        write_jsonl(tmp_path / "in.jsonl", [row | {"context": CONTEXT}, row]),
        tmp_path / "o.jsonl",
    )
    assert invoke("score", saved, file, "-o", out, "--explain").exit_code == 0
    with_passages, without_any = read_jsonl(out)
    assert with_passages["least_supported"]["sentence"] == "Tickets cost 30 euros."
    assert "least_supported" not in without_any
