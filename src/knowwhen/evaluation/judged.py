"""A judge's verdicts, held against people's labels on the same answers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from knowwhen.errors import count
from knowwhen.evaluation.scored import dataset_for_intervals
from knowwhen.fitting.certifying import JUDGES
from knowwhen.grading.rules.registry import GRADERS
from knowwhen.records.fields import field_error, is_blank, parse_label
from knowwhen.records.record import LABEL_SAMPLE, Record
from knowwhen.stats.intervals import Estimate, proportion
from knowwhen.stats.judging import corrected_accuracy, judge_errors

UNCHECKED = (
    "No person's label stands beside a verdict of the judge, so its errors are unknown. To correct "
    "its figure, label a random sample with `knowwhen label`."
)


@dataclass(frozen=True, slots=True)
class JudgeCheck:
    """What a judge says of the answers, how it errs, and what people would say of them."""

    n: int  # The answers that have its verdict.
    sampled: int  # Those with a person's label too, taken as a random sample.
    not_random: int  # Those chosen for a label in another way, such as by score.
    as_labels: int  # Those whose `correct` is its verdict.
    accuracy: Estimate  # The share that it passes.
    corrected_accuracy: Estimate
    passes_wrong: Estimate  # Of the answers that people found wrong.
    fails_right: Estimate

    @property
    def best_accuracy(self) -> Estimate:
        """The corrected accuracy, or the judge's if there is no sample to correct it by."""
        return self.corrected_accuracy if self.sampled else self.accuracy

    def title(self) -> str:
        """Say how many answers the judge and people have labelled."""
        return (
            f"A judge graded {count(self.n, 'answer')}, and people checked "
            f"{self.sampled + self.not_random:,} of them"
        )

    def caveat(self) -> str:
        """Say that figures which rest on the judge's labels share its errors, if any do."""
        if not self.as_labels:
            return ""
        said = f"A judge made {self.as_labels:,} of these labels, so the figures share its errors."
        corrected = self.corrected_accuracy
        if corrected.value is None:
            return said
        return (
            f"{said} Corrected by people's labels, accuracy is {corrected.value:.1%} "
            f"({corrected.low:.1%} to {corrected.high:.1%})."
        )

    def figures(self) -> list[tuple[str, Estimate, str]]:
        """Return the title, estimate and meaning of each figure that the labels allow."""
        figures = [("Judge's accuracy", self.accuracy, "share of answers that the judge passes")]
        if self.sampled:
            meaning = "share that people would find right"
            figures.append(("Corrected accuracy", self.corrected_accuracy, meaning))
        if self.sampled or self.not_random:
            figures += [
                ("Passes wrong", self.passes_wrong, "share of wrong answers that the judge passes"),
                ("Fails right", self.fails_right, "share of right answers that the judge fails"),
            ]
        return figures

    def remarks(self) -> list[str]:
        """Say what the figures rest on."""
        if not self.sampled and not self.not_random:
            return [UNCHECKED]
        chosen = (
            f"{count(self.not_random, 'label')} went to answers that were chosen by score or as "
            f"doubtful, as {LABEL_SAMPLE!r} says"
        )
        if not self.sampled:
            return [
                f"{chosen}. They are no random sample, so they cannot correct the accuracy, and "
                "the error rates are only for answers like those. Label a random sample with "
                "`knowwhen label`."
            ]
        remarks = []
        if self.sampled < self.n:
            remarks.append(
                f"The correction holds if the {count(self.sampled, 'answer')} that it rests on "
                "were drawn at random, and not because they looked doubtful."
            )
        if self.not_random:
            remarks.append(f"{chosen}. They are no random sample, so these figures leave them out.")
        return remarks


def check_judge(records: Sequence[Record], source: str, group_by: str | None) -> JudgeCheck | None:
    """Measure the judge on the rows that have its verdict, or return None if no row has."""
    judged = [record for record in records if _verdict(record) is not None]
    if not judged:
        return None
    dataset = dataset_for_intervals(source, judged, group_by)
    people, groups = dataset.correct, dataset.groups
    judge = np.array([record.judge_correct for record in judged], dtype=bool)
    checked = np.array([_has_label_of_a_person(record) for record in judged])
    sampled = checked & np.array([is_blank(record.row.get(LABEL_SAMPLE)) for record in judged])
    compared = sampled if sampled.any() else checked
    errors = judge_errors(judge[compared], people[compared], groups[compared])
    return JudgeCheck(
        n=len(judged),
        sampled=int(sampled.sum()),
        not_random=int((checked & ~sampled).sum()),
        as_labels=sum(bool(JUDGES.search(record.grader)) for record in judged),
        accuracy=proportion(judge, groups),
        corrected_accuracy=corrected_accuracy(judge, people, sampled, groups),
        passes_wrong=errors.passes_wrong,
        fails_right=errors.fails_right,
    )


def _verdict(record: Record) -> bool | None:
    """Return the judge's verdict. Passing over one that cannot be read would bias the figures."""
    cell = record.row.get("judge_correct")
    try:
        return record.judge_correct if is_blank(cell) else parse_label(cell)
    except ValueError as problem:
        raise field_error(record.place, "judge_correct", cell, problem) from None


def _has_label_of_a_person(record: Record) -> bool:
    """Tell whether the row has a label that neither a model nor a rule made, nor a user sent in."""
    is_automatic = record.grader in GRADERS or JUDGES.search(record.grader)
    return record.correct is not None and not is_automatic and not record.is_volunteered
