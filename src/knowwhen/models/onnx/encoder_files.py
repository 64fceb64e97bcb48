"""Which files make up a small model, and where they are."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from knowwhen.errors import InputError, setting
from knowwhen.models.hub import CONFIG_FILE, ask_hub, hub_file, local_folder
from knowwhen.models.onnx import ENCODER_NAMES

ONNX_FILES = ("onnx/model.onnx", "model.onnx")
INT8, INT8_FILES = ":int8", ("onnx/model_quantized.onnx", "model_quantized.onnx")
WEIGHTS_FILE, TOKENIZER_FILE = "model.safetensors", "tokenizer.json"
# A graph of fewer bytes than this has its weights in a second file.
LARGEST_BARE_GRAPH = 5_000_000


class EncoderUnavailableError(InputError):
    """The model is neither on this machine nor within reach."""


@dataclass(frozen=True, slots=True)
class Role:
    """What a small model is used for, and how messages speak of it."""

    noun: str
    argument: str  # The setting that names the model.
    classifies: bool  # Its labels' names are then needed too.
    how_to_do_without: str
    how_to_restore: str  # "{}" stands for the setting.


ENCODER = Role(
    noun="encoder",
    argument="encoder",
    classifies=False,
    how_to_do_without="`fit` also takes `--encoder none`",
    how_to_restore="Point {} at the original",
)
ENTAILMENT = Role(
    noun="entailment model",
    argument="entailment",
    classifies=True,
    how_to_do_without="`fit` also does without the flag",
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
                if model.stat().st_size < LARGEST_BARE_GRAPH:
                    fetch(f"{file}_data")
                needs_config = role.classifies or file == WEIGHTS_FILE
                return None if needs_config and not fetch(CONFIG_FILE) else (model, tokenizer)
    return None


def _file_in(folder: Path, file: str) -> Path | None:
    return folder / file if (folder / file).is_file() else None
