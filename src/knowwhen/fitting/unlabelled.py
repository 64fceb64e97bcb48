"""Fit without labels: a calibrator that ranks answers by the known direction of each cue."""

import sys
from collections.abc import Mapping

import numpy as np

from knowwhen.calibrator.calibrator import UNREAD, Calibrator
from knowwhen.calibrator.envelope import Envelope
from knowwhen.calibrator.manifest import Manifest
from knowwhen.calibrator.pipeline import Pipeline
from knowwhen.calibrator.traffic import Traffic
from knowwhen.errors import InputError, count, setting, warn
from knowwhen.evidence.sources.sql import is_sql
from knowwhen.fitting.describing import describe_fit
from knowwhen.fitting.outside import Outside
from knowwhen.fitting.parts import describe_parts
from knowwhen.fitting.reading import FEWEST_ROWS
from knowwhen.fitting.second_reading import rank_with_reader
from knowwhen.fitting.settings import check_seed
from knowwhen.methods.apricot.settings import changed_settings
from knowwhen.methods.dataset import Dataset
from knowwhen.methods.directions import DirectionsScorer, KnownDirections
from knowwhen.methods.parts.training import rank_parts
from knowwhen.methods.registry import WITHOUT_LABELS, MethodSettings
from knowwhen.records.grouping import group_numbers
from knowwhen.records.placeholders import without_placeholders
from knowwhen.records.record import Record
from knowwhen.records.sources import Source, read_records, source_name
from knowwhen.records.structure import fields_of
from knowwhen.stats.splits import Folds, one_row_per_group


def fit_without_labels(
    data: Source,
    settings: MethodSettings,
    needing_labels: Mapping[str, bool],
    group_by: str | None,
    seed: int,
    *,
    with_parts: bool,
    outside: Outside,
) -> Calibrator:
    """Fit with every label unread, so that all the rows can later test a guarantee.

    `needing_labels` says which of the arguments that only labels can serve were given.
    """
    _refuse_idle_settings(settings, needing_labels)
    check_seed(seed)
    method = KnownDirections(name=WITHOUT_LABELS, model_names=settings.model_names)
    name, columns = source_name(data), ["question", "answer", *filter(None, [group_by])]
    unread = read_records(data, columns=columns, unread=UNREAD)
    records = list(without_placeholders(unread, look_ahead=sys.maxsize))
    if len(records) < FEWEST_ROWS:
        raise InputError(
            f"{name} has {count(len(records), 'row')}, too few to fit on. Give at least "
            f"{FEWEST_ROWS}; a few hundred work much better."
        )
    dataset = Dataset.of(name, records, group_numbers(records, group_by))
    if reason := method.why_unsuitable(dataset):
        raise InputError(f"{reason}. Collect those with `knowwhen generate`, or leave it out.")
    documents, reader = outside.open()
    dataset = documents.looked_up(dataset) if documents else dataset
    no_folds = Folds(np.zeros_like(dataset.groups), dataset.from_validation)
    fitted = method.fit(dataset, no_folds, seed)
    reading = rank_with_reader(reader, dataset, fitted.held_out) if reader else None
    scores = reading.held_out if reading else fitted.held_out
    has_signals = isinstance(fitted.scorer, DirectionsScorer) and fitted.scorer.evidence
    if not (has_signals or documents or reader or any(map(_is_structured, records))):
        warn(
            f"{name} has nothing but the text of its questions and answers, from which a ranking "
            "without labels is near chance. Samples help most: add them with `knowwhen generate "
            "--keep-answers --samples 5`. Log-probabilities, passages or documents help too."
        )
    rng = np.random.default_rng(seed)
    drawn = one_row_per_group(dataset.groups, np.ones(len(records), dtype=bool), rng)
    questions = [records[row].question for row in drawn]
    traffic = Traffic.of(questions, scores[drawn], seen=frozenset())
    parts = rank_parts(dataset, scores, fitted.scorer) if with_parts else None
    manifest = Manifest(
        **describe_fit(dataset, method, fitted),
        accuracy=None,
        seed=seed,
        group_by=group_by,
        guarantee=None,
        held_out=None,
        documents=documents.describe(dataset) if documents else None,
        reader=reading.figures if reading else None,
        parts=describe_parts(parts, dataset) if parts else None,
    )
    envelope = Envelope.fit(records, [*fitted.texts, *fitted.scorer.signals])
    pipeline = Pipeline(
        fitted.scorer,
        parts=parts.scorer if parts else None,
        documents=documents.index if documents else None,
        reader=reader,
    )
    return Calibrator(manifest.with_id(traffic), pipeline, traffic, envelope)


def _is_structured(record: Record) -> bool:
    return bool(fields_of(record.tool_calls, record.answer)) or is_sql(record.answer)


def _refuse_idle_settings(settings: MethodSettings, needing_labels: Mapping[str, bool]) -> None:
    given = [name for name, is_given in needing_labels.items() if is_given]
    named = [setting(name) for name in [*given, *changed_settings(settings.fine_tuning)]]
    if settings.features:
        named.append(setting("features", flag="--feature"))
    if named:
        remedy = ", and get the guarantee from `certify` afterwards" if "max_risk" in given else ""
        raise InputError(f"{named[0]} needs labels, and this fit reads none. Leave it out{remedy}.")
