import sys
from importlib import import_module

import pytest
from helpers import warned
from records.importers.made_logs import (
    column,
    inspect_log,
    inspect_parts,
    inspect_sample,
    read,
    save,
    save_all,
    save_zip,
    save_zstd_zip,
    scored_part,
    turn,
)

from knowwhen import InputError

zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
SAMPLES = [inspect_sample(2), inspect_sample(10, "Quito", {"match": "I"})]


def test_a_sample_becomes_a_record(tmp_path):
    sample = inspect_sample(
        1,
        input=[turn("user", "attachment://abc")],
        messages=[turn("system", "Be brief."), turn("user", "Think. Capital of Peru?")],
        attachments={"abc": "Capital of Peru?"},
    )

    assert read(save(tmp_path / "log.json", inspect_log([sample]))) == [
        {"id": "geo/1", "question": "Capital of Peru?", "context": [turn("system", "Be brief.")]}
        | {"answer": "Lima", "token_logprobs": [-0.5], "finish_reason": "stop", "model": "m"}
        | {"references": ["Lima"], "correct": True, "task": "geo", "epoch": 1}
    ]


def test_an_archive_reads_as_the_json_does(tmp_path):
    zipped = read(save_zip(tmp_path / "log.eval", inspect_parts(SAMPLES[::-1])))

    assert column(zipped, "correct") == [True, False]
    assert zipped == read(save(tmp_path / "log.json", inspect_log(SAMPLES)))


def test_zstandard_is_read_and_its_damage_is_noticed(tmp_path):
    path = save_zstd_zip(tmp_path / "log.eval", inspect_parts(SAMPLES), zstd.compress)
    assert column(read(path), "answer") == ["Lima", "Quito"]

    content = bytearray(path.read_bytes())
    content[content.index(b"PK\1\2") - 10] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="cut off or damaged"):
        read(path)


def test_a_sample_in_pieces_is_put_together(tmp_path):
    folder = "samples/1_epoch_1"
    parts = inspect_parts([]) | {
        f"{folder}/sample.json": inspect_sample(1, input="attachment://2", message_refs=[[1, 2]]),
        f"{folder}/messages/0.json": [turn("system", "Grade this."), turn("system", "Be brief.")],
        f"{folder}/attachments/0.json": ["a", "b"],
        f"{folder}/attachments/2.json": ["Capital of Peru?"],
    }

    (row,) = read(save_zip(tmp_path / "log.eval", parts))

    assert (row["question"], row["context"]) == ("Capital of Peru?", [turn("system", "Be brief.")])


def test_each_epoch_is_a_record_with_its_own_grade(tmp_path):
    samples = [inspect_sample(1), inspect_sample(1, "Quito", {"match": "I"}, epoch=2)]

    rows = read(save_zip(tmp_path / "log.eval", inspect_parts(samples, config={"epochs": 2})))

    assert column(rows, "id") == ["geo/1/1", "geo/1/2"]
    assert column(rows, "correct") == [True, False]


def test_the_user_or_the_task_chooses_among_scorers(tmp_path):
    samples = [inspect_sample(1, scores={"match": "I", "judge": {"facts": "C", "style": "P"}})]
    path = save(tmp_path / "log.json", inspect_log(samples))
    headed = inspect_log(samples, headline_metric={"scorer": "judge", "score": "facts"})

    with pytest.raises(InputError, match=r"`scorer`: match, judge\.facts, judge\.style"):
        read(path)
    with pytest.raises(InputError, match="`label_threshold`"):
        read(path, scorer="judge.style")
    assert column(read(path, scorer="match"), "correct") == [False]
    assert column(read(path, scorer="judge.style", label_threshold=0.5), "correct") == [True]
    assert column(read(save(tmp_path / "headed.json", headed)), "correct") == [True]


def test_the_chosen_letter_is_the_answer_and_the_reply_its_reasoning(tmp_path):
    sample = inspect_sample(1, "So, ANSWER: B", choices=["Quito", "Lima"], target="B")
    sample["scores"] = {"choice": {"value": "C", "answer": "B"}}

    (row,) = read(save(tmp_path / "log.json", inspect_log([sample])))

    assert (row["answer"], row["reasoning"]) == ("B", "So, ANSWER: B")
    assert row["choices"] == ["Quito", "Lima"]


def test_nothing_that_followed_from_the_grade_reaches_scoring(tmp_path):
    first = [turn("user", "Capital of Peru?"), turn("tool", "An atlas.")]
    first += [turn("tool", "Lima", function="submit")]
    retry = [turn("user", "That is wrong. Try again."), turn("tool", "A globe.")]
    right, wrong = inspect_sample(1, messages=first), inspect_sample(2, messages=first + retry)
    wrong |= {"target": "Cusco", "scores": {"match": {"value": "I", "answer": "lima"}}}

    rows = scored_part(read(save(tmp_path / "log.json", inspect_log([right, wrong]))))

    assert rows[0] == rows[1]
    assert rows[0]["context"] == [turn("tool", "An atlas.")]


def test_failures_and_an_unfinished_run_are_told(tmp_path):
    failed = inspect_sample(3, error={"message": "timeout"}) | {"scores": {}}
    parts = inspect_parts([*SAMPLES, failed, inspect_sample(4, invalidation={"author": "me"})])
    parts["_journal/start.json"] = {"version": 2, "eval": parts.pop("header.json")["eval"]}

    with warned() as messages:
        rows = read(save_zip(tmp_path / "log.eval", parts))

    assert column(rows, "id") == ["geo/2", "geo/10"]
    assert "did not finish" in messages[0]
    assert "left out 2 rows: 1 ended in an error, 1 marked invalid" in messages[1]


def test_a_header_alone_is_an_error(tmp_path):
    with pytest.raises(InputError, match="no samples"):
        read(save(tmp_path / "log.json", inspect_log()))


def test_a_folder_gives_each_run_once(tmp_path, caplog):
    early, late = (f"2025-01-0{day}T00-00-00+00-00_geo_{'a' * 22}" for day in (1, 2))
    files = {
        f"{early}.eval": inspect_parts(SAMPLES[:1]),
        f"{late}.eval": inspect_parts(SAMPLES),
        f"{late}.json": inspect_log(SAMPLES),
        "logs.json": {f"{late}.eval": inspect_log()},
    }

    assert column(read(save_all(tmp_path, files)), "id") == ["geo/2", "geo/10"]
    assert f"{late}.eval is a retry" in caplog.text
