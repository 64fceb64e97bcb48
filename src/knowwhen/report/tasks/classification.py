"""A label for a text, for a pair of texts, or for one aspect of a text."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from importlib.util import find_spec

import regex

from knowwhen.errors import how_to_install, warn
from knowwhen.records.fields import parse_text
from knowwhen.records.system_files import Entry
from knowwhen.report.tasks.features import length, numeric, share, tokens, vocabulary_features
from knowwhen.report.tasks.labels import outcome_of_labels, parse_class
from knowwhen.report.tasks.metrics import ACCURACY, mean_of
from knowwhen.report.tasks.task import Feature, Inputs, Measured, Outcome, Passage, Task, from_extra
from knowwhen.text.words import words

# A run of capitalised words that does not open a sentence, or a figure.
ENTITY = regex.compile(r"(?<=[^.!?\s]\s+)\p{Lu}\w+(?:\s+\p{Lu}\w+)*|\d+(?:[.,]\d+)*")


def _task(title: str, inputs: tuple[str, ...], measure: Callable[[Inputs], Measured]) -> Task:
    parsers = dict.fromkeys(inputs, parse_text)
    parsers |= {"true_label": parse_class, "predicted_label": parse_class}
    return Task(title, inputs, ("true_label",), ("predicted_label",), parsers, measure)


def _measure_labels(
    data: Inputs,
    features: list[Feature],
    texts: Sequence[str],
    shown: Callable[[Entry], list[Passage]],
) -> Measured:
    truth = [entry["true_label"] for entry in data.gold]
    known = {entry["true_label"] for entry in data.whole_gold}
    features = [Feature("label", "gold label", truth, is_quoted=True), *features]

    def outcome(entries: list[Entry]) -> Outcome:
        predicted = [(entry.place, entry["predicted_label"]) for entry in entries]
        return outcome_of_labels(truth, predicted, known, features)

    return Measured(
        {ACCURACY: mean_of(1)},
        [outcome(entries) for entries in data.outputs],
        shown=lambda item: [*shown(data.gold[item]), Passage("Gold", truth[item])],
        texts=texts,
    )


def _measure_texts(data: Inputs) -> Measured:
    texts = [entry["text"] for entry in data.gold]
    used = [words(text) for text in texts]
    basic = _basic_words(used)
    features = [
        length("text", texts),
        numeric("text_characters", "number of characters", map(len, texts)),
        numeric(
            "basic_words",
            "share of basic words",
            (share(sum(word in basic for word in own), len(own)) for own in used),
        ),
        numeric("type_token_ratio", "type-token ratio", (share(len(set(w)), len(w)) for w in used)),
        *vocabulary_features(texts, data.train, "text"),
    ]
    return _measure_labels(data, features, texts, lambda entry: [Passage("Text", entry["text"])])


def _basic_words(used: list[list[str]]) -> set[str]:
    """The commonest words, that make up half of the text. Unlike a list, it suits any language."""
    uses = Counter(word for own in used for word in own)
    basic, left = set(), uses.total() / 2
    for word, times in uses.most_common():
        if left <= 0:
            break
        basic.add(word)
        left -= times
    return basic


def _measure_pairs(data: Inputs) -> Measured:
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
    return _measure_labels(
        data,
        features,
        texts,
        lambda e: [Passage("First", e["text1"]), Passage("Second", e["text2"])],
    )


def _similarity(pairs: list[tuple[str, str]]) -> list[Feature]:
    if not find_spec("sacrebleu"):
        warn(f"Without sacrebleu there are no buckets of similarity. {how_to_install('tasks')}")
        return []
    bleu = from_extra("sacrebleu").BLEU(tokenize="none", effective_order=True)
    spaced = ([" ".join(words(text)) for text in pair] for pair in pairs)
    scores = (bleu.sentence_score(second, [first]).score for first, second in spaced)
    return [numeric("similarity", "similarity of the texts (BLEU)", scores)]


def _measure_aspects(data: Inputs) -> Measured:
    texts = [entry["text"] for entry in data.gold]
    marked = [_marked(entry) for entry in data.gold]
    positions = (len(tokens(part.text)) + 1 if part.marked else math.nan for part in marked)
    features = [
        length("text", texts),
        length("aspect", (entry["aspect"] for entry in data.gold)),
        numeric("aspect_position", "aspect’s position among the tokens", positions),
        numeric("entities", "number of names and figures", map(len, map(ENTITY.findall, texts))),
        *vocabulary_features(texts, data.train, "text"),
    ]
    return _measure_labels(
        data, features, texts, lambda entry: [_marked(entry), Passage("Aspect", entry["aspect"])]
    )


def _marked(entry: Entry) -> Passage:
    return Passage.marking("Text", entry["text"], entry["aspect"].strip())


TEXT_CLASSIFICATION = _task("Text classification", ("text",), _measure_texts)
TEXT_PAIRS = _task("Text pair classification", ("text1", "text2"), _measure_pairs)
ASPECT_SENTIMENT = _task("Aspect sentiment", ("aspect", "text"), _measure_aspects)
