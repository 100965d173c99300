"""The ways in which this processor can multiply in bfloat16."""

import contextlib

import chainerx as cx

PAIRED_MODES = sorted({"emulated", cx.get_bfloat16_mode()} - {"off"})


@contextlib.contextmanager
def bfloat16_mode(name):
    previous = cx.get_bfloat16_mode()
    cx.set_bfloat16_mode(name)
    try:
        yield
    finally:
        cx.set_bfloat16_mode(previous)
