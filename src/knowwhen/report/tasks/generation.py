"""Summarisation and translation, in which a text is compared with a reference."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from knowwhen.grading.rules.overlap import rouge_l
from knowwhen.records.fields import parse_text
from knowwhen.records.record import Row
from knowwhen.report.tasks.features import (
    length,
    numeric,
    output_length,
    share,
    tokens,
    vocabulary_features,
)
from knowwhen.report.tasks.metrics import Metric, mean_of, ratio, with_ones
from knowwhen.report.tasks.overlap import copied_runs, f_measure, is_unspaced
from knowwhen.report.tasks.task import (
    Excerpt,
    Feature,
    Measurement,
    SystemOutcome,
    Task,
    TaskData,
    from_extra,
)
from knowwhen.stats.arrays import Floats
from knowwhen.stats.totals import Formula
from knowwhen.text.words import words

BLEU = Metric("bleu", "BLEU", "word n-grams shared, 0 to 100", digits=2)
CHRF = Metric("chrf", "chrF", "character n-grams shared, 0 to 100", digits=2)
ROUGES = [
    Metric("rouge1", "ROUGE-1", "words shared with the reference", digits=3),
    Metric("rouge2", "ROUGE-2", "word pairs shared", digits=3),
    Metric("rougeL", "ROUGE-L", "longest shared subsequence", digits=3),
]
LENGTH_RATIO = Metric(
    "length_ratio", "Length ratio", "output over reference", digits=2, better=None
)
# The columns of counts: a one, the three ROUGE scores, the two lengths, then sacreBLEU's.
BLEU_COLUMNS, CHRF_COLUMNS = slice(6, 16), slice(16, None)
SHORTEST_STEMMED = 4
LANGUAGE_OF_FIELD = {"source": "source_language", "reference": "target_language"}


def _measure(data: TaskData, *, is_summary: bool) -> Measurement:
    """Measure ROUGE, BLEU and chrF. ROUGE is the main metric of summaries, else BLEU is."""
    sources = data.column("source")
    references = data.column("reference")
    outputs = [[entry["hypothesis"] for entry in entries] for entries in data.outputs]
    split = _stemmed_words() if data.stem else words
    reference_words = list(map(split, references))
    output_words = [list(map(split, texts)) for texts in outputs]
    sacrebleu = from_extra("sacrebleu")
    tokenizer = "char" if is_unspaced("".join(references[:200])) else "13a"
    bleu = sacrebleu.BLEU(
        tokenize=tokenizer, force=True, effective_order=True, references=[references]
    )
    chrf = sacrebleu.CHRF(references=[references])
    reference_length = length("reference", references)
    features = [length("source", sources), reference_length]
    if is_summary:
        features += _summary_features(sources, references)
    features += vocabulary_features(sources, data.train, "source")

    def outcome(texts: list[str], split_texts: list[list[str]]) -> SystemOutcome:
        lengths = output_length("output", texts)
        counts = with_ones(
            list(map(_rouges, split_texts, reference_words)),
            np.asarray(lengths.values),
            np.asarray(reference_length.values),
            # sacreBLEU resamples through these two methods too, but has no public name for them.
            *(metric._extract_corpus_statistics(texts, None) for metric in (bleu, chrf)),
        )
        return SystemOutcome(counts, [*features, lengths], lambda n: [Excerpt("Output", texts[n])])

    def agreement(one: int, other: int) -> Floats:
        return np.array(list(map(f_measure, output_words[one], output_words[other])))

    overlaps = {BLEU: _by_sacrebleu(bleu, BLEU_COLUMNS), CHRF: _by_sacrebleu(chrf, CHRF_COLUMNS)}
    rouges = {metric: mean_of(column) for column, metric in enumerate(ROUGES, start=1)}
    return Measurement(
        (rouges | overlaps if is_summary else overlaps | rouges) | {LENGTH_RATIO: ratio(4, 5)},
        list(map(outcome, outputs, output_words)),
        show_input=lambda n: [Excerpt("Source", sources[n]), Excerpt("Reference", references[n])],
        texts=references,
        agreement=agreement,
    )


def _rouges(output: list[str], reference: list[str]) -> tuple[float, float, float]:
    """Return the F-measures of ROUGE-1, ROUGE-2 and ROUGE-L."""
    rouge_2 = f_measure(pairwise(output), pairwise(reference))
    return f_measure(output, reference), rouge_2, rouge_l(output, reference)


def _stemmed_words() -> Callable[[str], list[str]]:
    """Return a function that splits a text into stemmed words, as rouge-score does."""
    stem = cache(from_extra("nltk.stem.porter").PorterStemmer().stem)
    return lambda text: [stem(w) if len(w) >= SHORTEST_STEMMED else w for w in words(text)]


def _by_sacrebleu(metric: Any, columns: slice) -> Formula:
    """Return the formula of a sacreBLEU metric, whose statistics are in these columns."""

    def formula(totals: Floats) -> Floats:
        rows = totals.reshape(-1, totals.shape[-1])
        scores = [metric._compute_score_from_stats(row).score for row in rows[:, columns].tolist()]
        return np.where(rows[:, 0] > 0, scores, np.nan).reshape(totals.shape[:-1])

    return formula


def _summary_features(sources: Sequence[str], references: Sequence[str]) -> list[Feature]:
    """Return how much each reference compresses and copies its source.

    They describe the reference, not the output, so that every system has the same buckets.
    """
    compression, coverage, copy_length, novelty = [], [], [], []
    for source, reference in zip(sources, references, strict=True):
        article, summary = words(source), words(reference)
        runs, pairs = copied_runs(summary, article), set(pairwise(summary))
        compression.append(share(len(tokens(source)), len(tokens(reference))))
        coverage.append(share(sum(runs), len(summary)))
        copy_length.append(share(sum(runs), len(runs)))
        novelty.append(share(len(pairs - set(pairwise(article))), len(pairs)))
    return [
        numeric("compression", "compression (source over reference)", compression),
        numeric("coverage", "share of the reference’s words in the source", coverage),
        numeric("copy_length", "mean length of copied stretches", copy_length, "words"),
        numeric("novelty", "share of new word pairs in the reference", novelty),
    ]


def _from_languages(row: Row, header: Mapping[str, Any]) -> Row:
    """Read {"translation": {"sk": ..., "en": ...}}, whose header says which is which."""
    pair = row.get("translation")
    if not isinstance(pair, dict):
        return row
    languages = {name: str(header.get(key)) for name, key in LANGUAGE_OF_FIELD.items()}
    texts = {name: pair[language] for name, language in languages.items() if language in pair}
    others = {name: value for name, value in row.items() if name != "translation"}
    return texts | others if texts else row


SUMMARIZATION = Task(
    "Summarisation",
    inputs=("source",),
    labels=("reference",),
    outputs=("hypothesis",),
    parsers=dict.fromkeys(("source", "reference", "hypothesis"), parse_text),
    measure=partial(_measure, is_summary=True),
)
TRANSLATION = replace(
    SUMMARIZATION,
    title="Translation",
    measure=partial(_measure, is_summary=False),
    example="sentence",
    item="sentence",
    rename=_from_languages,
)
