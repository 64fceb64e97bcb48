"""The files that a path stands for: itself, a folder's, or those that match a pattern."""

import glob
import json
import os
from itertools import takewhile
from pathlib import Path

from knowwhen.errors import InputError, count, tell
from knowwhen.records.bad_rows import SUFFIX, holds_bad_rows
from knowwhen.records.formats.detection import first_row
from knowwhen.records.formats.extensions import READABLE, suffix_of
from knowwhen.records.importers.registry import without_companions
from knowwhen.records.options import OptionedPath, options_for
from knowwhen.storage.files import StrPath, is_stream

FILE_COLUMN = "source_file"
DATASET_STATE, DATASET_SPLITS = "state.json", "dataset_dict.json"


def is_several(path: StrPath) -> bool:
    """Tell whether a path is a folder or a pattern."""
    name = os.fspath(path)
    return os.path.isdir(name) or (not os.path.exists(name) and glob.has_magic(name))  # noqa: PTH110, PTH112


def takes_in(path: StrPath, output: Path | None) -> bool:
    """Tell whether a later run on this folder or pattern might come upon the output."""
    if output is None or is_stream(output) or not is_several(path):
        return False
    fixed = takewhile(lambda part: not glob.has_magic(part), Path(path).parts)
    return output.resolve().is_relative_to(Path(*fixed).resolve())


def check_made_here(output: Path) -> None:
    """Refuse an output among the inputs, unless an earlier run wrote it and so no row is lost."""
    row = first_row(output)
    if row and not row.get(FILE_COLUMN) and not holds_bad_rows(output):
        raise InputError(
            f"{output} is among the files to read, and would be overwritten. Choose another name, "
            "or remove it."
        )


def files_of(path: StrPath) -> list[StrPath]:
    """Return the files to read for a path, in order of name."""
    if not is_several(path):
        return [path]
    name, options = os.fspath(path), options_for(path)
    found = matching_files(path)
    output = options.output and options.output.resolve()
    for file in found:
        if file.resolve() == output:
            check_made_here(file)
    files = without_companions(
        [file for file in found if file.resolve() != output and not file.name.endswith(SUFFIX)]
    )
    if not files:
        cause = "is a folder with no file of records" if _matches(name) else "matches no file"
        raise InputError(f"{name} {cause}. Check the path.")
    if len(files) > 1:
        shown = ", ".join(file.name for file in files[:3]) + (", …" if files[3:] else "")
        tell(f"{name} is read as {count(len(files), 'file')}: {shown}")
    return [OptionedPath(str(file), options) for file in files]


def matching_files(path: StrPath) -> list[Path]:
    """Return every file that a path stands for, with any earlier output and side file."""
    if not is_several(path):
        return [Path(path)]
    matches = map(Path, _matches(os.fspath(path)))
    return list(dict.fromkeys(file for match in matches for file in _files_within(match)))


def _matches(name: str) -> list[str]:
    return [name] if Path(name).is_dir() else sorted(glob.glob(name, recursive=True))  # noqa: PTH207


def _files_within(path: Path) -> list[Path]:
    """Return the files of records at or below a path. A saved dataset lists its own."""
    if not path.is_dir():
        return [path]
    if splits := _listed(path / DATASET_SPLITS, "splits"):
        if len(splits) > 1:
            names = ", ".join(str(path / str(split)) for split in splits)
            raise InputError(f"{path} is a dataset with several splits. Name one of: {names}.")
        return _files_within(path / Path(str(splits[0])).name) if Path(str(splits[0])).name else []
    if shards := _listed(path / DATASET_STATE, "_data_files"):
        # The folder may also hold Arrow files that `map` left behind.
        return [
            path / Path(str(shard.get("filename"))).name for shard in shards if type(shard) is dict
        ]
    # Excel keeps a lock file beside an open workbook. A link could lead back to this folder.
    entries = (entry for entry in sorted(path.iterdir()) if not entry.name.startswith((".", "~$")))
    return [
        file
        for entry in entries
        if (not entry.is_symlink() if entry.is_dir() else suffix_of(entry) in READABLE)
        for file in _files_within(entry)
    ]


def _listed(file: Path, key: str) -> list[object]:
    """Return the list under a key of a JSON file, or an empty one if there is none."""
    try:
        listed = json.loads(file.read_bytes())[key]
    except (OSError, ValueError, TypeError, KeyError, RecursionError):
        return []
    return listed if isinstance(listed, list) else []
