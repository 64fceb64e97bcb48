"""One file for each source of evidence. `registry.py` lists them."""
