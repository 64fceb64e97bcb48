"""Calibrators that an earlier knowwhen wrote still open, and give the same verdicts.

The stored files are never made again: a new format gets a new folder. They were fitted on the
demo's answers or on made-up ones, with made-up signals of every kind, so a cue whose meaning
changes fails here.
"""

import json
from pathlib import Path

import pytest
from helpers import read_jsonl, warned

import knowwhen
from knowwhen.methods.registry import METHODS

STORED = Path(__file__).parent / "calibrator-1"
EXPECTED = json.loads((STORED / "expected.json").read_text())
STORED_2 = STORED.with_name("calibrator-2")
EXPECTED_2 = json.loads((STORED_2 / "expected.json").read_text())
STORED_3 = STORED.with_name("calibrator-3")


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.usefixtures("shared_conversions")
def test_a_stored_calibrator_gives_what_it_gave(name):
    calibrator = knowwhen.load(STORED / name)
    with warned():
        rows = list(calibrator.score_rows(read_jsonl(STORED / "rows.jsonl")))
    for field, values in EXPECTED[name].items():
        assert [row[field] for row in rows] == pytest.approx(values, abs=2e-3), field
    assert "Held out" in calibrator.summary()
    assert knowwhen.monitor(calibrator, rows).rows == len(rows)


@pytest.mark.parametrize("name", EXPECTED_2)
def test_a_calibrator_of_format_2_gives_what_it_gave_and_covers_the_same_rows(name):
    calibrator = knowwhen.load(STORED_2 / name)
    with warned():
        rows = list(calibrator.score_rows(read_jsonl(STORED_2 / "rows.jsonl")))
    for field, values in EXPECTED_2[name].items():
        assert [row.get(field) for row in rows] == pytest.approx(values, abs=2e-3), field
    assert ("as the judge sees it" in " ".join(calibrator.summary().split())) == (name == "stacked")
    assert knowwhen.monitor(calibrator, rows).rows == len(rows)


def test_every_method_has_a_stored_calibrator():
    stored = {json.loads(path.read_text())["method"] for path in STORED.glob("*/calibrator.json")}
    assert stored == METHODS.keys()


def test_a_later_fit_can_start_from_a_stored_calibrator(new):
    later = knowwhen.fit(new[:40], encoder=None, start_from=STORED / "stacked")
    assert "It started from calibrator" in " ".join(later.summary().split())


def test_a_stored_calibrator_is_saved_again_in_the_current_format(tmp_path):
    stored, rows = knowwhen.load(STORED / "stacked"), read_jsonl(STORED / "rows.jsonl")
    stored.save(tmp_path)
    assert json.loads((tmp_path / "calibrator.json").read_text())["format_version"] == 3
    with warned():
        assert list(knowwhen.load(tmp_path).score_rows(rows)) == list(stored.score_rows(rows))


@pytest.mark.parametrize("folder", sorted(STORED_3.iterdir()), ids=lambda folder: folder.name)
def test_a_calibrator_of_format_3_gives_what_it_gave(folder):
    calibrator, expected = knowwhen.load(folder), read_jsonl(folder / "scored.jsonl")
    with warned():
        rows = list(calibrator.score_rows(expected))
    # A reader's eight bits round differently on each kind of processor.
    tolerance = 0.15 if folder.name == "reader" else 2e-3
    for row, earlier in zip(rows, expected, strict=True):
        now, then = ([each, *each.get("parts", [])] for each in (row, earlier))
        confidences = [[part.pop("confidence") for part in parts] for parts in (now, then)]
        assert confidences[0] == pytest.approx(confidences[1], abs=tolerance)
        assert {name: row[name] for name in earlier} == earlier
