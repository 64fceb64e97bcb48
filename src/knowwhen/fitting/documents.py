"""Documents in a fit: index them, and look every row up."""

import os
import shutil
import tempfile
import weakref
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from knowwhen.calibrator.documents import describe_changes, hashes_in, stamp_of
from knowwhen.calibrator.manifest import DocumentsUsed
from knowwhen.documents.collection import read_documents
from knowwhen.documents.index import INDEX_PATTERN, DocumentIndex
from knowwhen.errors import InputError, setting, tell
from knowwhen.evidence.looking_up import NOT_COVERED, finding_for, with_look_up
from knowwhen.methods.dataset import Dataset
from knowwhen.records.sources import Source
from knowwhen.storage.files import StrPath, check_writable
from knowwhen.terminal.progress import progress


@dataclass(frozen=True, slots=True)
class Indexed:
    """The index of a fit's documents, and what the manifest will say of it."""

    index: DocumentIndex
    used: DocumentsUsed

    @classmethod
    def of(cls, documents: Source | None, index: StrPath | None) -> Self | None:
        """Index the documents in the folder `index`, or else in a temporary one."""
        if documents is None:
            if index is not None:
                raise InputError(
                    f"{setting('index')} has no effect without {setting('documents')}."
                )
            return None
        is_path = isinstance(documents, str | os.PathLike) and Path(documents).exists()
        path = Path(str(documents)).resolve() if is_path else None
        stamp = stamp_of(path) if path else ""
        folder = None if index is None else Path(index).resolve()
        built = _index_in(folder, documents) if folder else _temporary_index(documents)
        used = DocumentsUsed(
            sha256=built.sha256,
            files=sum(bool(name and numbers) for name, (_, numbers) in built.files.items()),
            passages=len(built),
            index_folder=str(folder) if folder else None,
            path=str(path) if path else None,
            stamp=stamp,
        )
        return cls(built, used)

    def looked_up(self, dataset: Dataset) -> Dataset:
        records = []
        with progress("Looking up", total=len(dataset)) as bar:
            for record in dataset.records:
                records.append(with_look_up(record, self.index))
                bar.update()
        return replace(dataset, records=records)

    def describe(self, dataset: Dataset) -> DocumentsUsed:
        """Return the manifest's entry, with the share of these rows that the documents cover."""
        covered = sum(finding_for(record) != NOT_COVERED for record in dataset.records)
        return self.used.model_copy(update={"covered": covered / len(dataset)})


def _temporary_index(documents: Source) -> DocumentIndex:
    read, folder = read_documents(documents), tempfile.mkdtemp(prefix="knowwhen-")
    index = DocumentIndex.build(read, Path(folder))
    weakref.finalize(index, shutil.rmtree, folder, ignore_errors=True)
    return index


def _index_in(folder: Path, documents: Source) -> DocumentIndex:
    """Build an index in a folder, reading only the files that its newest one does not have."""
    check_writable(folder, folder=True)
    earlier = None
    if paths := sorted(folder.glob(INDEX_PATTERN), key=lambda path: path.stat().st_mtime):
        with suppress(InputError):
            earlier = DocumentIndex(paths[-1])
    if earlier is None:
        return DocumentIndex.build(read_documents(documents), folder)
    read = read_documents(documents, earlier.recall)
    now = {document.name: document.sha256 for document in read}
    changes = describe_changes(hashes_in(earlier), now)
    if changes:
        tell(
            f"Files since the last index: {changes}. The others were not read again. A "
            "guarantee is tested anew with these documents, and on the labels that you give: grade "
            "again any answer that a change has made right or wrong."
        )
    return DocumentIndex.build(read, folder) if changes or "" in now else earlier
