"""A text to compare with a reference: summaries and translations."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from knowwhen.grading.rouge import rouge_l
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
from knowwhen.report.tasks.task import Feature, Inputs, Measured, Outcome, Passage, Task, from_extra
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
# The counts are one, the three ROUGE scores, the two lengths, then sacreBLEU's.
BLEU_COLUMNS, CHRF_COLUMNS = slice(6, 16), slice(16, None)
SHORTEST_STEMMED = 4


def _measure(data: Inputs, *, is_summary: bool) -> Measured:
    sources = [entry["source"] for entry in data.gold]
    references = [entry["reference"] for entry in data.gold]
    outputs = [[entry["hypothesis"] for entry in entries] for entries in data.outputs]
    split = _stemmed_words() if data.stem else words
    wanted, *given = ([split(text) for text in texts] for texts in (references, *outputs))
    sacrebleu = from_extra("sacrebleu")
    tokenizer = "char" if is_unspaced("".join(references[:200])) else "13a"
    bleu = sacrebleu.BLEU(
        tokenize=tokenizer, force=True, effective_order=True, references=[references]
    )
    chrf = sacrebleu.CHRF(references=[references])
    reference_length = length("reference", references)
    features = [length("source", sources), reference_length]
    features += _summary_features(sources, references) if is_summary else []
    features += vocabulary_features(sources, data.train, "source")

    def outcome(texts: list[str], said: list[list[str]]) -> Outcome:
        own_length = output_length("output", texts)
        counts = with_ones(
            list(map(_rouges, said, wanted)),
            np.asarray(own_length.values),
            np.asarray(reference_length.values),
            # sacreBLEU resamples through these two methods too, but has no public name for them.
            *(metric._extract_corpus_statistics(texts, None) for metric in (bleu, chrf)),
        )
        return Outcome(counts, [*features, own_length], lambda n: [Passage("Output", texts[n])])

    overlaps = {BLEU: _by_sacrebleu(bleu, BLEU_COLUMNS), CHRF: _by_sacrebleu(chrf, CHRF_COLUMNS)}
    rouges = {metric: mean_of(column) for column, metric in enumerate(ROUGES, start=1)}
    return Measured(
        (rouges | overlaps if is_summary else overlaps | rouges) | {LENGTH_RATIO: ratio(4, 5)},
        list(map(outcome, outputs, given)),
        shown=lambda n: [Passage("Source", sources[n]), Passage("Reference", references[n])],
        texts=references,
        agreement=lambda one, other: np.array(list(map(f_measure, given[one], given[other]))),
    )


def _rouges(said: list[str], wanted: list[str]) -> tuple[float, float, float]:
    pairs = f_measure(pairwise(said), pairwise(wanted))
    return f_measure(said, wanted), pairs, rouge_l(said, wanted)


def _stemmed_words() -> Callable[[str], list[str]]:
    stem = cache(from_extra("nltk.stem.porter").PorterStemmer().stem)
    return lambda text: [stem(w) if len(w) >= SHORTEST_STEMMED else w for w in words(text)]


def _by_sacrebleu(metric: Any, columns: slice) -> Formula:
    def formula(totals: Floats) -> Floats:
        rows = totals.reshape(-1, totals.shape[-1])
        scores = [metric._compute_score_from_stats(row).score for row in rows[:, columns].tolist()]
        return np.where(rows[:, 0] > 0, scores, np.nan).reshape(totals.shape[:-1])

    return formula


def _summary_features(sources: Sequence[str], references: Sequence[str]) -> list[Feature]:
    """These describe the reference, so that every system has the same buckets."""
    rows = []
    for source, reference in zip(sources, references, strict=True):
        whole, short = words(source), words(reference)
        runs, pairs = copied_runs(short, whole), set(pairwise(short))
        rows.append(
            (
                share(len(tokens(source)), len(tokens(reference))),
                share(sum(runs), len(short)),
                share(sum(runs), len(runs)),
                share(len(pairs - set(pairwise(whole))), len(pairs)),
            )
        )
    compression, coverage, copy_length, novelty = zip(*rows, strict=True)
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
    languages = {
        "source": header.get("source_language"),
        "reference": header.get("target_language"),
    }
    texts = {name: pair[str(key)] for name, key in languages.items() if str(key) in pair}
    return texts | {
        name: value for name, value in row.items() if name != "translation" or not texts
    }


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
