"""From records to the cues of their parts: the fields of a structured answer, or else sentences.

As with whole answers, a saved calibrator asks for cues by name, so their meaning must never change.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from knowwhen.evidence.actions import fields
from knowwhen.evidence.claims import Claim
from knowwhen.evidence.cues import STRONG
from knowwhen.evidence.parsed import Cues, ParsedRecord
from knowwhen.evidence.parts import entailment, form, passages, samples
from knowwhen.evidence.quotation import Quotation
from knowwhen.models.onnx.entailment import Entailment
from knowwhen.records.record import Record
from knowwhen.records.structure import Field, fields_of
from knowwhen.text.sentences import Sentence

# The whole answer's log-odds. Through it, every signal of the row bears on its sentences.
ANSWER_CUE = "answer.log_odds"


@dataclass(frozen=True, slots=True)
class PartCueSet:
    """Cues that are measured together, for each part of an answer in turn."""

    measure: Callable[[ParsedRecord], Iterable[Cues]] | None  # None: the entailment model does it.
    needs: str | None = None
    directions: Mapping[str, float] = field(default_factory=dict)
    # Errors come in runs, so a sentence also gets these cues of its neighbours and of its answer.
    shared: Sequence[str] = ()


CUE_SETS = {
    "form": PartCueSet(form.form_cues, None, form.FORM_DIRECTIONS),
    "working": PartCueSet(form.working_cues, None, form.WORKING_DIRECTIONS),
    "tokens": PartCueSet(form.token_cues, "token_logprobs", form.TOKEN_DIRECTIONS, ["mean"]),
    "passages": PartCueSet(
        passages.passage_cues,
        "context",
        passages.PASSAGE_DIRECTIONS,
        passages.PASSAGE_NEIGHBOUR_CUES,
    ),
    "documents": PartCueSet(
        passages.document_cues, None, passages.PASSAGE_DIRECTIONS, passages.PASSAGE_NEIGHBOUR_CUES
    ),
    "samples": PartCueSet(
        samples.sample_cues, "samples", samples.SAMPLE_DIRECTIONS, samples.SAMPLE_NEIGHBOUR_CUES
    ),
    "entailed_by_passages": PartCueSet(None, "context", entailment.ENTAILMENT_DIRECTIONS),
    "entailed_by_samples": PartCueSet(None, "samples", entailment.ENTAILMENT_DIRECTIONS),
}
FIELD_CUE_SETS = {
    "origin": PartCueSet(fields.origin_cues, None, fields.ORIGIN_DIRECTIONS, ["from_nowhere"]),
    "tool": PartCueSet(fields.schema_cues, "tools", fields.SCHEMA_DIRECTIONS, ["breaks_schema"]),
    "format": PartCueSet(fields.schema_cues, "response_format", fields.SCHEMA_DIRECTIONS),
    "field_tokens": PartCueSet(form.field_token_cues, "token_logprobs", form.TOKEN_DIRECTIONS),
    "field_samples": PartCueSet(fields.structure_sample_cues, "samples", fields.SAMPLE_DIRECTIONS),
}
ENTAILMENT_PAIRS = {
    "entailed_by_passages": entailment.pairs_with_passages,
    "entailed_by_samples": entailment.pairs_with_samples,
}
DIRECTIONS = {ANSWER_CUE: STRONG} | {
    f"{name}.{cue}": weight
    for name, cue_set in (CUE_SETS | FIELD_CUE_SETS).items()
    for cue, weight in cue_set.directions.items()
}


def signal_for(cue: str) -> str | None:
    """Name the signal without which a cue cannot be measured, if there is one."""
    cue_set = (CUE_SETS | FIELD_CUE_SETS).get(cue.partition(".")[0])
    return cue_set.needs if cue_set else None


@dataclass(frozen=True, slots=True)
class ReadAnswer:
    """The parts of one answer, with the cues and the evidence of each."""

    parts: Sequence[Sentence | Field]
    cues: list[dict[str, float]]  # Named "<set>.<cue>". A runaway answer's last parts lack them.
    quotations: list[Quotation | None]
    signals: frozenset[str]


@dataclass(frozen=True, slots=True)
class PartReader:
    """Measures the cues of parts. It never sees a label."""

    signals: tuple[str, ...]  # Those that the calibrator uses.
    models: tuple[str, ...]  # The answering models that it tells apart.
    keys: tuple[str, ...]  # Likewise the commonest keys of fields.
    entailment: Entailment | None

    def read(self, records: Sequence[Record], log_odds: Iterable[float]) -> list[ReadAnswer]:
        """Read a batch of records, given the log-odds that each whole answer has."""
        rows = [ParsedRecord(record, self.signals) for record in records]
        answers = list(map(self._read, rows, log_odds))
        if self.entailment:
            for name, pairs_of in ENTAILMENT_PAIRS.items():
                needs = CUE_SETS[name].needs
                is_asked = (needs in row.signals and not row.fields for row in rows)
                asked = [
                    list(pairs_of(r)) if yes else [] for r, yes in zip(rows, is_asked, strict=True)
                ]
                judged = entailment.entailment_cues(self.entailment, asked)
                for answer, found in zip(answers, judged, strict=True):
                    _add(answer.cues, name, found)
        return answers

    def _read(self, parsed: ParsedRecord, log_odds: float) -> ReadAnswer:
        of_the_row = {ANSWER_CUE: log_odds}
        if "model" in parsed.signals:
            model = parsed.metadata("model")
            of_the_row |= {f"model.{name}": name == model for name in self.models}
        cues = [
            of_the_row | {f"key.{key}": key == f.key for key in self.keys} for f in parsed.fields
        ]
        cues = cues or [dict(of_the_row) for _ in parsed.sentence_claims]
        for name, cue_set in (FIELD_CUE_SETS if parsed.fields else CUE_SETS).items():
            if cue_set.measure and cue_set.needs in (None, *parsed.signals):
                found = list(cue_set.measure(parsed))
                _add(cues, name, found)
                _add(cues, name, _of_the_others(found, cue_set.shared))
        if parsed.fields:
            every = fields_of(parsed.tool_calls, parsed.given_answer)
            return ReadAnswer(every, cues, [], parsed.signals)
        return ReadAnswer(parsed.sentences, cues, _quotations(parsed), parsed.signals)


def _add(cues: Sequence[dict[str, float]], cue_set: str, found: Iterable[Cues]) -> None:
    for so_far, more in zip(cues, found, strict=False):
        so_far |= {f"{cue_set}.{name}": value for name, value in more.items()}


def _of_the_others(found: Sequence[Cues], names: Sequence[str]) -> list[dict[str, float]]:
    """Give each sentence the means of some cues over its answer, and over its two neighbours."""
    others: list[dict[str, float]] = [{} for _ in found]
    for name in names:
        if values := [cues[name] for cues in found if name in cues]:
            overall = fmean(values)
            for number, added in enumerate(others):
                beside = [*found[max(number - 1, 0) : number], *found[number + 1 : number + 2]]
                added[f"answer_{name}"] = overall
                added[f"nearby_{name}"] = fmean([c[name] for c in beside if name in c] or [overall])
    return others


def _quotations(parsed: ParsedRecord) -> list[Quotation | None]:
    """Quote the window of a passage or a document, or else a sample, nearest to each sentence."""
    texts = [(parsed.passage_index, [f"passage {number}" for number in parsed.passage_numbers])]
    if parsed.documents:
        texts.append((parsed.document_index, [passage.source for passage in parsed.documents]))
    elif not parsed.context:
        texts = [(parsed.sample_index, [f"sample {number}" for number in parsed.sample_numbers])]

    def nearest(claim: Claim) -> Quotation | None:
        found = [
            (
                len(claim.roots & index.roots_of(at)),
                sources[index.text_of[at]],
                index.windows[at].text,
            )
            for index, sources in texts
            if (at := index.nearest(claim.roots, parsed.question_roots)) is not None
        ]
        return Quotation(*max(found, key=lambda each: each[0])[1:]) if found else None

    return list(map(nearest, parsed.sentence_claims))
