"""What a model knows: asking it facts, and searching for the prompts that draw most out.

The modules that need PyTorch are imported only when a local model runs.
"""

from importlib.util import find_spec

from knowwhen.errors import InputError

DEFAULT_BATCH_SIZE = 128
DEFAULT_TOP_PREDICTIONS = 10
DEFAULT_TEMPLATES_KEPT = 40
DEFAULT_PARSER = "en_core_web_sm"
DEFAULT_BEAMS = 7
DEFAULT_TOP_K = 3
DEFAULT_TRIGGERS = 5
DEFAULT_STEPS = 100
DEFAULT_TRIES = 10
DEFAULT_FACTS_IN_A_STEP = 32
DEFAULT_LABEL_TOKENS = 3


def check_extra(job: str, *packages: str) -> None:
    if missing := [name for name in packages if not find_spec(name)]:
        raise InputError(
            f"{job} needs {' and '.join(missing)}. In knowwhen's folder, run: "
            'pip install ".[train]"'
        )
