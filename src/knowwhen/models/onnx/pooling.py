"""How a sentence encoder's makers mean it to be used: its pooling, and the prefix of each text."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from knowwhen.models.hub import TIMEOUT_WITH_A_COPY, ask_hub, hub_file, local_folder
from knowwhen.models.onnx import ENCODER_NAMES
from knowwhen.records.logprobs import as_string, value_at

Pooling = Literal["mean", "cls", "lasttoken"]

POOLING_FILE, PROMPTS_FILE = "1_Pooling/config.json", "config_sentence_transformers.json"
# ONNX copies often lack those files, and e5 gives its prefix only on its model card.
BGE, E5 = re.compile(r"(?i)\bbge-"), re.compile(r"(?i)\be5-(?:small|base|large)(?!.*instruct)")
KNOWN_TO_BE_PLAIN = re.compile(r"(?i)/all-(?:minilm|mpnet)-")


def intended_usage(name: str, revision: str | None) -> dict[str, str]:
    """Return an encoder's `pooling` and `prefix`, from Sentence Transformers' files or its name."""
    if name in ENCODER_NAMES.values() or KNOWN_TO_BE_PLAIN.search(name):
        return {}
    config, prompts = (_settings(name, revision, file) for file in (POOLING_FILE, PROMPTS_FILE))
    flags = {"cls": "cls_token", "lasttoken": "lasttoken", "mean": "mean_tokens"}
    chosen = (
        pooling
        for pooling, flag in flags.items()
        if value_at(config, f"pooling_mode_{flag}") or value_at(config, "pooling_mode") == pooling
    )
    family = Path(name).name
    prefix = value_at(prompts, "prompts", as_string(value_at(prompts, "default_prompt_name")))
    return {
        "pooling": next(chosen, "cls" if BGE.search(family) else "mean"),
        "prefix": as_string(prefix) or ("query: " if E5.search(family) else ""),
    }


def _settings(name: str, revision: str | None, file: str) -> Any:
    """Return the JSON in one of a model's files, or None if it has no such file."""
    path = folder / file if (folder := local_folder(name)) else hub_file(name, file, revision)
    if path is None and ask_hub(name, file, TIMEOUT_WITH_A_COPY) == "found":
        path = hub_file(name, file, revision, download=True)
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes()) if path else None
    return None
