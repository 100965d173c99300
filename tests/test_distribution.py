"""What the wheel declares."""

import pathlib
import tomllib

ROOT = pathlib.Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_the_licence_of_the_digits_is_declared_and_shipped():
    assert PROJECT["license"].split(" AND ") == ["MIT", "CC-BY-SA-3.0"]
    ours, digits = ((ROOT / name).read_text() for name in PROJECT["license-files"])
    assert "MIT License" in ours and "licenses/by-sa/3.0" in digits


def test_what_old_code_imports_without_asking_is_required():
    assert {"six", "filelock"} <= set(PROJECT["dependencies"])
