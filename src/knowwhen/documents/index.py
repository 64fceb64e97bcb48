"""The index: one memory-mapped file with the passages of some documents, ready to search.

It is in the safetensors format, and named by its content. So the same documents give the same file,
and a new index never replaces one that a calibrator still uses.
"""

import hashlib
import json
import mmap
from collections.abc import Sequence
from dataclasses import astuple
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from knowwhen.documents.bm25 import Bm25
from knowwhen.documents.collection import Document, sha256_of
from knowwhen.errors import InputError, setting
from knowwhen.records.passages import Passage
from knowwhen.storage.files import write_whole
from knowwhen.text.terms import terms

INDEX_PATTERN = f"documents-{'[0-9a-f]' * 12}.safetensors"
K1, B, WEIGHT_OF_A_TITLE = 0.9, 0.4, 3  # The first two are the usual ones for short passages.
DTYPES = {"U8": "u1", "I32": "<i4", "I64": "<i8", "U64": "<u8", "F32": "<f4"}


def index_name(sha256: str) -> str:
    return f"documents-{sha256[:12]}.safetensors"


class DocumentIndex:
    """An index file, opened. Only the pages that a search touches come into memory."""

    def __init__(self, path: Path) -> None:
        self.path, self.sha256 = path, sha256_of(path)
        if path.name != index_name(self.sha256):
            raise InputError(
                f"{path} has changed since it was made, so it is damaged or another index. Copy it "
                f"again, or fit again with {setting('documents')}."
            )
        with path.open("rb") as stream:
            self.content = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        self._arrays = _mapped_arrays(self.content)
        self.bm25 = Bm25.from_arrays(self._arrays)

    @classmethod
    def build(cls, documents: Sequence[Document], folder: Path) -> Self:
        """Write the index of some documents into a folder, and open it."""
        passages = [passage for document in documents for passage in document.passages]
        texts = [json.dumps(astuple(passage)).encode() for passage in passages]
        said = (
            terms(passage.title) * WEIGHT_OF_A_TITLE + terms(passage.text) for passage in passages
        )
        listing = [(each.name, each.sha256, len(each.passages)) for each in documents]
        arrays: dict[str, NDArray[Any]] = {
            **Bm25.build(said, K1, B).to_arrays(),
            "texts": np.frombuffer(b"".join(texts), np.uint8),
            "text_starts": np.cumsum([0, *map(len, texts)], dtype=np.int64),
            "listing": np.frombuffer(json.dumps(listing).encode(), np.uint8),
        }
        content = safetensors.numpy.save(arrays)
        path = folder / index_name(hashlib.sha256(content).hexdigest())
        write_whole(path, content)
        return cls(path)

    def __len__(self) -> int:
        return len(self.bm25)

    def passage(self, number: int) -> Passage:
        start, end = self._arrays["text_starts"][number : number + 2]
        return Passage(*json.loads(self._arrays["texts"][start:end].tobytes()))

    @cached_property
    def files(self) -> dict[str, tuple[str, range]]:
        """Each file's hash and the numbers of its passages, by its name."""
        files, first = {}, 0
        for name, digest, size in json.loads(self._arrays["listing"].tobytes()):
            files[name], first = (digest, range(first, first + size)), first + size
        return files

    def recall(self, name: str, sha256: str) -> list[Passage] | None:
        """Return a file's passages, if it is in the index and has not changed since."""
        digest, numbers = self.files.get(name, ("", range(0)))
        return list(map(self.passage, numbers)) if digest == sha256 else None


def _mapped_arrays(content: mmap.mmap) -> dict[str, NDArray[Any]]:
    """Return views of a safetensors file's arrays. Its own loader would copy them."""
    start = 8 + int.from_bytes(content[:8], "little")
    return {
        name: np.frombuffer(
            content,
            DTYPES[entry["dtype"]],
            int(entry["shape"][0]),
            offset=start + entry["data_offsets"][0],
        )
        for name, entry in json.loads(content[8:start]).items()
    }
