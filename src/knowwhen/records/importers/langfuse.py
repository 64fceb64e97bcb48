"""Langfuse's traces and observations: downloads, API replies, table and blob storage exports."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from typing import Any

from knowwhen.errors import InputError
from knowwhen.records.formats.detection import first_row, read_file
from knowwhen.records.importers import traces
from knowwhen.records.importers.log import Importer, ToolLog, files_in
from knowwhen.records.importers.payloads import decoded, first_of
from knowwhen.records.importers.scores import NO_SCORER, labelled
from knowwhen.records.record import Row

KINDS = {"GENERATION": traces.MODEL_CALL, "RETRIEVER": traces.RETRIEVAL}
TYPES = (*KINDS, "SPAN", "EVENT", "AGENT", "TOOL", "CHAIN", "EVALUATOR", "EMBEDDING", "GUARDRAIL")
# A table export gives each score a column, which holds a list. So may these columns.
NOT_SCORES = frozenset(
    {"input", "output", "metadata", "observations", "scores", "comments"}
    | {"tags", "tracetags", "toolcalls", "toolcallnames"}
)
BLOB_FOLDERS = ("observations_v2", "traces", "observations", "scores")  # The fullest is first.
JUDGE_ENVIRONMENTS = ("langfuse-llm-as-a-judge", "langfuse-code-eval")
NULL_CELL = "\\N"


def recognises(first: Row) -> bool:
    listed = first.get("data") if "meta" in first else first.get("observations")
    inner = first.get("trace") or (listed[0] if isinstance(listed, list) and listed else None)
    is_empty_page = first.keys() == {"data", "meta"} and listed == []
    return is_empty_page or any(_is_trace(row) or _is_observation(row) for row in (first, inner))


def _plain(row: Row) -> Row:
    """Return a row with its keys in one spelling: traceId and trace_id are the same."""
    return {
        str(key).replace("_", "").lower(): None if value in ("", NULL_CELL) else value
        for key, value in row.items()
    }


def _is_trace(row: object) -> bool:
    keys = _plain(row).keys() if isinstance(row, dict) else set()
    has_mark = "bookmarked" in keys or "htmlpath" in keys
    # Null cells of a Parquet file are absent, so an input or an output may be.
    return (
        has_mark and keys >= {"id", "timestamp"} and bool(keys & {"input", "output", "projectid"})
    )


def _is_observation(row: object) -> bool:
    plain = _plain(row) if isinstance(row, dict) else {}
    return plain.keys() >= {"id", "traceid", "starttime"} and plain.get("type") in TYPES


def read(log: ToolLog) -> Iterator[Row]:
    return labelled(log, traces.answers(log, _traces(log)), on_request=True)


def _traces(log: ToolLog) -> Iterator[list[traces.TraceSpan]]:
    """Yield the spans of each trace, with their scores."""
    exported = _exported_scores(log)
    keyed = ((first_of(_plain(row), ["traceid", "id"]), row) for row in _flattened(log))
    lacks_texts = None
    for rows in traces.grouped(log, keyed):
        has_texts = any(_plain(row).keys() & {"input", "output"} for row in rows)
        lacks_texts = not has_texts and lacks_texts is not False
        trace = first_of(_plain(rows[0]), ["traceid", "id"])
        listed = [score for row in rows for score in _listed_scores(row)] + exported.get(trace, [])
        # The same observation may come inside its trace, beside it, and again after an update.
        distinct = {(_is_observation(row), row["id"]): row for row in rows}.values()
        if kept := _without_judges(list(distinct)):
            yield [_span(row, trace, listed) for row in kept]
        else:
            log.skip("from evaluators")
    if lacks_texts and log.path.suffix != ".parquet":  # That leaves out its empty cells.
        raise InputError(
            f"{log.name} is {log.title} without inputs and outputs. Export it again, with `io` "
            "among the `fields`."
        )


def _without_judges(rows: list[Row]) -> list[Row]:
    """Leave out evaluators and the calls inside them, which see the right answer."""
    plain = list(map(_plain, rows))
    if any(row.get("environment") in JUDGE_ENVIRONMENTS for row in plain):
        return []
    judges: set[str] = set()
    found = {row["id"] for row in plain if row.get("type") == "EVALUATOR"}
    while found:
        judges |= found
        found = {row["id"] for row in plain if row.get("parentobservationid") in found} - judges
    return [row for row in rows if row["id"] not in judges]


def _flattened(log: ToolLog) -> Iterator[Row]:
    """Yield every trace and observation as a row, however the export nests them."""
    for line in log.rows():
        for item in log.each(line["data"], "item") if "data" in line and "meta" in line else [line]:
            trace = item.get("trace") or item
            if "id" in trace:
                scores = {"scores": item["scores"]} if "scores" in item else {}
                yield trace | scores | {"observations": None}
            for holder in [item] if trace is item else [trace, item]:
                listed = holder.get("observations")
                # A list of traces names their observations by id only.
                yield from filter(_is_observation, listed if isinstance(listed, list) else [])


def _span(row: Row, trace: str, listed: list[Row]) -> traces.TraceSpan:
    plain, is_call = _plain(row), _is_observation(row)
    is_root = not plain.get("parentobservationid") or plain.get("isrootobservation") is True
    values: dict[str, list[Any]] = defaultdict(list)
    for score in listed:
        owner = score.get("observationid")
        if (owner == row["id"] and is_call) or (not owner and is_root):
            values[score["name"]].append(_value(score))
    scores = _score_columns(row) | values
    return traces.TraceSpan(
        id=row["id"],
        depth=0 if not is_call else 1 if is_root else 2,
        kind=KINDS.get(plain["type"]) if is_call else None,
        start=str(plain.get("starttime")),
        input=plain.get("input"),
        output=plain.get("output"),
        model=first_of(plain, ["model", "providedmodelname"]),
        has_failed=is_call and plain.get("level") == "ERROR",
        scores={name: _one_value(given) for name, given in scores.items()},
        metadata={
            "trace_id": trace,
            "trace_name": first_of(plain, ["tracename", "name"]),
            "session_id": plain.get("sessionid"),
            "timestamp": first_of(plain, ["timestamp", "starttime"]),
        },
    )


def _listed_scores(row: Row) -> list[Row]:
    scores = decoded(row.get("scores"))
    listed = scores if isinstance(scores, list) else []
    return [_plain(score) for score in listed if isinstance(score, dict)]


def _value(score: Row) -> object:
    """Return a score's value. A category gives its name, as its number is only a position."""
    is_text = score.get("datatype") in ("CATEGORICAL", "TEXT")
    return first_of(score, ["stringvalue", "value"] if is_text else ["value", "stringvalue"])


def _score_columns(row: Row) -> dict[str, list[Any]]:
    """Return the scores of a table export, which gives each a column of lists."""
    cells = {
        name: decoded(cell)
        for name, cell in row.items()
        if name.replace("_", "").lower() not in NOT_SCORES
    }
    return {
        name: cell
        for name, cell in cells.items()
        if isinstance(cell, list) and cell and isinstance(cell[0], str | int | float)
    }


def _one_value(values: list[Any]) -> object:
    """Return the mean of several scores of one name, or the last if they are words."""
    try:
        return fmean(map(float, values))
    except (TypeError, ValueError):
        return values[-1]


def _exported_scores(log: ToolLog) -> dict[str, list[Row]]:
    """Return the scores that a blob storage export keeps in a folder of their own, by trace."""
    folder = log.path.absolute().parent
    if folder.name not in BLOB_FOLDERS or log.options.scorer == NO_SCORER:
        return {}
    files = {path: path.stat() for path in files_in(folder.parent / "scores")}
    return _scores_in(tuple((path, stat.st_mtime_ns, stat.st_size) for path, stat in files.items()))


@lru_cache(1)  # An export has a file for each hour, and each needs all the scores.
def _scores_in(versions: tuple[tuple[Path, int, int], ...]) -> dict[str, list[Row]]:
    scores: dict[str, list[Row]] = defaultdict(list)
    seen: Row = {}
    for path, *_ in versions:
        rows = (row for _, row in read_file(path)) if _is_score(first_row(path)) else ()
        for plain in map(_plain, filter(_is_score, rows)):
            kept = ("traceid", "observationid", "name", "value", "stringvalue", "datatype")
            seen[plain["id"]] = {key: plain.get(key) for key in kept}
    for score in seen.values():
        scores[score["traceid"]].append(score)
    return scores


def _is_score(row: object) -> bool:
    return isinstance(row, dict) and _plain(row).keys() >= {"id", "name", "datatype"}


def companions(paths: list[Path]) -> Iterator[Path]:
    """Yield the files of a blob storage export whose traces a fuller folder holds too."""
    folders = {path.parent for path in paths}
    for path in paths:
        if path.parent.name == "manifests":
            if any(path.parent.with_name(name) in folders for name in BLOB_FOLDERS):
                yield path
        elif path.parent.name in BLOB_FOLDERS:
            fuller = BLOB_FOLDERS[: BLOB_FOLDERS.index(path.parent.name)]
            if any(path.parent.with_name(name) in folders for name in fuller):
                row = first_row(path)
                if not row or recognises(row) or _is_score(row):
                    yield path


IMPORTER = Importer("a Langfuse export", recognises, read, companions)
