"""What probing found, for each relation and over all of them: as figures, text and a page."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import fmean, mode
from typing import Any

import numpy as np

from knowwhen.errors import count
from knowwhen.generation.prompt_files import RelationPrompt
from knowwhen.lab.probing.facts import Fact
from knowwhen.lab.probing.prober import ProbeAnswer
from knowwhen.records.record import Row
from knowwhen.report.html.rendering import render
from knowwhen.stats.arrays import Bools
from knowwhen.stats.intervals import Estimate, mean_of_gains, mean_of_shares
from knowwhen.storage.files import StrPath, write_whole
from knowwhen.terminal.tables import Cell, Table, table_as_text
from knowwhen.terminal.wrapping import wrap

MOST_CHANGES_SHOWN = 50


@dataclass(frozen=True, slots=True)
class RelationRun:
    """A relation's facts, as the best prompts answered them, and perhaps as the manual one did."""

    facts: list[Fact]
    left_out: int
    prompts: list[RelationPrompt]
    answers: list[ProbeAnswer]
    manual: RelationPrompt | None
    manual_answers: list[ProbeAnswer]
    hits: Bools | None  # For the oracle: whether each template is right on each fact.


@dataclass(frozen=True, slots=True)
class WeightedTemplate:
    """A template as it is shown, with its weights in the ensemble."""

    template: str
    weight: float
    backward_weight: float


@dataclass(frozen=True, slots=True)
class ChangedAnswer:
    """A fact that is right with only one of the manual template and the best prompts."""

    subject: str
    object: str
    before: str
    after: str


@dataclass(frozen=True)
class ProbeAccuracy:
    """The figures of one relation, or their means over several."""

    n: int
    left_out: int  # Facts whose object cannot be predicted. They are not among `n`.
    micro_accuracy: float
    micro_interval: tuple[float | None, float | None]
    macro_accuracy: float
    majority_accuracy: float  # Of always giving the commonest object.
    majority_macro_accuracy: float
    # These three are None unless other prompts are set beside the manual ones.
    manual_accuracy: float | None
    manual_macro_accuracy: float | None
    gain: Estimate | None
    oracle_accuracy: float | None  # Right if any template is. It reads labels, so it is no result.


@dataclass(frozen=True)
class RelationResult(ProbeAccuracy):
    """A relation's figures, with its templates and the answers that they changed."""

    label: str
    majority_object: str
    manual_template: str | None
    prompts: list[WeightedTemplate]
    n_gained: int
    n_lost: int
    gained: list[ChangedAnswer]
    lost: list[ChangedAnswer]


@dataclass(frozen=True, repr=False)
class Probed(ProbeAccuracy):
    """What `probe` found. Each accuracy is a mean over the relations, which count equally.

    Attributes:
        n: How many facts the figures rest on.
        left_out: How many more were asked, whose object cannot be predicted.
        micro_accuracy: The share of a relation's facts that is answered right.
        micro_interval: Its 95% interval.
        macro_accuracy: The accuracy if each distinct object counts once.
        majority_accuracy: The accuracy of always giving the commonest object.
        majority_macro_accuracy: The macro accuracy of doing so.
        manual_accuracy: The accuracy of the manual templates. This and the next two are None
            unless both `prompts` and manual templates were given.
        manual_macro_accuracy: Their macro accuracy.
        gain: What `prompts` gain over them, as a `value` with a `low` and a `high` end.
        oracle_accuracy: With `oracle`, the share that any template gets right.
        model: The model's name.
        control: `weights` or `embeddings`, if that part of the model was drawn at random.
        relations: The same figures for each relation, with its `prompts` and the facts that they
            `gained` and `lost`.
        rows: A record for each fact, for `evaluate`, `analyse` and `fit`.

    Example:
        >>> facts = [{"subject": "France", "relation": "capital", "object": "Paris"}]
        >>> probed = knowwhen.probe(facts, model="masked-model", template="[X] has [Y] .")
        >>> probed.relations["capital"].n
        1
    """

    model: str
    control: str | None
    relations: dict[str, RelationResult]
    rows: list[Row] = field(repr=False)

    def summary(self) -> str:
        """Describe the results as `knowwhen probe` does.

        Returns:
            A table of the relations, and a paragraph on all of them.

        Example:
            >>> facts = [{"subject": "France", "object": "Paris"}]
            >>> probed = knowwhen.probe(facts, model="masked-model", template="[X] has [Y] .")
            >>> probed.summary().splitlines()[0]
            'In per cent, with 95% intervals:'
        """
        rows = [
            _cells(name if result.label == name else f"{name} {result.label}".strip(), result)
            for name, result in self.relations.items()
        ]
        if len(rows) > 1:
            rows.append(_cells("Mean", self))
        header = ["Relation", "Facts", "Micro accuracy", "Macro", "Majority"]
        if any(result.gain for result in self.relations.values()):
            header += ["Manual", "Gain"]
        title = "In per cent, with 95% intervals:\n"
        table = Table(title, header, [row[: len(header)] for row in rows], None, [])
        return f"{table_as_text(table)}\n\n{wrap(f'{_headline(self)} {_lead(self)}')}"

    def to_dict(self) -> dict[str, Any]:
        """Give the results as plain data, as `knowwhen probe --json` does.

        Returns:
            Every attribute but `rows`.

        Example:
            >>> facts = [{"subject": "France", "object": "Paris"}]
            >>> probed = knowwhen.probe(facts, model="masked-model", template="[X] has [Y] .")
            >>> probed.to_dict()["majority_accuracy"]
            1.0
        """
        figures = asdict(replace(self, rows=[]))
        del figures["rows"]
        return figures

    def write_page(self, path: StrPath) -> None:
        """Write an HTML page on each relation's prompts, which needs no network.

        Args:
            path: The file to write.

        Raises:
            InputError: The file cannot be written.

        Example:
            >>> facts = [{"subject": "France", "object": "Paris"}]
            >>> probed = knowwhen.probe(facts, model="masked-model", template="[X] has [Y] .")
            >>> probed.write_page("probed.html")
        """
        content = {"results": self, "headline": _headline(self), "lead": _lead(self)}
        page = render("probing", data=None, scripts=(), **content)
        write_whole(Path(path), page.encode(errors="replace"))

    def __repr__(self) -> str:
        return self.summary()


def mean_accuracy(runs: Sequence[RelationRun]) -> ProbeAccuracy:
    """Compute each figure for each relation, and average over the relations."""
    rights = [_rights(run.answers) for run in runs]
    micro = mean_of_shares(rights)
    objects = [Counter(fact.objects[0] for fact in run.facts) for run in runs]
    before = [_rights(run.manual_answers) for run in runs if run.manual]
    compares = len(before) == len(runs)
    oracles = [float(run.hits.any(axis=0).mean()) for run in runs if run.hits is not None]
    return ProbeAccuracy(
        n=sum(map(len, rights)),
        left_out=sum(run.left_out for run in runs),
        micro_accuracy=fmean(map(fmean, rights)),
        micro_interval=(micro.low, micro.high),
        macro_accuracy=fmean(map(_macro_accuracy, runs, rights)),
        majority_accuracy=fmean(max(counts.values()) / counts.total() for counts in objects),
        majority_macro_accuracy=fmean(1 / len(counts) for counts in objects),
        manual_accuracy=mean_of_shares(before).value if compares else None,
        manual_macro_accuracy=fmean(map(_macro_accuracy, runs, before)) if compares else None,
        gain=mean_of_gains(before, rights) if compares else None,
        oracle_accuracy=fmean(oracles) if oracles else None,
    )


def relation_result(run: RelationRun) -> RelationResult:
    """Return a relation's figures, and the answers that differ from the manual template's."""
    changes: dict[bool, list[ChangedAnswer]] = {True: [], False: []}
    for fact, old, new in zip(run.facts, run.manual_answers, run.answers, strict=False):
        if old.is_right != new.is_right:
            changes[new.is_right].append(
                ChangedAnswer(fact.subject, fact.objects[0], old.text, new.text)
            )
    return RelationResult(
        **vars(mean_accuracy([run])),
        label=(run.manual or run.prompts[0]).label,
        majority_object=mode(fact.objects[0] for fact in run.facts),
        manual_template=run.manual.shown if run.manual else None,
        prompts=[WeightedTemplate(p.shown, p.weight or 0, p.backward_weight) for p in run.prompts],
        n_gained=len(changes[True]),
        n_lost=len(changes[False]),
        gained=changes[True][:MOST_CHANGES_SHOWN],
        lost=changes[False][:MOST_CHANGES_SHOWN],
    )


def _rights(answers: Sequence[ProbeAnswer]) -> Bools:
    return np.array([answer.is_right for answer in answers], dtype=bool)


def _macro_accuracy(run: RelationRun, rights: Bools) -> float:
    """Average the accuracy over the distinct objects."""
    by_object = defaultdict(list)
    for fact, right in zip(run.facts, rights, strict=True):
        by_object[fact.objects[0]].append(right)
    return fmean(map(fmean, by_object.values()))


def _headline(probed: Probed) -> str:
    control = f"With random {probed.control}, " if probed.control else ""
    said = f"{control}{probed.model} gets {probed.micro_accuracy:.1%} of the facts right"
    return f"{said}{_against(probed.manual_accuracy)}."


def _lead(probed: Probed) -> str:
    """Write the paragraph that follows the headline."""
    relations = count(len(probed.relations), "relation")
    equally = ", which count equally" if len(probed.relations) > 1 else ""
    sentences = [f"It was asked {count(probed.n, 'fact')} of {relations}{equally}."]
    if probed.left_out:
        sentences.append(f"Left out, as the object cannot be predicted: {probed.left_out:,}.")
    sentences.append(
        f"Always giving a relation's commonest object would get {probed.majority_accuracy:.1%}. "
        f"Macro accuracy, in which each object counts once, is {probed.macro_accuracy:.1%}"
        f"{_against(probed.manual_macro_accuracy)}."
    )
    if probed.oracle_accuracy is not None:
        sentences.append(
            f"Some template is right on {probed.oracle_accuracy:.1%}: that oracle reads the "
            "answers, so it is only a diagnostic."
        )
    return " ".join(sentences)


def _against(manual: float | None) -> str:
    return "" if manual is None else f", against {manual:.1%} with the manual prompts"


def _cells(name: str, result: ProbeAccuracy) -> list[Cell]:
    """Return a row of the table. Its last two cells are empty if nothing is compared."""

    def points(share: float | None, form: str = "5.1f") -> str:
        return "" if share is None else f"{100 * share:{form}}"

    low, high = (points(end, ".1f") for end in result.micro_interval)
    micro = Cell(points(result.micro_accuracy), f"({low} to {high})")
    cells = [Cell(name), Cell(f"{result.n:,}"), micro]
    others = result.macro_accuracy, result.majority_accuracy, result.manual_accuracy
    cells += (Cell(points(share)) for share in others)
    if not (gain := result.gain):
        return [*cells, Cell("")]
    interval = f"({points(gain.low, '+.1f')} to {points(gain.high, '+.1f')})"
    return [*cells, Cell(points(gain.value, "+5.1f"), interval)]
