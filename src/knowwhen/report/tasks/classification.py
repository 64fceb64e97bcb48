"""Classification: a label for a text, for a pair of texts, or for one aspect of a text."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from itertools import chain

import numpy as np
import regex

from knowwhen.errors import how_to_install, warn
from knowwhen.records.fields import parse_text
from knowwhen.report.tasks.features import length, numeric, share, tokens, vocabulary_features
from knowwhen.report.tasks.metrics import ACCURACY, mean_of, with_ones
from knowwhen.report.tasks.task import (
    Excerpt,
    Feature,
    Measurement,
    SystemOutcome,
    Task,
    TaskData,
    from_extra,
)
from knowwhen.text.words import words

MOST_NAMED = 8

# A run of capitalised words that does not open a sentence, or a figure.
ENTITY = regex.compile(r"(?<=[^.!?\s]\s+)\p{Lu}\w+(?:\s+\p{Lu}\w+)*|\d+(?:[.,]\d+)*")


def parse_class(value: object) -> str:
    """Read a class label. A table may write the class 1 as 1.0."""
    text = parse_text(value).strip()
    return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdecimal() else text


def measure_labels(
    truth: Sequence[str],
    known: Collection[str],
    predictions: Iterable[Sequence[tuple[str, str]]],
    features: list[Feature],
    show_input: Callable[[int], Iterable[Excerpt]],
) -> Measurement:
    """Measure the accuracy of every system's labels, each given with its place in the file."""

    def outcome(predicted: Sequence[tuple[str, str]]) -> SystemOutcome:
        warn_of_unknown_labels(known, predicted)
        labels = [label for _, label in predicted]
        pairs = list(zip(truth, labels, strict=True))
        right = np.array([gold == label for gold, label in pairs], dtype=bool)
        return SystemOutcome(
            with_ones(right),
            features,
            show_output=lambda item: [Excerpt("Predicted", labels[item])],
            right=right,
            votes=labels,
            confusion=pairs,
        )

    return Measurement(
        {ACCURACY: mean_of(1)},
        list(map(outcome, predictions)),
        show_input=lambda item: [*show_input(item), Excerpt("Gold", truth[item])],
    )


def warn_of_unknown_labels(known: Collection[str], predicted: Iterable[tuple[str, str]]) -> None:
    """Warn of predicted labels that the gold file never uses, as they may be misspelt."""
    unknown = [(place, label) for place, label in predicted if label not in known]
    if not unknown:
        return
    place, first = unknown[0]
    others = [label for label, _ in Counter(label for _, label in unknown).most_common()]
    others.remove(first)
    named = f"{_listed([first])}, nor {_listed(others)}" if others else _listed([first])
    warn(
        f"{place}: the gold file never uses the label {named}. Such predictions count as wrong: "
        f"{len(unknown):,}. Its labels are {_listed(sorted(known))}. Check the spelling."
    )


def _listed(labels: list[str]) -> str:
    named = ", ".join(repr(label[:40]) for label in labels[:MOST_NAMED]) or "none"
    return f"{named} and {len(labels) - MOST_NAMED:,} more" if labels[MOST_NAMED:] else named


def _task(title: str, inputs: tuple[str, ...], measure: Callable[[TaskData], Measurement]) -> Task:
    parsers = dict.fromkeys(inputs, parse_text)
    parsers |= {"true_label": parse_class, "predicted_label": parse_class}
    return Task(title, inputs, ("true_label",), ("predicted_label",), parsers, measure)


def _measure_examples(
    data: TaskData,
    features: list[Feature],
    texts: Sequence[str],
    show_text: Callable[[int], Iterable[Excerpt]],
) -> Measurement:
    """Measure the accuracy of every system, with the gold label as one more feature."""
    truth = data.column("true_label")
    known = {entry["true_label"] for entry in data.whole_gold}
    features = [Feature("label", "gold label", truth, is_quoted=True), *features]
    predictions = ([(row.place, row["predicted_label"]) for row in rows] for rows in data.outputs)
    return replace(measure_labels(truth, known, predictions, features, show_text), texts=texts)


def _measure_texts(data: TaskData) -> Measurement:
    texts = data.column("text")
    split_texts = [words(text) for text in texts]
    basic = _basic_words(split_texts)
    basic_shares = (share(sum(word in basic for word in text), len(text)) for text in split_texts)
    distinct_shares = (share(len(set(text)), len(text)) for text in split_texts)
    features = [
        length("text", texts),
        numeric("text_characters", "number of characters", map(len, texts)),
        numeric("basic_words", "share of basic words", basic_shares),
        numeric("type_token_ratio", "type-token ratio", distinct_shares),
        *vocabulary_features(texts, data.train, "text"),
    ]
    return _measure_examples(data, features, texts, lambda item: [Excerpt("Text", texts[item])])


def _basic_words(split_texts: list[list[str]]) -> set[str]:
    """Return the commonest words, which together make up half of the text.

    Unlike a fixed list of words, this suits any language.
    """
    uses = Counter(chain(*split_texts))
    basic, left = set(), uses.total() / 2
    for word, times in uses.most_common():
        if left <= 0:
            break
        basic.add(word)
        left -= times
    return basic


def _measure_pairs(data: TaskData) -> Measurement:
    firsts, seconds = data.column("text1"), data.column("text2")
    pairs = list(zip(firsts, seconds, strict=True))
    texts = [f"{first} {second}" for first, second in pairs]
    ratios = (share(len(tokens(first)), len(tokens(second))) for first, second in pairs)
    features = [
        length("first_text", firsts),
        length("second_text", seconds),
        numeric("length_ratio", "ratio of the first length to the second", ratios),
        *_similarity(pairs),
        *vocabulary_features(texts, data.train, "text1", "text2"),
    ]
    titles = "First", "Second"
    return _measure_examples(data, features, texts, lambda item: map(Excerpt, titles, pairs[item]))


def _similarity(pairs: list[tuple[str, str]]) -> list[Feature]:
    """Return the BLEU between the texts of each pair as a feature, if sacreBLEU is there."""
    if not find_spec("sacrebleu"):
        warn(f"Without sacrebleu there are no buckets of similarity. {how_to_install('tasks')}")
        return []
    bleu = from_extra("sacrebleu").BLEU(tokenize="none", effective_order=True)
    spaced = ([" ".join(words(text)) for text in pair] for pair in pairs)
    scores = (bleu.sentence_score(second, [first]).score for first, second in spaced)
    return [numeric("similarity", "similarity of the texts (BLEU)", scores)]


def _measure_aspects(data: TaskData) -> Measurement:
    texts, aspects = data.column("text"), data.column("aspect")
    marked = [Excerpt.marking("Text", row["text"], row["aspect"].strip()) for row in data.gold]
    positions = (len(tokens(part.text)) + 1 if part.marked else math.nan for part in marked)
    features = [
        length("text", texts),
        length("aspect", aspects),
        numeric("aspect_position", "aspect’s position among the tokens", positions),
        numeric("entities", "number of names and figures", map(len, map(ENTITY.findall, texts))),
        *vocabulary_features(texts, data.train, "text"),
    ]
    return _measure_examples(
        data, features, texts, lambda item: [marked[item], Excerpt("Aspect", aspects[item])]
    )


TEXT_CLASSIFICATION = _task("Text classification", ("text",), _measure_texts)
TEXT_PAIRS = _task("Text pair classification", ("text1", "text2"), _measure_pairs)
ASPECT_SENTIMENT = _task("Aspect sentiment", ("aspect", "text"), _measure_aspects)
