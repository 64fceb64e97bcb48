"""Small pretrained models that read text through ONNX Runtime, without PyTorch."""

DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"
DEFAULT_ENTAILMENT = "cross-encoder/nli-MiniLM2-L6-H768"
DEFAULT_EXTRACTIVE = "distilbert/distilbert-base-cased-distilled-squad"
NO_ENCODER = "none"
ENCODER_NAMES = {"multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"}
