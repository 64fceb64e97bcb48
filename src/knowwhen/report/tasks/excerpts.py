"""What the page shows of an answer: its text or calls, its parts, its steps and its evidence."""

import re
from collections.abc import Sequence

from knowwhen.records.actions import shown
from knowwhen.records.details import WrittenPart, written_evidence, written_parts
from knowwhen.records.record import IN_DOCUMENTS, Record
from knowwhen.records.structure import fields_of
from knowwhen.report.tasks.task import Excerpt, ShadedSentence
from knowwhen.text.words import without_middle

FINDINGS = {
    "supported": "They support the answer.",
    "differs": "They cover the question, and do not say this.",
    "not_covered": "They do not cover the question.",
}
LONGEST_SOURCE, LONGEST_VALUE = 200, 120
MOST_STEPS, LONGEST_STEP = 20, 300


def answer_excerpts(answer: str, record: Record) -> list[Excerpt]:
    """Lay out an answer, which is the text of its option if it chose one, and what bears on it."""
    parts = (written_parts(record.row, record.answer) or []) if answer == record.answer else []
    if record.tool_calls:
        first = [Excerpt("Calls", record.answer_with_calls)]
    elif shaded := _with_sentences_shaded(record, parts):
        first = [shaded]
    else:
        first = _with_least_supported(answer, record)
    return [*first, _fields(record, parts), *_steps(record), *_looked_up(record)]


def _fields(record: Record, parts: Sequence[WrittenPart]) -> Excerpt:
    """List the fields of a structured answer, each shaded by its confidence."""
    values = {field.path: field.value for field in fields_of(record.tool_calls, record.answer)}
    text, shaded = "", []
    for part in (part for part in parts if part.path in values):
        value = without_middle(shown(values[part.path], quoted=True), LONGEST_VALUE, "…")
        line = f"{part.path} = {value}"
        flags = part.calibrated, part.doubtful, False
        shaded.append(ShadedSentence(len(text), len(text + line), part.confidence, *flags, None))
        text += f"{line}\n"
    return Excerpt("Fields", text.rstrip(), sentences=tuple(shaded))


def _steps(record: Record) -> list[Excerpt]:
    """Show the last steps of a run, but for the reply that is its answer."""
    steps = [step for step in record.steps if step.calls or step.text != record.answer]
    return [
        Excerpt(
            f"{number}. {step.role[:20].title()}",
            without_middle(str(step), LONGEST_STEP, " […] ") or "(empty)",
        )
        for number, step in list(enumerate(steps, start=1))[-MOST_STEPS:]
    ]


def _looked_up(record: Record) -> list[Excerpt]:
    """Show what the documents said of an answer, and the passages that scoring quoted."""
    finding = FINDINGS.get(str(record.row.get(IN_DOCUMENTS)), "")
    quoted = (
        Excerpt(source[:LONGEST_SOURCE], text) for source, text in written_evidence(record.row)
    )
    return [Excerpt("Documents", finding), *quoted]


def _with_sentences_shaded(record: Record, parts: Sequence[WrittenPart]) -> Excerpt | None:
    """Give an answer the confidences of its sentences, each with its evidence in its passage."""
    passages = {f"passage {n}": text for n, text in enumerate(record.all_passages, start=1)}

    def shaded(each: WrittenPart) -> ShadedSentence:
        title, evidence = (
            re.sub(r"^(passage|sample) ", lambda word: word[0].title(), each.source),
            None,
        )
        if each.quoted:
            whole = passages.get(each.source, "")
            evidence = Excerpt.marking(
                title, whole if each.quoted in whole else each.quoted, each.quoted
            )
        is_wrong = record.is_marked_wrong(each.start, each.end)
        return ShadedSentence(
            each.start,
            each.end,
            each.confidence,
            each.calibrated,
            each.doubtful,
            is_wrong,
            evidence,
        )

    sentences = tuple(shaded(part) for part in parts if not part.path)
    return Excerpt("Answer", record.answer, sentences=sentences) if sentences else None


def _with_least_supported(answer: str, record: Record) -> list[Excerpt]:
    """Mark the sentence that scoring named, and add its nearest passage, as far as they fit."""
    given = record.row.get("least_supported")
    found = given if isinstance(given, dict) else {}
    marked = Excerpt.marking("Answer", answer, found.get("sentence"))
    if not marked.marked:
        return [marked]
    support, number = found.get("support"), found.get("passage")
    is_share = isinstance(support, int | float) and 0 <= support <= 1
    figure = f", at {support:.0%}" if is_share else ""
    remark = f"The marked sentence is the least supported{figure}."
    passages = record.all_passages
    if type(number) is not int or not 1 <= number <= len(passages):
        return [marked, Excerpt("Support", remark)]
    nearest = Excerpt.marking(f"Passage {number}", passages[number - 1], found.get("evidence"))
    return [marked, Excerpt("Support", f"{remark} Passage {number} comes nearest."), nearest]
