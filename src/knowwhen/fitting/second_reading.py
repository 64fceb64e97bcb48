"""The second reader in a fit: have it read the training rows, and learn what that is worth."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from knowwhen.calibrator.manifest import ReaderFigures
from knowwhen.calibrator.refiner import CueWeight, Stage
from knowwhen.calibrator.second_reader import (
    ReaderWeights,
    SecondReader,
    open_reader,
    stage_inputs,
)
from knowwhen.errors import InputError, count, setting, tell
from knowwhen.evidence.parsed import Cues
from knowwhen.evidence.plausibility import DIRECTIONS, probe
from knowwhen.fitting.refining import cross_fit
from knowwhen.methods.dataset import Dataset
from knowwhen.methods.stacked.scaling import means_and_factors
from knowwhen.models.hub import download_size, local_folder
from knowwhen.models.reading import ReaderDownError
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.stats.intervals import bootstrap
from knowwhen.stats.metrics import auroc
from knowwhen.stats.splits import assign_folds
from knowwhen.storage.files import StrPath
from knowwhen.terminal.progress import progress

FIRST_ROWS, ROWS_AT_ONCE = 16, 128
FEWEST_ROWS = 20
SHARES_READ, BANDS_TRIED, SHARE_OF_THE_GAIN = (0.45, 0.6, 0.8), 12, 0.9
NO_ROWS, ALL_ROWS = (1.0, 0.0), (0.0, 1.0)
CAUTION = 0.8  # A certified threshold stops short of the risk that it allows.
WEIGHT_BESIDE_A_RANK = 2  # The log-odds of a rank spread wider than a cue's direction assumes.


@dataclass(frozen=True, slots=True)
class SecondReading:
    """A reader that is fitted, what it added, and the training rows' confidences with it."""

    reader: SecondReader
    figures: ReaderFigures
    held_out: Floats


def start_reader(name: StrPath | None, url: str | None) -> SecondReader | None:
    """Open the reader of a new fit, having said what that will download."""
    if name is None:
        if url is not None:
            raise InputError(
                f"{setting('reader_url')} needs the model's name in {setting('reader')}."
            )
        return None
    if not url and (size := download_size(str(name))):
        tell(f"Downloading the reader {name}: {size / 1e9:.1f} GB. This happens once.")
    folder = None if url else local_folder(str(name))
    name = str(folder.resolve() if folder else name)
    with needing_the_reader():
        model = open_reader(name, url)
        reader = SecondReader(ReaderWeights(name=name, url=url, probe=probe(model)), model)
    reader.keep_readings()
    return reader


@contextmanager
def needing_the_reader() -> Iterator[None]:
    """Stop a fit when the reader's server is down."""
    try:
        yield
    except ReaderDownError as error:
        raise InputError(
            f"The reader is down: {error}. Start it, and run the same command, which goes on where "
            "this one stopped."
        ) from None


def fit_reader(
    reader: SecondReader, data: Dataset, confidence: Floats, max_risk: float | None, seed: int
) -> SecondReading:
    """Learn to correct held-out confidences. With a risk, only rows in doubt will be read."""
    rows, cues = _read(reader, data, confidence)
    correct = data.correct[rows]
    folds = assign_folds(data.groups[rows], correct, np.random.default_rng(seed))
    inputs = stage_inputs(confidence[rows], cues)
    stage, logits = cross_fit(inputs, correct, np.ones_like(correct), folds, [])
    with_reader = confidence.copy()
    with_reader[rows] = expit(logits)
    band = _band_in_doubt(confidence, with_reader, max_risk) if max_risk else ALL_ROWS
    reader.weights = reader.weights.model_copy(update={"stage": stage, "band": band})
    is_read = reader.wanted(data.records, confidence)
    as_it_runs, labels = np.where(is_read, with_reader, confidence), data.correct

    def gain(drawn: Ints) -> float:
        return auroc(as_it_runs[drawn], labels[drawn]) - auroc(confidence[drawn], labels[drawn])

    figures = ReaderFigures(
        name=reader.weights.name, share_read=is_read.mean(), auroc_gain=bootstrap(gain, data.groups)
    )
    return SecondReading(reader, figures, as_it_runs)


def rank_with_reader(reader: SecondReader, data: Dataset, scores: Floats) -> SecondReading:
    """Add the reader's cues to a ranking without labels, each by its known direction."""
    rows, cues = _read(reader, data, scores)
    scaling = means_and_factors(stage_inputs(scores[rows], cues, list(DIRECTIONS)).cues)
    weights = {
        name: CueWeight(mean=mean, factor=factor, weight=WEIGHT_BESIDE_A_RANK * DIRECTIONS[name])
        for name, mean, factor in zip(DIRECTIONS, *scaling, strict=True)
    }
    reader.weights = reader.weights.model_copy(update={"stage": Stage(slope=0.5, cues=weights)})
    figures = ReaderFigures(name=reader.weights.name, share_read=rows.mean(), auroc_gain=None)
    return SecondReading(reader, figures, reader.refine(data.records, scores))


def _read(reader: SecondReader, data: Dataset, confidence: Floats) -> tuple[Bools, list[Cues]]:
    """Read every row that can be, and say after the first few how long that will take."""
    rows = reader.wanted(data.records, confidence)
    records: Sequence[Record] = data.take(rows).records
    if len(records) < FEWEST_ROWS:
        raise InputError(
            f"{data.name} has {count(len(records), 'answer')} in prose to train on, too few for "
            f"{setting('reader')}, which reads no calls, JSON or refusals. Leave it out."
        )
    cues, has_told = list[Cues](), False
    with progress("Second reading", total=len(records)) as bar:
        while left := records[len(cues) :]:
            batch, started = left[: ROWS_AT_ONCE if has_told else FIRST_ROWS], time.monotonic()
            cues += reader.cues(batch)
            minutes = (time.monotonic() - started) / len(batch) * len(left) / 60
            if minutes >= 1 and not has_told:
                has_told = True
                tell(
                    f"The reader will take about {count(round(minutes), 'minute')} for "
                    f"{count(len(left), 'answer')}. If you stop it, the same command goes on."
                )
            bar.update(len(batch))
    return rows, cues


def _band_in_doubt(before: Floats, after: Floats, max_risk: float) -> tuple[float, float]:
    """Find the narrowest range of confidences to read in that keeps most of the added coverage."""

    def coverage(band: tuple[float, float]) -> int:
        ranked = np.sort(np.where((band[0] <= before) & (before <= band[1]), after, before))[::-1]
        risks = (1 - ranked).cumsum() / np.arange(1, len(ranked) + 1)
        return int((risks <= CAUTION * max_risk).sum())

    def best_band(share: float) -> tuple[float, float]:
        # Where all are equal, the first wins: the highest, whose answers are likeliest to pass.
        lowest = np.linspace(1 - share, 0, BANDS_TRIED)
        ends = np.quantile(before, np.column_stack([lowest, lowest + share]).clip(0, 1))
        ends[0, 1], ends[-1, 0] = 1, 0
        return max(((float(low), float(high)) for low, high in ends), key=coverage)

    without, in_full = coverage(NO_ROWS), coverage(ALL_ROWS)
    enough = min(without + SHARE_OF_THE_GAIN * (in_full - without), in_full)
    return next((b for b in map(best_band, SHARES_READ) if coverage(b) >= enough), ALL_ROWS)
