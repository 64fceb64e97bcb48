"""Calibrating an open model from inside (Jiang et al. 2021).

No module here imports PyTorch until it is needed, but for `fine_tuning`.
"""

from importlib.util import find_spec

from knowwhen.errors import InputError

DEFAULT_CANDIDATES = 5
DEFAULT_METHOD = "temperature"
DEFAULT_TRANSLATOR = "google/flan-t5-base"
DEFAULT_LANGUAGES = ("English", "German")
DEFAULT_PARAPHRASE_BEAMS = 10


def check_extra() -> None:
    if missing := [
        name for name in ("torch", "transformers", "peft", "bm25s") if not find_spec(name)
    ]:
        raise InputError(
            f"Choosing runs a model on this machine, and needs {', '.join(missing)}. In knowwhen's "
            'folder, run: pip install ".[train]"'
        )
