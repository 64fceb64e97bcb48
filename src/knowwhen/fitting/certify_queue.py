"""`certify` as a sitting with a person: it keeps its plan and verdicts on disk, and so resumes."""

from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from knowwhen.calibrator.calibrator import Calibrator
from knowwhen.errors import InputError, count, warn
from knowwhen.fitting.few_labels import Answers, Pool, ThresholdTest
from knowwhen.labelling.rows import with_verdict
from knowwhen.labelling.session import Queue, QueueProgress
from knowwhen.labelling.store import VerdictStore, key_of, store_path
from knowwhen.records.record import BY_SCORE, Record
from knowwhen.records.sources import Source
from knowwhen.records.writing import checked_output, write_rows
from knowwhen.storage.files import check_writable, write_whole

SAME_SCORE = 1e-4  # Scores differ a little between processors, and with the rows of a batch.


class TestPlan(BaseModel, frozen=True):
    """All that decides a test. It is kept, so that a log which grows does not start a new one."""

    format_version: int = 1
    settings: dict[str, float]
    keys: list[str]
    scores: list[float]


class CertifyQueue(Queue):
    """The answers that the test wants next, until it ends or the budget does."""

    skip_warning = "A skipped answer counts as wrong, so that it cannot hide an error."

    def __init__(
        self,
        calibrator: Calibrator,
        data: Source,
        labels_file: Path,
        *,
        max_risk: float,
        delta: float,
        budget: int,
        seed: int,
    ) -> None:
        """`labels_file` gets the rows that were labelled. The verdicts and plan lie beside it."""
        plan_file = labels_file.with_name(f"{labels_file.name}.plan")
        checked_output(labels_file)
        for path in (store_path(labels_file), plan_file):
            check_writable(path)
        if labels_file.exists() and not store_path(labels_file).exists():
            raise InputError(
                f"{labels_file} is where `certify` writes the rows that you label, and it holds "
                "something else. Move it, or choose another folder with -o."
            )
        self.store = VerdictStore(store_path(labels_file))
        self._labels_file, self._budget = labels_file, budget
        earlier = _read_plan(plan_file) if self.store.keys() else None
        pool = Pool.of(calibrator, data, seed, planned=earlier.keys if earlier else ())
        self._keys = [key_of(record) for record in pool.records]
        settings = {"max_risk": max_risk, "delta": delta, "seed": seed}
        plan = TestPlan(settings=settings, keys=self._keys, scores=pool.scores.tolist())
        if earlier and (change := _change(earlier, plan)):
            warn(
                f"{change} since the verdicts in {self.store.path} were given, so this is a new "
                "test. It reuses those verdicts. Each test that you try may fail with a chance of "
                f"{delta:g}, so do not try one after another until a result pleases you."
            )
        elif earlier:
            plan = earlier
        self.test = ThresholdTest(pool.with_scores(np.array(plan.scores)), max_risk, delta, seed)
        write_whole(plan_file, plan.model_dump_json().encode())

    def answers(self) -> Answers:
        """Return what people have said so far, by the row of the pool."""
        labels = self.store.labels()
        return {row: labels[key].correct for row, key in enumerate(self._keys) if key in labels}

    def next_record(self) -> Record | None:
        answers = self.answers()
        state = self.test.progress(answers)
        if state.next_row is None or len(answers.keys() & state.used) >= self._budget:
            return None
        return self.test.pool.records[state.next_row]

    def progress(self) -> QueueProgress:
        answers = self.answers()
        state, risk = self.test.progress(answers), f"{100 * self.test.max_risk:g}%"
        spent = len(answers.keys() & state.used)
        certified = "Nothing is certified yet."
        if state.certificate:
            certified = f"Certified: {state.coverage:.0%} of answers, with at most {risk} wrong."
        if state.next_row is not None:
            certified += f" The next step is {state.next_coverage:.0%} of answers."
        return QueueProgress(
            f"{spent:,} of {count(self._budget, 'label')}. {certified}", state.evidence
        )

    def sample_of(self, record: Record) -> str:
        return BY_SCORE

    def write_labelled_rows(self) -> None:
        """Write the rows that a person saw, which can serve a later fit."""
        records = (self.test.pool.records[row] for row in self.answers())
        write_rows(self._labels_file, (with_verdict(record, self.store).row for record in records))


def _read_plan(path: Path) -> TestPlan | None:
    try:
        return TestPlan.model_validate_json(path.read_bytes()) if path.exists() else None
    except ValidationError:
        raise InputError(
            f"{path} is damaged. Put it back, or delete it to start a new test with the verdicts "
            "that you have."
        ) from None


def _change(earlier: TestPlan, plan: TestPlan) -> str | None:
    """Say what makes a plan another test than the earlier one, if anything does."""
    if earlier.settings != plan.settings:
        return "The risk, delta or seed has changed"
    if earlier.keys != plan.keys:
        return "Some rows have gone or changed"
    if not np.allclose(earlier.scores, plan.scores, rtol=0, atol=SAME_SCORE):
        return "The calibrator or the rows' signals have changed"
    return None
