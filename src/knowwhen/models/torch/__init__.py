"""Language models on this machine, through PyTorch and Transformers."""
