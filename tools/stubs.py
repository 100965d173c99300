"""Writes the stubs that follow from the core's tables. A test fails if one is out of date."""

from pathlib import Path

from chainerx import _core

ROOT = Path(__file__).resolve().parent.parent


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


STUBS = {ROOT / "chainerx_cc/python/chainerx/_elementwise.pyi": elementwise}

if __name__ == "__main__":
    for path, write in STUBS.items():
        path.write_text(write())
