"""Sentence embeddings through ONNX Runtime."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from knowwhen.calibrators.batches import Tokens, batches_by_length, both_ends, padded
from knowwhen.calibrators.encoder_files import EncoderFiles, find_encoder
from knowwhen.calibrators.runtime import open_session, thread_pool
from knowwhen.errors import InputError
from knowwhen.progress import progress
from knowwhen.text.words import without_middle

Vectors = NDArray[np.float32]

WINDOW_TOKENS = 128
MOST_CHARACTERS = 16 * WINDOW_TOKENS
CHUNK_TEXTS = 512


class EncoderIdentity(BaseModel, frozen=True):
    """Enough to find the same encoder again, and to notice another in its place."""

    name: str
    revision: str | None
    sha256: str
    tokenizer_sha256: str


class Encoder:
    """A sentence encoder from a hub repository or a local folder."""

    def __init__(self, name: str, revision: str | None = None) -> None:
        files = find_encoder(name, revision)
        self.identity = EncoderIdentity(
            name=files.name,
            revision=files.revision,
            sha256=_sha256(files.model),
            tokenizer_sha256=_sha256(files.tokenizer),
        )
        try:
            self._open(files)
            self.width: int = self._run([self._tokenizer.encode("test").ids]).shape[1]
        except Exception as error:  # Neither library has a common type for its errors.
            raise InputError(
                f"The encoder {name} does not run ({str(error).splitlines()[0]}). Download or "
                "export it again, or choose another with --encoder."
            ) from None

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Return a unit vector for each text, and zeros for an empty one."""
        with self.embedding(texts) as finished:
            return finished()

    def embed_many(self, texts: Sequence[str], kind: str) -> Vectors:
        """Embed, showing progress."""
        parts = []
        with progress(f"Embedding {kind}", total=len(texts)) as bar:
            for start in range(0, len(texts), CHUNK_TEXTS):
                parts.append(self.embed(texts[start : start + CHUNK_TEXTS]))
                bar.update(len(parts[-1]))
        return np.concatenate(parts)

    @contextmanager
    def embedding(self, texts: Sequence[str]) -> Iterator[Callable[[], Vectors]]:
        """Embed in the background. Yields a function that waits for the vectors."""
        distinct = list(dict.fromkeys(filter(None, texts)))
        encodings = self._tokenizer.encode_batch([_both_ends_of(text) for text in distinct])
        tokens = [both_ends(encoding.ids, WINDOW_TOKENS) for encoding in encodings]
        batches = list(batches_by_length(tokens))
        pool = thread_pool()

        def finished() -> Vectors:
            vectors = np.zeros((len(distinct) + 1, self.width), dtype=np.float32)
            for batch, result in zip(batches, results, strict=True):
                vectors[batch] = result.result()
            row_of = {text: number for number, text in enumerate(distinct)}
            return vectors[[row_of.get(text, -1) for text in texts]]

        try:
            results = [pool.submit(self._run, [tokens[i] for i in batch]) for batch in batches]
            yield finished
        finally:
            pool.shutdown(cancel_futures=True)

    def token_ids(self, text: str) -> list[int]:
        ids: list[int] = self._tokenizer.encode(_both_ends_of(text), add_special_tokens=False).ids
        return ids

    def _open(self, files: EncoderFiles) -> None:
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(str(files.tokenizer))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._session = open_session(str(files.model))

    def _run(self, tokens: list[Tokens]) -> Vectors:
        ids, mask = padded(tokens)
        known = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        feed = {wanted.name: known[wanted.name] for wanted in self._session.get_inputs()}
        states = self._session.run(None, feed)[0]
        if states.ndim == 3:
            states = np.einsum("btd,bt->bd", states, mask.astype(states.dtype))
        lengths = np.linalg.norm(states, axis=1, keepdims=True)
        return np.asarray(states / np.maximum(lengths, 1e-9), dtype=np.float32)


def _both_ends_of(text: str) -> str:
    return without_middle(text, MOST_CHARACTERS, " ")


def _sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
