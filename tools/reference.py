"""Builds the reference from the docstrings, with pdoc, into build/reference."""

import importlib
import pkgutil
import shutil
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import pdoc.doc
import pdoc.render

PACKAGES = ("chainer", "chainerx", "chainermn", "onnx_chainer")
OUT = Path(__file__).resolve().parent.parent / "build" / "reference"


def public_modules(name: str) -> Iterator[ModuleType]:
    """A module and the public ones under it, each package before its contents."""
    module = importlib.import_module(name)
    yield module
    for child in pkgutil.iter_modules(vars(module).get("__path__", [])):
        if not child.name.startswith("_"):
            yield from public_modules(f"{name}.{child.name}")


def public_names(module: ModuleType) -> list[str]:
    """The functions and classes that a module lists in ``__all__``, a package imports, or a plain module defines."""
    home = PACKAGES if "__path__" in vars(module) or "__all__" in vars(module) else module.__name__
    names = vars(module).get("__all__") or [name for name in vars(module) if not name.startswith("_")]
    values = {name: getattr(module, name) for name in names}
    return [name for name, value in values.items() if callable(value) and str(value.__module__).startswith(home)]


def main() -> None:
    # pdoc shows what `__all__` lists. Each name goes on one page: that of the outermost package that exports it.
    exports = {module: public_names(module) for package in PACKAGES for module in public_modules(package)}
    pages = {}
    for module, names in exports.items():
        parents = [parent for parent in exports if module.__name__.startswith(f"{parent.__name__}.")]
        shown = {id(getattr(parent, name)) for parent in parents for name in exports[parent]}
        if own := [name for name in names if id(getattr(module, name)) not in shown]:
            module.__all__ = sorted(own, key=str.lower)
            pages[module.__name__] = pdoc.doc.Module(module)

    # pdoc tries to run the extension's stub file. The extension's docstrings have the signatures anyway.
    warnings.filterwarnings("ignore", "Error parsing type stubs")
    pdoc.render.configure(docformat="markdown", show_source=False)
    files = {f"{name.replace('.', '/')}.html": pdoc.render.html_module(page, pages) for name, page in pages.items()}
    files |= {"index.html": pdoc.render.html_index(pages), "search.js": pdoc.render.search_index(pages)}
    shutil.rmtree(OUT, ignore_errors=True)
    for name, text in files.items():
        (OUT / name).parent.mkdir(parents=True, exist_ok=True)
        (OUT / name).write_text(text, "utf-8")
    print(f"Open {OUT / 'index.html'}")


if __name__ == "__main__":
    main()
