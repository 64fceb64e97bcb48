"""A fitted calibrator: scoring, saving and loading."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from knowwhen.calibrator.documents import (
    drop_other_indexes,
    keep_index,
    open_index,
    warn_if_outdated,
)
from knowwhen.calibrator.envelope import ENVELOPE_FILE, Envelope
from knowwhen.calibrator.guarantee import Guarantee, LossGuarantee, PartGuarantee
from knowwhen.calibrator.manifest import CALIBRATOR, HeldOut, Manifest
from knowwhen.calibrator.pipeline import Case, Pipeline, in_batches
from knowwhen.calibrator.refiner import REFINER_FILE, Refiner
from knowwhen.calibrator.scope import Scope
from knowwhen.calibrator.second_reader import READER_FILE, SecondReader
from knowwhen.calibrator.summary import summarise_fit
from knowwhen.calibrator.traffic import TRAFFIC_FILE, Traffic
from knowwhen.calibrator.verdicts import Verdict, scored_row
from knowwhen.calibrator.watch import Watch
from knowwhen.documents.index import DocumentIndex
from knowwhen.errors import InputError, warn
from knowwhen.methods.parts.scorer import PARTS_FILE, PartScorer
from knowwhen.methods.registry import LOADERS, entailment_of
from knowwhen.models.onnx.encoder import Encoder
from knowwhen.records.actions import ACTION_FIELDS
from knowwhen.records.fields import PARSERS, parse_text
from knowwhen.records.record import LABEL_FIELDS, SCORE_FIELDS, Row
from knowwhen.records.sources import Source, read_records
from knowwhen.storage.files import StrPath, check_writable
from knowwhen.storage.folders import damaged, open_folder, save_folder
from knowwhen.terminal.progress import progress

PREVIOUS = "previous"
UNREAD = LABEL_FIELDS | SCORE_FIELDS  # Scoring carries these fields along, and never looks.

Draw = Callable[[], str | None]


class Calibrator:
    """A fitted model that gives each answer its probability of being right.

    Get one from `fit`, `certify` or `load`.

    Attributes:
        guarantee: The certified threshold, or None if it was fitted without `max_risk`.
        loss_guarantee: What `max_loss` certified, or None without it.
        part_guarantee: The certified thresholds for trimming, or None if it was fitted without
            `max_part_risk`.
        held_out: How it did on rows that it was not fitted on, beside a constant and raw signals.
            It is None if it was fitted without labels.

    Example:
        >>> calibrator = knowwhen.load("calibrator")
        >>> calibrator.guarantee.max_risk
        0.3
    """

    def __init__(
        self, manifest: Manifest, pipeline: Pipeline, traffic: Traffic, envelope: Envelope
    ) -> None:
        self._manifest, self._traffic = manifest, traffic
        self._scope = Scope(manifest, envelope, frozenset(traffic.questions))
        self._pipeline = replace(pipeline, scope=self._scope)

    @property
    def guarantee(self) -> Guarantee | None:
        """The certified threshold, or None if it was fitted without `max_risk`."""
        return self._manifest.guarantee

    @property
    def part_guarantee(self) -> PartGuarantee | None:
        """The certified thresholds for trimming, or None without `max_part_risk`."""
        return self._manifest.part_guarantee

    @property
    def loss_guarantee(self) -> LossGuarantee | None:
        """The certified thresholds for escalation, or None without `max_loss`."""
        return self._manifest.loss_guarantee

    @property
    def held_out(self) -> HeldOut | None:
        """How it did on rows it was not fitted on, beside a constant and each raw signal."""
        return self._manifest.held_out

    def score(
        self,
        question: str,
        answer: str | None,
        *,
        explain: bool = False,
        draw: Draw | None = None,
        **fields: Any,
    ) -> Verdict:
        """Score one answer.

        Args:
            question: What the model was asked.
            answer: What it answered.
            explain: Also say which evidence moved the confidence.
            draw: For a cascade, a function that returns another answer to the question. It is
                called for as long as the cascade is in doubt, or until it returns None.
            **fields: Other fields of the record, such as `context` or `token_logprobs`.

        Returns:
            The confidence, the decision if the calibrator has a guarantee, and any parts.

        Raises:
            InputError: A field has the wrong type, or `draw` is given to no cascade.

        Example:
            >>> calibrator = knowwhen.load("calibrator")
            >>> verdict = calibrator.score("Who wrote Emma?", "Austen", token_logprobs=[-0.1])
            >>> 0 < verdict.confidence < 1
            True
        """
        manifest = self._manifest
        if draw is not None and not manifest.cascade:
            raise InputError("Only a cascade draws samples. Fit with `cascade`, or give `samples`.")
        if draw is not None and not callable(draw):
            raise InputError("`draw` is no function. Give one that returns another answer.")
        for name in (
            fields.keys()
            - PARSERS.keys()
            - {*SCORE_FIELDS, *ACTION_FIELDS, *manifest.features, manifest.by_column}
        ):
            warn(f"{name!r} is not a field that the calibrator reads. Check its spelling.")
        row = {"question": question, "answer": answer, **fields}
        (case,) = self._cases([row], explain, draw)
        return case.verdict

    def score_rows(self, data: Source, *, explain: bool = False) -> Iterator[Row]:
        """Score any number of rows, a batch at a time.

        Args:
            data: A path, dicts, a DataFrame or a Dataset.
            explain: Also write `confidence_drivers`, and `least_supported` if there are passages.

        Yields:
            Each row in order, with its `confidence`, and its `decision` if there is a guarantee.

        Raises:
            InputError: A row cannot be read.

        Example:
            >>> rows = list(knowwhen.load("calibrator").score_rows("new.jsonl"))
            >>> sorted({row["decision"] for row in rows})
            ['abstain', 'answer']
        """
        with progress("Scoring") as bar:
            for case in self._cases(data, explain):
                bar.update()
                yield scored_row(case.record, case.verdict, explain=explain)

    def save(self, folder: StrPath) -> None:
        """Write the calibrator's folder. An earlier one there stays whole until this one is.

        If the earlier one has a certified threshold and this one has none, the earlier one is kept
        in the subfolder `previous`, with a warning.

        Args:
            folder: Where to write it. The folder is made if need be.

        Raises:
            InputError: The folder cannot be written.

        Example:
            >>> knowwhen.load("calibrator").save("copy")
            >>> knowwhen.load("copy")
            <Calibrator: stacked, fitted on 300 answers>
        """
        files = self._pipeline.scorer.to_files()
        files[TRAFFIC_FILE] = self._traffic.model_dump_json().encode()
        files[ENVELOPE_FILE] = self._scope.envelope.model_dump_json().encode()
        if self._manifest.by or self._manifest.cascade:
            files[REFINER_FILE] = self._pipeline.refiner.model_dump_json().encode()
        if self._pipeline.reader:
            files[READER_FILE] = self._pipeline.reader.weights.model_dump_json().encode()
        if self._pipeline.parts:
            files[PARTS_FILE] = self._pipeline.parts.to_file()
        manifest = self._manifest.model_copy(update={"format_version": CALIBRATOR.version})
        if not (manifest.is_certified or manifest.certifies_trimming):
            _keep_if_certified(Path(folder))
        _save(Path(folder), manifest, files, self._pipeline.documents)

    def summary(self) -> str:
        """Describe in plain words what it uses, how well it does, and what it guarantees.

        Returns:
            The text that `knowwhen fit` prints.

        Example:
            >>> print(knowwhen.load("calibrator").summary())
            Fitted a stacked calibrator on 300 answers...
        """
        return summarise_fit(self._manifest)

    def __repr__(self) -> str:
        return f"<Calibrator: {self._manifest.method}, fitted on {self._manifest.rows:,} answers>"

    def _cases(self, data: Source, explain: bool, draw: Draw | None = None) -> Iterator[Case]:
        watch = Watch(self._manifest)
        for batch in in_batches(read_records(data, unread=UNREAD)):
            for case in self._pipeline.score(batch, explain=explain):
                while draw and case.in_doubt and (sample := draw()) is not None:
                    case.add(_as_text(sample))
                watch.add(case.record, case.standing, in_doubt=case.in_doubt)
                yield case
            watch.warn_of_missing_signals()
        watch.warn()


def _save(
    folder: Path, manifest: Manifest, files: Mapping[str, bytes], index: DocumentIndex | None
) -> None:
    """Write a calibrator's folder. Its index comes first, since a service may load it at once."""
    if index and manifest.documents:
        check_writable(folder, folder=True)
        used = keep_index(index, manifest.documents, folder)
        manifest = manifest.model_copy(update={"documents": used})
    save_folder(folder, manifest, files, CALIBRATOR)
    drop_other_indexes(folder, manifest.documents)


def _keep_if_certified(folder: Path) -> None:
    """Copy the calibrator in a folder aside, if it has a threshold that a service may rely on."""
    try:
        manifest, files = open_folder(folder, CALIBRATOR)
        index = open_index(folder, manifest.documents) if manifest.documents else None
    except InputError:
        return
    if manifest.is_certified or manifest.certifies_trimming:
        _save(folder / PREVIOUS, manifest, files, index)
        warn(
            f"The calibrator in {folder} had a certified threshold, and the one that replaces it "
            f"has none. The earlier one is kept in {folder / PREVIOUS}, and can be used from there."
        )


def _as_text(sample: object) -> str:
    try:
        return parse_text(sample)
    except ValueError:
        raise InputError(
            f"`draw` returned a {type(sample).__name__}. Return the text of one answer."
        ) from None


# These serve the rest of the package, and are kept off the class as they are not public.
def manifest_of(calibrator: Calibrator) -> Manifest:
    return calibrator._manifest


def pipeline_of(calibrator: Calibrator) -> Pipeline:
    return calibrator._pipeline


def traffic_of(calibrator: Calibrator) -> Traffic:
    return calibrator._traffic


def revised(calibrator: Calibrator, traffic: Traffic, **changes: object) -> Calibrator:
    """Return a calibrator with the same weights, and these changes to its manifest."""
    manifest, pipeline = calibrator._manifest.model_copy(update=changes), calibrator._pipeline
    envelope = calibrator._scope.envelope
    return Calibrator(manifest.with_id(traffic), pipeline, traffic, envelope)


def load(folder: StrPath, *, encoder: StrPath | None = None) -> Calibrator:
    """Open a calibrator that `knowwhen fit` or `Calibrator.save` wrote.

    Args:
        folder: The calibrator's folder.
        encoder: Where its sentence encoder is now, if that has moved.

    Returns:
        The calibrator, ready to score.

    Raises:
        InputError: The folder is damaged or of a newer version, or its encoder or its index
            cannot be found.

    Example:
        >>> knowwhen.load("calibrator")
        <Calibrator: stacked, fitted on 300 answers>
    """
    calibrator = assemble(Path(folder), *open_folder(Path(folder), CALIBRATOR), encoder)
    if (index := calibrator._pipeline.documents) and (used := calibrator._manifest.documents):
        warn_if_outdated(index, used)
    return calibrator


def assemble(
    folder: Path, manifest: Manifest, files: Mapping[str, bytes], encoder: StrPath | None
) -> Calibrator:
    """Make a calibrator of a folder's contents, perhaps on a machine that lacks the folder."""
    if manifest.method not in LOADERS:
        raise InputError(
            f"{folder} uses the method {manifest.method!r}, which this knowwhen lacks. Upgrade it."
        )
    opened = Encoder.same_as(manifest.encoder, encoder) if manifest.encoder else None
    try:
        traffic = Traffic.model_validate_json(files[TRAFFIC_FILE])
        is_refined = manifest.by or manifest.cascade
        refiner = Refiner.model_validate_json(files[REFINER_FILE]) if is_refined else Refiner()
        envelope = Envelope.assumed(manifest.signals, manifest.certain_share)
        if ENVELOPE_FILE in files:
            envelope = Envelope.model_validate_json(files[ENVELOPE_FILE])
        scorer, parts = LOADERS[manifest.method](files, opened), None
        if manifest.parts:
            parts = PartScorer.from_file(files[PARTS_FILE], entailment_of(scorer))
        index = open_index(folder, manifest.documents) if manifest.documents else None
        reader = SecondReader.load(files[READER_FILE]) if manifest.reader else None
        return Calibrator(
            manifest, Pipeline(scorer, refiner, parts, index, reader), traffic, envelope
        )
    except InputError:  # A model that it needs is missing, which is no damage to the folder.
        raise
    except (KeyError, ValueError):
        raise damaged(folder, "its files do not belong together", CALIBRATOR) from None
