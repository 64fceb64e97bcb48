"""LangSmith's runs: what its SDK uploads, and what its API and exports give back."""

from collections import defaultdict
from collections.abc import Iterator

from knowwhen.records.fields import is_blank, unpack
from knowwhen.records.importers import traces
from knowwhen.records.importers.log import Importer, ToolLog
from knowwhen.records.importers.payloads import decoded, first_of
from knowwhen.records.importers.scores import labelled
from knowwhen.records.record import Row

KINDS = {"llm": traces.MODEL_CALL, "retriever": traces.RETRIEVAL}
LISTS_OF_RUNS = ("post", "patch", "runs", "items")


def recognises(first: Row) -> bool:
    lists = [first[key] for key in LISTS_OF_RUNS if isinstance(first.get(key), list)]
    is_empty_page = lists == [[]] and first.keys() - {*LISTS_OF_RUNS} in (
        {"next_cursor"},
        {"cursors"},
    )
    return is_empty_page or _is_run(first) or any(_is_run(runs[0]) for runs in lists if runs)


def _is_run(row: object) -> bool:
    if not isinstance(row, dict) or "id" not in row:
        return False
    return "dotted_order" in row or row.keys() >= {"run_type", "inputs", "start_time"}


def read(log: ToolLog) -> Iterator[Row]:
    return labelled(log, traces.answers(log, _traces(log)), on_request=True)


def _traces(log: ToolLog) -> Iterator[list[traces.TraceSpan]]:
    """Yield the spans of each trace."""
    for entries in traces.grouped(log, _keyed(log)):
        runs: dict[str, Row] = defaultdict(dict)
        for entry in entries:  # A run is posted when it starts, and patched when it ends.
            runs[entry["id"]] |= {k: v for k, v in entry.items() if not is_blank(v) and v != {}}
        yield [_span(run) for run in runs.values()]


def _keyed(log: ToolLog) -> Iterator[tuple[object, Row]]:
    """Yield every run with the id of its trace."""
    for line in log.rows():
        listed = [run for key in LISTS_OF_RUNS for run in line.get(key) or []]
        for run in [line] if "id" in line else log.each(listed, "run"):
            trace = first_of(run, ["trace_id", "parent_run_id", "id"])
            yield from ((trace, each) for each in _with_children(run))


def _with_children(run: Row) -> Iterator[Row]:
    yield run | {"child_runs": None}
    children = decoded(run.get("child_runs"))
    for child in children if isinstance(children, list) else []:
        yield from _with_children(child | {"parent_run_id": run["id"]})


def _span(run: Row) -> traces.TraceSpan:
    # In a table these are JSON, or what pandas makes of a dictionary.
    inputs, outputs, extra, feedback = (
        unpack(run.get(key), "{") for key in ("inputs", "outputs", "extra", "feedback_stats")
    )
    settings = _mapping(_mapping(extra).get("invocation_params"))
    settings |= _mapping(_mapping(extra).get("metadata"))
    settings |= _mapping(run.get("metadata"))  # The newer query API has it here, and capitals.
    has_parent = run.get("parent_run_id") or run.get("is_root") is False
    is_inner = has_parent or run.get("trace_id", run["id"]) != run["id"]
    return traces.TraceSpan(
        id=run["id"],
        depth=2 if is_inner else 1,
        kind=KINDS.get(run.get("run_type", "").lower()),
        start=str(run.get("start_time")),
        input=inputs,
        output=outputs,
        model=first_of(settings, ["ls_model_name", "model", "model_name"]),
        has_failed=bool(run.get("error")) or run.get("status", "").lower() == "error",
        scores={name: _score(stats) for name, stats in _mapping(feedback).items()},
        metadata={
            "trace_id": run.get("trace_id"),
            "trace_name": run.get("name"),
            "example_id": run.get("reference_example_id"),
            "timestamp": run.get("start_time"),
        },
    )


def _score(stats: Row) -> object:
    """Return the mean of some feedback, or its category if it has only one."""
    if stats.get("avg") is not None:
        return stats["avg"]
    categories = list(stats.get("values") or [])
    return categories[0] if len(categories) == 1 else None


def _mapping(value: object) -> Row:
    return dict(value) if isinstance(value, dict) else {}


IMPORTER = Importer("a LangSmith export", recognises, read)
