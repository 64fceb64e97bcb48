"""Tasks whose tags mark spans: named entities, chunks or words.

Tags may follow the BIO, BIOES, BMES or BILOU scheme. The items are the gold spans and every span
that some system found, so that all systems share them.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from knowwhen.errors import InputError, setting
from knowwhen.records.system_files import FileEntry
from knowwhen.report.tasks.classification import warn_of_unknown_labels
from knowwhen.report.tasks.features import (
    capitalisation,
    numeric,
    share,
    training_frequency,
    vocabulary_features,
)
from knowwhen.report.tasks.metrics import Metric, ratio
from knowwhen.report.tasks.tagging import (
    POS_TAGGING,
    gold_tags,
    in_context,
    label_consistency,
    token_items,
)
from knowwhen.report.tasks.task import (
    Excerpt,
    Feature,
    Measurement,
    SystemOutcome,
    Task,
    TaskData,
    from_extra,
)
from knowwhen.stats.intervals import proportion
from knowwhen.stats.totals import Formula

TAG = re.compile(r"O|[BIESMLU](?:-.+)?")
AS_BIOES = str.maketrans("MLU", "IES")
OUTSIDE, NO_LABEL = "O", "_"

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

Bounds = tuple[int, int, int]  # A span without its label.


class TaggedSpan(NamedTuple):
    """The tokens of a sentence from `start` up to `end`, with their label."""

    sentence: int
    start: int
    end: int
    label: str


def read_spans(entries: Sequence[FileEntry], field: str) -> list[list[TaggedSpan]]:
    """Return the spans that the tags in `field` mark, for each sentence.

    As in seqeval's default mode, a tag that does not continue a span starts one. Only seqeval's
    schemes are used, since importing its metrics takes longer than a whole report.
    """
    scheme, is_tag = from_extra("seqeval.scheme").IOBES, cache(TAG.fullmatch)

    @cache
    def step(before: str, tag: str) -> tuple[bool, str]:
        """Return whether a tag continues the span of the one before it, and its label."""
        previous, token = (scheme(text[0].translate(AS_BIOES) + text[1:]) for text in (before, tag))
        return token.is_inside(previous), token.tag

    sentences = []
    for number, entry in enumerate(entries):
        spans: list[TaggedSpan] = []
        before = OUTSIDE
        for position, tag in enumerate(entry[field]):
            if not is_tag(tag):
                raise InputError(
                    f"{entry.place_of_token(position)}: {tag!r} marks no part of a span. Use O and "
                    f"tags like B-PER and I-PER, or {setting('task', 'pos-tagging')}."
                )
            if tag != OUTSIDE:
                continues, label = step(before, tag)
                start = spans.pop().start if continues else position
                spans.append(TaggedSpan(number, start, position + 1, label))
            before = tag
        sentences.append(spans)
    return sentences


def _text(entries: Sequence[FileEntry], span: TaggedSpan, separator: str) -> str:
    return separator.join(entries[span.sentence]["tokens"][span.start : span.end])


def _measure(data: TaskData, separator: str) -> Measurement:
    """Measure F1, precision and recall over spans. `separator` joins tokens into text."""
    gold = read_spans(data.gold, "true_tags")
    predicted = [read_spans(entries, "predicted_tags") for entries in data.outputs]
    gold_labels = {span[:3]: span.label for span in chain(*gold)}
    items = sorted({span for spans in (gold, *predicted) for span in chain(*spans)})
    in_gold = np.array([gold_labels.get(span[:3]) == span.label for span in items], dtype=bool)
    features = _features(data, gold, items, separator)
    known = {tag[2:] or NO_LABEL for tag in gold_tags(data) - {OUTSIDE}}
    has_labels = any(span.label != NO_LABEL for span in items)
    sentences, _ = token_items(data.column("tokens"))

    def named(span: TaggedSpan) -> str:
        quoted = f"“{_text(data.gold, span, separator)}”"
        return quoted if span.label == NO_LABEL else f"{quoted} as {span.label}"

    def overlapping(spans: list[list[TaggedSpan]], item: int) -> str:
        """Name those of the spans that overlap an item."""
        sentence, start, end, _ = items[item]
        near = (span for span in spans[sentence] if span.start < end and start < span.end)
        return ", ".join(map(named, near))

    def outcome(entries: list[FileEntry], spans: list[list[TaggedSpan]]) -> SystemOutcome:
        placed = ((entries[span.sentence].place, span.label) for span in chain(*spans))
        warn_of_unknown_labels(known, placed)
        labels = {span[:3]: span.label for span in chain(*spans)}
        found = np.array([labels.get(span[:3]) == span.label for span in items], dtype=bool)
        tags = (zip(entry["true_tags"], entry["predicted_tags"], strict=True) for entry in entries)
        same_tag = np.array([one == other for pairs in tags for one, other in pairs], dtype=bool)

        def show_output(item: int) -> list[Excerpt]:
            if found[item]:
                return [Excerpt("Output", "found it" if in_gold[item] else "made it up")]
            if not in_gold[item]:
                return [Excerpt("Output", "left it out")]
            near = overlapping(spans, item)
            return [Excerpt("Output", f"missed it, and has {near}" if near else "missed it")]

        cells = [_confusion_cell(span, gold_labels, labels) for span in items]
        return SystemOutcome(
            np.column_stack([found & in_gold, found, in_gold]).astype(np.float64),
            features,
            show_output,
            right=found == in_gold,
            votes=found.tolist(),
            confusion=cells if has_labels else None,
            overall={TAG_ACCURACY: proportion(same_tag, data.groups[sentences])},
        )

    def show_input(item: int) -> list[Excerpt]:
        span = items[item]
        text = in_context(data.gold[span.sentence]["tokens"], span.start, span.end, separator)
        if in_gold[item]:
            return [text, Excerpt("Gold", named(span))]
        return [text, Excerpt("Gold", f"{overlapping(gold, item) or 'nothing'}, not {named(span)}")]

    return Measurement(
        FORMULAS,
        list(map(outcome, data.outputs, predicted)),
        show_input,
        parts_of=np.array([span.sentence for span in items], dtype=np.int64),
        spurious=~in_gold,
    )


def _confusion_cell(
    span: TaggedSpan, gold_labels: dict[Bounds, str], labels: dict[Bounds, str]
) -> tuple[str, str] | None:
    """Return a span's true and predicted label, or None where another item stands for it.

    A span with the right bounds and the wrong label is two items, and counts under the gold one.
    """
    true, predicted = gold_labels.get(span[:3], NO_SPAN), labels.get(span[:3], NO_SPAN)
    return (true, predicted) if span.label == (predicted if true == NO_SPAN else true) else None


def _features(
    data: TaskData, gold: list[list[TaggedSpan]], items: list[TaggedSpan], separator: str
) -> list[Feature]:
    lengths = list(map(len, data.column("tokens")))
    texts = [_text(data.gold, span, separator) for span in items]
    unit = "tokens" if separator else "characters"
    span_lengths = (span.end - span.start for span in items)
    sentences = map(" ".join, data.column("tokens"))
    positions = (100 * span.start // lengths[span.sentence] for span in items)
    features = [
        Feature("label", "label", [span.label for span in items], of_items=True, is_quoted=True),
        numeric("span_length", "span length", span_lengths, unit, of_items=True),
        capitalisation(texts),
        numeric("span_position", "position in the sentence", positions, "%", of_items=True),
        numeric("sentence_length", "sentence length", lengths, unit),
        numeric("span_density", "number of spans per token", map(share, map(len, gold), lengths)),
        *vocabulary_features(sentences, data.train, "tokens"),
    ]
    if data.train is not None:
        in_training = chain(*read_spans(data.train, "true_tags"))
        seen = [(_text(data.train, span, separator), span.label) for span in in_training]
        here = [(text, span.label) for text, span in zip(texts, items, strict=True)]
        features.append(training_frequency("span", texts, (text for text, _ in seen)))
        features.append(label_consistency(here, seen))
    return features


def _task(title: str, item: str, separator: str = " ") -> Task:
    measure = partial(_measure, separator=separator)
    return replace(POS_TAGGING, title=title, item=item, measure=measure)


NER = _task("Named entity recognition", "span")
CHUNKING = _task("Chunking", "chunk")
WORD_SEGMENTATION = _task("Word segmentation", "word", separator="")
