"""Each task's figures, against the field's own tools or worked out by hand."""

import json
import math
import random

import pytest
import sacrebleu
from helpers import analysed, values, warned
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer
from seqeval import metrics as seqeval
from seqeval.metrics.sequence_labeling import get_entities
from task_samples import SIZE, write_task

from knowwhen import InputError
from knowwhen.cli.commands.report import TASK_HELP
from knowwhen.records.system_files import FileEntry
from knowwhen.report.tasks.overlap import copied_runs, squad_tokens
from knowwhen.report.tasks.registry import OTHER_NAMES, TASKS
from knowwhen.report.tasks.spans import read_spans

TAGS = ["O", "O", "B", "I", *(f"{prefix}-{label}" for prefix in "BIES" for label in ("X", "Y-Z"))]


def only(rows, task, **options):
    (system,) = analysed(rows, task=task, **options).systems
    return system


def by_label(system, feature, metric):
    return {
        bucket.label: (bucket.n, bucket.metrics[metric].value) for bucket in system.buckets[feature]
    }


@pytest.mark.parametrize("task", TASKS)
def test_every_task_divides_its_items_among_buckets_and_combines_its_systems(task, tmp_path):
    outputs, gold = write_task(task, tmp_path)
    report = analysed(outputs, task=task, gold=gold, train=gold)
    (dataset,), main = report.datasets, report.datasets[0].metrics[0]
    assert (dataset.n, len(report.systems[0].buckets) >= 3) == (SIZE, True)
    for system in report.systems:
        assert {sum(bucket.n for bucket in buckets) for buckets in system.buckets.values()} == {
            dataset.items
        }
    first, second = (system.metrics[main.name].value for system in report.systems)
    assert dataset.pairs[0].gap.value == pytest.approx(first - second)
    assert (dataset.combinations[-1].gain.value > 0) == (main.better == "higher")
    json.dumps(report.to_dict(), allow_nan=False)


def test_the_help_names_every_task():
    assert TASK_HELP.rstrip(".").replace(" or ", ", ").split(", ") == list(TASKS)
    assert set(OTHER_NAMES.values()) <= set(TASKS)


@given(st.lists(st.sampled_from(TAGS), max_size=12))
def test_spans_are_those_of_seqevals_default_mode(tags):
    (spans,) = read_spans([FileEntry("here", {"tags": tags})], "tags")
    assert [(span.label, span.start, span.end - 1) for span in spans] == get_entities(tags)


def test_span_figures_are_seqevals_overall_and_for_each_label():
    rng = random.Random(0)
    gold = [rng.choices(TAGS[:2] + TAGS[4:], k=8) for _ in range(60)]
    said = [[tag if rng.random() < 0.8 else rng.choice(TAGS[4:]) for tag in tags] for tags in gold]
    rows = [
        {"tokens": rng.sample("abcdefgh", 8), "true_tags": true, "predicted_tags": predicted}
        for true, predicted in zip(gold, said, strict=True)
    ]
    system = only(rows, "ner")
    names = ("f1", "precision", "recall", "accuracy")
    expected = {name: getattr(seqeval, f"{name}_score")(gold, said) for name in names}
    assert values(system.metrics) == pytest.approx(expected)
    theirs = seqeval.classification_report(gold, said, output_dict=True)
    for label, figures in by_label(system, "label", "f1").items():
        assert figures == pytest.approx((theirs[label]["support"], theirs[label]["f1-score"]))


def test_a_spans_confusions_and_its_features_from_training():
    tokens = ["Ann", "saw", "Rome", "and", "Oslo"]
    row = {"tokens": tokens, "true_tags": ["U-PER", "O", "U-LOC", "O", "U-LOC"]}
    train = [
        {"tokens": ["Rome"], "true_tags": [tag]} for tag in ("B-LOC", "B-LOC", "B-LOC", "B-PER")
    ]
    system = only(
        [row | {"predicted_tags": ["B-PER", "B-LOC", "B-PER", "O", "O"]}], "ner", train=train
    )
    assert system.confusion.labels == ["LOC", "PER", "(no span)"]
    assert system.confusion.counts == [[0, 1, 1], [0, 1, 0], [1, 0, 0]]
    assert by_label(system, "span_frequency", "recall") == {"0": (2, 0.5), "4": (1, 0)}
    assert list(by_label(system, "label_consistency", "f1")) == ["0.25 to 0.75", "(none)"]


def test_words_are_segmented_by_bmes():
    row = {
        "tokens": list("我们喜欢图书馆"),
        "true_tags": list("BEBEBME"),
        "predicted_tags": list("BESSBME"),
    }
    figures = values(only([row], "word-segmentation").metrics)
    assert (figures["precision"], figures["recall"]) == (2 / 4, 2 / 3)


@pytest.mark.parametrize("stem", [False, True])
def test_bleu_chrf_and_rouge_are_those_of_their_own_tools(stem):
    rng = random.Random(0)
    vocabulary = ["The", "cats", "cat", "running", "runs", ",", "was", "3.5", "isn't", "over"]
    references = [" ".join(rng.choices(vocabulary, k=rng.randint(3, 14))) for _ in range(50)]
    outputs = ["", *(f"{text[: rng.randint(5, 50)]} cats" for text in references[1:])]
    pairs = list(zip(references, outputs, strict=True))
    rows = [{"source": wanted, "reference": wanted, "hypothesis": said} for wanted, said in pairs]
    system = only(rows, "translation", stem=stem)
    figures = values(system.metrics)
    assert figures["bleu"] == pytest.approx(sacrebleu.corpus_bleu(outputs, [references]).score)
    assert figures["chrf"] == pytest.approx(sacrebleu.corpus_chrf(outputs, [references]).score)
    scorer = RougeScorer(["rouge1", "rouge2", "rougeL"], use_stemmer=stem)
    for name in scorer.rouge_types:
        mean = sum(scorer.score(*pair)[name].fmeasure for pair in pairs) / len(pairs)
        assert figures[name] == pytest.approx(mean)
    shortest = system.buckets["reference_length"][0]
    some, others = zip(*sorted(pairs, key=lambda p: len(p[0].split()))[: shortest.n], strict=True)
    assert shortest.metrics["bleu"].value == pytest.approx(
        sacrebleu.corpus_bleu(others, [some]).score
    )


@pytest.mark.parametrize("text", ["Привет, большой старый мир", "今天的天气非常好。"])
def test_a_perfect_output_scores_full_marks_in_any_script(text):
    rows = [{"source": "x", "reference": text, "hypothesis": text}]
    figures = values(only(rows, "summarization").metrics)
    assert [figures[name] for name in ("rouge2", "bleu", "chrf")] == pytest.approx([1, 100, 100])


def test_copied_stretches_are_the_longest():
    assert copied_runs(list("abcxcd"), list("abdabcd")) == [3, 2]


def test_exact_match_and_f1_follow_squad():
    assert squad_tokens("The  U.S.-born, an actor!") == ["usborn", "actor"]
    assert squad_tokens("北京，中国。") == list("北京中国")
    cases = [
        (["x", "the Eiffel Tower"], "Eiffel tower."),
        (["red fox"], "a fox"),
        ([], ""),
        ([], "x"),
    ]
    rows = [
        {"question": f"q{n}", "answers": {"text": wanted}, "predicted_answers": {"text": said}}
        for n, (wanted, said) in enumerate(cases)
    ]
    figures = values(only(rows, "extractive-qa").metrics)
    assert figures == pytest.approx({"exact_match": 2 / 4, "f1": (1 + 2 / 3 + 1) / 4})


def test_a_stated_option_overrules_its_text_and_must_exist():
    row = {"question": "q", "options": ["x", "y"], "answers": {"text": "y", "option_index": 1}}
    said = [{"text": "x", "option_index": 1}, {"text": "y"}, {"text": "neither"}]
    rows = [
        row | {"question": f"q{n}", "predicted_answers": answer} for n, answer in enumerate(said)
    ]
    system = only(rows, "multiple-choice")
    assert (system.confusion.labels, system.confusion.counts[0]) == (["B", "(none)"], [2, 1])
    assert system.metrics["accuracy"].value == 2 / 3
    with pytest.raises(InputError, match=r"row 1.*is 2, but the question has 2 options"):
        only([row | {"predicted_answers": {"option_index": 2}}], "multiple-choice")


def test_a_cloze_answer_must_be_the_very_word():
    row = {"context": "[1] sun is [2] star", "hint": ""}
    rows = [
        row | {"question_mark": "[1]", "answers": ["the"], "predicted_answers": ["a"]},
        row | {"question_mark": "[2]", "answers": ["a", "one"], "predicted_answers": ["a", "x"]},
    ]
    with warned():
        system = only(rows, "cloze-generative")
    assert by_label(system, "blank_position", "accuracy") == {"0": (1, 0), "3": (1, 1)}


def test_answers_are_bucketed_by_the_kind_that_is_expected():
    kinds = {"4 July 1776": "a date", "1984": "a date", "3 million": "a number", "No": "yes or no"}
    kinds |= {
        "Joan of Arc": "a name",
        "by boiling it": "a phrase",
        "oxygen": "a single word",
        "a b c d e f g": "a longer text",
    }
    rows = [{"question": text, "references": text, "correct": True} for text in kinds]
    report = analysed(rows)
    labels = report.datasets[0].features[0].labels
    assert [labels[example.buckets[0]] for example in report.datasets[0].examples] == list(
        kinds.values()
    )
    assert list(report.systems[0].metrics) == ["accuracy"]


def test_perplexity_is_over_tokens_and_systems_are_averaged():
    gold = [{"text": "a b c"}, {"text": "d"}]
    first = [{"log_probs": [math.log(0.5)] * 3}, {"log_probs": str(math.log(1 / 32))}]
    second = [{"log_probs": [math.log(0.25)] * 3}, {"log_probs": [math.log(23 / 32)]}]
    report = analysed([first, second], task="language-modeling", gold=gold)
    assert report.systems[0].metrics["perplexity"].value == pytest.approx(4)
    assert report.datasets[0].leaderboard[0].system == "System 2"
    average = report.datasets[0].combinations[0]
    assert average.metrics["perplexity"].value == pytest.approx(8 / 3)


def test_ranks_come_from_true_rank_or_else_from_the_list():
    def fact(head, link, tail, **output):
        return {"gold_head": head, "gold_predicate": link, "gold_tail": tail, **output}

    rows = [
        fact("a", "weds", "b", true_rank=4, predictions=["b"]),
        fact("b", "weds", "a", predictions=["a", "b"], predict="head"),
        fact("a", "owns", "c", predictions=["c"]),
    ]
    system = only(rows, "kg-link-prediction")
    figures = values(system.metrics)
    assert [figures[name] for name in ("mrr", "hits@3", "mean_rank")] == [7 / 12, 2 / 3, 7 / 3]
    assert by_label(system, "symmetry", "hits@1") == {"symmetric": (2, 0), "one-way": (1, 1)}
    with warned() as messages:
        system = only([*rows, fact("a", "owns", "d", predictions=["c"])], "kg-link-prediction")
    assert "row 4: there is no 'true_rank'" in messages[0]
    assert ("mean_rank" in system.metrics, system.metrics["hits@10"].value) == (False, 3 / 4)
