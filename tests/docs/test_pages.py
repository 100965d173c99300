"""The README and the manual: their code runs, their quotations are true and their links resolve.

Words after a block's language say how it is treated, and Markdown viewers ignore them:

- ``python`` alone is run. The blocks of a page run in order as one script, in an empty folder.
- A page whose code imports PyTorch runs up to that block without it, and then counts as skipped.
- ``python needs=gpu`` (or ``mpi``, or ``network``) is only compiled.
- ``cpp from=PATH``, in any language, must occur in that file.
"""

import importlib.util
import pathlib
import re
import subprocess
import sys
from typing import NamedTuple

import pytest

ROOT = pathlib.Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/*.md"))]
FENCE = re.compile(r"^( *)```(\w*)(.*)\n((?:.*\n)*?)\1```$", re.MULTILINE)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


class Block(NamedTuple):
    language: str
    mark: str
    lines: list[str]
    start: int  # The number of lines before its code.


def blocks(page):
    text = page.read_text("utf-8")
    for match in FENCE.finditer(text):
        indent, language, mark, code = match.groups()
        lines = [line.removeprefix(indent) for line in code.splitlines()]
        yield Block(language, mark.strip(), lines, text.count("\n", 0, match.start(4)))


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_the_code_runs(page, tmp_path):
    script = []  # Each line keeps its number, so a traceback points into the page.
    lacks_torch = False
    for block in blocks(page):
        if block.language != "python" or block.mark.startswith("from="):
            continue
        assert block.mark in ("", "needs=gpu", "needs=mpi", "needs=network")
        compile("\n" * block.start + "\n".join(block.lines), page, "exec")
        lacks_torch |= "import torch" in block.lines and not importlib.util.find_spec("torch")
        if not block.mark and not lacks_torch:
            script += [""] * (block.start - len(script)) + block.lines
    path = tmp_path / f"{page.name}.py"
    path.write_text("\n".join(script), "utf-8")
    result = subprocess.run([sys.executable, path], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    if lacks_torch:
        pytest.skip("the rest of the page needs PyTorch: make peers")


@each_page
def test_quotations_are_true(page):
    for block in blocks(page):
        if block.mark.startswith("from="):
            source = (ROOT / block.mark.removeprefix("from=")).read_text("utf-8")
            is_there = "".join("".join(block.lines).split()) in "".join(source.split())
            assert is_there, f"the block at line {block.start} is not {block.mark}"


@each_page
def test_relative_links_resolve(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
