"""Fit a scorer of parts: a model for each set of signals that a row may come with."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from threadpoolctl import threadpool_limits

from knowwhen.errors import InputError, count, setting
from knowwhen.evidence.extraction import CHUNK_ROWS
from knowwhen.evidence.parts.reading import DIRECTIONS, PartReader, ReadAnswer, signal_for
from knowwhen.evidence.sources.metadata import FEWEST_ROWS_IN_A_CATEGORY, MOST_CATEGORIES
from knowwhen.methods.dataset import Dataset
from knowwhen.methods.directions import Ranking
from knowwhen.methods.method import Scorer, log_odds
from knowwhen.methods.parts.learners import PartModel
from knowwhen.methods.parts.scorer import ModelForSignals, PartScorer
from knowwhen.methods.parts.table import PartTable, part_labels
from knowwhen.methods.registry import entailment_of
from knowwhen.records.structure import fields_of
from knowwhen.stats.arrays import Bools, Floats
from knowwhen.stats.splits import FOLDS, assign_folds
from knowwhen.terminal.progress import progress

FEWEST_GROUPS = FOLDS


@dataclass(frozen=True, slots=True)
class FittedParts:
    """A scorer of parts, with the cues, labels and held-out confidences of its training parts."""

    scorer: PartScorer
    table: PartTable
    labels: Floats  # As `part_labels` gives them. Without labels, all are NaN.
    held_out: Floats


def fit_parts(data: Dataset, confidence: Floats, scorer: Scorer, seed: int) -> FittedParts:
    """Learn from labelled answers, whose whole `confidence` is held out."""
    reader, answers = _read(data, confidence, scorer)
    table = PartTable.of(answers)
    by_answer = map(part_labels, data.records, answers)
    labels = np.array([label for own in by_answer for label in own])
    held_out, models = np.full(len(labels), np.nan), []
    choices = list(_signal_sets(data, answers, table))
    with progress("Training on parts", total=len(choices)) as bar, threadpool_limits(1):
        for signals, parts in choices:
            own = table.take(parts).limited_to(signals)
            groups, rng = data.groups[own.answer_of], np.random.default_rng(seed)
            folds = assign_folds(groups, labels[parts] == 1, rng)
            model, scores = PartModel.fit(own, labels[parts], folds, seed)
            models.append(ModelForSignals(signals=signals, cues=own.names, model=model))
            held_out[parts] = np.where(np.isnan(held_out[parts]), scores, held_out[parts])
            bar.update()
    return FittedParts(PartScorer(reader, models), table, labels, held_out)


def rank_parts(data: Dataset, scores: Floats, scorer: Scorer) -> FittedParts:
    """Rank parts without any label, by the known direction of each cue."""
    reader, answers = _read(data, scores, scorer)
    known = sorted({name for a in answers for cues in a.cues for name in cues} & DIRECTIONS.keys())
    table, models = PartTable.of(answers, known), []
    for signals, parts in _signal_sets(data, answers, table):
        own = table.take(parts).limited_to(signals)
        ranking = Ranking.fit(own.cues, np.array([DIRECTIONS[name] for name in own.names]))
        models.append(ModelForSignals(signals=signals, cues=own.names, model=ranking))
    unknown = np.full(len(table.cues), np.nan)
    return FittedParts(PartScorer(reader, models), table, unknown, unknown)


def _read(data: Dataset, confidence: Floats, scorer: Scorer) -> tuple[PartReader, list[ReadAnswer]]:
    """Measure the training rows' parts, with the signals that the `scorer` uses."""
    models = _commonest(record.model for record in data.records)
    keys = _commonest(f.key for row in data.records for f in fields_of(row.tool_calls, row.answer))
    reader = PartReader(scorer.signals, models, keys, entailment_of(scorer))
    answers, logits = list[ReadAnswer](), log_odds(confidence).tolist()
    with progress("Reading parts", total=len(data)) as bar:
        for start in range(0, len(data), CHUNK_ROWS):
            chunk = slice(start, start + CHUNK_ROWS)
            answers += reader.read(data.records[chunk], logits[chunk])
            bar.update(len(answers) - start)
    return reader, answers


def _commonest(names: Iterable[str]) -> tuple[str, ...]:
    uses = Counter(filter(None, names)).most_common(MOST_CATEGORIES)
    return tuple(sorted(name for name, times in uses if times >= FEWEST_ROWS_IN_A_CATEGORY))


def _signal_sets(
    data: Dataset, answers: Sequence[ReadAnswer], table: PartTable
) -> Iterator[tuple[tuple[str, ...], Bools]]:
    """Yield each set of signals that enough answers have, fullest first, with their parts."""
    known = sorted({signal for name in table.names if (signal := signal_for(name))})
    for size in range(len(known), -1, -1):
        for signals in combinations(known, size):
            has_them = np.array([answer.signals >= set(signals) for answer in answers])
            parts = has_them[table.answer_of]
            groups = len(np.unique(data.groups[table.answer_of[parts]]))
            if groups >= FEWEST_GROUPS:
                yield signals, parts
            elif not signals:
                raise InputError(
                    f"{data.name} has {count(groups, 'question')} whose answer claims anything, "
                    f"too few to learn about parts. Add rows, or leave out {setting('parts')}."
                )
