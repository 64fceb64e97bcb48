"""Where a Hugging Face model is: in a folder, on the hub, or in the cache if the hub is away."""

from functools import cache
from pathlib import Path

from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache

from knowwhen.errors import InputError

CONFIG = "config.json"
SECONDS_WITH_A_COPY, SECONDS_WITHOUT = 3, 30


def source_of(name: str, hint: str = "") -> str:
    """Return what Transformers should load: a folder, or a hub name. `hint` is a further remedy."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        return str(folder)
    try:
        return _hub_or_cache(name)
    except ValueError:
        cause = "it is neither a folder nor a name that the hub could have"
    except ConnectionError:
        cause = "it is not on this machine, and the hub cannot be reached"
    raise not_loaded(name, cause, hint)


def not_loaded(name: str, cause: str, hint: str = "") -> InputError:
    return InputError(
        f"{name} could not be loaded as a Hugging Face model ({cause}). Check the name or folder, "
        f"and the network. {hint}".rstrip()
    )


@cache
def _hub_or_cache(name: str) -> str:
    """Ask once. With no network, Transformers would spend minutes on retries for each file."""
    url, cached = hf_hub_url(name, CONFIG), try_to_load_from_cache(name, CONFIG)
    copy = str(Path(cached).parent) if isinstance(cached, str) else ""
    try:
        get_hf_file_metadata(url, timeout=SECONDS_WITH_A_COPY if copy else SECONDS_WITHOUT)
    except Exception as error:  # The hub's client passes on whatever its HTTP library raises.
        if copy:
            return copy
        if getattr(error, "response", None) is None:
            raise ConnectionError from None
    return name
