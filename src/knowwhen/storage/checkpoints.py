"""The progress of a long run, kept in a folder so that it can go on after a kill.

A file is named by a hash of all that led to it, so no other data or settings can pick it up.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from safetensors import SafetensorError

from knowwhen.errors import InputError, warn
from knowwhen.storage.files import StrPath, write_whole

Progress = TypeVar("Progress")

CHECKPOINT_FILE = re.compile(r"[a-z]+-[0-9a-f]{20}\.(json|safetensors)|\.knowwhen-\w+\.tmp")


class Checkpoints:
    """Named files of progress, for resuming a long job. Without a folder, nothing is kept."""

    def __init__(self, folder: StrPath | None) -> None:
        self.folder = None if folder is None else Path(folder)

    def load(self, name: str, parse: Callable[[bytes], Progress]) -> Progress | None:
        """Return a checkpoint as `parse` reads it, or None if that work must be done anew.

        If `parse` raises a ValueError, TypeError, KeyError or SafetensorError, the checkpoint is
        damaged, and a warning says so.
        """
        if self.folder is None or not (self.folder / name).is_file():
            return None
        try:
            return parse((self.folder / name).read_bytes())
        except (ValueError, TypeError, KeyError, SafetensorError):
            warn(f"{name} in {self.folder} is damaged, so that part of the work starts again.")
            return None

    def write(self, name: str, content: bytes) -> None:
        """Keep a checkpoint. If that fails, warn once, and let the job go on without any."""
        if self.folder is None:
            return
        try:
            write_whole(self.folder / name, content)
        except (OSError, InputError) as error:
            cause = getattr(error, "strerror", None) or "it is not a folder that can be written to"
            with suppress(OSError):
                self.folder.rmdir()  # Only if it is empty: earlier progress is still of use.
            warn(f"Progress cannot be kept in {self.folder}: {cause}. The run goes on without.")
            self.folder = None


@contextmanager
def kept_beside(output: Path | None) -> Iterator[Path | None]:
    """Yield a folder for the checkpoints of the job that writes `output`, if there is an output.

    The checkpoints are removed if the block succeeds, and stay for the next run if it fails.
    """
    folder = None if output is None else beside(output)
    yield folder
    if folder:
        clear(folder)


def beside(output: Path) -> Path:
    """Return the folder for the checkpoints of the job that writes `output`."""
    return Path(f"{output.resolve()}.checkpoints")


def clear(folder: Path) -> None:
    """Remove the checkpoints, and their folder unless it holds anything else."""
    with suppress(OSError):
        for path in folder.iterdir():
            if CHECKPOINT_FILE.fullmatch(path.name):
                path.unlink()
        folder.rmdir()
