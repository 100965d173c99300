"""Imports point from higher layers to lower ones only, in the order that docs/architecture.md states."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MANUAL = (ROOT / "docs" / "architecture.md").read_text()
CORE_ORDER, PACKAGE_ORDER = (
    [layer.replace(",", " ").split() for layer in line.split("←")]
    for line in re.findall(r"^- (\w+ ←.*(?:\n  .*)*)", MANUAL, re.MULTILINE)
)
CORE_LAYERS = [name for (name,) in CORE_ORDER]
FOLDERS = {
    "chainerx_cc/python/chainerx": "chainerx",
    "framework": "chainer",
    "functions": "chainer.functions",
    "links": "chainer.links",
    "chainermn": "chainermn",
    "onnx_chainer": "onnx_chainer",
}
# Modules that share the layer of one that the manual names. The rest of chainer is with Variable.
BESIDE = {
    "backends": "backend cuda types warnings _compat.old_paths _compat.private_names",
    "initializers": "initializer",
    "optimizers": "optimizer optimizer_hooks _support.step_plan _support.scaled_backward graph_optimizations",
    "datasets": "dataset",
    "distributions": "distribution",
    "testing": "gradient_check",
}
LAYERS = {name: number for number, names in enumerate(PACKAGE_ORDER) for name in names}
LAYERS |= {name: LAYERS[named] for named, names in BESIDE.items() for name in names.split()}


def layer(module):
    package, *parts = module.split(".")
    if package != "chainer":
        return LAYERS.get(package, -1) if "chainer" in package else -1
    return LAYERS.get(".".join(parts[:2]), LAYERS.get(parts[0] if parts else "", LAYERS["variable"]))


def imports(node):
    """All that a module imports, inside functions too, except for annotations alone."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


@pytest.mark.parametrize("index", range(len(CORE_LAYERS)), ids=CORE_LAYERS)
def test_the_core(index):
    sources = [path for path in (ROOT / "chainerx_cc" / CORE_LAYERS[index]).rglob("*") if path.suffix in (".h", ".cc")]
    assert sources
    for path in sources:
        text = path.read_text()
        assert set(re.findall(r'#include "(\w+)/', text)) <= set(CORE_LAYERS[: index + 1]), path
        assert index >= CORE_LAYERS.index("bindings") or not re.search(r"#include <(Python|pybind11)", text), path


@pytest.mark.parametrize("folder", FOLDERS)
def test_the_packages(folder):
    upward = []
    for path in (ROOT / folder).rglob("*.py"):
        module = ".".join([FOLDERS[folder], *path.relative_to(ROOT / folder).with_suffix("").parts])
        if module != "chainer.__init__":
            upward += [(module, name) for name in imports(ast.parse(path.read_text())) if layer(name) > layer(module)]
    assert not upward


def test_the_top_of_the_framework_is_public():
    private = {path.name for path in (ROOT / "framework").glob("_[!_]*")}
    assert private == {"_compat", "_graph", "_support"}


def test_importing_chainer_leaves_the_large_parts_for_later():
    code = """
import sys, chainer
late = ["training", "distributions", "graph_optimizations.schedule_manager", "inference._rewriting"]
assert not [name for name in late if f"chainer.{name}" in sys.modules]
from chainer.graph_optimizations.static_graph import ScheduleManager
assert isinstance(chainer.static_graph(abs).schedule_manager, ScheduleManager)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
