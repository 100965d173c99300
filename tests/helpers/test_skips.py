"""The rule that nothing skips in CI."""

import pathlib
import shutil

import pytest
from isolated import run_python

FILES = {
    "test_module.py": "pytest.importorskip('no_such_peer')",
    "test_body.py": "def test(): pytest.importorskip('no_such_peer')",
    "test_mark.py": "@pytest.mark.skipif(True, reason='')\ndef test(): pass",
    "test_excused.py": "@pytest.mark.namespaces\ndef test(): pytest.skip()",
}


@pytest.mark.parametrize(("setting", "summary"), [("", "4 skipped"), ("1", "1 failed, 1 skipped, 2 errors")])
def test_a_skip_fails_only_in_ci(setting, summary, tmp_path):
    shutil.copy(pathlib.Path(__file__).parents[1] / "conftest.py", tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(f"import pytest\n{text}\n")
    options = ["-q", "--disable-warnings", "-o", "markers=namespaces", "--continue-on-collection-errors"]
    result = run_python("-m", "pytest", *options, cwd=tmp_path, env={"RECHAIN_NO_SKIPS": setting}, status=len(setting))
    assert summary in result.stdout
