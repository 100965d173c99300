"""Replacing a file in one step, so that a crash or a full disk leaves the old one."""

import contextlib
import os
from collections.abc import Iterator

FilePath = str | os.PathLike[str]
PATH_TYPES = (str, bytes, os.PathLike)
SCRATCH_PREFIX = ".partial-"


@contextlib.contextmanager
def replacing(path: FilePath | bytes, *, durable: bool = True) -> Iterator[str]:
    """Yields a scratch path with the same base name, which takes the place of ``path`` if the block succeeds.

    With ``durable``, the data reach the disk first, so that a power cut cannot leave an empty file.
    """
    import shutil
    import tempfile

    path = os.fsdecode(path)
    if os.path.isfile(path):
        os.close(os.open(path, os.O_WRONLY))  # Renaming asks only the folder, and would replace a read-only file.
    elif os.path.exists(path):
        yield path  # A device or a pipe must stay what it is.
        return
    target = os.path.realpath(path)
    try:
        folder = tempfile.mkdtemp(prefix=SCRATCH_PREFIX, dir=os.path.dirname(target))
    except OSError as error:
        raise type(error)(error.errno, error.strerror, path) from None
    try:
        scratch = os.path.join(folder, os.path.basename(path))
        yield scratch
        if durable and os.path.isfile(scratch):
            with open(scratch, "rb") as file:
                os.fsync(file.fileno())
        with contextlib.suppress(OSError):
            shutil.copymode(target, scratch)
        os.replace(scratch, target)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def write_text(path: FilePath, text: str) -> None:
    """Replaces a text file, so that no reader sees half of it."""
    with replacing(path, durable=False) as scratch, open(scratch, "w", encoding="utf-8") as file:
        file.write(text)
