"""Tags that mark spans: entities, chunks or words.

The items are the gold spans and every span that some system found, so that systems share them.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from knowwhen.records.system_files import Entry
from knowwhen.report.tasks.features import (
    capitalisation,
    numeric,
    share,
    training_frequency,
    vocabulary_features,
)
from knowwhen.report.tasks.labels import warn_of_unknown_labels
from knowwhen.report.tasks.metrics import Metric, ratio
from knowwhen.report.tasks.span_tags import NO_LABEL, OUTSIDE, Span, read_spans
from knowwhen.report.tasks.tagging import POS_TAGGING, gold_tags, label_consistency
from knowwhen.report.tasks.task import Feature, Inputs, Measured, Outcome, Passage, Task
from knowwhen.report.tasks.tokens import in_context, token_places
from knowwhen.stats.intervals import proportion
from knowwhen.stats.totals import Formula

NO_SPAN = "(no span)"

FOUND, PREDICTED, GOLD = range(3)
FORMULAS: dict[Metric, Formula] = {
    Metric("f1", "F1", "harmonic mean of precision and recall", "counts"): (
        lambda totals: 2 * totals[..., FOUND] / (totals[..., PREDICTED] + totals[..., GOLD])
    ),
    Metric("precision", "Precision", "share of those found that are right", "share"): (
        ratio(FOUND, PREDICTED)
    ),
    Metric("recall", "Recall", "share of the gold ones found", "share"): ratio(FOUND, GOLD),
}
TAG_ACCURACY = Metric("accuracy", "Tag accuracy", "share of tokens with the gold tag", "share")


def _flat(spans: list[list[Span]]) -> list[Span]:
    return [span for sentence in spans for span in sentence]


def _text(entries: Sequence[Entry], span: Span, joint: str) -> str:
    return joint.join(entries[span.sentence]["tokens"][span.start : span.end])


def _measure(data: Inputs, joint: str) -> Measured:
    gold = read_spans(data.gold, "true_tags")
    predicted = [read_spans(entries, "predicted_tags") for entries in data.outputs]
    gold_labels = {span[:3]: span.label for span in _flat(gold)}
    items = sorted({span for spans in (gold, *predicted) for span in _flat(spans)})
    in_gold = np.array([gold_labels.get(span[:3]) == span.label for span in items], dtype=bool)
    features = _features(data, gold, items, joint)
    known = {tag[2:] or NO_LABEL for tag in gold_tags(data) - {OUTSIDE}}
    has_labels = any(span.label != NO_LABEL for span in items)
    sentences, _ = token_places([entry["tokens"] for entry in data.gold])

    def named(span: Span) -> str:
        return f"“{_text(data.gold, span, joint)}”" + f" as {span.label}" * (span.label != NO_LABEL)

    def instead(spans: list[list[Span]], item: int) -> str:
        sentence, start, end, _ = items[item]
        near = (span for span in spans[sentence] if span.start < end and start < span.end)
        return ", ".join(map(named, near))

    def outcome(entries: list[Entry], spans: list[list[Span]]) -> Outcome:
        placed = ((entries[span.sentence].place, span.label) for span in _flat(spans))
        warn_of_unknown_labels(known, placed)
        labels = {span[:3]: span.label for span in _flat(spans)}
        found = np.array([labels.get(span[:3]) == span.label for span in items], dtype=bool)
        tags = (zip(entry["true_tags"], entry["predicted_tags"], strict=True) for entry in entries)
        same_tag = np.array([one == other for pairs in tags for one, other in pairs], dtype=bool)

        def said(item: int) -> list[Passage]:
            if found[item]:
                return [Passage("Output", "found it" if in_gold[item] else "made it up")]
            if not in_gold[item]:
                return [Passage("Output", "left it out")]
            near = instead(spans, item)
            return [Passage("Output", f"missed it, and has {near}" if near else "missed it")]

        return Outcome(
            np.column_stack([found & in_gold, found, in_gold]).astype(np.float64),
            features,
            said,
            right=found == in_gold,
            votes=found.tolist(),
            confusion=[_confused(s, gold_labels, labels) for s in items] if has_labels else None,
            overall={TAG_ACCURACY: proportion(same_tag, data.groups[sentences])},
        )

    def shown(item: int) -> list[Passage]:
        sentence, start, end, _ = items[item]
        text = in_context(data.gold[sentence]["tokens"], start, end, joint)
        if in_gold[item]:
            return [text, Passage("Gold", named(items[item]))]
        return [
            text,
            Passage("Gold", f"{instead(gold, item) or 'nothing'}, not {named(items[item])}"),
        ]

    return Measured(
        FORMULAS,
        list(map(outcome, data.outputs, predicted)),
        shown,
        parts_of=np.array([span.sentence for span in items], dtype=np.int64),
        made_up=~in_gold,
    )


def _confused(
    span: Span, gold: dict[tuple[int, int, int], str], predicted: dict[tuple[int, int, int], str]
) -> tuple[str, str] | None:
    """A span with the right bounds and the wrong label counts once, under the gold span."""
    true, said = gold.get(span[:3], NO_SPAN), predicted.get(span[:3], NO_SPAN)
    return (true, said) if span.label == (said if true == NO_SPAN else true) else None


def _features(data: Inputs, gold: list[list[Span]], items: list[Span], joint: str) -> list[Feature]:
    lengths = [len(entry["tokens"]) for entry in data.gold]
    texts = [_text(data.gold, span, joint) for span in items]
    unit = "tokens" if joint else "characters"
    positions = (100 * span.start // lengths[span.sentence] for span in items)
    features = [
        Feature("label", "label", [span.label for span in items], of_items=True, is_quoted=True),
        numeric(
            "span_length", "span length", (s.end - s.start for s in items), unit, of_items=True
        ),
        capitalisation(texts),
        numeric("span_position", "position in the sentence", positions, "%", of_items=True),
        numeric("sentence_length", "sentence length", lengths, unit),
        numeric("span_density", "number of spans per token", map(share, map(len, gold), lengths)),
        *vocabulary_features((" ".join(e["tokens"]) for e in data.gold), data.train, "tokens"),
    ]
    if data.train is not None:
        seen = [
            (_text(data.train, s, joint), s.label)
            for s in _flat(read_spans(data.train, "true_tags"))
        ]
        here = [(text, span.label) for text, span in zip(texts, items, strict=True)]
        features.append(training_frequency("span", texts, (text for text, _ in seen)))
        features.append(label_consistency(here, seen))
    return features


def _task(title: str, item: str, joint: str = " ") -> Task:
    return replace(POS_TAGGING, title=title, item=item, measure=partial(_measure, joint=joint))


NER = _task("Named entity recognition", "span")
CHUNKING = _task("Chunking", "chunk")
WORD_SEGMENTATION = _task("Word segmentation", "word", joint="")
