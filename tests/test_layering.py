"""Imports point from higher layers to lower ones only: see docs/architecture.md."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
CORE_LAYERS = ["base", "array", "kernels", "autograd", "ops", "replay", "bindings"]
FOLDERS = {
    "chainerx_cc/python/chainerx": "chainerx",
    "framework": "chainer",
    "functions": "chainer.functions",
    "links": "chainer.links",
    "chainermn": "chainermn",
}
# Every other module of chainer is in layer 1, with Variable, FunctionNode and Link.
LAYERS = {
    2: "optimizer optimizers optimizer_hooks serializers dataset datasets iterators",
    3: "functions",
    4: "links link_hooks distribution distributions",
    5: "training testing gradient_check",
}


def layer(module):
    package, _, rest = module.partition(".")
    if package != "chainer":
        return {"chainerx": 0, "chainermn": 6}.get(package, -1)
    return next((number for number, names in LAYERS.items() if rest.split(".")[0] in names.split()), 1)


def imports(path):
    """Those at the top of a module. One inside a function is how a lower layer offers a convenience."""
    for node in ast.parse(path.read_text()).body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("index", range(len(CORE_LAYERS)), ids=CORE_LAYERS)
def test_the_core(index):
    sources = [path for path in (ROOT / "chainerx_cc" / CORE_LAYERS[index]).rglob("*") if path.suffix in (".h", ".cc")]
    assert sources
    for path in sources:
        text = path.read_text()
        assert set(re.findall(r'#include "(\w+)/', text)) <= set(CORE_LAYERS[: index + 1]), path
        assert CORE_LAYERS[index] == "bindings" or not re.search(r"#include <(Python|pybind11)", text), path


@pytest.mark.parametrize("folder", FOLDERS)
def test_the_packages(folder):
    upward = []
    for path in (ROOT / folder).rglob("*.py"):
        module = ".".join([FOLDERS[folder], *path.relative_to(ROOT / folder).with_suffix("").parts])
        if module != "chainer.__init__":
            upward += [(module, name) for name in imports(path) if layer(name) > layer(module)]
    assert not upward
