"""The check that keeps a wrong label from becoming a meaningless loss."""

import chainerx as cx
from chainer._graph.spec import trace_options
from chainer.functions._checks import require_int
from chainerx import ndarray as Array


def require_between(low: int, high: int, **arrays: Array) -> None:
    """Each array must hold integers from low to high inclusive. This reads the values, so it waits for the device."""
    require_int(**arrays)
    for name, a in arrays.items() if trace_options.check_labels else ():
        values = cx.to_numpy(a)
        wrong = values[(values < low) | (values > high)]
        if wrong.size:
            raise ValueError(f"{name} must be between {low} and {high}, but holds {wrong[0]}")
