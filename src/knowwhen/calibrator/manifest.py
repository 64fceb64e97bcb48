"""The manifest: what `calibrator.json` says about a calibrator. Field names are its format."""

from typing import Any, Self

import numpy as np
from pydantic import BaseModel

from knowwhen.calibrator.guarantee import Guarantee, LossGuarantee, PartGuarantee, Share
from knowwhen.calibrator.traffic import Traffic
from knowwhen.methods.fine_tuned import FineTuned
from knowwhen.models.onnx.small_model import EncoderIdentity
from knowwhen.stats.arrays import Floats
from knowwhen.stats.few_labels import RisingMap
from knowwhen.stats.intervals import Estimate
from knowwhen.stats.judging import JudgeErrors
from knowwhen.storage.fingerprints import fingerprint
from knowwhen.storage.folders import FolderKind

CONFIDENCE_DECIMALS = 6
PLACES = {"index_folder", "path", "stamp"}  # Where its documents are makes no other calibrator.
# In format 1, a stack had no list of its sources of evidence. Format 2 had no parts.
FORMAT_VERSION = 3


class Figures(BaseModel, frozen=True):
    """How well one score did on `n` held-out rows."""

    n: int
    auroc: Estimate
    brier: Estimate
    ece: Estimate


class CurvePoint(BaseModel, frozen=True):
    """The held-out figures of a fit on this many rows."""

    rows: int
    auroc: Share
    brier: Share


class HeldOut(BaseModel, frozen=True):
    """Figures on rows whose labels played no part in their scores."""

    calibrator: Figures
    constant: Figures
    raw_signals: dict[str, Figures]
    brier_gain: Estimate  # Over the constant, with a paired interval.
    learning_curve: tuple[CurvePoint, ...] = ()


class ValueFigures(BaseModel, frozen=True):
    """The figures within one value of the `by` column."""

    rows: int
    # These are of the held-out rows, of which there may be none.
    accuracy: Estimate
    confidence: Share | None
    auroc: Share | None


class ByColumn(BaseModel, frozen=True):
    """The column within whose values the calibrator is calibrated and certified."""

    column: str
    values: dict[str, ValueFigures]  # Commonest first. The rare ones are left out.


class CascadeFigures(BaseModel, frozen=True):
    """What a cascade may spend, what it does spend, and what that buys."""

    budget: float  # The mean number of samples that was asked for.
    most_samples: int
    mean_samples: float  # On held-out rows.
    # Held out, on the training rows: without samples, as it runs, and with all of them.
    auroc: tuple[Share, Share, Share] | None
    ran_out: int  # Reserved rows that were in doubt after their last sample.


class PartFigures(BaseModel, frozen=True):
    """What the confidences of parts were learned from, and how well they do."""

    parts: int
    noun: str  # "sentence" or "field".
    calibrated: bool  # False: no label was read, so they only rank.
    marked_answers: int  # Wrong ones in which it is known which parts are.
    unmarked_answers: int  # Wrong ones of several parts, in which it is not.
    share_right: Share | None  # Of the parts that `held_out` rests on.
    held_out: Figures | None  # None: too few parts are known to be wrong.


class DocumentsUsed(BaseModel, frozen=True):
    """The documents that answers are looked up in, and where their index is."""

    sha256: str  # Of the index.
    files: int
    passages: int
    covered: Share = 0  # The share of the log's questions that they cover.
    index_folder: str | None  # None: the calibrator's own.
    path: str | None  # Where the documents were. This and their `stamp` show if they have changed.
    stamp: str


class ReaderFigures(BaseModel, frozen=True):
    """The second reader, and what it added on held-out training rows."""

    name: str
    share_read: Share
    auroc_gain: Estimate | None  # None: it was fitted without labels.


class Certification(BaseModel, frozen=True):
    """What `certify` learned from a person's labels, beside the guarantee."""

    labels: int
    wrong: int
    skipped: int  # These counted as wrong in the test.
    is_finished: bool  # Whether more labels would gain nothing.
    to_probability: RisingMap
    score_threshold: Share | None  # The certified threshold, before that map.
    judge: JudgeErrors | None = None

    @property
    def threshold(self) -> float | None:
        """The certified threshold, as a probability."""
        if self.score_threshold is None:
            return None
        return round(
            float(self.to_probability(np.array([self.score_threshold]))[0]), CONFIDENCE_DECIMALS
        )

    def probabilities(self, scores: Floats) -> Floats:
        """Map scores to probabilities. Rounding never carries one across the threshold."""
        scores = scores.round(CONFIDENCE_DECIMALS)
        mapped = self.to_probability(scores).round(CONFIDENCE_DECIMALS)
        if self.score_threshold is None or (threshold := self.threshold) is None:
            return mapped
        just_below = np.minimum(mapped, threshold - 10**-CONFIDENCE_DECIMALS)
        return np.where(scores >= self.score_threshold, np.maximum(mapped, threshold), just_below)


class Manifest(BaseModel, frozen=True):
    """What a calibrator was fitted on, what it reads, how well it does and what it guarantees."""

    format_version: int = FORMAT_VERSION
    package_version: str
    id: str = ""  # A hash of the rest, by which a log tells who scored a row.
    method: str
    rows: int
    accuracy: Share | None  # None: it has seen no label, so its scores are no probabilities.
    seed: int
    group_by: str | None
    features: tuple[str, ...]
    models: tuple[str, ...]
    # Each setting of `generate` that the rows name, with the values that it had.
    generation_settings: dict[str, list[Any]] = {}
    texts: tuple[str, ...] = ("question", "answer")  # Those of the two that it reads.
    signals: dict[str, Share]  # Each signal in use, with the share of rows that had it.
    certain_share: Share  # The share of rows with a likelihood of exactly 1.
    fewest_samples: int = 0  # Of the rows that had any.
    usual_samples: int = 0
    success_rate: Share | None = None  # Of `verbalized`: the share of replies that could be read.
    encoder: EncoderIdentity | None
    entailment: str | None = None
    started_from: str | None = None  # The earlier calibrator's id.
    fine_tuned: FineTuned | None = None
    by: ByColumn | None = None
    cascade: CascadeFigures | None = None
    guarantee: Guarantee | None
    certification: Certification | None = None
    reader: ReaderFigures | None = None
    reads_calls: bool = False  # It was fitted on tool calls too.
    documents: DocumentsUsed | None = None
    parts: PartFigures | None = None
    part_guarantee: PartGuarantee | None = None
    loss_guarantee: LossGuarantee | None = None  # It never stands beside `guarantee`.
    held_out: HeldOut | None  # None: it was fitted without labels.

    @property
    def calibrated(self) -> bool:
        """Whether its scores are probabilities. Without any label, they only rank."""
        return self.accuracy is not None

    @property
    def decides(self) -> Guarantee | LossGuarantee | None:
        """The guarantee by which rows get a decision, if there is one."""
        return self.guarantee or self.loss_guarantee

    @property
    def is_certified(self) -> bool:
        """Whether it has a guarantee under which any row can be answered."""
        return bool(self.decides and self.decides.is_certified)

    @property
    def certifies_trimming(self) -> bool:
        """Whether it has a guarantee under which any row can be trimmed."""
        return bool(self.part_guarantee and self.part_guarantee.is_certified)

    @property
    def judge(self) -> str | None:
        """The model that made labels on which a guarantee rests, if any did."""
        guarantee = self.decides or self.part_guarantee
        return guarantee.judge if guarantee else None

    @property
    def by_column(self) -> str | None:
        return self.by.column if self.by else None

    def with_id(self, traffic: Traffic) -> Self:
        """Return the manifest with an id that differs whenever the calibrator does."""
        digest = fingerprint(
            self.model_dump(mode="json", exclude={"id": True, "documents": PLACES}),
            traffic.model_dump(mode="json"),
        )
        return self.model_copy(update={"id": digest[:12]})


CALIBRATOR = FolderKind("calibrator", "fit", Manifest, FORMAT_VERSION)
