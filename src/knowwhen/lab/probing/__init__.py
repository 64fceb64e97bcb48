"""What a model knows: asking it facts, and searching for the prompts that draw most out.

The modules that need PyTorch are imported only when a local model runs.
"""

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
