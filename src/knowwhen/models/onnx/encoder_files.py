# ruff: noqa: RUF100
from knowwhen.models.onnx.small_model import EncoderUnavailableError as EncoderUnavailableError  # noqa  # FORWARD
from knowwhen.models.onnx.small_model import find_encoder as find_encoder  # noqa  # FORWARD
