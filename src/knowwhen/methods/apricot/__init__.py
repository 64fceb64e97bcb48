"""APRICOT (Ulmer et al. 2024): a small model, fine-tuned to tell from text if an answer is right.

PyTorch is needed to fit, and is imported only then. This file holds only what `--help` shows.
"""

DEFAULT_BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
INPUTS = ("question", "choices", "context", "reasoning", "answer", "confidence")
