"""Exports models to ONNX. It needs the extra ``onnx``."""

from chainer._support.extras import require

require("onnx", "onnx")

from onnx_chainer import onnx_helper
from onnx_chainer._export import MAXIMUM_OPSET_VERSION, MINIMUM_OPSET_VERSION, export, export_testcase
from onnx_chainer._external import Context, FunctionConverterParams
from onnx_chainer._graph import ExportError

__all__ = [
    "MAXIMUM_OPSET_VERSION", "MINIMUM_OPSET_VERSION", "Context", "ExportError", "FunctionConverterParams", "export",
    "export_testcase", "onnx_helper",
]  # fmt: skip
