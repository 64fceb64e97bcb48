"""Find the documents in a folder, and read those that have changed."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from knowwhen.documents.cutting import Paragraph, passages_of
from knowwhen.documents.formats import NEEDING_THE_EXTRA, READERS, UnreadableError, read_paragraphs
from knowwhen.documents.listed import listed_passages, rows_of
from knowwhen.errors import InputError, check_extra, count, tell, warn
from knowwhen.records.limits import MEGABYTE
from knowwhen.records.passages import Passage
from knowwhen.records.sources import Source, source_name
from knowwhen.terminal.progress import progress

LARGEST_FILE = 100 * MEGABYTE
MOST_FILES_NAMED = 10
KINDS = "Markdown, text, HTML, PDF or Word"

Recall = Callable[[str, str], list[Passage] | None]  # From a file's name and hash, if it is known.


@dataclass(frozen=True, slots=True)
class Document:
    """A file and its passages."""

    name: str
    sha256: str
    passages: list[Passage]  # Empty if it could not be read.


@dataclass(slots=True)
class Listing:
    """The files at a path, by their names relative to it."""

    documents: dict[str, Path] = field(default_factory=dict)
    links_out: list[str] = field(default_factory=list)
    others: int = 0


def list_files(path: Path) -> Listing:
    """List a folder's documents, without hidden files and links that lead out of it."""
    if not path.is_dir():
        return Listing({path.name: path})
    listing, root = Listing(), path.resolve()
    for folder, subfolders, names in os.walk(path):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        # Word marks a document that is open by a file whose name starts with "~$".
        shown = sorted(name for name in names if not name.startswith((".", "~$")))
        for file in (Path(folder, name) for name in [*shown, *subfolders]):
            name = file.relative_to(path).as_posix()
            if not Path(os.path.realpath(file)).is_relative_to(root):
                listing.links_out.append(name)
            elif file.is_file() and file.suffix.lower() in READERS:
                listing.documents[name] = file
            elif not file.is_dir():
                listing.others += 1
    return listing


def sha256_of(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def read_documents(source: Source, recall: Recall = lambda *_: None) -> list[Document]:
    """Read a folder, one document, or records with a `text`. What `recall` knows is not read."""
    name = source_name(source, "The list of documents")
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    if path and (path.is_dir() or (path.is_file() and path.suffix.lower() in READERS)):
        documents = _read_files(path, recall)
    else:
        documents = [_read_records(source, name, path, recall)]
    if not any(document.passages for document in documents):
        raise InputError(
            f"{name} has no text to look anything up in. Give a folder of {KINDS} files, or "
            "records with a 'text'."
        )
    return documents


def _read_records(source: Source, name: str, path: Path | None, recall: Recall) -> Document:
    file, digest = (path.name, sha256_of(path)) if path and path.is_file() else ("", "")
    if digest and (known := recall(file, digest)):
        return Document(file, digest, known)
    passages = [
        passage
        for whole in listed_passages(name, rows_of(source))
        for passage in passages_of(whole.source, [Paragraph("", whole.title, whole.text)])
    ]
    return Document(file, digest, passages)


def _read_files(path: Path, recall: Recall) -> list[Document]:
    listing = list_files(path)
    for file in listing.documents.values():
        if file.stat().st_size > LARGEST_FILE:
            raise InputError(
                f"{file} has over {LARGEST_FILE // MEGABYTE} MB, which is the most that a document "
                "may have. Split it, or move it out of the folder."
            )
        if READERS[file.suffix.lower()] in NEEDING_THE_EXTRA:
            check_extra("documents", f"Reading {file}", "bs4", "mammoth", "pypdfium2")
    skipped = dict.fromkeys(listing.links_out, "it is a link that leads out of the folder")
    documents = list(_each_document(listing.documents, recall, skipped))
    if skipped:
        named = [f"{name} ({cause})" for name, cause in skipped.items()][:MOST_FILES_NAMED]
        more = f", and {len(skipped) - len(named):,} more" if len(skipped) > len(named) else ""
        warn(f"{path}: skipped {count(len(skipped), 'file')}: {'; '.join(named)}{more}.")
    if listing.others:
        tell(f"{path}: left out {count(listing.others, 'file')} of other kinds than {KINDS}.")
    return documents


def _each_document(
    files: Mapping[str, Path], recall: Recall, skipped: dict[str, str]
) -> Iterator[Document]:
    with progress("Reading documents", total=len(files), unit="files") as bar:
        for name, file in files.items():
            try:
                digest = sha256_of(file)
                passages = recall(name, digest) or list(passages_of(name, read_paragraphs(file)))
                yield Document(name, digest, passages)
            except UnreadableError as error:
                skipped[name] = str(error)
                yield Document(name, digest, [])
            except OSError as error:
                skipped[name] = f"it cannot be opened: {error.strerror}"
            bar.update()
