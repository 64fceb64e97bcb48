"""Calibrating an open model from inside (Jiang et al. 2021).

No module here imports PyTorch until it is needed, but for `fine_tuning`.
"""

DEFAULT_KEPT = 5
DEFAULT_METHOD = "temperature"
