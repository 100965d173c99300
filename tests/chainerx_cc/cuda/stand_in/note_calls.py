"""A pytest plugin that writes the calls made to the stand-in into the file named by CUPY_CALLS."""

import json
import os
from pathlib import Path

from cupy import machine


def pytest_sessionfinish():
    Path(os.environ["CUPY_CALLS"]).write_text(json.dumps(sorted(machine.calls)))
