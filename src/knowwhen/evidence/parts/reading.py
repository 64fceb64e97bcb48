"""From records to the cues of their sentences.

As with whole answers, a saved calibrator asks for cues by name, so their meaning must never change.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from knowwhen.evidence.claims import Claim
from knowwhen.evidence.cues import STRONG
from knowwhen.evidence.parsed import Cues, ParsedRecord
from knowwhen.evidence.parts import entailment, form, passages, samples
from knowwhen.evidence.quotation import Quotation
from knowwhen.models.onnx.entailment import Entailment
from knowwhen.records.record import Record
from knowwhen.text.sentences import Sentence

# The whole answer's log-odds. Through it, every signal of the row bears on its sentences.
ANSWER_CUE = "answer.log_odds"


@dataclass(frozen=True, slots=True)
class SentenceCueSet:
    """Cues that are measured together, for each sentence of an answer in turn."""

    measure: Callable[[ParsedRecord], Iterable[Cues]] | None  # None: the entailment model does it.
    needs: str | None = None
    directions: Mapping[str, float] = field(default_factory=dict)
    # Errors come in runs, so a sentence also gets these cues of its neighbours and of its answer.
    shared: Sequence[str] = ()


CUE_SETS = {
    "form": SentenceCueSet(form.form_cues, None, form.FORM_DIRECTIONS),
    "working": SentenceCueSet(form.working_cues, None, form.WORKING_DIRECTIONS),
    "tokens": SentenceCueSet(form.token_cues, "token_logprobs", form.TOKEN_DIRECTIONS, ["mean"]),
    "passages": SentenceCueSet(
        passages.passage_cues,
        "context",
        passages.PASSAGE_DIRECTIONS,
        passages.PASSAGE_NEIGHBOUR_CUES,
    ),
    "documents": SentenceCueSet(
        passages.document_cues, None, passages.PASSAGE_DIRECTIONS, passages.PASSAGE_NEIGHBOUR_CUES
    ),
    "samples": SentenceCueSet(
        samples.sample_cues, "samples", samples.SAMPLE_DIRECTIONS, samples.SAMPLE_NEIGHBOUR_CUES
    ),
    "entailed_by_passages": SentenceCueSet(None, "context", entailment.ENTAILMENT_DIRECTIONS),
    "entailed_by_samples": SentenceCueSet(None, "samples", entailment.ENTAILMENT_DIRECTIONS),
}
ENTAILMENT_PAIRS = {
    "entailed_by_passages": entailment.pairs_with_passages,
    "entailed_by_samples": entailment.pairs_with_samples,
}
DIRECTIONS = {ANSWER_CUE: STRONG} | {
    f"{name}.{cue}": weight
    for name, cue_set in CUE_SETS.items()
    for cue, weight in cue_set.directions.items()
}


def signal_for(cue: str) -> str | None:
    """Name the signal without which a cue cannot be measured, if there is one."""
    cue_set = CUE_SETS.get(cue.partition(".")[0])
    return cue_set.needs if cue_set else None


@dataclass(frozen=True, slots=True)
class ReadAnswer:
    """The sentences of one answer that claim something, with the cues and the evidence of each."""

    sentences: list[Sentence]
    cues: list[
        dict[str, float]
    ]  # Named "<set>.<cue>". A runaway answer's last sentences lack them.
    quotations: list[Quotation | None]
    signals: frozenset[str]


@dataclass(frozen=True, slots=True)
class SentenceReader:
    """Measures the cues of sentences. It never sees a label."""

    signals: tuple[str, ...]  # Those that the calibrator uses.
    models: tuple[str, ...]  # The answering models that it tells apart.
    entailment: Entailment | None

    def read(self, records: Sequence[Record], log_odds: Iterable[float]) -> list[ReadAnswer]:
        """Read a batch of records, given the log-odds that each whole answer has."""
        rows = [ParsedRecord(record, self.signals) for record in records]
        answers = list(map(self._read, rows, log_odds))
        if self.entailment:
            for name, pairs_of in ENTAILMENT_PAIRS.items():
                needs = CUE_SETS[name].needs
                asked = [list(pairs_of(row)) if needs in row.signals else [] for row in rows]
                judged = entailment.entailment_cues(self.entailment, asked)
                for answer, found in zip(answers, judged, strict=True):
                    _add(answer.cues, name, found)
        return answers

    def _read(self, parsed: ParsedRecord, log_odds: float) -> ReadAnswer:
        of_the_row = {ANSWER_CUE: log_odds}
        if "model" in parsed.signals:
            model = parsed.metadata("model")
            of_the_row |= {f"model.{name}": name == model for name in self.models}
        cues = [dict(of_the_row) for _ in parsed.sentence_claims]
        for name, cue_set in CUE_SETS.items():
            if cue_set.measure and cue_set.needs in (None, *parsed.signals):
                found = list(cue_set.measure(parsed))
                _add(cues, name, found)
                _add(cues, name, _of_the_others(found, cue_set.shared))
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
