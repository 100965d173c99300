"""A converter for each operation that is taken whole. Any other gives way to its parts."""

from onnx_chainer._converters import elementwise, indexing, layers, recurrent, reductions, scientific, shapes, windows
from onnx_chainer._converters.table import ON_HOST, Call, converter_for

__all__ = ["ON_HOST", "Call", "converter_for"]
