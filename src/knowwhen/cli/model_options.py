"""Only benchmarks/paper.py imports this, and it goes once that file calls `ModelFlags`."""

from typing import TYPE_CHECKING, Any

from knowwhen.cli.flags.declaring import call_with_flags
from knowwhen.cli.flags.model import ModelFlags

if TYPE_CHECKING:
    from knowwhen.models.specs import Model


def model_from(flags: dict[str, Any]) -> "Model":
    return call_with_flags(ModelFlags, flags).model(flags["model"])
