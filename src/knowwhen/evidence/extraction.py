"""From records to evidence."""

from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
from pydantic import BaseModel

from knowwhen.errors import warn
from knowwhen.evidence import metadata
from knowwhen.evidence.catalogue import CUE_SETS, MODEL_TOPICS, TEXTS, Topic
from knowwhen.evidence.evidence import Evidence
from knowwhen.evidence.inference import inference_cues
from knowwhen.evidence.meaning import closeness_cues, rarity_cues, texts_to_embed
from knowwhen.evidence.reading import Cues, Reading
from knowwhen.evidence.signals import COLUMN, FEWEST_ROWS_WITH_A_SIGNAL, describe, signals_of
from knowwhen.evidence.wording import BAGS, count_bags
from knowwhen.models.onnx.encoder import Encoder
from knowwhen.models.onnx.entailment import Entailment
from knowwhen.records.record import Record
from knowwhen.stats.arrays import Floats
from knowwhen.terminal.progress import progress

CHUNK_ROWS = 256

CueName = tuple[str, str]  # Its set, and its name within the set.


@dataclass(frozen=True, slots=True)
class Models:
    """The pretrained models that help to read a row."""

    encoder: Encoder | None = None
    entailment: Entailment | None = None


class Layout(BaseModel, frozen=True):
    """Which signals and cues a calibrator reads."""

    signals: tuple[str, ...]
    categories: dict[str, metadata.Categories]
    cues: tuple[CueName, ...]

    @property
    def topics(self) -> list[Topic]:
        return [_topic(cue_set) for cue_set, _ in self.cues]


def plan_and_extract(
    records: Sequence[Record], features: Sequence[str], models: Models
) -> tuple[Layout, Evidence]:
    """Decide from the training rows what to read, and read it."""
    layout = _plan(records, features)
    parts, measured = [], []
    with progress("Reading answers", total=len(records)) as bar:
        for start in range(0, len(records), CHUNK_ROWS):
            part, cues = _measure(records[start : start + CHUNK_ROWS], layout, models)
            parts.append(part)
            # Which cues occur is known only at the end, but dicts are too large to keep.
            chunk_names = sorted({name for row in cues for name in row})
            measured.append((chunk_names, _table(cues, chunk_names)))
            bar.update(len(part))
    names = sorted({name for chunk_names, _ in measured for name in chunk_names})
    column_of = {name: column for column, name in enumerate(names)}
    layout = layout.model_copy(update={"cues": tuple(names)})
    for number, (chunk_names, values) in enumerate(measured):
        table = np.full((len(values), len(names)), np.nan)
        table[:, [column_of[name] for name in chunk_names]] = values
        parts[number] = replace(parts[number], cues=table, topics=layout.topics)
    return layout, Evidence.joined(parts)


def extract(records: Sequence[Record], layout: Layout, models: Models) -> Evidence:
    evidence, cues = _measure(records, layout, models)
    return replace(evidence, cues=_table(cues, layout.cues), topics=layout.topics)


def _plan(records: Sequence[Record], features: Sequence[str]) -> Layout:
    rows_with = Counter(signal for record in records for signal in signals_of(record, features))
    rare = sorted(name for name, rows in rows_with.items() if rows < FEWEST_ROWS_WITH_A_SIGNAL)
    if rare:
        warn(
            f"Fewer than {FEWEST_ROWS_WITH_A_SIGNAL} training rows have {describe(rare)}, which is "
            "too few to learn from. The calibrator does without."
        )
    signals = sorted(rows_with.keys() - set(rare))
    if len({record.model for record in records} - {""}) < 2 and "model" in signals:
        signals.remove("model")
    categories = {
        s: metadata.find_categories(s, records) for s in signals if metadata.is_metadata(s)
    }
    return Layout(signals=tuple(signals), categories=categories, cues=())


def _measure(
    records: Sequence[Record], layout: Layout, models: Models
) -> tuple[Evidence, list[dict[CueName, float]]]:
    """Return the evidence without its cues, and the cues of each row by name."""
    features = [name.removeprefix(COLUMN) for name in layout.signals if name.startswith(COLUMN)]
    signals = [signals_of(record, features).intersection(layout.signals) for record in records]
    readings = [Reading(record, layout.signals) for record in records]
    texts = [name for name, topic in TEXTS.items() if topic.needs in (None, *layout.signals)]
    vectors, encoder = {}, models.encoder
    wanted = [
        texts_to_embed(reading, "context" in has) if encoder else []
        for reading, has in zip(readings, signals, strict=True)
    ]
    flat = [text for own in wanted for text in own]
    with encoder.embedding(flat) if encoder else nullcontext() as finished:
        rows = [_cue_sets(*row, layout) for row in zip(records, readings, signals, strict=True)]
        bags = {name: bag for name, bag in count_bags(readings).items() if BAGS[name] in texts}
        if encoder and finished:
            for sets, reading in zip(rows, readings, strict=True):
                sets |= rarity_cues(reading, encoder)
            embedded = np.split(finished(), np.cumsum([len(own) for own in wanted])[:-1])
            for sets, reading, own in zip(rows, readings, embedded, strict=True):
                sets |= closeness_cues(reading, own)
            vectors = {
                name: np.array([own[number] for own in embedded])
                for number, name in enumerate(TEXTS)
                if name in texts
            }
    if models.entailment:
        inferred = inference_cues(readings, signals, models.entailment)
        rows = [sets | more for sets, more in zip(rows, inferred, strict=True)]
    cues = [{(s, name): value for s in sets for name, value in sets[s].items()} for sets in rows]
    return Evidence(np.empty((len(records), 0)), (), bags, vectors, signals), cues


def _cue_sets(
    record: Record, reading: Reading, signals: frozenset[str], layout: Layout
) -> dict[str, Cues]:
    sets = {
        name: measure(reading)
        for name, (topic, measure) in CUE_SETS.items()
        if topic.needs is None or topic.needs in signals
    }
    for signal in signals.intersection(layout.categories):
        sets[signal] = metadata.metadata_cues(signal, layout.categories[signal], record)
    return sets


def _table(cues: list[dict[CueName, float]], names: Sequence[CueName]) -> Floats:
    return np.array([[row.get(name, np.nan) for name in names] for row in cues], dtype=np.float64)


def _topic(cue_set: str) -> Topic:
    if metadata.is_metadata(cue_set):
        return metadata.metadata_topic(cue_set)
    return CUE_SETS[cue_set][0] if cue_set in CUE_SETS else MODEL_TOPICS[cue_set]
