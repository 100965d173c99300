"""Builds build/tree, where symbolic links give each source folder its import name.

Type checkers cannot follow the folder mapping in setup.py, but they can read this tree.
"""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TREE = ROOT / "build" / "tree"


def main() -> None:
    wanted = {TREE / "chainer" / entry.name: entry for entry in (ROOT / "framework").iterdir()}
    wanted.pop(TREE / "chainer" / "__pycache__", None)
    wanted[TREE / "chainer" / "functions"] = ROOT / "functions"
    wanted[TREE / "chainer" / "links"] = ROOT / "links"
    wanted[TREE / "chainerx"] = ROOT / "chainerx_cc" / "python" / "chainerx"
    wanted[TREE / "chainermn"] = ROOT / "chainermn"
    wanted[TREE / "onnx_chainer"] = ROOT / "onnx_chainer"

    (TREE / "chainer").mkdir(parents=True, exist_ok=True)
    for link in (TREE / "chainer").iterdir():
        if link.is_symlink() and link not in wanted:
            link.unlink()
    for link, target in wanted.items():
        if not link.is_symlink():
            link.symlink_to(target)


if __name__ == "__main__":
    main()
