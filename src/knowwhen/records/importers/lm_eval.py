"""The files that lm-evaluation-harness writes with `--log_samples`."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from knowwhen.errors import InputError, count, warn
from knowwhen.records.importers import lm_eval_answers as answers
from knowwhen.records.importers.log import Importer, Log
from knowwhen.records.importers.scores import NO_SCORER, choose, label, preferences
from knowwhen.records.importers.siblings import files_in, first_row, plain_name
from knowwhen.records.importers.spool import spooled
from knowwhen.records.record import Row

DATE = r"\d{4}-\d\d-\d\dT[\d.-]+"
SAMPLES_NAME = re.compile(rf"samples_(.+)_({DATE})\.jsonl?")
RESULTS_NAME = re.compile(rf"(.+_{DATE}|results(_.+)?)\.json")
NOT_GRADES = ("doc_id", "doc", "target", "bypass")

Scorer = tuple[str, str]  # A metric and a filter.


def recognises(first: Row) -> bool:
    return first.keys() >= {"doc_id", "arguments", "filtered_resps"} or _is_summary(first)


def _is_summary(row: Row) -> bool:
    return row.keys() >= {"results", "configs", "versions", "n-shot"}


def read(log: Log) -> Iterator[Row]:
    scorers: dict[Scorer, None] = {}
    repeats: Counter[str] = Counter()
    with spooled() as spool:
        for line in log.rows():
            if _is_summary(line):
                raise InputError(
                    f"{log.name} has only the totals of an lm-evaluation-harness run. Give a "
                    "samples_*.jsonl file, which the harness writes with --log_samples."
                )
            if not answers.has_answer(line):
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
    if answers.is_multiple_choice(line):  # There it says whether the right choice was greedy.
        names = [name for name in names if name != "exact_match"]
    return [name for name in names if isinstance(line.get(name), int | float)]


def _chosen(log: Log, scorers: list[Scorer]) -> Scorer | None:
    metrics, filters = ({scorer[part] for scorer in scorers} for part in (0, 1))
    if len(filters) == 1:
        names = {scorer[0]: scorer for scorer in scorers}
    elif len(metrics) == 1 and NO_SCORER not in filters:
        names = {scorer[1]: scorer for scorer in scorers}
    else:
        names = {",".join(scorer): scorer for scorer in scorers}
    # The harness's own "metric,filter" always works, and so does either half if it is enough.
    for wanted in takewhile(lambda name: name != NO_SCORER, preferences(log)):
        if meant := [name for name, own in names.items() if wanted in (*own, ",".join(own))]:
            log.options = replace(log.options, scorer=meant[0] if len(meant) == 1 else None)
            names = {name: names[name] for name in meant}
            break
    name = choose(log, names)
    return None if name is None else names[name]


def _records(log: Log, lines: Iterator[tuple[str, Row]], scorer: Scorer | None) -> Iterator[Row]:
    metric, kept_filter = scorer or (None, None)
    task, model = _run(log.path)
    disputed = 0
    for place, line in lines:
        log.place = place
        kept_filter = line["filter"] if kept_filter is None else kept_filter
        if line["filter"] != kept_filter:
            continue
        row = answers.fields(line, metric)
        correct = label(log, line.get(metric)) if metric else None
        if metric in answers.RANKINGS and answers.is_multiple_choice(line) and row["references"]:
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
    dated = (own for own in files_in(path.parent) if plain_name(own).endswith(f"_{match[2]}.json"))
    totals: Row = next(filter(_is_summary, map(first_row, dated)), {})
    return match[1], totals.get("model_name")


def companions(paths: list[Path]) -> list[Path]:
    if not any(path.name.startswith("samples_") for path in paths):
        return []
    named = (path for path in paths if RESULTS_NAME.fullmatch(plain_name(path)))
    return [path for path in named if _is_summary(first_row(path))]


IMPORTER = Importer("an lm-evaluation-harness log", recognises, read, companions)
