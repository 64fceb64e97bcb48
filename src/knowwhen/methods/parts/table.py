"""The parts of many answers, as a table of cues with what is known of their labels."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from knowwhen.evidence.parts.reading import ReadAnswer, signal_for
from knowwhen.grading.rules.calls import field_labels
from knowwhen.records.record import Record
from knowwhen.records.structure import Field, fields_of
from knowwhen.stats.arrays import Bools, Floats, Ints
from knowwhen.text.sentences import Sentence


@dataclass(frozen=True, slots=True)
class PartTable:
    """A row for each part. The parts of one answer stand together."""

    names: tuple[str, ...]
    cues: Floats  # With NaN for missing.
    answer_of: Ints

    @classmethod
    def of(cls, answers: Sequence[ReadAnswer], names: Sequence[str] | None = None) -> Self:
        """Tabulate the named cues, or with None all that occur."""
        rows = [cues for answer in answers for cues in answer.cues]
        names = sorted({name for row in rows for name in row}) if names is None else names
        cues = np.array([[row.get(name, np.nan) for name in names] for row in rows], dtype=float)
        answer_of = np.repeat(np.arange(len(answers)), [len(answer.cues) for answer in answers])
        return cls(tuple(names), cues.reshape(len(rows), len(names)), answer_of)

    def take(self, parts: Bools) -> Self:
        return replace(self, cues=self.cues[parts], answer_of=self.answer_of[parts])

    def limited_to(self, signals: Collection[str]) -> Self:
        """Leave out the cues that need any other signal."""
        kept = [n for n, name in enumerate(self.names) if signal_for(name) in (None, *signals)]
        return replace(self, names=tuple(self.names[n] for n in kept), cues=self.cues[:, kept])


def wrong_paths(record: Record) -> set[str]:
    """Return the paths of a wrong answer's fields that differ from its reference."""
    labels = None if record.correct else field_labels(record)
    fields = fields_of(record.tool_calls, record.answer) if labels else []
    return {
        field.path for field, is_right in zip(fields, labels or (), strict=True) if not is_right
    }


def is_marked(record: Record) -> bool:
    """Tell whether it is known which parts make an answer wrong."""
    return bool(record.wrong_spans) or (not record.correct and field_labels(record) is not None)


def part_labels(record: Record, answer: ReadAnswer) -> list[float]:
    """Label each measured part 1 if it is right and 0 if it is wrong.

    NaN means that the answer is wrong, and it is not known where.
    """
    parts, wrong = answer.parts[: len(answer.cues)], wrong_paths(record)
    if parts and isinstance(parts[0], Field) and field_labels(record) is not None:
        return [float(part.path not in wrong) for part in parts if isinstance(part, Field)]
    if record.wrong_spans and (sentences := [part for part in parts if isinstance(part, Sentence)]):
        return [float(not record.is_marked_wrong(one.start, one.end)) for one in sentences]
    return [1.0 if record.correct else 0.0 if len(parts) == 1 else np.nan for _ in parts]


def fairly_marked(records: Sequence[Record]) -> Bools:
    """Mark the answers on which parts can be judged: the marked ones, and right ones.

    Where only a share of the wrong answers is marked, the same share of the right ones is taken.
    """
    marked = np.array(list(map(is_marked, records)), dtype=bool)
    right = np.array([bool(record.correct) for record in records], dtype=bool) & ~marked
    share = marked.sum() / max((~right).sum(), 1)
    is_taken = np.diff(np.floor(np.append(0, right.cumsum()) * share + 1e-9)) > 0
    return np.asarray(marked | is_taken)


def expected_labels(labels: Floats, answer_of: Ints, logits: Floats) -> Floats:
    """Fill in each unknown label with the chance that its part is right, if one of them is wrong.

    This is the E-step of expectation-maximisation, for a model in which an answer is right with the
    product of its parts' probabilities.
    """
    log_all_right = np.bincount(answer_of, -np.logaddexp(0, -logits))[answer_of]
    is_to_blame = expit(-logits) / -np.expm1(np.minimum(log_all_right, -1e-12))
    return np.where(np.isnan(labels), 1 - is_to_blame.clip(0, 1), labels)
