"""Restores a module's names when the program imports it, and stands in for the modules that are gone."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from . import python_names

# Each module that is gone, and the one that has its contents.
_NUMPY_LIB = """arraypad arraysetops arrayterator function_base histograms index_tricks nanfunctions polynomial
    shape_base twodim_base type_check ufunclike utils"""
STAND_INS = {
    "imp": ".old_imp",
    "pipes": "shlex",
    "pkg_resources": ".old_pkg_resources",
    "numpy.dual": "numpy.linalg",
    "numpy.fft.helper": "numpy.fft._helper",
    "numpy.linalg.linalg": "numpy.linalg._linalg",
    "numpy.testing.utils": "numpy.testing",
    **{f"numpy.lib.{name}": f"numpy.lib._{name}_impl" for name in _NUMPY_LIB.split()},
}


def _restore(module: ModuleType) -> None:
    if module.__name__ == "numpy":
        importlib.import_module(".numpy_names", __package__).restore()
    else:
        python_names.restore(module)


class _RestoringLoader:
    def __init__(self, loader: Any) -> None:
        self.loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        _restore(module)


class _Watcher:
    """Comes first in ``sys.meta_path``. Nothing is imported early, so the program's own order of imports holds."""

    def find_spec(self, name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "numpy" and name not in python_names.REMOVED:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := finder.find_spec(name, path, target):
                loader: Any = spec.loader and _RestoringLoader(spec.loader)
                spec.loader = loader
                return spec
        return None


class _StandIns:
    """Comes last in ``sys.meta_path``, so a real module always wins."""

    def find_spec(self, name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader) if name in STAND_INS else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        source = importlib.import_module(STAND_INS[module.__name__], __package__)
        vars(module).update({name: value for name, value in vars(source).items() if not name.startswith("__")})


def install() -> None:
    """Restores the names of the modules that are loaded, and of the others once they are."""
    for name in python_names.REMOVED.keys() & sys.modules.keys():
        _restore(sys.modules[name])
    sys.meta_path.insert(0, _Watcher())
    sys.meta_path.append(_StandIns())
