"""Choosing links and parameters by their paths."""

import difflib
import fnmatch
from collections.abc import Collection


def matching(pattern: str, paths: Collection[str]) -> list[str]:
    """The paths that fit a shell pattern, with or without their first slash. That none does is an error."""
    found = [path for path in paths if fnmatch.fnmatchcase(path, pattern) or fnmatch.fnmatchcase(path[1:], pattern)]
    if not found:
        nearest = difflib.get_close_matches(pattern, paths, cutoff=0)
        raise ValueError(f"nothing in the model matches {pattern!r}; the nearest paths are {nearest}")
    return found
