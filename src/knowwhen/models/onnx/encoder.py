"""Sentence embeddings through ONNX Runtime."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from cachetools import LRUCache

from knowwhen.models.batches import Tokens, both_ends
from knowwhen.models.onnx.runtime import thread_pool
from knowwhen.models.onnx.small_model import ENCODER, SmallModel, Vectors
from knowwhen.terminal.progress import progress
from knowwhen.text.words import without_middle

WINDOW_TOKENS = 128
MOST_CHARACTERS = 16 * WINDOW_TOKENS
CHUNK_TEXTS = 512
CACHED_TEXTS = 8192  # Passages, short answers and questions recur.


class Encoder(SmallModel):
    """A sentence encoder from a hub repository or a local folder."""

    role = ENCODER

    def _prepare(self) -> None:
        self._cache: LRUCache[str, Vectors] = LRUCache(CACHED_TEXTS)
        self._lock = threading.Lock()
        self.width: int = self._unit_vectors([self.tokenizer.encode("test").ids]).shape[1]

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Return a unit vector for each text, and zeros for an empty one."""
        with self.embedding(texts) as finished:
            return finished()

    def embed_many(self, texts: Sequence[str], kind: str) -> Vectors:
        """Embed texts, showing progress. `kind` says what they are, such as "questions"."""
        parts = []
        with progress(f"Embedding {kind}", total=len(texts)) as bar:
            for start in range(0, len(texts), CHUNK_TEXTS):
                parts.append(self.embed(texts[start : start + CHUNK_TEXTS]))
                bar.update(len(parts[-1]))
        return np.concatenate(parts)

    @contextmanager
    def embedding(self, texts: Sequence[str]) -> Iterator[Callable[[], Vectors]]:
        """Embed in the background. Yields a function that waits for the vectors."""
        texts = [_both_ends_of(text) for text in texts]
        with self._lock:
            known = {text: self._cache[text] for text in texts if text in self._cache}
        new = [text for text in dict.fromkeys(texts) if text and text not in known]
        encodings = self.tokenizer.encode_batch([self.identity.prefix + text for text in new])
        tokens = [both_ends(encoding.ids, WINDOW_TOKENS) for encoding in encodings]
        batches, pool = self.batches(tokens), thread_pool()

        def finished() -> Vectors:
            for batch, result in zip(batches, results, strict=True):
                known.update(zip((new[i] for i in batch), result.result(), strict=True))
            with self._lock:  # The cache gets copies, as a view would hold on to its whole batch.
                self._cache.update((text, known[text].copy()) for text in new)
            nothing = np.zeros(self.width, dtype=np.float32)
            found = [known.get(text, nothing) for text in texts]
            return np.array(found, dtype=np.float32).reshape(-1, self.width)

        try:
            results = [pool.submit(self._unit_vectors, [tokens[i] for i in b]) for b in batches]
            yield finished
        finally:
            pool.shutdown(cancel_futures=True)

    def embeds_like(self, other: "Encoder") -> bool:
        deciding = {"sha256", "external_sha256", "pooling", "prefix"}
        return self.identity.model_dump(include=deciding) == other.identity.model_dump(
            include=deciding
        )

    def token_ids(self, text: str) -> list[int]:
        """Return a text's tokens, without the special ones."""
        ids: list[int] = self.tokenizer.encode(_both_ends_of(text), add_special_tokens=False).ids
        return ids

    def _unit_vectors(self, tokens: list[Tokens]) -> Vectors:
        states = self.run(tokens)
        lengths = np.linalg.norm(states, axis=1, keepdims=True)
        return np.asarray(states / np.maximum(lengths, 1e-9), dtype=np.float32)


def _both_ends_of(text: str) -> str:
    return without_middle(text, MOST_CHARACTERS, " ")
