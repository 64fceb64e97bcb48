"""`score` on Ray Data. A task reads, actors score, and the driver watches and writes in order.

Each runs the code of a local `score` on the same batches, so rows and warnings are the same.
Rows travel as JSON, since Arrow would force one type on each column of a user's metadata.
"""

import json
import logging
import math
import os
import socket
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from knowwhen.calibrator.calibrator import UNREAD, assemble, pipeline_of
from knowwhen.calibrator.documents import open_index, warn_if_outdated
from knowwhen.calibrator.manifest import CALIBRATOR, Manifest
from knowwhen.calibrator.pipeline import in_batches
from knowwhen.calibrator.scope import Standing
from knowwhen.calibrator.verdicts import score_fields, write_scored
from knowwhen.calibrator.watch import Watch
from knowwhen.errors import InputError, KnowwhenWarning, check_range, count, tell, warn
from knowwhen.records.bad_rows import BadRows
from knowwhen.records.details import with_scores
from knowwhen.records.listing import files_of
from knowwhen.records.options import OptionedPath, ReadOptions, options_for
from knowwhen.records.overwriting import Output
from knowwhen.records.record import Record, Row
from knowwhen.records.sources import read_records
from knowwhen.storage.files import is_stream
from knowwhen.storage.folders import open_folder
from knowwhen.terminal.progress import progress

CONNECT_SECONDS = 10
LIKELIHOODS = ("token_logprobs", "answer_probability")

# Its `kind` is "rows", "bad row", "end", "note", "warning" or "error". Its `content` is JSON.
RayMessage = dict[str, str]


def score_on_ray(
    folder: Path,
    file: Path,
    output: Output,
    explain: bool,
    encoder: str | None,
    address: str | None,
    workers: int | None,
) -> str:
    """Score files on a Ray cluster, or on one that is started here, and return a summary."""
    check_range("--workers", workers, 1, math.inf)
    if is_stream(file):
        raise InputError("Ray's workers cannot read a pipe. Name files, a folder or a pattern.")
    manifest, weights = open_folder(folder, CALIBRATOR)
    if manifest.documents:
        warn_if_outdated(open_index(folder, manifest.documents), manifest.documents)
    options = options_for(file)
    files_of(file)  # A pattern that matches nothing is refused before a cluster is started.
    encoder = str(Path(encoder).resolve()) if encoder and Path(encoder).is_dir() else encoder
    address = address or os.environ.get("RAY_ADDRESS") or None
    address = None if address == "local" else address
    with _connected(address, workers) as ray:
        cpus = int(ray.cluster_resources().get("CPU", 0))
        if (workers or 1) > cpus:
            tell(f"The cluster has {count(cpus, 'CPU')}. Further workers start only if it grows.")
        # A pool that wants more than a cluster has is what makes it scale up.
        pool = {"min_size": max(min(workers or 1, cpus), 1), "max_size": workers}
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.enable_progress_bars = context.print_on_execution_start = False
        context.target_max_block_size = 1  # Each message is a block, for any worker to take.
        reading = {
            "options": replace(options, bad_rows=None),
            "skips_bad_rows": bool(options.bad_rows),
            "working_folder": str(Path.cwd()),
        }
        messages = (
            ray.data.from_items([{"name": str(file)}])
            # Reading is light, and must not wait for CPUs that the scorers hold to the end.
            .flat_map(
                _read,
                fn_kwargs=reading,
                num_cpus=0,
                compute=ray.data.TaskPoolStrategy(size=1),
            )
            .map(
                _ScoringActor,
                fn_constructor_args=(
                    folder.resolve(),
                    manifest,
                    ray.put(weights),
                    encoder,
                    explain,
                ),
                num_cpus=1,
                compute=ray.data.ActorPoolStrategy(**pool),
            )
        )
        return write_scored(_rows(messages.iter_rows(), options, manifest), manifest, output)


@contextmanager
def _connected(address: str | None, workers: int | None) -> Iterator[Any]:
    """Start or join a cluster, and yield the `ray` module. Ray's failures become short errors."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    if address is None:  # Keeps the Ray that is started here on the loopback interface.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    elif address != "auto":
        _check_reachable(address)
    import ray.data

    for name in ("ray", "ray.data"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    local = {"address": "local", "num_cpus": workers, "include_dashboard": False}
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            place = {"address": address} if address else local
            ray.init(**place, log_to_driver=False, logging_level=logging.CRITICAL)
    except (ConnectionError, RuntimeError, ValueError) as error:
        remedy = "Check --address, and that it runs this Python and Ray." if address else ""
        raise InputError(f"Ray cannot be used: {_first_line(error)} {remedy}".strip()) from None
    try:
        yield ray
    except ray.exceptions.RayError as error:
        cause = str(getattr(error, "cause", None) or error).strip().splitlines()[-1]
        raise OSError(f"Ray failed ({cause}). Every machine needs knowwhen and the files") from None
    finally:
        ray.shutdown()


def _check_reachable(address: str) -> None:
    """Refuse an address at which nothing listens. Ray itself would keep trying for minutes."""
    host, _, port = address.rpartition(":")
    try:
        if "://" in address:
            raise ValueError("Ray Data does not run through Ray Client")
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"No Ray cluster answers at {address} ({_first_line(error)}). On one of its machines, "
            "give --address or RAY_ADDRESS the head's HOST:PORT, or `auto`."
        ) from None


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _message(kind: str, content: object) -> RayMessage:
    return {"kind": kind, "content": json.dumps(content, default=str)}


class _Remarks(BadRows, logging.Handler):
    """Gathers what a reader would have told the user, for the driver to tell."""

    def __init__(self) -> None:
        BadRows.__init__(self, None)
        logging.Handler.__init__(self)
        self.messages: list[RayMessage] = []

    def add(self, place: str, problem: str, content: object) -> None:
        self.first_problems = self.first_problems or [problem]
        self.messages.append(_message("bad row", [place, problem, content]))

    def write(self) -> None:
        self.messages.append(_message("end", None))

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(_message("note", record.getMessage()))

    def show(self, message: Warning | str, category: type[Warning], *_: object) -> None:
        if category is KnowwhenWarning:
            self.messages.append(_message("warning", str(message)))


def _read(
    file: Mapping[str, str], options: ReadOptions, skips_bad_rows: bool, working_folder: str
) -> Iterator[RayMessage]:
    """Read the input in a Ray task, and yield its rows in batches, with any remarks on them."""
    remarks = _Remarks()
    options = replace(options, bad_rows=remarks if skips_bad_rows else None)
    logging.getLogger("knowwhen").handlers = [remarks]
    try:
        with warnings.catch_warnings(action="always"):
            warnings.showwarning = remarks.show  # type: ignore[assignment]
            os.chdir(working_folder if Path(working_folder).is_dir() else ".")
            records = read_records(OptionedPath(file["name"], options), unread=UNREAD)
            for batch in in_batches(records):
                yield from (*remarks.messages, _message("rows", list(map(_packed, batch))))
                remarks.messages.clear()
    except InputError as error:
        remarks.messages.append(_message("error", str(error)))
    yield from remarks.messages


def _packed(record: Record) -> Row:
    # A placeholder that was removed from the record is still in its row, and must stay unread.
    blanked = [name for name in LIKELIHOODS if getattr(record, name) in (None, ())]
    return {"row": record.row, "place": record.place, "blanked": blanked}


def _unpacked(packed: Row) -> Record:
    return Record.from_row(packed["row"], packed["place"], {*UNREAD, *packed["blanked"]})


class _ScoringActor:
    """A worker that loads the calibrator once, scores rows, and passes other messages on."""

    def __init__(
        self, folder: Path, manifest: Manifest, weights: Any, encoder: str | None, explain: bool
    ) -> None:
        import ray

        self._explain, self._fault = explain, None
        try:
            self._pipeline = pipeline_of(assemble(folder, manifest, ray.get(weights), encoder))
        except InputError as error:
            self._fault = _message("error", str(error))

    def __call__(self, message: RayMessage) -> RayMessage:
        if self._fault or message["kind"] != "rows":
            return self._fault or message
        given = json.loads(message["content"])
        cases = self._pipeline.score(list(map(_unpacked, given)), explain=self._explain)
        for packed, case in zip(given, cases, strict=True):
            missing = {"missing_signals": list(case.standing.missing_signals)}
            packed["standing"] = asdict(case.standing) | missing
            packed["scores"] = score_fields(case.verdict, explain=self._explain)
        return _message("rows", given)


def _rows(
    messages: Iterator[RayMessage], options: ReadOptions, manifest: Manifest
) -> Iterator[Row]:
    """Yield the scored rows on the driver, and pass the other messages on to the user."""
    watch = Watch(manifest)
    with progress("Scoring") as bar:
        for message in messages:
            kind, content = message["kind"], json.loads(message["content"])
            if kind == "rows":
                bar.update(len(content))
                yield from (_watched(packed, watch) for packed in content)
                watch.warn_of_missing_signals()
            elif kind == "error":
                raise InputError(content)
            elif kind == "bad row" and options.bad_rows:
                options.bad_rows.add(*content)
            elif kind == "end" and options.bad_rows:
                options.bad_rows.write()
            else:
                (warn if kind == "warning" else tell)(content)
        watch.warn()


def _watched(packed: Row, watch: Watch) -> Row:
    """Show a scored row to the watch, and return it as it is written."""
    standing: Row = packed["standing"]
    scores: Row = packed["scores"]
    standing["missing_signals"] = frozenset(standing["missing_signals"])
    watch.add(_unpacked(packed), Standing(**standing), in_doubt=scores.get("in_doubt", False))
    return with_scores(packed["row"], scores)
