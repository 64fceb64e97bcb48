"""A fitted calibrator: scoring, saving and loading."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from knowwhen.calibrators.encoder import Encoder, EncoderIdentity
from knowwhen.calibrators.manifest import Guarantee, HeldOut, Manifest
from knowwhen.calibrators.method import Driver, Scorer
from knowwhen.calibrators.methods import METHODS
from knowwhen.calibrators.storage import CALIBRATOR, damaged, open_folder, save_folder
from knowwhen.calibrators.summary import summarise_fit
from knowwhen.calibrators.traffic import TRAFFIC_FILE, Traffic
from knowwhen.calibrators.watch import Watch
from knowwhen.errors import InputError, count, warn
from knowwhen.files import StrPath
from knowwhen.progress import progress
from knowwhen.records.fields import PARSERS
from knowwhen.records.placeholders import without_placeholders
from knowwhen.records.record import LABEL_FIELDS, SCORE_FIELDS, Decision, Record, Row
from knowwhen.records.sources import Source, read_records
from knowwhen.records.writing import write_rows
from knowwhen.stats.arrays import Floats

BATCH_ROWS = 512
PLACEHOLDER_LOOK_AHEAD = 2000
CONFIDENCE_DECIMALS = 6
UNREAD = LABEL_FIELDS | SCORE_FIELDS


@dataclass(frozen=True, slots=True)
class Verdict:
    """How likely an answer is to be right, and whether to give it."""

    confidence: float
    decision: Decision | None  # None: the calibrator was fitted without a risk.
    drivers: tuple[Driver, ...] = ()  # Filled on request, strongest first.


class Calibrator:
    """Gives answers their probability of being right. Get one from `fit` or `load`."""

    def __init__(self, manifest: Manifest, scorer: Scorer, traffic: Traffic) -> None:
        self._manifest, self._scorer, self._traffic = manifest, scorer, traffic

    @property
    def guarantee(self) -> Guarantee | None:
        """The certified threshold, or None if it was fitted without `max_risk`."""
        return self._manifest.guarantee

    @property
    def held_out(self) -> HeldOut:
        """How it did on rows it was not fitted on, beside a constant and each raw signal."""
        return self._manifest.held_out

    def score(
        self, question: str, answer: str | None, *, explain: bool = False, **fields: Any
    ) -> Verdict:
        """Score one answer. Give other fields of the record, such as `samples`, by name."""
        for name in fields.keys() - PARSERS.keys() - set(self._manifest.features):
            warn(f"{name!r} is not a field that the calibrator reads. Check its spelling.")
        row = {"question": question, "answer": answer, **fields}
        ((_, verdict),) = self._verdicts(read_records([row], unread=UNREAD), explain)
        return verdict

    def score_rows(self, data: Source, *, explain: bool = False) -> Iterator[Row]:
        """Yield the rows of a path, dicts, a DataFrame or a Dataset in order, with their scores."""
        with progress("Scoring") as bar:
            for record, verdict in self._verdicts(read_records(data, unread=UNREAD), explain):
                bar.update()
                yield scored_row(record, verdict, explain=explain)

    def save(self, folder: StrPath) -> None:
        """Write the calibrator's folder. An earlier one there stays whole until this one is."""
        files = self._scorer.to_files() | {TRAFFIC_FILE: self._traffic.model_dump_json().encode()}
        save_folder(Path(folder), self._manifest, files, CALIBRATOR)

    def summary(self) -> str:
        """Describe in plain words what it uses, how well it does, and what it guarantees."""
        return summarise_fit(self._manifest)

    def __repr__(self) -> str:
        return f"<Calibrator: {self._manifest.method}, fitted on {self._manifest.rows:,} answers>"

    def _verdicts(
        self, records: Iterable[Record], explain: bool
    ) -> Iterator[tuple[Record, Verdict]]:
        watch = Watch(self._manifest)
        remaining = without_placeholders(records, PLACEHOLDER_LOOK_AHEAD)
        while batch := list(islice(remaining, BATCH_ROWS)):
            for record, verdict in zip(batch, verdicts(self, batch, explain=explain), strict=True):
                watch.add(record)
                yield record, verdict
        watch.warn()


# These serve the rest of the package, and are kept off the class as they are not public.
def manifest_of(calibrator: Calibrator) -> Manifest:
    return calibrator._manifest


def traffic_of(calibrator: Calibrator) -> Traffic:
    return calibrator._traffic


def verdicts(
    calibrator: Calibrator, batch: Sequence[Record], *, explain: bool = False
) -> list[Verdict]:
    """Score records as they are. No row's score depends on the others."""
    if explain:
        scores, drivers = calibrator._scorer.explain(batch)
    else:
        scores, drivers = calibrator._scorer.predict(batch), [()] * len(batch)
    return [
        Verdict(confidence, decide(calibrator.guarantee, confidence), why)
        for confidence, why in zip(rounded(scores).tolist(), drivers, strict=True)
    ]


def decide(guarantee: Guarantee | None, confidence: float) -> Decision | None:
    if guarantee is None:
        return None
    is_sure = guarantee.threshold is not None and confidence >= guarantee.threshold
    return "answer" if is_sure else "abstain"


def scored_row(record: Record, verdict: Verdict, *, explain: bool = False) -> Row:
    # What an earlier calibrator wrote would contradict the new confidence.
    row = {name: cell for name, cell in record.row.items() if name not in SCORE_FIELDS}
    return row | score_fields(verdict, explain=explain)


def score_fields(verdict: Verdict, *, explain: bool = False) -> Row:
    fields: Row = {"confidence": verdict.confidence}
    if verdict.decision:
        fields["decision"] = verdict.decision
    if explain:
        fields["confidence_drivers"] = [asdict(driver) for driver in verdict.drivers]
    return fields


def load(folder: StrPath, *, encoder: StrPath | None = None) -> Calibrator:
    """Open a saved calibrator. `encoder` says where its encoder is now, if that has moved."""
    return assemble(Path(folder), *open_folder(Path(folder), CALIBRATOR), encoder)


def assemble(
    folder: Path, manifest: Manifest, files: Mapping[str, bytes], encoder: StrPath | None
) -> Calibrator:
    """Make a calibrator of a folder's contents, perhaps on a machine that lacks the folder."""
    if manifest.method not in METHODS:
        raise InputError(
            f"{folder} uses the method {manifest.method!r}, which this knowwhen lacks. Upgrade it."
        )
    opened = _same_encoder(manifest.encoder, encoder) if manifest.encoder else None
    try:
        traffic = Traffic.model_validate_json(files[TRAFFIC_FILE])
        return Calibrator(manifest, METHODS[manifest.method].load(files, opened), traffic)
    except (KeyError, ValueError):
        raise damaged(folder, "its files do not belong together") from None


def write_scored(scored: Iterable[Row], guarantee: Guarantee | None, output: Path) -> str:
    """Write any number of rows, and return a summary."""
    rows = answered = 0
    total = 0.0

    def counted() -> Iterator[Row]:
        nonlocal rows, answered, total
        for row in scored:
            rows, total = rows + 1, total + row["confidence"]
            answered += row.get("decision") == "answer"
            yield row

    write_rows(output, counted())
    summary = f"Scored {count(rows, 'row')}, at a mean confidence of {total / rows:.1%}."
    if guarantee is None:
        return summary
    if guarantee.threshold is None:
        return f"{summary} All are marked abstain, as `fit` could certify no threshold."
    return f"{summary} Answer {answered:,} ({answered / rows:.0%}); abstain on {rows - answered:,}."


def confidences(scorer: Scorer, records: Sequence[Record], kind: str) -> Floats:
    """Score a list of records in batches, exactly as a calibrator would."""
    batches = []
    with progress(f"Scoring {kind} rows", total=len(records)) as bar:
        for start in range(0, len(records), BATCH_ROWS):
            batches.append(rounded(scorer.predict(records[start : start + BATCH_ROWS])))
            bar.update(len(batches[-1]))
    return np.concatenate(batches)


def rounded(scores: Floats) -> Floats:
    """Return scores as they are written. Thresholds are certified on these same values."""
    return np.round(scores, CONFIDENCE_DECIMALS)


def _same_encoder(identity: EncoderIdentity, moved_to: StrPath | None) -> Encoder:
    encoder = Encoder(str(moved_to)) if moved_to else Encoder(identity.name, identity.revision)
    found = encoder.identity
    if (found.sha256, found.tokenizer_sha256) != (identity.sha256, identity.tokenizer_sha256):
        raise InputError(
            f"The files of the encoder {found.name} differ from those that the calibrator was "
            f"fitted with. Point --encoder at the original {identity.name}, or fit again."
        )
    return encoder
