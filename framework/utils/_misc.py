"""Helpers that have nothing to do with arrays."""

import contextlib
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def tempdir(**kwargs: Any) -> Iterator[str]:
    """A directory that is removed when the block ends. Takes ``ignore_errors`` and ``mkdtemp``'s keywords."""
    import shutil
    import tempfile

    ignore_errors = kwargs.pop("ignore_errors", False)
    path = tempfile.mkdtemp(**kwargs)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=ignore_errors)


def _repr_with_named_data(inst: object, **kwargs: object) -> str:
    fields = " ".join(f"{name}={value}" for name, value in kwargs.items())
    return f"<{type(inst).__module__}.{type(inst).__name__} {fields}>"
