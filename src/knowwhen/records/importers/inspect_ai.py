"""Logs of the Inspect framework."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from knowwhen.errors import InputError, tell, warn
from knowwhen.records.importers.log import Importer, Log
from knowwhen.records.importers.messages import from_messages
from knowwhen.records.importers.payloads import from_response
from knowwhen.records.importers.scores import Scored, labelled
from knowwhen.records.importers.siblings import first_row
from knowwhen.records.record import Row

VERDICTS = {"C": True, "I": False, "N": False, "P": 0.5}  # N is no answer, P is partly right.
ATTACHMENT_PREFIXES = ("attachment://", "tc://")
LISTINGS = ("logs.json", "listing.json", "eval-set.json")
LOG_NAME = re.compile(r"\d{4}-\d\d-\d\dT[\d+-]+_(.+_[A-Za-z0-9]{22})\.(?:eval|json)")


def recognises(first: Row) -> bool:
    spec = first.get("eval")
    return isinstance(spec, dict) and spec.keys() >= {"task", "model"} and "version" in first


def read(log: Log) -> Iterator[Row]:
    """The first row is the header. It holds the samples, or else they are the rows after it."""
    rows = log.rows()
    header = next(rows)
    samples = log.each(header["samples"], "sample") if header.get("samples") else rows
    yield from labelled(log, _answers(log, header["eval"], samples), main=_headline(header))
    if (status := header.get("status", "started")) != "success":
        warn(
            f"{log.name}: the run did not finish (its status is {status}), so it may lack samples."
        )


def _headline(header: Row) -> str | None:
    """Return the score that the task declares as its main one."""
    if not header["eval"].get("headline_metric"):
        return None
    headline = (header.get("results") or {}).get("headline") or header["eval"]["headline_metric"]
    parts = dict.fromkeys([headline.get("scorer"), headline.get("score")])
    return ".".join(filter(None, parts))


def _answers(log: Log, spec: Row, samples: Iterator[Row]) -> Iterator[Scored]:
    is_empty = True
    for sample in samples:
        is_empty = False
        if sample.get("invalidation"):
            log.skip("marked invalid")
        elif sample.get("error") and not sample.get("scores"):
            log.skip("ended in an error")
        else:
            yield _record(spec, sample), _scores(sample.get("scores") or {})
    if is_empty:
        raise InputError(
            f"{log.name} is an Inspect log with no samples. Run the task again without "
            "--no-log-samples, or export the whole log rather than its header."
        )


def _record(spec: Row, sample: Row) -> Row:
    attachments = sample.get("attachments") or {}
    given, output, turns = (
        _resolved(sample.get(key), attachments) for key in ("input", "output", "messages")
    )
    row: Row = {"question": given} if isinstance(given, str) else from_messages(given)
    context = row.get("context", [])
    added = from_messages(list(_first_attempt(turns or [], given)))
    context += [turn for turn in added.get("context", []) if turn not in context]
    has_epochs = ((spec.get("config") or {}).get("epochs") or 1) > 1
    target = sample.get("target")
    return {
        "id": f"{spec['task']}/{sample['id']}" + (f"/{sample['epoch']}" if has_epochs else ""),
        "question": row.get("question"),
        "context": context,
        "choices": sample.get("choices"),
        **_reply(sample, output or {}),
        "references": [target] if target and isinstance(target, str) else target,
        "model": spec["model"],
        "task": spec["task"],
        "epoch": sample.get("epoch"),
    }


def _first_attempt(turns: list[Row], given: str | list[Row]) -> Iterator[Row]:
    """Yield system prompts and tools' results. A retry would show that the scorer said wrong."""
    questions = 1 if isinstance(given, str) else sum(turn["role"] == "user" for turn in given)
    for turn in turns:
        questions -= turn["role"] == "user"
        if questions < 0:
            return
        is_the_answer = turn.get("function") == "submit"
        if turn["role"] in ("system", "tool") and not is_the_answer:
            yield turn


def _reply(sample: Row, output: Row) -> Row:
    reply = from_response({"choices": output.get("choices") or []})
    text = output.get("completion") or reply.get("answer", "")
    if text != reply.get("answer"):  # An agent submitted it, in other tokens than these.
        reply = {}
    # Other scorers fill in their `answer` differently when it is right, which would leak the label.
    letters = ((sample.get("scores") or {}).get("choice") or {}).get("answer")
    if not letters or not sample.get("choices") or letters == text:
        return reply | {"answer": text}
    reasoning = "\n".join(filter(None, [reply.get("reasoning"), text]))
    return reply | {"answer": letters, "reasoning": reasoning, "samples": None}


def _resolved(value: Any, attachments: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _resolved(item, attachments) for key, item in value.items()}
    if isinstance(value, list):
        return [_resolved(item, attachments) for item in value]
    if isinstance(value, str) and value.startswith(ATTACHMENT_PREFIXES):
        return attachments.get(value.partition("://")[2], value)
    return value


def _scores(scores: Row) -> Row:
    values: Row = {}
    for name, score in scores.items():
        value = score.get("value")
        is_several = isinstance(value, dict)
        values |= {f"{name}.{key}": value[key] for key in value} if is_several else {name: value}
    return {
        name: VERDICTS.get(value, value)
        for name, value in values.items()
        if not isinstance(value, list | dict)
    }


def companions(paths: list[Path]) -> list[Path]:
    """Return a folder's listings, JSON copies of its .eval files, and runs that were retried."""
    zipped = {path.with_suffix(".json") for path in paths if path.suffix == ".eval"}
    listings = [path for path in paths if path.name in LISTINGS and _is_listing(first_row(path))]
    return listings + [path for path in paths if path in zipped] + _retried(set(paths) - zipped)


def _retried(paths: set[Path]) -> list[Path]:
    """A retry keeps the task's id, and takes over the samples that were done."""
    runs = {
        path: (path.parent, match[1])
        for path in sorted(paths)
        if (match := LOG_NAME.fullmatch(path.name))
    }
    latest = {run: path for path, run in runs.items()}
    earlier = [path for path, run in runs.items() if path != latest[run]]
    for path in earlier:
        tell(f"{path} is left out, since {latest[runs[path]].name} is a retry of it.")
    return earlier


def _is_listing(row: Row) -> bool:
    return "eval_set_id" in row or (bool(row) and all(k.endswith((".eval", ".json")) for k in row))


IMPORTER = Importer("an Inspect log", recognises, read, companions)
