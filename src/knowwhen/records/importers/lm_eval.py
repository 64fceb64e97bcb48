"""The files that lm-evaluation-harness writes with `--log_samples`."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from knowwhen.errors import InputError, count, warn
from knowwhen.records.fields import unpack
from knowwhen.records.formats.detection import first_row
from knowwhen.records.importers.log import Importer, ToolLog, files_in, plain_name
from knowwhen.records.importers.messages import as_text, is_messages
from knowwhen.records.importers.payloads import QUESTION_KEYS, asked, decoded
from knowwhen.records.importers.replies import answer_of, reply_fields
from knowwhen.records.importers.scores import NO_SCORER, choose, label, preferences
from knowwhen.records.importers.spool import Spool
from knowwhen.records.record import PlacedRows, Row

DATE = r"\d{4}-\d\d-\d\dT[\d.-]+"
SAMPLES_NAME = re.compile(rf"samples_(.+)_({DATE})\.jsonl?")
RESULTS_NAME = re.compile(rf"(.+_{DATE}|results(_.+)?)\.json")
NOT_GRADES = ("doc_id", "doc", "target", "bypass")

MetricAndFilter = tuple[str, str]  # A metric and a filter.

# The harness logs no prediction, so it is rebuilt from a choice's log-likelihood, its text, and
# its log-likelihood without the question.
RANKINGS: dict[str | None, Callable[[float, str, float], float]] = {
    "acc": lambda logprob, text, alone: logprob,
    "acc_norm": lambda logprob, text, alone: logprob / len(text) if text else -math.inf,
    "acc_bytes": lambda logprob, text, alone: logprob / len(text.encode()) if text else -math.inf,
    "acc_mutual_info": lambda logprob, text, alone: logprob - alone,
}
DOC_QUESTIONS = (*QUESTION_KEYS, "goal", "sentence")
DOC_CONTEXTS = ("context", "passage", "article", "story", "support", "paragraph", "sentence")
CATEGORY = re.compile("[a-z]+")  # COPA's `question` is "cause" or "effect".


def recognises(first: Row) -> bool:
    return first.keys() >= {"doc_id", "arguments", "filtered_resps"} or _is_summary(first)


def _is_summary(row: Row) -> bool:
    return row.keys() >= {"results", "configs", "versions", "n-shot"}


def read(log: ToolLog) -> Iterator[Row]:
    """Yield a record for each document, once the whole log has shown which scorers it has."""
    scorers: dict[MetricAndFilter, None] = {}
    repeats: Counter[str] = Counter()
    with Spool() as spool:
        for line in log.rows():
            if _is_summary(line):
                raise InputError(
                    f"{log.name} has only the totals of an lm-evaluation-harness run. Give a "
                    "samples_*.jsonl file, which the harness writes with --log_samples."
                )
            if not _has_answer(line):
                log.skip("with only the likelihood of a given text, and no answer")
                continue
            if "filter" not in line:  # Older versions repeat a document without naming the filter.
                repeats[str(line["doc_id"])] += 1
                line = line | {"filter": f"filter-{repeats[str(line['doc_id'])]}"}
            scorers |= dict.fromkeys((metric, line["filter"]) for metric in _metrics(line))
            spool.add([log.place, line])
        yield from _records(log, iter(spool), _chosen(log, list(scorers)))


def _metrics(line: Row) -> list[str]:
    """Return the metrics that grade this one answer. Others are pairs, summed over the task."""
    names = [name for name in line.get("metrics") or line if name not in NOT_GRADES]
    if _is_multiple_choice(line):  # There it says whether the right choice was greedy.
        names = [name for name in names if name != "exact_match"]
    return [name for name in names if isinstance(line.get(name), int | float)]


def _chosen(log: ToolLog, scorers: list[MetricAndFilter]) -> MetricAndFilter | None:
    """Return the metric and filter whose grade is the label, or None for no labels."""
    metrics, filters = ({scorer[part] for scorer in scorers} for part in (0, 1))
    if len(filters) == 1:
        names = {scorer[0]: scorer for scorer in scorers}
    elif len(metrics) == 1 and NO_SCORER not in filters:
        names = {scorer[1]: scorer for scorer in scorers}
    else:
        names = {",".join(scorer): scorer for scorer in scorers}
    # The harness's own "metric,filter" always works, and so does either half if it is enough.
    for wanted in takewhile(lambda name: name != NO_SCORER, preferences(log)):
        if meant := [name for name, pair in names.items() if wanted in (*pair, ",".join(pair))]:
            log.options = replace(log.options, scorer=meant[0] if len(meant) == 1 else None)
            names = {name: names[name] for name in meant}
            break
    name = choose(log, names)
    return None if name is None else names[name]


def _records(log: ToolLog, lines: PlacedRows, scorer: MetricAndFilter | None) -> Iterator[Row]:
    """Yield the records of one filter, and warn where a rebuilt choice contradicts its grade."""
    metric, kept_filter = scorer or (None, None)
    task, model = _run(log.path)
    disputed = 0
    for place, line in lines:
        log.place = place
        kept_filter = line["filter"] if kept_filter is None else kept_filter
        if line["filter"] != kept_filter:
            continue
        row = _answer_fields(line, metric)
        correct = label(log, line.get(metric)) if metric else None
        if metric in RANKINGS and _is_multiple_choice(line) and row["references"]:
            disputed += correct in (0, 1) and correct != (row["answer"] in row["references"])
        key = f"{task}/{line['doc_id']}" if task else str(line["doc_id"])
        yield {"id": key, **row, "correct": correct, "model": model, "task": task}
    if disputed:
        warn(
            f"{log.name}: in {count(disputed, 'row')}, the likeliest choice does not explain the "
            f"{metric} grade. The task may score in its own way, so check `answer` there."
        )


def _run(path: Path) -> tuple[str | None, str | None]:
    """Return the task, which only the file's name gives, and the model, from the totals."""
    match = SAMPLES_NAME.fullmatch(plain_name(path))
    if not match:
        return None, None
    dated = (
        file for file in files_in(path.parent) if plain_name(file).endswith(f"_{match[2]}.json")
    )
    totals: Row = next(filter(_is_summary, map(first_row, dated)), {})
    return match[1], totals.get("model_name")


def _requests(line: Row) -> list[list[Any]]:
    """Return the arguments of each request. Versions differ in numbering or listing them."""
    given = line["arguments"]
    return list(map(_in_order, _in_order(given))) if isinstance(given, dict) else given


def _in_order(numbered: Row) -> list[Any]:
    """Return values in the order of the numbers in their keys, so that arg_10 follows arg_2."""
    return [numbered[key] for key in sorted(numbered, key=lambda key: (len(key), key))]


def _is_multiple_choice(line: Row) -> bool:
    requests = _requests(line)
    return len(requests) > 1 and isinstance(requests[0][1], str)


def _has_answer(line: Row) -> bool:
    first = _requests(line)[0]
    return _is_multiple_choice(line) or (len(first) > 1 and isinstance(first[1], dict))


def _answer_fields(line: Row, metric: str | None) -> Row:
    """Return the record's fields, with the answer that the metric judged."""
    prompt = _prompt(_requests(line)[0][0])
    row = _question(line.get("doc") or {}, prompt)
    if not _is_multiple_choice(line):
        return row | _generation(line, is_filtered=metric is not None)
    chosen = _choice(line, metric)
    letters = [text.strip("() ") for text in chosen["choices"]]
    if letters == list(ascii_uppercase[: len(letters)]):
        # The model was scored on letters, whose meaning is in the document or only in the prompt.
        is_known = len(row["choices"]) == len(chosen["choices"])
        return chosen | (row if is_known else {"question": prompt})
    # The order is the dataset's, and SciQ and TruthfulQA keep the right choice in a fixed place.
    return row | chosen | {"choices": sorted(chosen["choices"])}


def _prompt(given: Any) -> str:
    """Return a prompt's text. With a chat template, API models log their messages as JSON."""
    given = given[0] if isinstance(given, list) and len(given) == 1 else given
    return asked(given).get("question", "") if is_messages(decoded(given)) else as_text(given)


def _question(doc: Row, prompt: str) -> Row:
    """Return the question, context and choices.

    The document's own fields are preferred to a prompt full of examples, if the model saw them.
    """

    def is_shown(text: object) -> bool:
        return isinstance(text, str) and bool(text.strip()) and text.strip() in prompt

    def shown(keys: tuple[str, ...]) -> list[str]:
        return [doc[key] for key in keys if is_shown(doc.get(key))]

    question = next((text for text in shown(DOC_QUESTIONS) if not CATEGORY.fullmatch(text)), None)
    context = [text for text in shown(DOC_CONTEXTS) if text != question] if question else []
    options = doc.get("choices", doc.get("options"))
    options = options.get("text") if isinstance(options, dict) else options
    choices = options if isinstance(options, list) and all(map(is_shown, options)) else []
    return {"question": question or prompt, "context": context, "choices": choices}


def _generation(line: Row, *, is_filtered: bool) -> Row:
    """Return the fields of a generated answer. If a filter cut it down, the rest is reasoning."""
    written = [as_text(text) for text in line["resps"][0]]
    answer = line["filtered_resps"][0] if is_filtered else written[0]
    while isinstance(answer, list):  # Filters that keep every repeat.
        answer = answer[0] if answer else ""
    answer, reply = answer_of(as_text(answer)), reply_fields(written[0])
    # GSM8K's targets are worked solutions, of which the harness compares only the end.
    references = [text.rpartition("\n#### ")[2] for text in _targets(line)]
    is_whole = answer.strip() == reply["answer"].strip()
    steps = reply["answer"] if len(written) == 1 and not is_whole else ""
    return {
        "answer": answer,
        "reasoning": "\n\n".join(filter(None, (reply.get("reasoning"), steps))),
        "references": references,
        "samples": list(map(answer_of, written[1:])) if is_whole else None,
    }


def _targets(line: Row) -> list[str]:
    target = unpack(line.get("target"), "[")
    listed = target if isinstance(target, list) else [target]
    return [as_text(each) for each in listed if each not in (None, "")]


def _choice(line: Row, metric: str | None) -> Row:
    """Return the fields of a multiple-choice answer, which is the choice that ranks first."""
    requests = _requests(line)
    logprobs = [float(response[0]) for response in line["filtered_resps"]]
    size = len(requests) // 2 if "acc_mutual_info" in line else len(requests)
    logprobs, alone = logprobs[:size], logprobs[size:] or [0.0] * size
    texts = [request[1] for request in requests[:size]]
    row: Row = {}
    if len({as_text(request[0]) for request in requests[:size]}) > 1 and len(set(texts)) == 1:
        texts, row = _openings([_prompt(request[0]) for request in requests[:size]], texts[0])
    elif all(text[:1].isspace() for text in texts):  # The delimiter is no part of a choice.
        texts = [text[1:] for text in texts]
    rank = RANKINGS.get(metric, RANKINGS["acc"])
    scores = [rank(*choice) for choice in zip(logprobs, texts, alone, strict=True)]
    best = scores.index(max(scores))
    references = [] if row else _right_choices(_targets(line), texts)
    return row | {
        "choices": texts,
        "answer": texts[best],
        "references": references,
        **_evidence(logprobs, scores, best),
    }


def _openings(prompts: list[str], ending: str) -> tuple[list[str], Row]:
    """Return the choices and question where the choices end the prompts, as in WinoGrande."""
    alike = takewhile(lambda letters: len(set(letters)) == 1, zip(*prompts, strict=False))
    shared = "".join(letters[0] for letters in alike)
    shared = shared[: max(shared.rfind(" "), shared.rfind("\n")) + 1]
    sentence = shared.rpartition("\n\n")[2]  # What comes before it is the examples.
    return [text[len(shared) :] for text in prompts], {"question": f"{sentence}_{ending}"}


def _right_choices(targets: list[str], texts: list[str]) -> list[str]:
    """Return the choices that the targets name, or none if any target is ambiguous."""
    by_index = {str(index): text for index, text in enumerate(texts)}
    by_text = {text: text for text in texts}
    readings = [{way[t] for way in (by_index, by_text) if t in way} for t in targets]
    # A target is logged as text, so "2" among numeric choices could be either.
    return [each.pop() for each in readings] if all(len(each) == 1 for each in readings) else []


def _evidence(logprobs: list[float], scores: list[float], best: int) -> Row:
    """Return the chosen option's probability, with its margin and the entropy as signals."""
    if not any(logprobs) or not math.isfinite(max(logprobs)) or any(map(math.isnan, logprobs)):
        return {}
    weights = [math.exp(logprob - max(logprobs)) for logprob in logprobs]
    shares = [weight / sum(weights) for weight in weights]
    signals = {
        "choice_logprob": logprobs[best],
        "choice_margin": scores[best] - sorted(scores)[-2],
        "choice_entropy": -sum(share * math.log(share) for share in shares if share),
    }
    finite = {name: value for name, value in signals.items() if math.isfinite(value)}
    return {"answer_probability": shares[best], "signals": finite}


def companions(paths: list[Path]) -> list[Path]:
    """Return the files of totals that go with samples."""
    if not any(path.name.startswith("samples_") for path in paths):
        return []
    named = (path for path in paths if RESULTS_NAME.fullmatch(plain_name(path)))
    return [path for path in named if _is_summary(first_row(path))]


IMPORTER = Importer("an lm-evaluation-harness log", recognises, read, companions)
