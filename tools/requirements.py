"""Prints the requirements of one extra, or of "build", so that make can install them without rebuilding the core."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).resolve().parent.parent / "pyproject.toml").read_text())
groups = {"build": project["build-system"]["requires"], **project["project"]["optional-dependencies"]}
print(*groups[sys.argv[1]])
