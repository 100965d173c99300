"""A table of a model's links, their output shapes and their parameter counts."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from chainer.configuration import using_config
from chainer.link import Link
from chainer.link_hook import LinkHook, _ForwardPostprocessCallbackArgs
from chainer.variable import Parameter


@dataclasses.dataclass(frozen=True)
class SummaryRow:
    """One link. ``shapes`` lists the distinct results of its calls, and ``n_params`` includes its children's."""

    path: str
    type_name: str
    shapes: list[Any]
    n_params: int


@dataclasses.dataclass(frozen=True, repr=False)
class Summary:
    """What ``summarize`` returns. It prints as a table."""

    rows: list[SummaryRow]
    n_params: int
    n_bytes: int

    def __repr__(self) -> str:
        cells = [("Link", "Type", "Output", "Parameters")]
        for row in self.rows:
            cells.append((row.path, row.type_name, " | ".join(map(str, row.shapes)) or "-", f"{row.n_params:,}"))
        widths = [max(map(len, column)) for column in zip(*cells)]
        lines = ["  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, "<<<>", widths)) for row in cells]
        return "\n".join([*lines, f"Total: {self.n_params:,} parameters, {self.n_bytes / 1e6:.2f} MB"])


def _shape_of(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shape_of(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_shape_of(item) for item in value]
    return getattr(value, "shape", None)


class _ShapeRecorder(LinkHook):
    name = "summarize"

    def __init__(self) -> None:
        self.shapes: dict[int, list[Any]] = {}  # by the id of a link, in the order of their first calls

    def forward_preprocess(self, args: Any) -> None:
        self.shapes.setdefault(id(args.link), [])

    def forward_postprocess(self, args: _ForwardPostprocessCallbackArgs) -> None:
        self.record(args.link, args.out)

    def record(self, link: Link, out: Any) -> None:
        if (shape := _shape_of(out)) not in self.shapes[id(link)]:
            self.shapes[id(link)].append(shape)


def _distinct(params: Iterable[Parameter]) -> list[Parameter]:
    return list({id(param._data): param for param in params}.values())


def _recurrent_state(link: Link) -> dict[str, Any]:
    return {name: getattr(link, name) for name in ("c", "h") if hasattr(link, "reset_state") and hasattr(link, name)}


def summarize(model: Link, *inputs: Any, **kwargs: Any) -> Summary:
    """Calls the model once, in test mode, and lists its links in the order they ran. Print the result.

    The call sizes lazy layers, but changes no running average or recurrent state. With no inputs the model is not
    called. Shared parameters count once. A child that defines ``__call__`` instead of ``forward`` shows no shape.

    >>> model = chainer.Sequential(L.Linear(3, 4), F.relu, L.Linear(4, 2))
    >>> print(chainer.summarize(model, np.ones((5, 3), np.float32)))
    Link  Type        Output  Parameters
    /     Sequential  (5, 2)          26
    /0    Linear      (5, 4)          16
    /1    Linear      (5, 2)          10
    Total: 26 parameters, 0.00 MB
    """
    recorder = _ShapeRecorder()
    recorder.shapes[id(model)] = []
    if inputs or kwargs:
        states = [(link, _recurrent_state(link)) for link in model.links()]
        try:
            with recorder, using_config("train", False), using_config("enable_backprop", False):
                recorder.record(model, model(*inputs, **kwargs))
        finally:
            for link, state in states:
                vars(link).update(state)
    started = {key: position for position, key in enumerate(recorder.shapes)}

    def first_call(link: Link) -> int:
        return min(started.get(id(member), len(started)) for member in link.links())

    rows = []
    for path, link in sorted(model.namedlinks(), key=lambda named: first_call(named[1])):
        count = sum(param.size for param in _distinct(link.params(False)))
        rows.append(SummaryRow(path, type(link).__name__, recorder.shapes.get(id(link), []), count))
    params = _distinct(model.params(False))
    return Summary(rows, sum(param.size for param in params), sum(param.array.nbytes for param in params))
