"""Records in, probability out. This file holds only defaults, which `--help` shows."""

DEFAULT_METHOD = "stacked"
DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"
DEFAULT_ENTAILMENT = "cross-encoder/nli-MiniLM2-L6-H768"
DEFAULT_QUALITY = "balanced"
DEFAULT_DELTA = 0.1
NO_ENCODER, BY_QUALITY = "none", "auto"
ENCODER_NAMES = {"multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"}
