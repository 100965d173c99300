"""A converter for each operation that is taken whole. Any other gives way to its parts."""

from onnx_chainer._converters import elementwise, indexing, layers, recurrent, reductions, shapes, windows
from onnx_chainer._converters.table import Call, converter_for

__all__ = [
    "Call", "converter_for", "elementwise", "indexing", "layers", "recurrent", "reductions", "shapes", "windows",
]  # fmt: skip
