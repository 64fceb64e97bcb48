"""The progress of a long run, kept in a folder so that it can go on after a kill.

A file is named by a hash of all that led to it, so no other data or settings can pick it up.
"""

import re
from contextlib import suppress
from pathlib import Path

from knowwhen.errors import InputError, warn
from knowwhen.storage.files import StrPath, write_whole

OWN_FILE = re.compile(r"[a-z]+-[0-9a-f]{20}\.(json|safetensors)|\.knowwhen-\w+\.tmp")


class Checkpoints:
    """Without a folder, it keeps nothing."""

    def __init__(self, folder: StrPath | None) -> None:
        self.folder = None if folder is None else Path(folder)

    def read(self, name: str) -> bytes | None:
        if self.folder and (self.folder / name).is_file():
            return (self.folder / name).read_bytes()
        return None

    def write(self, name: str, content: bytes) -> None:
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

    def warn_of_damage(self, name: str) -> None:
        warn(f"{name} in {self.folder} is damaged, so that part of the work starts again.")


def beside(output: Path) -> Path:
    return Path(f"{output.resolve()}.checkpoints")


def clear(folder: Path) -> None:
    """Remove the checkpoints, and their folder unless it holds anything else."""
    with suppress(OSError):
        for path in folder.iterdir():
            if OWN_FILE.fullmatch(path.name):
                path.unlink()
        folder.rmdir()
