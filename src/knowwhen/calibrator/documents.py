"""The documents of a calibrator: where their index is kept, and whether they have changed."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from knowwhen.calibrator.manifest import CALIBRATOR, DocumentsUsed
from knowwhen.documents.collection import list_files, sha256_of
from knowwhen.documents.index import INDEX_PATTERN, DocumentIndex, index_name
from knowwhen.errors import InputError, setting, warn
from knowwhen.storage.files import replacing
from knowwhen.storage.fingerprints import fingerprint


def open_index(folder: Path, used: DocumentsUsed) -> DocumentIndex:
    """Open a calibrator's index, from its own folder or from where the user had it kept."""
    name = index_name(used.sha256)
    places = [folder, *map(Path, filter(None, [used.index_folder]))]
    for place in places:
        if (place / name).is_file():
            return DocumentIndex(place / name)
    raise InputError(
        f"The index of the calibrator's documents, {name}, is not in "
        f"{' or '.join(map(str, places))}. Put it there, or fit again with {setting('documents')}."
    )


def keep_index(index: DocumentIndex, used: DocumentsUsed, folder: Path) -> DocumentsUsed:
    """Put the index in a calibrator's folder, unless the user has it kept elsewhere."""
    if used.index_folder and Path(used.index_folder) != folder.resolve():
        return used
    if not (folder / index.path.name).is_file() or index.path.parent != folder.resolve():
        with replacing(folder / index.path.name) as stream:
            stream.write(index.content)
    return used.model_copy(update={"index_folder": None})


def drop_other_indexes(folder: Path, used: DocumentsUsed | None) -> None:
    """Remove from a calibrator's folder the indexes that it does not use, as they hold text."""
    for path in folder.glob(INDEX_PATTERN):
        if used is None or path.name != index_name(used.sha256):
            with suppress(OSError):  # Windows keeps a file that a service has mapped.
                path.unlink()


@contextmanager
def no_index_left_over(folder: Path) -> Iterator[None]:
    """Remove any index that is built in a folder, unless a calibrator is saved with it."""
    before, existed = set(folder.glob(INDEX_PATTERN)), folder.exists()
    try:
        yield
    finally:
        described = folder / CALIBRATOR.file
        in_force = described.read_text(errors="replace") if described.is_file() else ""
        with suppress(OSError):
            for path in set(folder.glob(INDEX_PATTERN)) - before:
                if path.stem.removeprefix("documents-") not in in_force:
                    path.unlink()
            if not existed:
                folder.rmdir()  # This succeeds only if it is empty.


def stamp_of(path: Path) -> str:
    """Return a value that changes whenever a document may have, without reading any."""
    statuses = {name: file.stat() for name, file in list_files(path).documents.items()}
    return fingerprint({name: (s.st_size, s.st_mtime_ns) for name, s in statuses.items()})


def describe_changes(before: Mapping[str, str], now: Mapping[str, str]) -> str:
    """Count the differences between two sets of files, given as hashes by name."""
    counts = {
        "changed": sum(before.get(name, digest) != digest for name, digest in now.items()),
        "added": len(now.keys() - before.keys()),
        "removed": len(before.keys() - now.keys()),
    }
    return ", ".join(f"{number:,} {how}" for how, number in counts.items() if number)


def hashes_in(index: DocumentIndex) -> dict[str, str]:
    return {name: digest for name, (digest, _) in index.files.items()}


def warn_if_outdated(index: DocumentIndex, used: DocumentsUsed) -> None:
    """Warn if the documents are on this machine, and differ from those in the index."""
    if used.path is None or not os.access(path := Path(used.path), os.R_OK):
        return
    with suppress(OSError):
        if stamp_of(path) == used.stamp:
            return
        now = {name: sha256_of(file) for name, file in list_files(path).documents.items()}
        if changes := describe_changes(hashes_in(index), now):
            warn(
                f"The documents in {path} differ from those that the calibrator was fitted with: "
                f"{changes}. It still checks answers against the earlier ones, so an answer that "
                "repeats an outdated fact looks supported, and a guarantee does not allow for "
                "that. Fit again, which reads only those files."
            )
