"""Reading gold files and outputs, lining them up, and sorting them into datasets."""

import gzip
import json
import random

import pandas as pd
import pytest
from helpers import analysed, values, warned, without, write_jsonl, write_lines
from task_samples import write_task

from knowwhen import InputError
from knowwhen.report.tasks.registry import TASKS

GOLD = ['"so" good\tpos', "bad\tneg", "{meh}\tneg"]
LABELS = {"task": "text-classification"}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def file(tmp_path):
    return lambda name, *lines: write_lines(tmp_path / name, lines).name


def log(size, right=lambda number: number % 2, **fields):
    return [
        {"id": f"q{n}", "question": f"What is {n}?", "correct": bool(right(n)), **fields}
        for n in range(size)
    ]


def accuracies(report):
    return [system.metrics["accuracy"].value for system in report.systems]


def test_every_form_of_an_output_gives_the_same_figures(file, tmp_path):
    said = ["pos", "pos", "neg"]
    rows = [{"predicted_label": label} for label in said]
    (tmp_path / "windows.txt").write_bytes(b"\xef\xbb\xbfpos \r\npos\r\nneg\r\n\r\n")
    (tmp_path / "packed.txt.gz").write_bytes(gzip.compress(b"pos\npos\nneg"))
    outputs = [
        *("windows.txt", "packed.txt.gz", rows, pd.DataFrame(rows)),
        file("list.json", json.dumps(rows)),
        file("header.json", json.dumps({"metadata": {}, "examples": rows})),
        file("lines.jsonl", *map(json.dumps, rows)),
        file("lines.txt", *map(json.dumps, rows)),
        file("table.csv", "predicted_label", *said),
        file("table.tsv", "predicted_label", *said),
    ]
    assert accuracies(analysed(outputs, gold=file("gold.tsv", *GOLD), **LABELS)) == [2 / 3] * 10
    whole = file("whole.tsv", *(f"{line}\t{label}" for line, label in zip(GOLD, said, strict=True)))
    for gold in (None, "gold.tsv"):
        assert accuracies(analysed(whole, gold=gold, **LABELS)) == [2 / 3]


def test_an_empty_line_is_an_empty_prediction_even_at_the_end(file):
    gold = [{"question": f"q{n}", "answers": ["x"]} for n in range(4)]
    assert accuracies(analysed(file("out.txt", "x", "", "x", ""), gold=gold)) == [0.5]


def test_conll_may_have_spaces_document_marks_and_further_columns(file):
    gold = file(
        "gold", "-DOCSTART- -X- O", "", "Rome NNP B-LOC", "", "", "# SYM O", "Ann NNP B-PER"
    )
    with warned() as messages:
        report = analysed(file("out", "Rome\tB-LOC", "", "#\tO", "Ann\tO"), gold=gold, task="ner")
    assert (report.systems[0].n, values(report.systems[0].metrics)["recall"]) == (2, 0.5)
    assert [message[:18] for message in messages] == ["gold has 3 columns"]


CONLL = ["a\tB-X", "b\tO", "", "c\tO", "#\tO", "d\tB-X", "", "e\tB-X"]


@pytest.mark.parametrize(
    ("task", "gold", "output", "message"),
    [
        (
            "text-classification",
            GOLD,
            ["pos", "neg"],
            "gold, line 3 has no counterpart: out ends after 2",
        ),
        (
            "text-classification",
            GOLD,
            ["pos"] * 4,
            "out, line 4 has no counterpart: gold ends after 3",
        ),
        (
            "text-classification",
            [*GOLD, "a\tb\tpos"],
            ["pos"] * 4,
            "gold, line 4: it has 3 columns",
        ),
        ("text-classification", None, ["pos"], "out, line 1: it has 1 column.*with `gold`"),
        ("text-classification", GOLD, [], "out has no rows"),
        (
            "text-pair-classification",
            GOLD,
            ["pos"] * 3,
            "gold, line 1: it has 2 columns, but needs 3",
        ),
        ("ner", CONLL, CONLL[:4] + CONLL[5:], "out, sentence 2, line 5 has 'd', but gold.*has '#'"),
        ("ner", CONLL, CONLL[:5] + CONLL[6:], "line 6 has its end, but gold.*has 'd'"),
        ("ner", CONLL, CONLL[:6], "gold, sentence 3 .* has no counterpart in out"),
        ("ner", CONLL, [*CONLL[:7], "e\tX"], "out, sentence 3, line 8: 'X' marks no part"),
        ("ner", ["a\tO"], ["a\tO"], "gold has no span to score"),
        ("language-modeling", ["a b", "c"], ["-1 -2", "-1 -1"], "line 2: 'log_probs' has 2 values"),
        ("language-modeling", ["a b"], ["-1 0.5"], "out, line 1.*above 0"),
        ("language-modeling", ["a b"], ["-1 nan"], "out, line 1.*a gap or an infinity"),
        ("text-classification", GOLD, ["pos\t0.9"] * 3, "out: its lines have 2 columns"),
        (
            "translation",
            None,
            ["src\tref\thyp", "a\tb\tc"],
            "out: its first line looks like a header",
        ),
        ("sentiment", GOLD, ["pos"], "no task named 'sentiment'. Use one of: open-qa"),
    ],
)
def test_an_error_names_the_first_place_that_is_wrong(file, task, gold, output, message):
    with pytest.raises(InputError, match=message):
        analysed(file("out", *output), gold=gold and file("gold", *gold), task=task)


def test_unaligned_examples_are_skipped_for_every_system_and_counted(file):
    outputs = [file("short", *CONLL[:4], *CONLL[5:]), file("whole", *CONLL)]
    with warned() as messages:
        report = analysed(outputs, gold=file("gold", *CONLL), task="ner", skip_unaligned=True)
    assert [(system.n, system.metrics["f1"].value) for system in report.systems] == [(2, 1)] * 2
    assert (report.datasets[0].skipped, "left out 1 sentence" in messages[0]) == (1, True)


def test_ids_must_agree_where_rows_go_by_position():
    gold = [{"id": n, "text": f"x{n}", "true_label": "ab"[n % 2]} for n in range(4)]
    output = [{"id": n, "predicted_label": "ab"[n % 2]} for n in (0, 2, 1, 3)]
    with pytest.raises(InputError, match=r"row 2: 'id' is '2', but The gold data, row 2 has '1'"):
        analysed(output, gold=gold, **LABELS)
    assert accuracies(analysed(output, gold=gold, skip_unaligned=True, **LABELS)) == [1]


def test_logs_are_matched_in_any_order_by_id_question_or_context():
    by_context = [row | {"question": "Sum it up", "context": row["id"]} for row in log(30)]
    for rows in (log(30), without(log(30), "id"), without(by_context, "id")):
        (dataset,) = analysed([rows, rows[::-1]]).datasets
        assert dataset.shared_errors == 15
    with warned() as messages:
        renamed = [row | {"id": f"other {row['id']}"} for row in log(30)[::-1]]
        assert analysed([log(30), renamed]).datasets[0].shared_errors == 15
    assert "share no id" in messages[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[:7] + rows[8:], r"a, row 8 \(id 'q7'\) has no counterpart in b"),
        (lambda rows: [*rows[:7], rows[7] | {"id": "z"}, *rows[8:]], "b, row 8: 'id' is 'z'"),
        (lambda rows: [rows[0] | {"question": "Eh?"}, *rows[1:]], "b, row 1: 'question' is 'Eh"),
        (lambda rows: [row | {"question": row["id"]} for row in rows], "b, row 1.*with `datasets`"),
    ],
)
def test_logs_that_nearly_match_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        analysed({"a": log(30), "b": change(log(30))})


def test_a_row_that_one_system_has_no_grade_for_is_left_out_of_both():
    with warned() as messages:
        report = analysed([log(4), [*without(log(1), "correct"), *log(4)[1:]]])
    assert (accuracies(report), len(messages)) == ([2 / 3, 2 / 3], 1)
    assert report.datasets[0].skipped == 1


def test_a_gold_file_lends_its_references_but_never_its_own_answers_or_grades():
    gold = log(4, references=["Paris"], answer="Paris", confidence=0.9)
    (system,) = analysed([{"answer": "Rome"}] * 4, gold=gold).systems
    assert (system.metrics["accuracy"].value, system.calibration) == (0, None)


def test_other_references_give_a_warning_and_other_options_than_the_golds_an_error():
    with warned() as messages:
        analysed([log(4, references=["x"]), log(4, references=["y"])])
    assert messages[0].startswith("System 2, row 1 has other references than System 1, row 1.")
    gold = [{"question": "q", "options": ["cat", "dog"], "answers": {"option_index": 0}}]
    output = [{"options": ["dog", "cat"], "predicted_answers": {"option_index": 1}}]
    with pytest.raises(InputError, match=r"row 1: 'choices' is \('dog', 'cat'\), but The gold"):
        analysed(output, gold=gold)
    assert accuracies(analysed([{"predicted_answers": {"option_index": -1}}], gold=gold)) == [0]


def test_a_dataframe_and_its_csv_agree_on_missing_and_numeric_labels():
    frame = pd.DataFrame(
        {"text": [*"abc"], "true_label": [0, 1, 1], "predicted_label": [0, 1, None]}
    )
    frame.to_csv("frame.csv", index=False)
    with warned():
        assert accuracies(analysed([frame, "frame.csv"], **LABELS)) == [2 / 3, 2 / 3]


def test_a_fact_asked_both_ways_is_two_examples():
    fact = {"gold_head": "h", "gold_predicate": "p", "gold_tail": "t"}
    gold = [fact | {"predict": "head"}, fact | {"predict": "tail"}]
    lists = [{"predictions": ["h", "t"]}] * 2
    whole = [one | other for one, other in zip(gold, lists, strict=True)]
    with warned():
        report = analysed([lists, whole[::-1]], gold=gold, task="kg-link-prediction")
    assert [system.metrics["mrr"].value for system in report.systems] == [0.75, 0.75]
    assert report.datasets[0].shared_errors == 1
    assert "tie for the lead" in report.summary()


def test_parts_of_a_dataset_share_its_labels_and_columns_and_count_their_own_losses():
    rows = [
        {
            "text": f"t{n}",
            "true_label": "ab"[n % 2],
            "predicted_label": "a",
            "language": ["de", "en"][n % 2],
        }
        for n in range(10)
    ]
    rows[1]["genre"] = "news"
    with warned() as messages:
        report = analysed(
            [rows, rows[:-1]], split_by="language", by=["genre"], skip_unaligned=True, **LABELS
        )
    assert ([dataset.skipped for dataset in report.datasets], len(messages)) == ([0, 1], 1)


def test_a_label_that_the_gold_file_never_uses_gives_one_warning(file):
    with warned() as messages:
        report = analysed(file("out", "pos", "NEG", "1"), gold=file("gold", *GOLD), **LABELS)
    assert accuracies(report) == [1 / 3]
    (message,) = messages
    assert message.startswith("out, line 2: the gold file never uses the label 'NEG', nor '1'.")


def test_headers_name_the_task_the_datasets_and_the_systems(file):
    def submission(system, language, said):
        header = {"task_name": "machine-translation", "system_name": system, "dataset_name": "news"}
        header |= {"source_language": "en", "target_language": language}
        rows = [{"translation": {"en": "one", language: "a b c d"}, "hypothesis": said}]
        return file(f"{system}{language}.json", json.dumps({"metadata": header, "examples": rows}))

    report = analysed(
        [
            submission("x", "de", ""),
            submission("y", "fr", "a b c d"),
            submission("y", "de", "a b c d"),
        ]
    )
    assert (report.task, [dataset.name for dataset in report.datasets]) == (
        "translation",
        ["news-en-de", "news-en-fr"],
    )
    assert [(system.name, system.dataset[-2:]) for system in report.systems] == [
        ("x", "de"),
        ("y", "fr"),
        ("y", "de"),
    ]
    assert [(row.system, row.mean and round(row.mean)) for row in report.grid] == [
        ("y", 100),
        ("x", None),
    ]


def test_datasets_are_told_apart_by_their_questions_a_flag_or_a_column(tmp_path):
    others = [row | {"question": f"Why {row['id']}?"} for row in log(10, lambda _: True, model="m")]
    paths = [
        write_jsonl(tmp_path / "a.jsonl", log(20, model="m")),
        write_jsonl(tmp_path / "b.jsonl", others),
    ]
    report = analysed(paths)
    assert [dataset.name for dataset in report.datasets] == ["a.jsonl", "b.jsonl"]
    assert [(row.system, row.mean) for row in report.grid] == [("m", 0.75)]
    assert len(analysed([log(20), log(10)], datasets=["all", "some"]).datasets) == 2
    rows = [row | {"meta": {"language": "de" if row["correct"] else "en"}} for row in log(20)]
    split = analysed({"a": rows, "b": log(20, lambda _: True)}, split_by="meta.language")
    assert {row.system: [score.value for score in row.scores] for row in split.grid} == {
        "a": [1, 0],
        "b": [1, 1],
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"names": ["a", "b", "c"]}, "`names` is given 3 times for 2 files"),
        ({"by": ["topic"]}, "has no 'topic' column for `by`"),
        ({"split_by": "id"}, "'id' has 60 values"),
        ({"cuts": {"size": [1]}}, "no numeric feature named 'size'. Use one of: .*question_length"),
        ({"cuts": {"question_length": []}}, "are not 1 to 59 numbers"),
        ({"metric": "bleu"}, "no metric to rank by named 'bleu'. Use one of: accuracy"),
        ({"stem": True}, "`stem` is for ROUGE"),
        ({"train": [log(3), log(4)]}, "different gold or training files"),
    ],
)
def test_options_that_cannot_work_are_explained(options, message):
    with pytest.raises(InputError, match=message):
        analysed([log(60), log(60)], **options)


@pytest.mark.parametrize("task", TASKS)
def test_a_damaged_file_gives_a_result_or_a_clear_error(task, tmp_path):
    rng, outcomes = random.Random(0), set()
    (output, _), gold = write_task(task, tmp_path)
    junk = [b"", b"\t", b"\n", b" ", b"null", b"[]", b"{}", b'"', b"-", b"\xff", b"1e999"]
    for path in [output, gold] * 6:
        whole = path.read_bytes()
        at = rng.randrange(len(whole))
        path.write_bytes(whole[:at] + rng.choice(junk) + whole[at + rng.choice([0, 1, 5, 9999]) :])
        try:
            with warned():
                outcomes.add(analysed(output, gold=gold, task=task).task)
        except InputError as error:
            outcomes.add("named" if output.name in str(error) or gold.name in str(error) else error)
        path.write_bytes(whole)
    assert "named" in outcomes <= {"named", task}
