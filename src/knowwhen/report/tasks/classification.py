"""Classification: a label for a text, for a pair of texts, or for one aspect of a text."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from importlib.util import find_spec

import numpy as np
import regex

from knowwhen.errors import how_to_install, warn
from knowwhen.records.fields import parse_text
from knowwhen.records.system_files import FileEntry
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


def outcome_of_labels(
    truth: Sequence[str],
    predicted: Sequence[tuple[str, str]],
    known: Collection[str],
    features: list[Feature],
) -> SystemOutcome:
    """Compare one system's labels with the true ones.

    `predicted` holds each prediction's place in its file, and its label.
    """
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


def _measure_labels(
    data: TaskData,
    features: list[Feature],
    texts: Sequence[str],
    show_text: Callable[[FileEntry], list[Excerpt]],
) -> Measurement:
    """Measure the accuracy of every system, with the gold label as one more feature."""
    truth = [entry["true_label"] for entry in data.gold]
    known = {entry["true_label"] for entry in data.whole_gold}
    features = [Feature("label", "gold label", truth, is_quoted=True), *features]

    def outcome(entries: list[FileEntry]) -> SystemOutcome:
        predicted = [(entry.place, entry["predicted_label"]) for entry in entries]
        return outcome_of_labels(truth, predicted, known, features)

    return Measurement(
        {ACCURACY: mean_of(1)},
        [outcome(entries) for entries in data.outputs],
        show_input=lambda item: [*show_text(data.gold[item]), Excerpt("Gold", truth[item])],
        texts=texts,
    )


def _measure_texts(data: TaskData) -> Measurement:
    texts = [entry["text"] for entry in data.gold]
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
    return _measure_labels(data, features, texts, lambda entry: [Excerpt("Text", entry["text"])])


def _basic_words(split_texts: list[list[str]]) -> set[str]:
    """Return the commonest words, which together make up half of the text.

    Unlike a fixed list of words, this suits any language.
    """
    uses = Counter(word for text in split_texts for word in text)
    basic, left = set(), uses.total() / 2
    for word, times in uses.most_common():
        if left <= 0:
            break
        basic.add(word)
        left -= times
    return basic


def _measure_pairs(data: TaskData) -> Measurement:
    pairs = [(entry["text1"], entry["text2"]) for entry in data.gold]
    texts = [f"{first} {second}" for first, second in pairs]
    ratios = (share(len(tokens(first)), len(tokens(second))) for first, second in pairs)
    features = [
        length("first_text", (first for first, _ in pairs)),
        length("second_text", (second for _, second in pairs)),
        numeric("length_ratio", "ratio of the first length to the second", ratios),
        *_similarity(pairs),
        *vocabulary_features(texts, data.train, "text1", "text2"),
    ]

    def show_pair(entry: FileEntry) -> list[Excerpt]:
        return [Excerpt("First", entry["text1"]), Excerpt("Second", entry["text2"])]

    return _measure_labels(data, features, texts, show_pair)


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
    texts = [entry["text"] for entry in data.gold]
    marked = [_with_aspect_marked(entry) for entry in data.gold]
    positions = (len(tokens(part.text)) + 1 if part.marked else math.nan for part in marked)
    features = [
        length("text", texts),
        length("aspect", (entry["aspect"] for entry in data.gold)),
        numeric("aspect_position", "aspect’s position among the tokens", positions),
        numeric("entities", "number of names and figures", map(len, map(ENTITY.findall, texts))),
        *vocabulary_features(texts, data.train, "text"),
    ]

    def show_aspect(entry: FileEntry) -> list[Excerpt]:
        return [_with_aspect_marked(entry), Excerpt("Aspect", entry["aspect"])]

    return _measure_labels(data, features, texts, show_aspect)


def _with_aspect_marked(entry: FileEntry) -> Excerpt:
    return Excerpt.marking("Text", entry["text"], entry["aspect"].strip())


TEXT_CLASSIFICATION = _task("Text classification", ("text",), _measure_texts)
TEXT_PAIRS = _task("Text pair classification", ("text1", "text2"), _measure_pairs)
ASPECT_SENTIMENT = _task("Aspect sentiment", ("aspect", "text"), _measure_aspects)
