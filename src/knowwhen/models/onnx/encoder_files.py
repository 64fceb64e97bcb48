"""Find a small model's files: in a folder, in the Hugging Face cache, or on the hub."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from knowwhen.errors import InputError
from knowwhen.models.onnx import ENCODER_NAMES

MODEL_FILES = ("onnx/model.onnx", "model.onnx")
INT8, INT8_FILES = ":int8", ("onnx/model_quantized.onnx", "model_quantized.onnx")
WEIGHTS_FILE, TOKENIZER_FILE, CONFIG_FILE = "model.safetensors", "tokenizer.json", "config.json"
# A graph this small has its weights in a second file.
LARGEST_BARE_GRAPH = 5_000_000

Fetch = Callable[[str], Path | None]


class EncoderUnavailableError(InputError):
    """The model is neither on this machine nor within reach."""


@dataclass(frozen=True, slots=True)
class Role:
    noun: str
    flag: str
    classifies: bool  # Its labels' names are then needed too.
    without: str
    way_back: str


ENCODER = Role(
    "encoder",
    "--encoder",
    False,
    "`fit` also takes `--encoder none`",
    "Point --encoder at the original",
)
ENTAILMENT = Role(
    "entailment model",
    "--entailment",
    True,
    "`fit` also does without the flag",
    "Put back the original",
)


@dataclass(frozen=True, slots=True)
class EncoderFiles:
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
    """Return the files, touching the network only when they are not on this machine.

    By default, Transformers' weights serve where there is no ONNX file.
    """
    place = name.removesuffix(INT8) or name
    ending = name.removeprefix(place)
    if role is ENCODER and not Path(place).is_dir():
        place = ENCODER_NAMES.get(place, place)
    name = f"{place}{ending}"
    forms = {True: MODEL_FILES, False: (WEIGHTS_FILE,), None: (*MODEL_FILES, WEIGHTS_FILE)}
    wanted = INT8_FILES if ending else forms[as_onnx]
    if (folder := Path(place).expanduser()).is_dir():
        folder = folder.resolve()
        found = _pick(lambda file: p if (p := folder / file).is_file() else None, wanted, role)
        if found is None:
            raise InputError(
                f"{folder} is not an {role.noun}: it needs {TOKENIZER_FILE}, {CONFIG_FILE} and one "
                f"of {', '.join(wanted)}. Save a model there, or name one on the hub."
            )
        return EncoderFiles(f"{folder}{ending}", None, *found)
    found = _pick(_hub(place, revision, cached=True), wanted, role)
    # Weights that another program left in the cache must not hide the hub's ONNX file.
    is_settled = found is not None and (found[0].name != WEIGHTS_FILE or as_onnx is False)
    if not is_settled and _hub_answers(place):
        found = _pick(_hub(place, revision, cached=False), wanted, role)
    if found is None:
        raise EncoderUnavailableError(
            f"The {role.noun} {name} is not a folder and could not be downloaded. Check the name "
            f"and the network: it must offer {wanted[0]} and {TOKENIZER_FILE}. Or give "
            f"{role.flag} a local folder; {role.without}."
        )
    return EncoderFiles(name, found[1].parent.name, *found)


def _pick(fetch: Fetch, wanted: tuple[str, ...], role: Role) -> tuple[Path, Path] | None:
    if tokenizer := fetch(TOKENIZER_FILE):
        for file in wanted:
            if model := fetch(file):
                if model.stat().st_size < LARGEST_BARE_GRAPH:
                    fetch(f"{file}_data")
                needs_config = role.classifies or file == WEIGHTS_FILE
                return None if needs_config and not fetch(CONFIG_FILE) else (model, tokenizer)
    return None


def _hub(name: str, revision: str | None, *, cached: bool) -> Fetch:
    from huggingface_hub import hf_hub_download

    def fetch(file: str) -> Path | None:
        with suppress(Exception):  # The hub's client passes on whatever its HTTP library raises.
            return Path(hf_hub_download(name, file, revision=revision, local_files_only=cached))
        return None

    return fetch


def _hub_answers(name: str) -> bool:
    """Ask once. With no network, a download would spend half a minute on retries."""
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url

    try:
        get_hf_file_metadata(
            hf_hub_url(name, TOKENIZER_FILE), timeout=constants.HF_HUB_ETAG_TIMEOUT
        )
    except Exception as error:
        return getattr(error, "response", None) is not None
    return True
