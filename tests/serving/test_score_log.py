import json
import os
import random
import stat

import pytest
from helpers import read_jsonl, warned

from knowwhen import InputError, KnowwhenWarning
from knowwhen.records.sources import read_records
from knowwhen.serving import score_log as logs
from knowwhen.serving.score_log import ScoreLog

ROW = {"question": "q", "answer": "a", "confidence": 0.5}


def test_feedback_changes_one_label_whatever_the_ids_and_texts(out, monkeypatch):
    monkeypatch.setattr(logs, "MEGABYTE", 300)  # So that rows straddle the blocks of the search.
    rng, log, labels = random.Random(0), ScoreLog(out), []
    names = ["1", "10", 'a"b', "é\n", '\n{"id": "1", "correct": ', "x" * 400]
    for _ in range(150):
        name, label = rng.choice(names), rng.choice([True, False, None])
        known = [number for number, (row_id, _) in enumerate(labels) if row_id == name]
        if rng.random() < 0.5:
            log.append([ROW | {"id": name, "answer": rng.choice(names) * rng.randrange(3)}], "c")
            labels.append((name, None))
        else:
            assert log.label(name, label) == min(len(known), 2)
            if known:
                labels[known[-1]] = (name, label)
    assert [(row["id"], row["correct"]) for row in read_jsonl(out)] == labels
    assert stat.S_IMODE(out.stat().st_mode) == 0o600


def test_half_a_row_from_a_crash_or_a_full_disk_never_stays(out, monkeypatch):
    ScoreLog(out).append([ROW], "c")
    whole = out.read_bytes()
    out.write_bytes(whole + whole[:30])
    with pytest.warns(KnowwhenWarning, match="half a row"):
        log = ScoreLog(out)

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        log.append([ROW], "c")
    assert out.read_bytes() == whole


def test_no_record_makes_the_log_unreadable_or_loses_its_label(out, monkeypatch):
    monkeypatch.setattr(logs, "LONGEST_ROW", 1000)
    odd = [
        {"correct": 1},
        {"correct": "no", "id": " "},
        {"correct": "?"},
    ]
    with warned() as messages:
        receipts = ScoreLog(out).append(
            [ROW | fields for fields in [{"answer": "a" * 999}, *odd]], "c"
        )
    assert (receipts[0], len(messages)) == ({"logged": False}, 2)
    found = [(record.id, record.correct) for record in read_records(out)]
    assert found == list(
        zip((receipt["id"] for receipt in receipts[1:]), [True, False, None], strict=True)
    )


def test_a_row_after_a_torn_one_is_whole_and_a_rewritten_label_is_left_alone(out):
    log = ScoreLog(out)
    out.write_text(torn := '{"id": "1", "correct": "maybe", "au')
    log.append([ROW | {"id": "2"}], "c")
    with pytest.raises(InputError, match="rewritten"):
        log.label("1", True)
    first, second = out.read_text().splitlines()
    assert (first, json.loads(second)["id"]) == (torn, "2")


def test_a_log_is_never_shared_and_never_someone_elses_file(tmp_path, out):
    first = ScoreLog(out)
    with pytest.raises(InputError, match="Another service"):
        ScoreLog(first.path)
    for content in (json.dumps(ROW) + "\n", json.dumps({"id": "1", **ROW})):
        (tmp_path / "mine.jsonl").write_text(content)
        with pytest.raises(InputError, match="not a log that `serve` wrote"):
            ScoreLog(tmp_path / "mine.jsonl")
        assert (tmp_path / "mine.jsonl").read_text() == content
