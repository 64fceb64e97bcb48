"""`knowwhen demo`."""

from pathlib import Path
from typing import Annotated

import typer

from knowwhen.cli.flags.common import EncoderFlag
from knowwhen.cli.output import say
from knowwhen.models.onnx import DEFAULT_ENCODER


def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder for the demo's files.")
    ] = Path("knowwhen-demo"),
    encoder: EncoderFlag = DEFAULT_ENCODER,
    no_labels: Annotated[
        bool, typer.Option("--no-labels", help="Start with no labels, and certify on a hundred.")
    ] = False,
) -> None:
    """Run the whole job on bundled answers of a small open model.

    Example: `knowwhen demo`
    """
    from knowwhen.demo.main_job import run_demo

    run_demo(output, encoder, say, labels=not no_labels)
