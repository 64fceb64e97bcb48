"""The folder of a calibrator, or of anything else that is fitted.

Weight files are named after their content, and the JSON file is written last. So saving over a
folder is one atomic step, which a crash leaves done or undone. Saving and opening take turns, since
a save removes the weight files of the one before.
"""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, Field, ValidationError

from knowwhen.errors import InputError
from knowwhen.storage.files import check_writable, write_whole
from knowwhen.storage.locks import folder_lock

Described = TypeVar("Described", bound=BaseModel)


@dataclass(frozen=True)
class FolderKind(Generic[Described]):
    """One kind of fitted folder, such as a calibrator's."""

    noun: str  # What messages call it, and the stem of its JSON file.
    command: str  # The one that writes it.
    description: type[Described]  # The model of its JSON file.
    version: int  # The newest format that this release reads.

    @property
    def file(self) -> str:
        return f"{self.noun}.json"


class _StoredFile(BaseModel):
    """A weight file, as the JSON file lists it."""

    name: Annotated[str, Field(pattern=r"^\w[\w-]*\.\w+$")]  # Never a path out of the folder.
    sha256: str


class _Listing(BaseModel):
    """The part of the JSON file that gives the weight file for each role."""

    files: dict[str, _StoredFile]


def save_folder(
    folder: Path, manifest: Described, files: Mapping[str, bytes], kind: FolderKind[Described]
) -> None:
    """Write a folder, replacing one that is there and leaving other files alone."""
    check_writable(folder, folder=True)
    check_writable(folder / kind.file)
    existed = folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with folder_lock(folder):
            _replace_contents(folder, manifest, files, kind)
    finally:
        if not existed:
            with suppress(OSError):
                folder.rmdir()  # Succeeds only if a failure left it empty.


def _replace_contents(
    folder: Path, manifest: Described, files: Mapping[str, bytes], kind: FolderKind[Described]
) -> None:
    before = _listed_names(folder, kind)
    stored = {role: _name_by_content(role, content) for role, content in files.items()}
    described = manifest.model_dump(mode="json") | _Listing(files=stored).model_dump()
    try:
        for role, content in files.items():
            write_whole(folder / stored[role].name, content)
        write_whole(folder / kind.file, f"{json.dumps(described, indent=1)}\n".encode())
    finally:
        # Whichever listing is in force now, the files of the other one go.
        written = {file.name for file in stored.values()}
        for name in (before | written) - _listed_names(folder, kind):
            (folder / name).unlink(missing_ok=True)


def open_folder(folder: Path, kind: FolderKind[Described]) -> tuple[Described, dict[str, bytes]]:
    """Return a folder's description and its weight files, checked against their hashes."""
    with folder_lock(folder):
        return _read_contents(folder, kind)


def _read_contents(folder: Path, kind: FolderKind[Described]) -> tuple[Described, dict[str, bytes]]:
    described = _read_description(folder, kind)
    version = described.get("format_version")
    if not isinstance(version, int) or version < 1:
        raise damaged(folder / kind.file, "it gives no format version", kind)
    if version > kind.version:
        raise InputError(
            f"{folder / kind.file} has format {version}, which is newer than the format "
            f"{kind.version} that this knowwhen reads. Upgrade knowwhen, or fit it again."
        )
    try:
        manifest = kind.description.model_validate(described)
        listing = _Listing.model_validate(described)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise damaged(folder / kind.file, f"{field}: {first['msg'].lower()}", kind) from None
    files = {role: _read_checked(folder, file, kind) for role, file in listing.files.items()}
    return manifest, files


def stored_paths(folder: Path, kind: FolderKind[Any]) -> list[Path]:
    """Return the files that belong to a fitted folder, which no output may replace."""
    return [folder / name for name in (kind.file, *_listed_names(folder, kind))]


def damaged(path: Path, cause: str, kind: FolderKind[Any]) -> InputError:
    """Return the error for a fitted folder, or a file in it, that cannot be read."""
    return InputError(
        f"{path} is damaged ({cause}). Copy the {kind.noun}'s whole folder again, or fit it again."
    )


def _read_description(folder: Path, kind: FolderKind[Any]) -> dict[str, Any]:
    path = folder / kind.file
    if not path.is_file():
        cause = f"it has no {kind.file}" if folder.is_dir() else "there is no such folder"
        raise InputError(
            f"{folder} is not a {kind.noun}: {cause}. Name a folder that `knowwhen {kind.command}` "
            "wrote."
        )
    try:
        described = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        described = None
    if not isinstance(described, dict):
        raise damaged(path, "it is not a whole JSON object", kind)
    return described


def _read_checked(folder: Path, file: _StoredFile, kind: FolderKind[Any]) -> bytes:
    """Read a weight file, and refuse it unless it has the listed hash."""
    path = folder / file.name
    if not path.is_file():
        raise damaged(folder, f"{file.name} is missing", kind)
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != file.sha256:
        raise damaged(path, "its content has changed since it was saved", kind)
    return content


def _name_by_content(role: str, content: bytes) -> _StoredFile:
    digest, path = hashlib.sha256(content).hexdigest(), Path(role)
    return _StoredFile(name=f"{path.stem}-{digest[:12]}{path.suffix}", sha256=digest)


def _listed_names(folder: Path, kind: FolderKind[Any]) -> set[str]:
    """Return the names of the weight files in force, or none if the folder cannot be read."""
    try:
        listing = _Listing.model_validate(_read_description(folder, kind))
    except (InputError, ValidationError):
        return set()
    return {file.name for file in listing.files.values()}
