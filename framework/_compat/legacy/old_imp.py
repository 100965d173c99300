"""What programs ask of ``imp``, which Python 3.12 removed: chiefly to load a model from the path of its source."""

import importlib.util
import os
import sys
from importlib.machinery import PathFinder, SourceFileLoader
from types import ModuleType
from typing import IO

PY_SOURCE, C_EXTENSION, PKG_DIRECTORY = 1, 3, 5
new_module = ModuleType
reload = importlib.reload


def _load(name: str, path: str, loader: SourceFileLoader | None = None) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    if spec is None or spec.loader is None:
        raise ImportError(f"{path} is not a module", name=name)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def load_source(name: str, pathname: str, file: IO | None = None) -> ModuleType:
    return _load(name, pathname, SourceFileLoader(name, pathname))


def find_module(name: str, path: list[str] | None = None) -> tuple[IO | None, str, tuple[str, str, int]]:
    spec = PathFinder.find_spec(name, path)
    if spec is None or spec.origin is None:
        raise ImportError(f"No module named {name!r}", name=name)
    if spec.submodule_search_locations:
        return None, os.path.dirname(spec.origin), ("", "", PKG_DIRECTORY)
    suffix = os.path.splitext(spec.origin)[1]
    mode, kind = ("r", PY_SOURCE) if suffix == ".py" else ("rb", C_EXTENSION)
    return open(spec.origin, mode), spec.origin, (suffix, mode, kind)


def load_module(name: str, file: IO | None, filename: str, details: tuple[str, str, int]) -> ModuleType:
    return _load(name, os.path.join(filename, "__init__.py") if details[2] == PKG_DIRECTORY else filename)
