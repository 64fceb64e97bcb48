"""`fit`: read, split, fit the method, refine, certify, describe."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from knowwhen.calibrator.calibrator import Calibrator
from knowwhen.calibrator.cascade import without_samples
from knowwhen.calibrator.envelope import Envelope
from knowwhen.calibrator.groups import common_values, values_of
from knowwhen.calibrator.guarantee import LossGuarantee, PartGuarantee
from knowwhen.calibrator.manifest import CONFIDENCE_DECIMALS, Manifest
from knowwhen.calibrator.pipeline import Pipeline
from knowwhen.errors import InputError, setting, warn
from knowwhen.fitting import DEFAULT_DELTA, describing
from knowwhen.fitting.certifying import Certifier, HonestScores
from knowwhen.fitting.escalating import certify_escalation, check_fallback_labels, stronger_is_right
from knowwhen.fitting.leaks import find_leak, leak_remedy
from knowwhen.fitting.learning_curve import curve_of
from knowwhen.fitting.outside import Outside
from knowwhen.fitting.parts import certify_trimming, describe_parts
from knowwhen.fitting.patterns import likely_patterns
from knowwhen.fitting.reading import read_dataset, with_validation
from knowwhen.fitting.refining import cascade_depth, fit_refiner
from knowwhen.fitting.reserved import ReservedRows
from knowwhen.fitting.second_reading import fit_reader, needing_the_reader
from knowwhen.fitting.settings import FitSettings, checked_features
from knowwhen.fitting.split import split_dataset
from knowwhen.fitting.starting import StartingPoint
from knowwhen.fitting.unlabelled import fit_without_labels
from knowwhen.methods import BY_QUALITY, DEFAULT_METHOD, DEFAULT_QUALITY
from knowwhen.methods.apricot.settings import FineTuning
from knowwhen.methods.dataset import Dataset
from knowwhen.methods.parts.training import fit_parts
from knowwhen.methods.registry import MethodSettings, set_up_methods
from knowwhen.records.sources import Source
from knowwhen.storage.files import StrPath


def fit(
    data: Source,
    *,
    labels: bool = True,
    method: str = DEFAULT_METHOD,
    max_risk: float | None = None,
    parts: bool = False,
    max_part_risk: float | None = None,
    max_loss: float | None = None,
    delta: float = DEFAULT_DELTA,
    by: str | None = None,
    cascade: float | None = None,
    documents: Source | None = None,
    index: StrPath | None = None,
    reader: StrPath | None = None,
    reader_url: str | None = None,
    quality: str = DEFAULT_QUALITY,
    encoder: StrPath | None = BY_QUALITY,
    entailment: StrPath | None = None,
    start_from: Calibrator | StrPath | None = None,
    learning_curve: bool = False,
    group_by: str | None = None,
    features: Sequence[str] = (),
    trust_features: bool = False,
    validation: Source | None = None,
    fine_tuning: FineTuning | None = None,
    seed: int = 0,
) -> Calibrator:
    """Train a calibrator on a log of answers.

    Args:
        data: A path, dicts, a DataFrame or a Dataset. Rows need `question`, `answer`, and
            `correct` or `references`. Any signals that they have are used.
        labels: False reads no label, and ranks answers by what their signals are known to mean.
            The scores are then no probabilities, until `certify` has had a few labels.
        method: "stacked", "apricot", "apricot-binary", "stacked-apricot" or a baseline.
        max_risk: Certify a threshold at or above which at most this share of answers is wrong.
            A third of the questions is then reserved for that test.
        parts: Also give each sentence a confidence. That is learned from `wrong_spans` where
            rows have them, and else from `correct`.
        max_part_risk: Certify a threshold for sentences, such that at most this share of trimmed
            answers still holds a wrong one. It implies `parts`, and reserves a third too.
        max_loss: Certify the fewest escalations that keep accuracy within this of always asking a
            stronger model. Rows need `fallback_correct`, and a third is reserved.
        delta: The chance allowed that a guarantee fails.
        by: A column, or "model". Each of its values is calibrated and certified separately.
        cascade: Draw samples only while in doubt, and this many on average.
        documents: Look each question and answer up in these: a folder of Markdown, text, HTML,
            PDF and Word files, or records with a `text`. Their text is saved with the calibrator.
        index: A folder that keeps the documents' index, in place of the calibrator's own. A later
            fit with the same folder reads only the documents that have changed.
        reader: An open causal language model, by its name on the hub or its folder, whose
            likelihood of each answer is evidence. With `max_risk`, it reads only those in doubt.
        reader_url: A server that runs the reader and gives a prompt's log-probabilities.
        quality: "fast", "balanced" or "best". It picks the two models below, unless you do.
        encoder: A hub name or folder with a sentence encoder. None needs no download.
        entailment: A hub name or folder with a model that checks answers against their
            passages and samples.
        start_from: An earlier calibrator, whose weights this one shrinks towards.
        learning_curve: Also fit on parts of the log, to show what more labels would buy.
        group_by: A column, such as a conversation's id, whose rows are never split.
        features: Further columns to learn from. They must be known when scoring too.
        trust_features: Certify even if one of those columns all but gives the label away.
        validation: Your own rows on which to check a model as it is fine-tuned.
        fine_tuning: Settings of the methods that fine-tune a model.
        seed: The same data and seed give the same calibrator.

    Returns:
        The calibrator. Its `summary()` says how well it does and what it guarantees.

    Raises:
        InputError: A setting is wrong, a row cannot be read, or there are too few rows.

    Example:
        >>> calibrator = knowwhen.fit("graded.jsonl", max_risk=0.3, quality="fast")
        >>> calibrator.held_out.calibrator.auroc.value > 0.7
        True
        >>> calibrator.guarantee.max_risk
        0.3
    """
    method_settings = MethodSettings(
        quality=quality,
        encoder=encoder,
        entailment=entailment,
        features=checked_features(features),
        fine_tuning=fine_tuning or FineTuning(),
    )
    outside = Outside(documents, index, reader, reader_url)
    if not labels:
        needing_labels = {
            "method": method != DEFAULT_METHOD,
            "max_risk": max_risk is not None,
            "max_part_risk": max_part_risk is not None,
            "max_loss": max_loss is not None,
            "by": by is not None,
            "cascade": cascade is not None,
            "start_from": start_from is not None,
            "learning_curve": learning_curve,
            "trust_features": trust_features,
            "validation": validation is not None,
        }
        with needing_the_reader():
            return fit_without_labels(
                data,
                method_settings,
                needing_labels,
                group_by,
                seed,
                with_parts=parts,
                outside=outside,
            )
    (chosen,) = set_up_methods(
        [method], method_settings, start_from=start_from, validation=validation, documents=documents
    )
    settings = FitSettings(
        method=chosen,
        max_risk=max_risk,
        parts=parts or max_part_risk is not None,
        max_part_risk=max_part_risk,
        max_loss=max_loss,
        delta=delta,
        by=by,
        cascade=cascade,
        group_by=group_by,
        features=method_settings.features,
        trust_features=trust_features,
        learning_curve=learning_curve,
        seed=seed,
    )
    start = StartingPoint.of(start_from)
    columns = [*settings.features, by]
    dataset = read_dataset(data, columns, group_by, with_open_audits=settings.reserves)
    if max_loss:
        check_fallback_labels(dataset)
    if validation is not None:
        dataset = with_validation(dataset, validation, columns, group_by)
    with needing_the_reader():
        return _fit(dataset, settings, start, outside)


def _fit(
    dataset: Dataset, settings: FitSettings, start: StartingPoint, outside: Outside
) -> Calibrator:
    documents, reader = outside.open()
    dataset = documents.looked_up(dataset) if documents else dataset
    by, budget, max_risk, seed = settings.by, settings.cascade, settings.max_risk, settings.seed
    method, rng = start.given_to(settings.method), np.random.default_rng(seed)
    shown = _as_the_method_sees(dataset, settings)
    values = values_of(dataset.records, by)
    common = common_values(values, by, dataset.name) if by else []
    depth = cascade_depth(dataset, budget)

    # Split the rows, and plan the test of the guarantee before any reserved label is read.
    seen_before = start.seen_rows(dataset, certifies=settings.reserves)
    split = split_dataset(dataset, seen_before, rng, reserve=settings.reserves)
    certifier = None
    if max_risk:
        certifier = Certifier(dataset, split, values, common, max_risk, settings.delta, rng)

    # Fit the method, and refine it on the training rows that it held a score out for.
    training = shown.take(split.training)
    fitted = method.fit(training, split.folds, seed)
    curve = curve_of(method, training, fitted.held_out, seed) if settings.learning_curve else ()
    held_out, has_score = fitted.held_out.copy(), ~np.isnan(fitted.held_out)
    scored_rows = dataset.take(split.training).take(has_score)
    reading = None
    if reader:  # With several thresholds, or samples to come, any row may be in doubt.
        aim = None if by or budget or settings.parts else max_risk
        reading = fit_reader(reader, scored_rows, held_out[has_score], aim, seed)
        held_out[has_score] = reading.held_out
    forecast = certifier.forecast if certifier else None
    refined = fit_refiner(scored_rows, held_out[has_score], settings, common, depth, forecast)
    parts = None
    if settings.parts:
        parts = fit_parts(training.take(has_score), held_out[has_score], fitted.scorer, seed)
    held_out[has_score] = refined.held_out.round(CONFIDENCE_DECIMALS)

    # Certify the finished pipeline, just as it will run.
    pipeline, reserved = Pipeline(fitted.scorer, refined.refiner, reader=reader), split.reserved
    scores = HonestScores.held_out(held_out, split.training)
    scores = scores.with_scored(pipeline, dataset.take(reserved).records, reserved)
    signals, features = fitted.scorer.signals, settings.features
    envelope = Envelope.fit(training.records, [*fitted.texts, *signals])
    leak = None if settings.trust_features else find_leak(training, split.folds.numbers, features)
    if leak:
        warn(f"{dataset.name}: {leak}. {leak_remedy()}")
    patterns = likely_patterns(dataset, split.training, signals, features)
    guarantee = trimming = escalation = None
    if certifier and leak:
        guarantee = certifier.decline(leak)
    elif certifier:
        guarantee = certifier.certify(pipeline, envelope, scores, patterns)
    pipeline = replace(
        pipeline,
        parts=parts.scorer if parts else None,
        documents=documents.index if documents else None,
    )
    if part_risk := settings.max_part_risk:
        trimming = PartGuarantee(max_risk=part_risk, delta=settings.delta, declined_because=leak)
    if max_loss := settings.max_loss:
        escalation = LossGuarantee(max_loss=max_loss, delta=settings.delta, declined_because=leak)
    reserved_rows = partial(
        ReservedRows, dataset, split, pipeline, envelope, scores.confidence, rng
    )
    if trimming and not leak:
        trimming = certify_trimming(reserved_rows(), patterns, trimming, rng)
    if escalation and not leak:
        tested = reserved_rows(mendable=stronger_is_right(dataset))
        escalation = certify_escalation(tested, patterns, escalation)

    # Describe it by the rows that have labels.
    cascade = describing.cascade_figures(refined, scores, split, budget) if budget else None
    rows = dataset.labelled
    dataset, split = dataset.take(rows), split.take(rows)
    confidence, values = scores.confidence[rows], values[rows]
    manifest = Manifest(
        **describing.describe_fit(dataset, method, fitted, features),
        accuracy=dataset.correct.mean(),
        seed=seed,
        group_by=settings.group_by,
        started_from=start.id,
        by=describing.figures_by_value(dataset, confidence, by, values, common) if by else None,
        cascade=cascade,
        guarantee=guarantee,
        documents=documents.describe(dataset) if documents else None,
        reader=reading.figures if reading else None,
        parts=describe_parts(parts, scored_rows) if parts else None,
        part_guarantee=trimming,
        loss_guarantee=escalation,
        held_out=describing.held_out_figures(dataset, split, confidence, curve),
    )
    traffic = describing.describe_traffic(dataset, split, confidence, start.questions, rng)
    return Calibrator(manifest.with_id(traffic), pipeline, traffic, envelope)


def _as_the_method_sees(dataset: Dataset, settings: FitSettings) -> Dataset:
    """Check that the method can use the rows. In a cascade, it sees them without samples."""
    method = settings.method
    if reason := method.why_unsuitable(dataset):
        raise InputError(
            f"{setting('method', method.name)} cannot be fitted: {reason}. Collect that with "
            "`knowwhen generate`, or choose another method."
        )
    if not settings.cascade:
        return dataset
    shown = replace(dataset, records=[without_samples(record) for record in dataset.records])
    if method.why_unsuitable(shown):
        raise InputError(
            f"With {setting('cascade')}, {setting('entailment')} reads only passages, and "
            f"{dataset.name} has too few rows with 'context'. Drop one of the two."
        )
    return shown
