"""A small pretrained model: finding its files, running it, and telling it from any other."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from knowwhen.errors import InputError, check_extra, setting, tell
from knowwhen.models.batches import CPU_BATCH_TOKENS, Tokens, batches_by_length, padded
from knowwhen.models.hub import CONFIG_FILE, WEIGHTS_FILE, Head, ask_hub, hub_file, local_folder
from knowwhen.models.onnx import ENCODER_NAMES
from knowwhen.models.onnx.pooling import Pooling, intended_usage
from knowwhen.models.onnx.runtime import open_session, usable_cores
from knowwhen.storage.cache import cache_folder
from knowwhen.storage.files import StrPath
from knowwhen.storage.fingerprints import fingerprint

Vectors = NDArray[np.float32]

SMALLEST_BATCH_TOKENS = 16
ONNX_FILES = ("onnx/model.onnx", "model.onnx")
INT8, INT8_FILES = ":int8", ("onnx/model_quantized.onnx", "model_quantized.onnx")
TOKENIZER_FILE = "tokenizer.json"
# Only a graph of fewer bytes than this may have its weights in other files.
LARGEST_BARE_GRAPH = 20_000_000
# How a graph names such a file: the key "location", then the length of its value.
EXTERNAL_FILE = re.compile(rb"\n\x08location\x12([\x01-\x7f])")


class EncoderUnavailableError(InputError):
    """The model is neither on this machine nor within reach."""


@dataclass(frozen=True, slots=True)
class Role:
    """What a small model is used for, and how messages speak of it."""

    noun: str
    argument: str  # The setting that names the model.
    head: Head
    how_to_do_without: str
    how_to_restore: str  # "{}" stands for the setting.


ENCODER = Role(
    noun="encoder",
    argument="encoder",
    head="states",
    how_to_do_without="`fit` also takes `--encoder none`",
    how_to_restore="Point {} at the original",
)
ENTAILMENT = Role(
    noun="entailment model",
    argument="entailment",
    head="labels",
    how_to_do_without="`fit` also does without the flag",
    how_to_restore="Put back the original",
)
EXTRACTIVE = Role(
    noun="extractive model",
    argument="quality",
    head="spans",
    how_to_do_without="another quality does without",
    how_to_restore="Put back the original",
)


@dataclass(frozen=True, slots=True)
class EncoderFiles:
    """A small model's files on this machine."""

    name: str
    revision: str | None  # None for a local folder.
    model: Path
    tokenizer: Path

    @property
    def is_onnx(self) -> bool:
        return self.model.name != WEIGHTS_FILE

    @property
    def config(self) -> Path:
        return self.tokenizer.with_name(CONFIG_FILE)


def find_encoder(
    name: str, revision: str | None = None, role: Role = ENCODER, *, as_onnx: bool | None = None
) -> EncoderFiles:
    """Return a small model's files, touching the network only when they are not on this machine.

    By default, Transformers' weights serve where there is no ONNX file.
    """
    place = name.removesuffix(INT8) or name
    suffix = name.removeprefix(place)
    if role is ENCODER and not Path(place).is_dir():
        place = ENCODER_NAMES.get(place, place)
    name = f"{place}{suffix}"
    forms = {True: ONNX_FILES, False: (WEIGHTS_FILE,), None: (*ONNX_FILES, WEIGHTS_FILE)}
    wanted = INT8_FILES if suffix else forms[as_onnx]
    if folder := local_folder(place):
        folder = folder.resolve()
        found = _model_and_tokenizer(partial(_file_in, folder), wanted, role)
        if found is None:
            raise InputError(
                f"{folder} is not an {role.noun}: it needs {TOKENIZER_FILE}, {CONFIG_FILE} and one "
                f"of {', '.join(wanted)}. Save a model there, or name one on the hub."
            )
        return EncoderFiles(f"{folder}{suffix}", None, *found)
    from_cache = partial(hub_file, place, revision=revision)
    found = _model_and_tokenizer(from_cache, wanted, role)
    # Weights that another program left in the cache must not hide the hub's ONNX file.
    is_settled = found is not None and (found[0].name != WEIGHTS_FILE or as_onnx is False)
    if not is_settled and ask_hub(place, TOKENIZER_FILE) in ("found", "refused"):
        found = _model_and_tokenizer(partial(from_cache, download=True), wanted, role)
    if found is None:
        raise EncoderUnavailableError(
            f"The {role.noun} {name} is not a folder and could not be downloaded. Check the name "
            f"and the network: it must offer {wanted[0]} and {TOKENIZER_FILE}. Or give "
            f"{setting(role.argument)} a local folder; {role.how_to_do_without}."
        )
    return EncoderFiles(name, found[1].parent.name, *found)


def _model_and_tokenizer(
    fetch: Callable[[str], Path | None], wanted: tuple[str, ...], role: Role
) -> tuple[Path, Path] | None:
    """Fetch the first of the wanted model files that exists, and all that it needs."""
    if tokenizer := fetch(TOKENIZER_FILE):
        for file in wanted:
            if model := fetch(file):
                beside = (str(PurePosixPath(file).with_name(n)) for n in _external_files(model))
                if not all(map(fetch, beside)):
                    return None
                needs_config = role.head == "labels" or file == WEIGHTS_FILE
                return None if needs_config and not fetch(CONFIG_FILE) else (model, tokenizer)
    return None


def _external_files(model: Path) -> list[str]:
    """Name the files beside an ONNX graph that hold its weights."""
    if model.suffix != ".onnx" or model.stat().st_size >= LARGEST_BARE_GRAPH:
        return []
    graph = model.read_bytes()
    names = (graph[key.end() : key.end() + ord(key[1])] for key in EXTERNAL_FILE.finditer(graph))
    return sorted({PurePosixPath(name.decode(errors="replace")).name for name in names} - {""})


class EncoderIdentity(BaseModel, frozen=True):
    """Enough to find the same model again, and to notice another in its place."""

    name: str
    revision: str | None
    sha256: str
    tokenizer_sha256: str
    is_onnx: bool = True  # False: the hash is that of weights which were converted.
    external_sha256: str | None = None  # Of weights in other files. Format 2 did not hash those.
    pooling: Pooling = "mean"  # This and the next are how a sentence encoder is to be used.
    prefix: str = ""


class SmallModel(ABC):
    """An ONNX model and its tokenizer. Subclasses say what its output means."""

    role: ClassVar[Role]

    def __init__(
        self, name: str, revision: str | None = None, fitted_with: EncoderIdentity | None = None
    ) -> None:
        """`fitted_with` says how an earlier fit used the model, which must not change."""
        from tokenizers import Tokenizer

        as_onnx = fitted_with.is_onnx if fitted_with else None
        self.files = find_encoder(name, revision, self.role, as_onnx=as_onnx)
        external = list(map(self.files.model.with_name, _external_files(self.files.model)))
        self.identity = EncoderIdentity(
            name=self.files.name,
            revision=self.files.revision,
            sha256=_sha256(self.files.model),
            tokenizer_sha256=_sha256(self.files.tokenizer),
            is_onnx=self.files.is_onnx,
            external_sha256=fingerprint(list(map(_sha256, external))) if external else None,
        )
        if fitted_with:
            usage = fitted_with.model_dump(include={"pooling", "prefix"})
            self.identity = self.identity.model_copy(update=usage)
        elif self.role is ENCODER:
            usage = intended_usage(self.files.name.removesuffix(INT8), self.files.revision)
            self.identity = self.identity.model_copy(update=usage)
        try:
            self.tokenizer = Tokenizer.from_file(str(self.files.tokenizer))
            self.tokenizer.no_padding()
            self.tokenizer.no_truncation()
            self._session = open_session(str(self._onnx_file()))
            self._prepare()
        except (InputError, OSError):
            raise
        except Exception as error:  # These libraries have no common type for their errors.
            cause = (str(error) or repr(error)).splitlines()[0]
            raise InputError(
                f"The {self.role.noun} {self.files.name} does not run ({cause}). Download or "
                f"export it again, or choose another with {setting(self.role.argument)}."
            ) from None

    @classmethod
    def same_as(cls, identity: EncoderIdentity, moved_to: StrPath | None = None) -> Self:
        """Open the model that a calibrator was fitted with, and refuse any other in its place."""
        name, revision = (str(moved_to), None) if moved_to else (identity.name, identity.revision)
        if identity.name.endswith(INT8):  # A new place holds the same weights.
            name = f"{name.removesuffix(INT8)}{INT8}"
        model = cls(name, revision, identity)
        found = model.identity
        hashes = {
            "sha256",
            "tokenizer_sha256",
            *(["external_sha256"] if identity.external_sha256 else []),
        }
        if found.model_dump(include=hashes) != identity.model_dump(include=hashes):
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
        """Return a row for each text: the model's first output, pooled over tokens if need be."""
        states, pooling = self.outputs(tokens, types)[0], self.identity.pooling
        if states.ndim == 3 and pooling != "mean":
            places = [0 if pooling == "cls" else len(text) - 1 for text in tokens]
            states = states[np.arange(len(tokens)), places]
        elif states.ndim == 3:
            states = np.einsum("btd,bt->bd", states, padded(tokens)[1].astype(states.dtype))
        return np.asarray(states, dtype=np.float32)

    def outputs(self, tokens: Sequence[Tokens], types: Sequence[Tokens] = ()) -> list[Vectors]:
        """Return all of the model's outputs for a padded batch."""
        ids, mask = padded(tokens)
        kinds = padded(types)[0] if types else np.zeros_like(ids)
        known = {"input_ids": ids, "attention_mask": mask, "token_type_ids": kinds}
        known["position_ids"] = np.arange(ids.shape[1]) + np.zeros_like(ids)
        feed = {wanted.name: known[wanted.name] for wanted in self._session.get_inputs()}
        return list(self._session.run(None, feed))

    def _onnx_file(self) -> Path:
        """Return the model's ONNX file, converting Transformers' weights if there is none."""
        files, head = self.files, self.role.head
        if files.is_onnx:
            return files.model
        suffix = ".onnx" if head == "states" else f"-{head}.onnx"
        kept = cache_folder() / "onnx" / f"{self.identity.sha256}{suffix}"
        if not kept.is_file():
            purpose = f"{files.name} has no ONNX file, and making one"
            check_extra("train", purpose, "torch", "transformers", "onnxscript")
            tell(f"Converting {files.name} to ONNX. This happens once.")
            from knowwhen.models.torch.conversion import convert

            convert(files.model.parent, kept, head)
        return kept


def _sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _file_in(folder: Path, file: str) -> Path | None:
    return folder / file if (folder / file).is_file() else None
