"""A fitted calibrator: scoring, saving and loading."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from knowwhen.calibrator.manifest import CALIBRATOR, Guarantee, HeldOut, Manifest
from knowwhen.calibrator.refining.refiner import REFINER_FILE, Case, Refiner
from knowwhen.calibrator.summary import summarise_fit
from knowwhen.calibrator.traffic import TRAFFIC_FILE, Traffic
from knowwhen.calibrator.verdicts import BATCH_ROWS, Verdict, open_cases, scored_row, verdict_on
from knowwhen.calibrator.watch import Watch
from knowwhen.errors import InputError, warn
from knowwhen.methods.method import Scorer
from knowwhen.methods.registry import METHODS
from knowwhen.models.onnx.encoder import Encoder
from knowwhen.records.fields import PARSERS, parse_text
from knowwhen.records.placeholders import without_placeholders
from knowwhen.records.record import LABEL_FIELDS, SCORE_FIELDS, Record, Row
from knowwhen.records.sources import Source, read_records
from knowwhen.storage.files import StrPath
from knowwhen.storage.folders import damaged, open_folder, save_folder
from knowwhen.terminal.progress import progress

PLACEHOLDER_LOOK_AHEAD = 2000
UNREAD = LABEL_FIELDS | SCORE_FIELDS

Draw = Callable[[], str | None]


class Calibrator:
    """Gives answers their probability of being right. Get one from `fit` or `load`."""

    def __init__(
        self, manifest: Manifest, scorer: Scorer, refiner: Refiner, traffic: Traffic
    ) -> None:
        self._manifest, self._scorer = manifest, scorer
        self._refiner, self._traffic = refiner, traffic

    @property
    def guarantee(self) -> Guarantee | None:
        """The certified threshold, or None if it was fitted without `max_risk`."""
        return self._manifest.guarantee

    @property
    def held_out(self) -> HeldOut:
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
        """Score one answer. Give other fields of the record, such as `samples`, by name.

        A cascade calls `draw` for another answer to the question for as long as it is in doubt,
        or until that returns None.
        """
        manifest = self._manifest
        if draw is not None and not manifest.cascade:
            raise InputError("Only a cascade draws samples. Fit with `cascade`, or give `samples`.")
        if draw is not None and not callable(draw):
            raise InputError("`draw` is no function. Give one that returns another answer.")
        for name in fields.keys() - PARSERS.keys() - {*manifest.features, manifest.by_column}:
            warn(f"{name!r} is not a field that the calibrator reads. Check its spelling.")
        row = {"question": question, "answer": answer, **fields}
        ((_, verdict),) = self._verdicts(read_records([row], unread=UNREAD), explain, draw)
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
        if self._manifest.by or self._manifest.cascade:
            files[REFINER_FILE] = self._refiner.model_dump_json().encode()
        save_folder(Path(folder), self._manifest, files, CALIBRATOR)

    def summary(self) -> str:
        """Describe in plain words what it uses, how well it does, and what it guarantees."""
        return summarise_fit(self._manifest)

    def __repr__(self) -> str:
        return f"<Calibrator: {self._manifest.method}, fitted on {self._manifest.rows:,} answers>"

    def _verdicts(
        self, records: Iterable[Record], explain: bool, draw: Draw | None = None
    ) -> Iterator[tuple[Record, Verdict]]:
        watch = Watch(self._manifest)
        for batch in in_batches(records):
            for case in cases(self, batch, explain=explain):
                while draw and case.in_doubt and (sample := draw()) is not None:
                    case.add(_as_text(sample))
                watch.add(case.record)
                watch.in_doubt += case.in_doubt
                yield case.record, verdict_on(case, self.guarantee)
        watch.warn()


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


def scorer_of(calibrator: Calibrator) -> Scorer:
    return calibrator._scorer


def traffic_of(calibrator: Calibrator) -> Traffic:
    return calibrator._traffic


def cases(calibrator: Calibrator, batch: Sequence[Record], *, explain: bool = False) -> list[Case]:
    return open_cases(calibrator._scorer, calibrator._refiner, batch, explain=explain)


def verdicts(
    calibrator: Calibrator, batch: Sequence[Record], *, explain: bool = False
) -> list[Verdict]:
    opened = cases(calibrator, batch, explain=explain)
    return [verdict_on(case, calibrator.guarantee) for case in opened]


def in_batches(records: Iterable[Record], size: int = BATCH_ROWS) -> Iterator[list[Record]]:
    """Yield records as they are to be scored."""
    remaining = without_placeholders(records, PLACEHOLDER_LOOK_AHEAD)
    while batch := list(islice(remaining, size)):
        yield batch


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
    opened = Encoder.same_as(manifest.encoder, encoder) if manifest.encoder else None
    try:
        traffic = Traffic.model_validate_json(files[TRAFFIC_FILE])
        is_refined = manifest.by or manifest.cascade
        refiner = Refiner.model_validate_json(files[REFINER_FILE]) if is_refined else Refiner()
        return Calibrator(manifest, METHODS[manifest.method].load(files, opened), refiner, traffic)
    except InputError:  # A model that it needs is missing, which is no damage to the folder.
        raise
    except (KeyError, ValueError):
        raise damaged(folder, "its files do not belong together", CALIBRATOR) from None
