"""The made-up, model-labelled cases in `cases/`. The held-out ones play no part in tuning."""

import re
from pathlib import Path
from statistics import fmean

import pytest
from helpers import read_jsonl, record
from hypothesis import given
from hypothesis import strategies as st

import knowwhen
from knowwhen.grading.rules.auto import grade_by_type

CASES = Path(__file__).parent / "cases"
TUNING = read_jsonl(CASES / "tuning.jsonl")
PIECES = sorted({piece for row in TUNING for piece in re.findall(r"\\?\w+|\W", row["answer"])})


@pytest.mark.parametrize("kind", sorted({row["kind"] for row in TUNING}))
def test_every_case_of_a_kind_gets_its_verdict(kind):
    graded = knowwhen.grade([row for row in TUNING if row["kind"] == kind], explain=True)
    assert [row for row in graded if row["correct"] is not row["should_be"]] == []


@pytest.mark.parametrize("name", ["held-out", "written-later"])
def test_the_other_cases_are_graded_nearly_as_well(name):
    graded = knowwhen.grade(CASES / f"{name}.jsonl")
    assert fmean(row["correct"] is row["should_be"] for row in graded) >= 0.95


@given(*[st.sampled_from(["15%", "15 %", "15 percent", "15 per cent"])] * 2)
def test_a_percentage_is_the_same_however_it_is_written(answer, reference):
    ruling = grade_by_type(record(answer=answer, references=[reference]))
    assert (ruling.correct, ruling.doubt) == (True, "")


@given(st.sampled_from(TUNING), st.lists(st.sampled_from(PIECES), max_size=12))
def test_nothing_that_a_model_thinks_changes_its_verdict(row, pieces):
    fields = {name: row[name] for name in ("question", "references", "choices") if name in row}
    thinking = re.sub(r"[<\[◁]", "", "".join(pieces))
    if not re.search(r"(?i)think|thought|reasoning|scratchpad|channel", row["answer"]):
        answer = f"<think>{thinking} The answer is {row['references'][0]}.</think>{row['answer']}"
        assert grade_by_type(record(answer=answer, **fields)).correct is row["should_be"]


@given(st.integers(-(10**12), 10**12), st.sampled_from([",", " ", "'", r"\,", "{,}", r",\!"]))
def test_an_integer_is_itself_however_its_thousands_are_set_apart(value, gap):
    answer = f"It is {value:,}.".replace(",", gap)
    verdicts = [grade_by_type(record(answer=answer, references=[str(value + n)])) for n in (0, 1)]
    assert [ruling.correct for ruling in verdicts] == [True, False]


@given(st.times(), st.booleans())
def test_a_time_is_the_same_on_both_clocks_but_not_half_a_day_later(time, is_shifted):
    half = "AM" if (time.hour < 12) != is_shifted else "PM"
    answer = f"At {time.hour % 12 or 12}:{time:%M} {half}."
    reference = f"{time:%I:%M} {'am' if time.hour < 12 else 'pm'}"
    assert grade_by_type(record(answer=answer, references=[reference])).correct is not is_shifted
    ruling = grade_by_type(record(answer=answer, references=[f"{time:%H:%M}"]))
    # 10:30 may be morning or evening, and is the only kind of reference to leave a doubt.
    assert ruling.correct is not is_shifted or (ruling.doubt and 10 <= time.hour <= 12)
