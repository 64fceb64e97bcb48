"""Find a Hugging Face model: in a folder, in the local cache, or on the hub."""

import json
from functools import cache
from pathlib import Path
from typing import Literal

import huggingface_hub  # Its parts load on first use, so a model in a folder never waits for them.

from knowwhen.errors import InputError

# What a small model gives: a state for each token, labels for a text, or spans in a passage.
Head = Literal["states", "labels", "spans"]

CONFIG_FILE, WEIGHTS_FILE = "config.json", "model.safetensors"
TIMEOUT_WITH_A_COPY, TIMEOUT_WITHOUT = 3, 30  # In seconds.


def local_folder(name: str) -> Path | None:
    """Return the folder that a model's name stands for, or None if there is no such folder."""
    folder = Path(name).expanduser()
    return folder if folder.is_dir() else None


def hub_file(
    name: str, file: str, revision: str | None = None, *, download: bool = False
) -> Path | None:
    """Return the cached copy of a repository's file, fetching it if `download` is set."""
    try:
        path = huggingface_hub.hf_hub_download(
            name, file, revision=revision, local_files_only=not download
        )
    except Exception:  # The hub's client passes on whatever its HTTP library raises.
        return None
    return Path(path)


def ask_hub(
    name: str, file: str, timeout: float | None = None
) -> Literal["found", "refused", "unreachable", "bad name"]:
    """Ask the hub for a file, once. With no network, a download would spend minutes on retries."""
    try:
        url = huggingface_hub.hf_hub_url(name, file)
    except ValueError:
        return "bad name"
    try:
        huggingface_hub.get_hf_file_metadata(
            url, timeout=timeout or huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT
        )
    except Exception as error:
        return "unreachable" if getattr(error, "response", None) is None else "refused"
    return "found"


def download_size(name: str) -> int:
    """Return the bytes of a model's weights that are still to be downloaded, or 0 if unknown."""
    if local_folder(name) or ask_hub(name, CONFIG_FILE) != "found":
        return 0
    listing = hub_file(name, f"{WEIGHTS_FILE}.index.json", download=True)
    try:
        files = (
            set(json.loads(listing.read_bytes())["weight_map"].values())
            if listing
            else {WEIGHTS_FILE}
        )
        urls = (
            huggingface_hub.hf_hub_url(name, file) for file in files if not hub_file(name, file)
        )
        return sum(huggingface_hub.get_hf_file_metadata(url).size or 0 for url in urls)
    except Exception:  # Loading the model will say what is wrong.
        return 0


def source_of(name: str, hint: str = "") -> str:
    """Return what Transformers should load: a folder, or a hub name. `hint` is a further remedy."""
    if folder := local_folder(name):
        return str(folder)
    try:
        return _hub_or_cache(name)
    except LookupError as error:
        raise not_loaded(name, str(error), hint) from None


def not_loaded(name: str, cause: str, hint: str = "") -> InputError:
    return InputError(
        f"{name} could not be loaded as a Hugging Face model ({cause}). Check the name or folder, "
        f"and the network. {hint}".rstrip()
    )


@cache
def _hub_or_cache(name: str) -> str:
    """Return the name if the hub answers, and otherwise the folder of the cached copy."""
    config = hub_file(name, CONFIG_FILE)
    status = ask_hub(name, CONFIG_FILE, TIMEOUT_WITH_A_COPY if config else TIMEOUT_WITHOUT)
    if config and status != "found":
        return str(config.parent)
    if status == "bad name":
        raise LookupError("it is neither a folder nor a name that the hub could have")
    if status == "unreachable":
        raise LookupError("it is not on this machine, and the hub cannot be reached")
    return name
