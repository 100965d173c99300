"""Writes the stubs that follow from the code, and `make format` runs it. A test fails if one is out of date.

A package's stub lists what it exports, and leaves out the ``__getattr__`` that would excuse any misspelt name. That of
``chainer.functions`` also has the signatures that follow from each ``Spec``. Editors find docstrings in the source.
"""

import ast
import functools
import importlib
import inspect
import pkgutil
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import ModuleType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from chainer._compat.old_paths import CHILDREN
from chainerx import _core

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = ("chainer", "chainerx", "chainermn", "onnx_chainer")
HEADER = "# Written by tools/stubs.py."

# The tables of the names that a package imports on first use.
LAZY = {"chainer": "_DISTRIBUTION_NAMES", "chainer.links": "_VISION_MODELS"}

# Functions that give one Variable or a tuple: the argument that decides, and its values for each.
ONE_OR_TUPLE = {
    "qr": ("mode", Literal["r"], Literal["reduced", "complete"]),
    "split_axis": ("force_tuple", None, Literal[True]),
    "svd": ("compute_uv", Literal[False], Literal[True]),
}

FUNCTION_IMPORTS = """\
# mypy: disable-error-code="overload-overlap"
# pyright: reportOverlappingOverload=false
from collections.abc import Callable, Sequence
from typing import Any, Literal, Never, overload

from chainer.types import VariableLike
from chainer.variable import Variable
"""


def elementwise() -> str:
    lines = [
        '"""Written by tools/stubs.py from kernels/elementwise_table.h."""\n',
        "from chainerx._core import _Operand, ndarray\n",
    ]
    for _, name, _, operands, _, doc in _core.elementwise_rows():
        if doc:
            parameters = "x: ndarray" if operands == "(x)" else "x1: _Operand, x2: _Operand"
            lines.append(f'def {name}({parameters}) -> ndarray:\n    """{doc}"""\n')
    return "\n".join(lines)


def overloads(name: str, signature: inspect.Signature) -> Iterator[inspect.Signature]:
    """Tells the results of a function apart if its arguments do, so that a caller need not."""
    if get_origin(signature.return_annotation) not in (Union, UnionType):
        yield signature
        return
    one, several = get_args(signature.return_annotation)
    first, *_ = parameters = list(signature.parameters.values())
    if first.kind is first.VAR_POSITIONAL:
        x, y = (first.replace(name=each, kind=first.POSITIONAL_ONLY) for each in "xy")
        yield inspect.Signature([x], return_annotation=one)
        yield inspect.Signature([x, y, first], return_annotation=several)
    elif (flags := [p.name for p in parameters if p.name.startswith("return_")]) or name in ONE_OR_TUPLE:
        switch, *values = (flags[0], Literal[False], Literal[True]) if flags else ONE_OR_TUPLE[name]
        default = signature.parameters[switch].default or False
        cases = [(value, result) for value, result in zip(values, (one, several)) if value is not None]
        for value, result in sorted(cases, key=lambda case: default not in get_args(case[0])):
            usual = default in get_args(value)
            chosen = signature.parameters[switch].replace(annotation=value, default=default if usual else ...)
            if usual and signature.parameters[switch].default is None:
                chosen = chosen.replace(annotation=value | None, default=None)
            changed = [chosen if p.name == switch else p for p in parameters]
            yield inspect.Signature(changed, return_annotation=result)
    yield signature.replace(return_annotation=Any)


def definitions(name: str, function: Callable[..., Any]) -> Iterator[str]:
    signatures = list(overloads(name, inspect.signature(function)))
    for signature in signatures:
        text = re.sub(r"\b(typing|collections\.abc|chainer\.types|chainer\.variable)\.", "", str(signature))
        yield "@overload\n" * (len(signatures) > 1) + f"def {name}{unions_with_bars(text)}: ..."


class _Bars(ast.NodeTransformer):
    """Spells ``Union`` and ``Optional`` with bars, as only some versions of Python print them."""

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        members = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        if ast.unparse(node.value) == "Optional":
            members.append(ast.Constant(None))
        elif ast.unparse(node.value) != "Union":
            return node
        return functools.reduce(lambda left, right: ast.BinOp(left, ast.BitOr(), right), members)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return {"NoneType": ast.Constant(None), "Ellipsis": ast.Constant(...)}.get(node.id, node)


def unions_with_bars(signature: str) -> str:
    return ast.unparse(_Bars().visit(ast.parse(f"def f{signature}: ..."))).removeprefix("def f").rpartition(":")[0]


def exporting(module: str, names: Iterable[str]) -> str:
    """An import that a checker takes for an export."""
    text = ", ".join(name if name == "*" else f"{name}~as~{name}" for name in names)
    if len(module) + len(text) > 107:
        text = "(\n" + textwrap.fill(text, 120, initial_indent="    ", subsequent_indent="    ") + "\n)"
    return f"from {module} import {text.replace('~', ' ')}"


def statements(package: ModuleType) -> Iterator[ast.stmt]:
    for node in ast.parse(inspect.getsource(package)).body:
        yield from node.body if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING" else [node]


def members(package: ModuleType) -> Iterator[str]:
    """What a package's ``__init__.py`` imports or defines for its users."""
    for node in statements(package):
        if isinstance(node, ast.ImportFrom) and node.module not in ("typing", "chainer._compat", package.__name__):
            yield exporting(str(node.module), [alias.name for alias in node.names])
        elif isinstance(node, ast.Import):
            yield from (f"import {each.name} as {each.asname}" for each in node.names if (each.asname or "_")[0] != "_")
        elif isinstance(node, ast.FunctionDef) and node.name[0] != "_":
            yield f"def {node.name}({ast.unparse(node.args)}) -> {ast.unparse(node.returns)}: ..."
        elif isinstance(node, ast.Assign):
            for name in (each.id for target in node.targets for each in ast.walk(target) if isinstance(each, ast.Name)):
                if name[0] != "_" or name == "__version__":
                    kind = type(getattr(package, name)).__name__.replace("tuple", "tuple[Any, ...]")
                    yield f"{name} = {node.value.id}" if isinstance(node.value, ast.Name) else f"{name}: {kind}"
    for name in vars(package).get(LAZY.get(package.__name__, ""), ()):
        yield exporting(getattr(package, name).__module__, [name])


def is_module_or_absent(package: ModuleType, name: str) -> bool:
    return isinstance(vars(package).get(name, package), ModuleType)


def package_stub(package: ModuleType) -> str:
    name = package.__name__
    if name == "chainer.functions":
        functions = {key: value for key, value in vars(package).items() if inspect.isfunction(value) and key[0] != "_"}
        lines = [FUNCTION_IMPORTS, *(line for key in sorted(functions) for line in definitions(key, functions[key]))]
    else:
        lines = ["from typing import Any", *members(package)]
    children = [each.name for each in pkgutil.iter_modules(package.__path__) if each.name[0] != "_"]
    children += ["functions", "links"] * (name == "chainer")  # In a checkout they lie in other folders.
    if children := sorted(child for child in set(children) if is_module_or_absent(package, child)):
        lines.append(exporting(".", children))
    # Chainer's module paths have no files for a checker to read.
    old = [*CHILDREN.get(name, ()), *vars(package).get("_MODULE_ALIASES", ())]
    lines += [f"{child}: Any" for child in old if child[0] != "_" and is_module_or_absent(package, child)]
    return "\n".join([HEADER, *lines, ""])


def packages(name: str) -> Iterator[ModuleType]:
    """The public packages that gather names from their modules and have no ``__all__``."""
    package = importlib.import_module(name)
    imports = [str(node.module) for node in statements(package) if isinstance(node, ast.ImportFrom)]
    if "__all__" not in vars(package) and name != "chainerx.cuda" and any(each.startswith(name) for each in imports):
        yield package
    for child in pkgutil.iter_modules(package.__path__):
        if child.ispkg and child.name[0] != "_":
            yield from packages(f"{name}.{child.name}")


def path_of(package: ModuleType) -> Path:
    """Where the stub is in the checkout, wherever the package was imported from."""
    top, *inner = package.__name__.split(".")
    folder = {"chainer": "framework", "chainerx": "chainerx_cc/python/chainerx"}.get(top, top)
    return ROOT.joinpath("" if inner[:1] in (["functions"], ["links"]) else folder, *inner, "__init__.pyi")


STUBS = {ROOT / "chainerx_cc/python/chainerx/_elementwise.pyi": elementwise} | {
    path_of(package): functools.partial(package_stub, package)
    for name in (*PACKAGES, "chainer.functions", "chainer.links")
    for package in packages(name)
}

if __name__ == "__main__":
    for path, write in STUBS.items():
        path.write_text(write())
