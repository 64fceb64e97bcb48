"""The parts of an Inspect .eval file, which is a zip of JSON files."""

import json
import lzma
import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile, ZipInfo

from knowwhen.records.formats.text import name_of, on_disk
from knowwhen.records.limits import MEGABYTE, opened_archive
from knowwhen.records.record import Row

HEADERS = ("header.json", "_journal/start.json")  # An unfinished run has only the second.
# A very large sample is a folder, with its messages and attachments in numbered pieces.
SAMPLE = re.compile(r"(samples/(.*)_epoch_(\d+))(\.json|/sample\.json)", re.DOTALL)
ZSTANDARD = 93
LOCAL_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of the name and the extra field.


def is_log(path: Path) -> bool:
    with opened_archive(on_disk(path), name_of(path)) as archive:
        names = archive.namelist()
    has_samples = path.suffix.lower() == ".eval" or any(map(SAMPLE.fullmatch, names))
    return has_samples and any(header in names for header in HEADERS)


def rows(path: Path) -> Iterator[tuple[str, Row]]:
    """Yield the header, then the samples in the order of their epochs and ids."""
    with opened_archive(on_disk(path), name_of(path)) as archive:
        names = set(archive.namelist())  # A sample that was run again is in there twice.
        header = next(name for name in HEADERS if name in names)
        yield f"{name_of(path)}, {header}", _content(path, archive, header)
        matches = [match for match in map(SAMPLE.fullmatch, names) if match]
        for match in sorted(matches, key=lambda each: (int(each[3]), each[2].zfill(20), each[0])):
            sample = _content(path, archive, match[0])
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
        if not (piece := _content(path, archive, name)):
            break
        items += piece
    return items


def _content(path: Path, archive: ZipFile, name: str) -> Any:
    part = archive.getinfo(name)
    try:
        if part.compress_type == ZSTANDARD:
            return json.loads(_unzstd(path, part))
        with archive.open(part) as stream:
            return json.loads(stream.read(part.file_size))
    except (ValueError, OSError, lzma.LZMAError) as error:
        raise BadZipFile(f"{name}: {error}") from None


def _unzstd(path: Path, part: ZipInfo) -> bytearray:
    """Inspect compresses with Zstandard, which `zipfile` reads only from Python 3.14 on."""
    import zstandard

    content = bytearray()
    with on_disk(path).open("rb") as file:
        file.seek(part.header_offset)
        file.seek(sum(LOCAL_HEADER.unpack(file.read(LOCAL_HEADER.size))), 1)
        stream = zstandard.ZstdDecompressor().stream_reader(file)
        try:
            # A read stops at the end of a frame, and a large part has several.
            while missing := part.file_size - len(content):
                if not (piece := stream.read(min(missing, MEGABYTE))):
                    break
                content += piece
        except zstandard.ZstdError as error:
            raise ValueError(error) from None
    if zlib.crc32(content) != part.CRC:
        raise ValueError("its checksum is wrong")
    return content
