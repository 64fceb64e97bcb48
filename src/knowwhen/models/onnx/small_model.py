"""A pretrained model that reads text through ONNX Runtime, and how to tell it from any other."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from knowwhen.errors import InputError, check_extra, setting, tell
from knowwhen.models.onnx.batches import CPU_BATCH_TOKENS, Tokens, batches_by_length, padded
from knowwhen.models.onnx.encoder_files import INT8, Role, find_encoder
from knowwhen.models.onnx.runtime import open_session, usable_cores
from knowwhen.storage.cache import cache_folder
from knowwhen.storage.files import StrPath

Vectors = NDArray[np.float32]

SMALLEST_BATCH_TOKENS = 64


class EncoderIdentity(BaseModel, frozen=True):
    """Enough to find the same model again, and to notice another in its place."""

    name: str
    revision: str | None
    sha256: str
    tokenizer_sha256: str
    is_onnx: bool = True  # False: the hash is that of weights which were converted.


class SmallModel(ABC):
    """An ONNX model and its tokenizer. Subclasses say what its output means."""

    role: ClassVar[Role]

    def __init__(self, name: str, revision: str | None = None, as_onnx: bool | None = None) -> None:
        from tokenizers import Tokenizer

        self.files = find_encoder(name, revision, self.role, as_onnx=as_onnx)
        self.identity = EncoderIdentity(
            name=self.files.name,
            revision=self.files.revision,
            sha256=_sha256(self.files.model),
            tokenizer_sha256=_sha256(self.files.tokenizer),
            is_onnx=self.files.is_onnx,
        )
        with self._explaining_faults():
            self.tokenizer = Tokenizer.from_file(str(self.files.tokenizer))
            self.tokenizer.no_padding()
            self.tokenizer.no_truncation()
            self._session = open_session(str(self._onnx_file()))
            self._prepare()

    @classmethod
    def same_as(cls, identity: EncoderIdentity, moved_to: StrPath | None = None) -> Self:
        """Open the model that a calibrator was fitted with, and refuse any other in its place."""
        name, revision = (str(moved_to), None) if moved_to else (identity.name, identity.revision)
        if identity.name.endswith(INT8):  # A new place holds the same weights.
            name = f"{name.removesuffix(INT8)}{INT8}"
        model = cls(name, revision, identity.is_onnx)
        found = model.identity
        if (found.sha256, found.tokenizer_sha256) != (identity.sha256, identity.tokenizer_sha256):
            restore = cls.role.how_to_restore.format(setting(cls.role.argument))
            raise InputError(
                f"The files of the {cls.role.noun} {found.name} differ from those that the "
                f"calibrator was fitted with. {restore} {identity.name}, or fit again."
            )
        return model

    @abstractmethod
    def _prepare(self) -> None:
        """Finish opening the model, and try it once."""

    def batches(self, tokens: Sequence[Tokens]) -> list[list[int]]:
        """Group the positions of texts into batches, so that every core gets some."""
        # An int8 model scales a whole batch at once, so a text's result would depend on others.
        if self.files.name.endswith(INT8):
            return [[number] for number in range(len(tokens))]
        share = max(sum(map(len, tokens)) // usable_cores(), SMALLEST_BATCH_TOKENS)
        return list(batches_by_length(tokens, min(share, CPU_BATCH_TOKENS)))

    def run(self, tokens: Sequence[Tokens], types: Sequence[Tokens] = ()) -> Vectors:
        """Return a row for each text: the model's first output, summed over tokens if need be."""
        ids, mask = padded(tokens)
        kinds = padded(types)[0] if types else np.zeros_like(ids)
        known = {"input_ids": ids, "attention_mask": mask, "token_type_ids": kinds}
        feed = {wanted.name: known[wanted.name] for wanted in self._session.get_inputs()}
        states = self._session.run(None, feed)[0]
        if states.ndim == 3:
            states = np.einsum("btd,bt->bd", states, mask.astype(states.dtype))
        return np.asarray(states, dtype=np.float32)

    @contextmanager
    def _explaining_faults(self) -> Iterator[None]:
        try:
            yield
        except (InputError, OSError):
            raise
        except Exception as error:  # These libraries have no common type for their errors.
            cause = (str(error) or repr(error)).splitlines()[0]
            raise InputError(
                f"The {self.role.noun} {self.files.name} does not run ({cause}). Download or "
                f"export it again, or choose another with {setting(self.role.argument)}."
            ) from None

    def _onnx_file(self) -> Path:
        """Return the model's ONNX file, converting Transformers' weights if there is none."""
        files, classifies = self.files, self.role.classifies
        if files.is_onnx:
            return files.model
        suffix = "-labels.onnx" if classifies else ".onnx"
        kept = cache_folder() / "onnx" / f"{self.identity.sha256}{suffix}"
        if not kept.is_file():
            purpose = f"{files.name} has no ONNX file, and making one"
            check_extra("train", purpose, "torch", "transformers", "onnxscript")
            tell(f"Converting {files.name} to ONNX. This happens once.")
            from knowwhen.models.torch.conversion import convert

            convert(files.model.parent, kept, classifies=classifies)
        return kept


def _sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
