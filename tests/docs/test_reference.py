"""The site that ``make reference`` builds: its links lead somewhere, its search has both parts, and text stays text."""

import html
import json
import pathlib
import posixpath
import re
import subprocess
import sys

import pytest

ROOT = pathlib.Path(__file__).parents[2]
MARKUP = '<img src=x onerror="alert(1)"> & </script>'

# In a process of its own, since the tool rewrites each module's __all__.
BUILD = """
import pathlib, sys, chainer.functions, reference
chainer.functions.relu6.__doc__ = "Plain {0} and ``{0}``.\\n\\nArgs:\\n    x: {0}\\n\\n>>> {0}".format(sys.argv[2])
reference.build(pathlib.Path(sys.argv[1]))
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    subprocess.run([sys.executable, "-c", BUILD, folder, MARKUP], cwd=ROOT / "tools", check=True, timeout=600)
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text("utf-8", "replace") for path in files}


def test_the_site(site):
    anchors = {name: {"", *re.findall(r' id="([^"]*)"', text)} for name, text in site.items()}
    links = set()
    for name, text in site.items():
        text = re.sub(r"(?s)<script>.*?</script>", "", text) if name.endswith(".html") else ""
        for url in re.findall(r'<(?:a|img) [^>]*?(?:href|src)="([^":]*)"', text):
            path, _, anchor = url.partition("#")
            links.add((posixpath.normpath(posixpath.join(posixpath.dirname(name), path)) if path else name, anchor))
    assert {("docs/performance.png", ""), ("chainer/links.html", "Linear"), ("examples/cnn.py.html", "")} <= links
    assert {(f"docs/{page.stem}.html", "") for page in ROOT.glob("docs/*.md")} <= links

    entries = json.JSONDecoder().raw_decode(site["search.js"].partition("const docs = ")[2])[0]
    found = {(f"{entry['modulename'].replace('.', '/')}.html", entry["qualname"]) for entry in entries}
    assert {
        ("onnx_chainer.html", "export"),
        ("chainermn.html", "create_communicator"),
        ("index.html", "limits"),
    } <= found
    assert len({entry["fullname"] for entry in entries}) == len(entries)  # The search keeps one of each name.
    assert not sorted((page, anchor) for page, anchor in links | found if anchor not in anchors.get(page, ()))

    page = site["chainer/functions.html"]
    [entry] = [each for each in entries if each["fullname"] == "chainer.functions.relu6"]
    assert "<img src=x" not in page and html.unescape(re.sub("<[^>]*>", "", page)).count(MARKUP) == 4
    assert "<" not in entry["doc"] and MARKUP in html.unescape(entry["doc"])
