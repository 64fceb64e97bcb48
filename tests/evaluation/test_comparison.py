import json
import re
import shutil

import numpy as np
import pytest
from backbones import learnable_rows
from helpers import noise_rows, run, warned, without, write_jsonl

import knowwhen
from knowwhen.calibrator.pipeline import Pipeline
from knowwhen.evaluation.comparison import trials
from knowwhen.methods.apricot import training as approach
from knowwhen.methods.baselines import Baseline
from knowwhen.methods.stacked.training import Stacked
from knowwhen.stats import intervals
from knowwhen.terminal.tables import Cell, Document, Table, as_latex, as_markdown

METRICS = ("brier", "ece", "smece", "auroc")


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    monkeypatch.setattr(intervals, "MOST_RESAMPLES", intervals.FEWEST_RESAMPLES)
    monkeypatch.setattr(trials, "find_spec", lambda _: None)


def test_each_method_has_the_figures_of_fit_score_and_evaluate(train, new):
    names = ["constant", "platt", "stacked"]
    comparison = knowwhen.compare(train[:200], new[:200], methods=names, encoder=None, seed=3)
    for name in names:
        calibrator = knowwhen.fit(train[:200], method=name, encoder=None, seed=3)
        expected = knowwhen.evaluate(calibrator.score_rows(new[:200]))
        for metric in ("n", "accuracy", *METRICS):
            assert getattr(comparison.methods[name], metric) == getattr(expected, metric)
    constant, best = comparison.methods["constant"], comparison.methods[comparison.best["brier"]]
    assert comparison.best["brier"] == comparison.best["auroc"] == "stacked"
    assert constant.minus_best["brier"].value == pytest.approx(
        constant.brier.value - best.brier.value
    )
    assert constant.minus_best["brier"].low > 0 > constant.minus_best["auroc"].high
    assert not constant.aso


def test_no_test_row_reaches_a_fit_and_no_label_a_score(train, new, monkeypatch):
    fit, confidences, fitted_on, scored = Baseline.fit, Pipeline.confidences, [], []
    monkeypatch.setattr(Baseline, "fit", lambda *a: fitted_on.extend(a[1].records) or fit(*a))
    monkeypatch.setattr(Pipeline, "confidences", lambda *a: scored.extend(a[1]) or confidences(*a))
    knowwhen.compare(train[:50], new[:20], methods=["platt"])
    assert [record.id for record in fitted_on] == [row["id"] for row in train[:50]]
    assert len(scored) == 20
    for record in scored:
        assert (record.correct, record.references) == (None, ())
        assert not record.row.keys() & {"correct", "references"}


def test_methods_without_their_signal_or_extra_are_skipped_with_the_reason(train, new, monkeypatch):
    monkeypatch.setattr(approach, "can_fine_tune", lambda: False)
    test = without(new[:50], "token_logprobs", "answer_probability")
    comparison = knowwhen.compare(train[:60], test, encoder=None)
    assert list(comparison.methods) == ["constant", "stacked"]
    assert "the test data has none" in comparison.skipped["platt"]
    assert "'samples'" in comparison.skipped["agreement"]
    assert 'pip install ".[train]"' in comparison.skipped["apricot"]
    assert "Skipped likelihood, platt, isotonic: it needs" in comparison.summary()


def test_verbalized_covers_the_replies_that_parse_and_cannot_win_on_a_few():
    def asked(rows):
        return [
            row
            | {"confidence_reply": "pardon?" if n % 4 else f"{100 * row['correct']}%"}
            | {"samples": ["a", "b", "c"] if n % 2 else []}
            for n, row in enumerate(rows)
        ]

    names = ["constant", "verbalized", "agreement"]
    comparison = knowwhen.compare(asked(noise_rows(60, 0)), asked(noise_rows(80, 1)), methods=names)
    constant, verbalized, agreement = comparison.methods.values()
    assert (verbalized.n, verbalized.success_rate, verbalized.brier.value) == (20, 0.25, 0)
    assert (agreement.n, agreement.rows_without_signal) == (80, 40)
    assert [r.extra_llm_calls for r in (constant, verbalized, agreement)] == [0, 1, 1.5]
    assert comparison.best["brier"] == "constant"
    assert verbalized.minus_best["brier"].high < 0
    assert "On its own rows, verbalized is better." in " ".join(comparison.summary().split())


def test_seeds_give_the_aso_test_and_finished_fits_are_not_repeated(
    train, new, tmp_path, monkeypatch
):
    def compare(rows):
        return knowwhen.compare(
            rows,
            new[:100],
            methods="constant,likelihood,stacked",
            encoder=None,
            seeds=3,
            fine_tuning=knowwhen.FineTuning(checkpoints=tmp_path),
        )

    comparison = compare(train[:100])
    constant, _, stacked = comparison.methods.values()
    assert len(set(stacked.by_seed["brier"])) == 3
    assert stacked.brier.value == pytest.approx(np.mean(stacked.by_seed["brier"]))
    assert constant.aso["brier"] == 0
    assert "In Brier, stacked beats every other by both tests." in comparison.summary()
    monkeypatch.setattr(Stacked, "fit", None)
    assert compare(train[:100]).methods["stacked"] == stacked
    with pytest.raises(TypeError, match="not callable"):
        compare([train[0] | {"correct": not train[0]["correct"]}, *train[1:100]])


def test_the_ablation_shows_that_the_answer_adds_to_the_question(tiny_bert):
    comparison = knowwhen.compare(
        learnable_rows(300, seed=0),
        learnable_rows(200, seed=1),
        methods=["apricot-binary"],
        ablate=True,
        fine_tuning=knowwhen.FineTuning(backbone=tiny_bert, steps=10),
    )
    assert list(comparison.ablation) == ["question", "question+answer"]
    assert comparison.ablation["question"].minus_best["auroc"].high < -0.1
    reused = comparison.ablation["question+answer"].fit_seconds
    assert reused == comparison.methods["apricot-binary"].fit_seconds
    assert "reasoning" in comparison.skipped["question+reasoning+answer"]
    assert "Inputs of apricot-binary" in comparison.summary()


def test_aso_compares_on_the_rows_that_both_methods_cover():
    def asked(rows):
        """The text gives away the rows without a reply. On the others, only the reply helps."""
        return [
            row | {"answer": str(row["correct"])}
            if n % 4
            else row | {"stated_confidence": 0.3 + 0.4 * row["correct"]}
            for n, row in enumerate(rows)
        ]

    train = without(asked(noise_rows(200, 0)), "stated_confidence")
    train[:10] = [row | {"stated_confidence": 0.5} for row in train[:10]]
    names = ["verbalized", "stacked"]
    comparison = knowwhen.compare(
        train, asked(noise_rows(200, 1)), methods=names, encoder=None, seeds=3
    )
    verbalized, stacked = comparison.methods.values()
    assert stacked.brier.value < verbalized.brier.value
    assert verbalized.aso["brier"] == 1


def test_a_method_that_fails_or_lacks_an_input_costs_no_other_its_result(train, new, tmp_path):
    reasoned = write_jsonl(tmp_path / "a.jsonl", [r | {"reasoning": "So."} for r in train[:50]])
    test = write_jsonl(tmp_path / "b.jsonl", new[:20])
    names = ["stacked", "apricot-binary", "constant"]
    with pytest.warns(knowwhen.KnowwhenWarning, match="stacked failed, and is skipped"):
        comparison = knowwhen.compare(reasoned, test, methods=names, encoder=tmp_path)
    assert list(comparison.methods) == ["constant"]
    assert "is not an encoder" in comparison.skipped["stacked"]
    assert comparison.skipped["apricot-binary"].endswith("reasoning, which no row of b.jsonl has")


def test_a_search_is_kept_and_a_fit_is_not_reused_once_its_backbone_changes(tiny_bert, tmp_path):
    backbone, kept = shutil.copytree(tiny_bert, tmp_path / "bert"), tmp_path / "kept"
    tuning = knowwhen.FineTuning(backbone=backbone, steps=2, tune=1, checkpoints=kept)
    rows = learnable_rows(60, seed=0), learnable_rows(20, seed=1)
    knowwhen.compare(*rows, methods=["apricot-binary"], fine_tuning=tuning)
    assert sorted(path.name.split("-")[0] for path in kept.iterdir()) == ["search", "trial"]
    (backbone / "config.json").write_text("{}")
    with pytest.raises(knowwhen.InputError, match="could not be loaded"):
        knowwhen.compare(*rows, methods=["apricot-binary"], fine_tuning=tuning)


def test_questions_in_both_files_give_a_warning(train, new):
    repeats = [row | {"question": row["question"].upper()} for row in train[:5]]
    with pytest.warns(knowwhen.KnowwhenWarning, match="Row 21: .* 5 of 25 test rows"):
        comparison = knowwhen.compare(train[:50], new[:20] + repeats, methods=["constant"])
    assert "5 test rows were trained on" in " ".join(comparison.summary().split())


@pytest.mark.parametrize("size", [1, 20])
def test_a_test_file_of_one_class_has_no_auroc(train, new, size):
    right = [row for row in new if row["correct"]][:size]
    comparison = knowwhen.compare(train[:50], right, methods=["constant", "platt"])
    assert "AUROC is undefined" in comparison.summary()
    assert "NaN" not in json.dumps(comparison.to_dict())


def test_a_failing_energy_meter_costs_only_a_warning(train, new, monkeypatch):
    monkeypatch.setattr(trials, "find_spec", lambda _: True)
    monkeypatch.setattr(trials, "_started_tracker", lambda: 1 / 0)
    with warned() as messages:
        comparison = knowwhen.compare(train[:50], new[:20], methods=["constant", "platt"])
    assert messages == ["CodeCarbon failed (division by zero), so energy is not measured."]
    assert comparison.methods["platt"].energy_kwh is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"methods": "platt,magic"}, "no method named 'magic'"),
        ({"methods": ","}, "no method named ''"),
        ({"methods": ["agreement"]}, "No method can be compared. agreement: it needs"),
        ({"methods": ["platt"], "ablate": True}, "`ablate` varies the inputs of apricot"),
        ({"methods": ["platt"], "validation": []}, "`validation` has no effect on platt"),
        ({"seeds": 0}, "`seeds` is 0"),
    ],
)
def test_what_cannot_be_compared_is_explained(train, new, settings, message):
    with pytest.raises(knowwhen.InputError, match=message):
        knowwhen.compare(train[:50], new[:20], **settings)


def test_text_stays_text_in_markdown_and_latex():
    name = r"a_b|*c* <i> 5% \input{x}" + "\n# d"
    table = Table("T", ["M", "B"], [[Cell(name), Cell("-.1", "(-.2, 0)", True)]], "best", [name])
    document = Document(name, name, [table])
    markdown, latex = as_markdown(document), as_latex(document)
    assert r"| a\_b\|\*c\* \<i\> 5% \\input{x} \# d | **-.1** (-.2, 0) |" in markdown
    assert r"5\% \textbackslash{}input\{x\} \# d & \textbf{$-$.1}" in latex
    assert not re.search(r"\\input|(?<!\\)[_#%]", latex.partition("\n")[2])


def test_the_command_prints_json_and_writes_every_format(train, new, tmp_path):
    write_jsonl(tmp_path / "a.jsonl", train[:80])
    write_jsonl(tmp_path / "b.jsonl", new[:60])
    line = "compare a.jsonl b.jsonl --methods constant,stacked,agreement --encoder none --json"
    outputs = ["c.html", "c.md", "c.tex", "c.json"]
    done = run(*line.split(), *(f"--output={name}" for name in outputs), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    printed = json.loads(done.stdout)
    assert printed == json.loads((tmp_path / "c.json").read_text())
    assert (list(printed["methods"]), list(printed["skipped"])) == (
        ["constant", "stacked"],
        ["agreement"],
    )
    stacked = printed["methods"]["stacked"]
    assert stacked["brier"].keys() == {"value", "low", "high"}
    assert stacked["energy_kwh"] > 0
    for name in outputs[:3]:
        assert f"{stacked['brier']['value']:.3f}"[1:] in (tmp_path / name).read_text()
    assert {path.name for path in tmp_path.iterdir()} == {"a.jsonl", "b.jsonl", *outputs}

    refused = run(*line.split(), "-o", "c.pdf", cwd=tmp_path)
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
