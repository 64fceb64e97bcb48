"""The output of an OpenAI Batch, joined with its input on `custom_id`."""

import re
from collections.abc import Iterator
from pathlib import Path

from knowwhen.errors import InputError, count, setting, warn
from knowwhen.records.formats.detection import first_row, read_file
from knowwhen.records.importers.chat_completions import reply_in
from knowwhen.records.importers.log import Importer, ToolLog, files_in, plain_name
from knowwhen.records.importers.payloads import asked
from knowwhen.records.importers.spool import Spool
from knowwhen.records.record import Row

SIDE_WORDS = re.compile(r"inputs?|outputs?|requests?|responses?|results?|errors?|[\W_]")


def _is_request(row: object) -> bool:
    return isinstance(row, dict) and "custom_id" in row and isinstance(row.get("body"), dict)


def _is_result(row: Row) -> bool:
    response = row.get("response")
    if "custom_id" not in row:
        return False
    if isinstance(response, dict):
        return "status_code" in response or "body" in response
    return response is None and isinstance(row.get("error"), dict)


def read(log: ToolLog) -> Iterator[Row]:
    """Yield a record for each response, or for each request if the file has only those."""
    ids: set[str] = set()
    with Spool() as results, Spool() as requests:
        for number, line in enumerate(log.rows()):
            if _is_request(line):
                if not number:
                    log.announce("with requests only. For their answers, give the output file")
                if question := asked(line["body"]):
                    yield {"id": line["custom_id"]} | question
                else:
                    log.skip("with no prompt")
                continue
            ids.add(str(line["custom_id"]))
            results.add([log.place, line])
        if ids:
            yield from _joined(log, results, requests, ids)


def _joined(log: ToolLog, results: Spool, requests: Spool, ids: set[str]) -> Iterator[Row]:
    """Yield each response with the question of its request."""
    paths = [log.options.requests] if log.options.requests else _requests_beside(log.path, ids)
    keys = _kept_requests(log, paths, requests)
    if paths and ids.isdisjoint(keys):
        raise InputError(
            f"{log.name}: none of its custom_id values is in {paths[0]}. Name this batch's input "
            f"file with {setting('requests')}."
        )
    log.announce(f"joined with the requests in {', '.join(map(str, paths))}" if paths else "")
    answers = unasked = 0
    for place, line in results:
        log.place, response, key = place, line.get("response") or {}, str(line["custom_id"])
        has_failed = line.get("error") or response.get("status_code", 200) != 200
        if reply := reply_in(log, None if has_failed else response["body"]):
            answers, unasked = answers + 1, unasked + (key not in keys)
            yield {"id": key} | (requests.get(keys[key]) if key in keys else {}) | reply
    if answers:  # A batch's error file answers nothing, and is not expected to.
        log.skip("among the requests but not the responses", len(keys.keys() - ids))
    if unasked:
        warn(
            f"{log.name}: no request was found for {count(unasked, 'response')}, so the question "
            f"is missing. Name the batch's input file with {setting('requests')}."
        )


def _kept_requests(log: ToolLog, paths: list[Path], spool: Spool) -> dict[str, int]:
    """Spool what each request asked, and return its key by custom_id."""
    keys: dict[str, int] = {}
    for place, line in (row for path in paths for row in read_file(path)):
        log.place = place
        if not _is_request(line) or str(line["custom_id"]) in keys:
            raise InputError(
                f"{place}: this is not a Batch request with a body and a custom_id of its own. "
                f"Name the batch's input file, unedited, with {setting('requests')}."
            )
        keys[str(line["custom_id"])] = spool.add(asked(line["body"]))
    return keys


def _requests_beside(path: Path, ids: set[str]) -> list[Path]:
    """Return the files in the same folder that hold a request for every response."""
    nearby = _request_files(files_in(path.parent)) if path.is_file() else {}
    shared = {other: held & ids for other, held in nearby.items() if held & ids}
    if set().union(*shared.values()) != ids:
        return []
    if sum(map(len, shared.values())) == len(ids):
        return list(shared)
    # Ids such as request-1 recur in every batch, which leaves only the names to go by.
    whole = [other for other in shared if shared[other] == ids]
    found = [other for other in whole if len(whole) == 1 or _stem(other) == _stem(path)]
    if len(found) != 1:
        names = ", ".join(other.name for other in shared)
        raise InputError(
            f"{path}: its custom_id values are in several files beside it ({names}). Name this "
            f"batch's input file with {setting('requests')}."
        )
    return found


def _stem(path: Path) -> str:
    """Return a file's name without the words that say which side of a batch it holds."""
    return SIDE_WORDS.sub("", plain_name(path).lower())


def _request_files(paths: list[Path]) -> dict[Path, set[str]]:
    """Return the files that hold requests, each with its ids."""
    return {
        path: {str(line["custom_id"]) for _, line in read_file(path) if _is_request(line)}
        for path in paths
        if _is_request(_first_line(path))
    }


def _first_line(path: Path) -> Row:
    return first_row(path) if plain_name(path).lower().endswith(".jsonl") else {}


def companions(paths: list[Path]) -> list[Path]:
    """Return the input files whose output is among the paths."""
    answered = {str(row["custom_id"]) for row in map(_first_line, paths) if _is_result(row)}
    requests = _request_files(paths) if answered else {}
    return [path for path, ids in requests.items() if ids & answered]


IMPORTER = Importer(
    "an OpenAI Batch file", lambda row: _is_request(row) or _is_result(row), read, companions
)
