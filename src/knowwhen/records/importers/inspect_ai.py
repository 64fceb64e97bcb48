"""Logs of the Inspect framework, as JSON or as .eval archives."""

import json
import lzma
import re
import struct
import sys
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile, ZipInfo

from knowwhen.errors import InputError, tell, warn
from knowwhen.records.formats.detection import first_row
from knowwhen.records.formats.text import name_of, on_disk
from knowwhen.records.importers.log import Importer, ToolLog
from knowwhen.records.importers.messages import from_messages
from knowwhen.records.importers.payloads import from_response
from knowwhen.records.importers.replies import reply_fields
from knowwhen.records.importers.scores import ScoredRow, labelled
from knowwhen.records.limits import MEGABYTE, opened_archive
from knowwhen.records.record import PlacedRows, Row

VERDICTS = {"C": True, "I": False, "N": False, "P": 0.5}  # N is no answer, P is partly right.
ATTACHMENT_PREFIXES = ("attachment://", "tc://")
LISTINGS = ("logs.json", "listing.json", "eval-set.json")
LOG_NAME = re.compile(r"\d{4}-\d\d-\d\dT[\d+-]+_(.+_[A-Za-z0-9]{22})\.(?:eval|json)")

ARCHIVE_HEADERS = ("header.json", "_journal/start.json")  # An unfinished run has only the second.
# A very large sample is a folder, with its messages and attachments in numbered pieces.
ARCHIVE_SAMPLE = re.compile(r"(samples/(.*)_epoch_(\d+))(\.json|/sample\.json)", re.DOTALL)
ZSTANDARD = 93
LOCAL_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of the name and the extra field.


def recognises(first: Row) -> bool:
    spec = first.get("eval")
    return isinstance(spec, dict) and spec.keys() >= {"task", "model"} and "version" in first


def read(log: ToolLog) -> Iterator[Row]:
    """Yield a record for each sample. The first row is the header, which may hold the samples."""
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


def _answers(log: ToolLog, spec: Row, samples: Iterator[Row]) -> Iterator[ScoredRow]:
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
    """Return a sample's answer, with its log-probabilities and reasoning where they are its own."""
    reply = from_response({"choices": output.get("choices") or []})
    completion = reply_fields(output.get("completion") or reply.get("answer", ""))
    # If the texts differ, an agent submitted this one, in other tokens than the reply's.
    if "answer" not in reply or completion["answer"].strip() != reply["answer"].strip():
        reply = completion
    text = reply["answer"]
    # Other scorers fill in their `answer` differently when it is right, which would leak the label.
    letters = ((sample.get("scores") or {}).get("choice") or {}).get("answer")
    if not letters or not sample.get("choices") or letters == text:
        return reply
    reasoning = "\n".join(filter(None, [reply.get("reasoning"), text]))
    return reply | {"answer": letters, "reasoning": reasoning, "samples": None}


def _resolved(value: Any, attachments: Mapping[str, str]) -> Any:
    """Replace references to attachments by their texts."""
    if isinstance(value, dict):
        return {key: _resolved(item, attachments) for key, item in value.items()}
    if isinstance(value, list):
        return [_resolved(item, attachments) for item in value]
    if isinstance(value, str) and value.startswith(ATTACHMENT_PREFIXES):
        return attachments.get(value.partition("://")[2], value)
    return value


def _scores(scores: Row) -> Row:
    """Return a sample's scores by name. A scorer with several values gives one score for each."""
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


def is_archive(path: Path) -> bool:
    """Tell an .eval file, which is a zip of JSON files, from other zip files."""
    with opened_archive(on_disk(path), name_of(path)) as archive:
        names = archive.namelist()
    has_samples = path.suffix.lower() == ".eval" or any(map(ARCHIVE_SAMPLE.fullmatch, names))
    return has_samples and any(header in names for header in ARCHIVE_HEADERS)


def archive_rows(path: Path) -> PlacedRows:
    """Yield the header, then the samples in the order of their epochs and ids."""
    with opened_archive(on_disk(path), name_of(path)) as archive:
        names = set(archive.namelist())  # A sample that was run again is in there twice.
        header = next(name for name in ARCHIVE_HEADERS if name in names)
        yield f"{name_of(path)}, {header}", _json_part(path, archive, header)
        matches = [match for match in map(ARCHIVE_SAMPLE.fullmatch, names) if match]
        for match in sorted(matches, key=lambda each: (int(each[3]), each[2].zfill(20), each[0])):
            sample = _json_part(path, archive, match[0])
            if match[4] != ".json":
                texts = _pieces(path, archive, f"{match[1]}/attachments")
                turns = _pieces(path, archive, f"{match[1]}/messages")
                ranges = sample.get("message_refs") or []
                sample["attachments"] = {str(index): text for index, text in enumerate(texts)}
                sample["messages"] = [turn for start, end in ranges for turn in turns[start:end]]
            yield f"{name_of(path)}, {match[0]}", sample


def _pieces(path: Path, archive: ZipFile, folder: str) -> list[Any]:
    """Join a list whose pieces are each named for the position of their first item."""
    items: list[Any] = []
    while (name := f"{folder}/{len(items)}.json") in archive.NameToInfo:
        if not (piece := _json_part(path, archive, name)):
            break
        items += piece
    return items


def _json_part(path: Path, archive: ZipFile, name: str) -> Any:
    part = archive.getinfo(name)
    try:
        if part.compress_type == ZSTANDARD:
            return json.loads(_unzstd(path, part))
        with archive.open(part) as stream:
            return json.loads(stream.read(part.file_size))
    except (ValueError, OSError, lzma.LZMAError) as error:
        raise BadZipFile(f"{name}: {error}") from None


def _unzstd(path: Path, part: ZipInfo) -> bytearray:
    """Unpack a part that has Zstandard compression, which `zipfile` lacks before Python 3.14."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    content = bytearray()
    with on_disk(path).open("rb") as file:
        file.seek(part.header_offset)
        file.seek(sum(LOCAL_HEADER.unpack(file.read(LOCAL_HEADER.size))), 1)
        stream = zstd.ZstdFile(file)
        try:
            # The next part follows the last frame, so nothing past its size may be read.
            while missing := part.file_size - len(content):
                if not (piece := stream.read1(min(missing, MEGABYTE))):
                    break
                content += piece
        except (zstd.ZstdError, EOFError) as error:
            raise ValueError(error) from None
    if zlib.crc32(content) != part.CRC:
        raise ValueError("its checksum is wrong")
    return content


def companions(paths: list[Path]) -> list[Path]:
    """Return a folder's listings, JSON copies of its .eval files, and runs that were retried."""
    zipped = {path.with_suffix(".json") for path in paths if path.suffix == ".eval"}
    listings = [path for path in paths if path.name in LISTINGS and _is_listing(first_row(path))]
    return listings + [path for path in paths if path in zipped] + _retried(set(paths) - zipped)


def _retried(paths: set[Path]) -> list[Path]:
    """Return the logs that a later retry, which keeps the task's id, has taken over."""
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
