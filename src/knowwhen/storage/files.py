"""Output files that appear whole or not at all."""

import errno
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, TypeGuard

from knowwhen.errors import InputError
from knowwhen.storage.locks import is_live_log

StrPath = str | os.PathLike[str]

DESCRIPTORS = {"-": 1, "/dev/stdout": 1, "/dev/stderr": 2}
ANY_WRITE_PERMISSION = 0o222
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def check_writable(path: Path, *, folder: bool = False) -> None:
    """Refuse an output that cannot or must not be written, so that no job fails at its end."""
    if path.exists() and path.is_dir() != folder:
        found, wanted = ("a file", "a folder") if folder else ("a folder", "a file")
        raise InputError(f"{path} is {found}, but the output is {wanted}. Choose another name.")
    if is_stream(path):
        return
    if path.exists() and _is_read_only(path):
        raise InputError(f"{path} is read-only. Choose another name, or make it writable.")
    if not folder and is_live_log(path):
        raise InputError(
            f"{path} is the log of a running service, and writing to it would lose rows and "
            "labels. Choose another name."
        )
    target = Path(os.path.realpath(path)) if path.is_symlink() else path
    home = target if folder else target.parent
    nearest = next(parent for parent in (home, *home.parents) if parent.exists())
    if not nearest.is_dir():
        raise InputError(f"{path} cannot be made, as {nearest} is a file. Choose another path.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{path} cannot be made, as {nearest} is read-only. Choose another path.")


def _is_read_only(path: Path) -> bool:
    """The permission bits count too, since the superuser has access to everything."""
    return not path.stat().st_mode & ANY_WRITE_PERMISSION or not os.access(path, os.W_OK)


@contextmanager
def replacing(path: Path, last_check: Callable[[], None] | None = None) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path`, unless the block or `last_check` raises."""
    check_writable(path)
    if is_stream(path):
        # Reopening a descriptor that the shell has pointed at a file would lose its position.
        descriptor = DESCRIPTORS.get(str(path))
        with os.fdopen(os.dup(descriptor), "wb") if descriptor else path.open("ab") as stream:
            yield stream
        return
    target = path.resolve()  # Replace what a link points to, not the link.
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".knowwhen-{uuid.uuid4().hex[:12]}.tmp")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if last_check:
            last_check()
        draft.replace(target)
    except OSError as error:
        if error.errno in NO_ROOM and error.filename in (None, str(draft)):
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def check_distinct(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    """Refuse to write over an input, or twice to one file."""
    taken = [path for path in inputs if str(path) != "-"]
    for path in outputs:
        if any(is_same_file(path, other) for other in taken):
            raise InputError(
                f"{path} is in use already and would be overwritten. Choose another name."
            )
        taken.append(path)


def is_same_file(first: Path, second: Path) -> bool:
    """Tell whether two paths lead to one file, by any kind of link, or would once it is made."""
    if first.is_file() and second.is_file():
        return first.samefile(second)
    return first.resolve() == second.resolve()


def write_whole(path: Path, content: bytes) -> None:
    """Write a file atomically: a reader sees the old content or the new."""
    write_together({path: content})


def write_together(contents: Mapping[Path, bytes]) -> None:
    """Write several files atomically. None is replaced until all have been written in full."""
    with ExitStack() as stack:
        for path, content in contents.items():
            stream = stack.enter_context(replacing(path))
            stream.write(content)
            stream.flush()


def is_file(given: object) -> TypeGuard[StrPath]:
    """Tell whether a value is the path of a file, rather than rows or a text of any length."""
    return isinstance(given, str | os.PathLike) and os.path.isfile(given)  # noqa: PTH113


def is_stream(path: Path) -> bool:
    """Tell whether a path is a pipe or device, which must be written to and not replaced."""
    if str(path) in DESCRIPTORS:
        return True
    return path.exists() and not path.is_file() and not path.is_dir()
