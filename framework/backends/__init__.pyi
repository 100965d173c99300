# Written by tools/stubs.py.
from typing import Any
from . import base as base, core as core, cpu as cpu, cuda as cuda, gpu as gpu, intel64 as intel64
