"""Every record of the operation table exports and agrees in ONNX Runtime, or the manual lists it."""

import importlib.util
import pathlib
import re

import numpy as np
import onnx
import pytest
import table
from onnx_runs import run

import chainer
import chainerx as cx
import onnx_chainer

TESTS = pathlib.Path(__file__).parents[1]
MANUAL = (TESTS.parent / "docs" / "onnx.md").read_text("utf-8")
LISTED = set(re.findall(r"`(?:\w+\.)*(\w+)`", MANUAL.partition("## What does not export")[2].partition("\n## ")[0]))
NOISE = {"Dropout", "RandomUniformLike"}


def records():
    for path in sorted(TESTS.rglob("test_*.py")):
        if path.parent.name != "helpers" and re.search(r"= (function|routine)_tests\(", path.read_text("utf-8")):
            spec = importlib.util.spec_from_file_location(path.stem, path)
            spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
            for test in vars(module).values():
                maker = getattr(test, "__qualname__", "").partition(".<locals>.")
                if maker[0] in ("function_tests", "routine_tests") and maker[2]:
                    (ops,) = (mark.args[1] for mark in test.pytestmark if mark.name == "parametrize")
                    is_function = maker[0] == "function_tests"
                    yield from (pytest.param(op, is_function, id=f"{path.stem[5:]}:{op}") for op in ops)


@pytest.mark.parametrize(("op", "is_function"), list(records()))
def test_record(op, is_function):
    case = table._Case(op, chainer.functions if is_function else cx)
    arrays = [table._cast(a, "float32") for a in case.arrays]

    def model(*xs):
        values = [x if is_function and i in case.leaves else x.array for i, x in enumerate(xs)]
        return case.call(case.function, values, seed=False)

    # The example has other values than the test, so that none can be built into the graph unseen.
    example = [np.asarray(a * 0.75 if table._is_float(a) else np.roll(a, 1, 0) if a.ndim else a) for a in arrays]
    try:
        proto = onnx_chainer.export(model, example, train=True)
    except cx.TraceError as error:
        name = re.match(r"trace: (\w+)|export: ONNX has no operator for (\w+)|", str(error))
        name = op.function.split(".")[-1] if isinstance(op.function, str) else name[1] or name[2]
        if name == "the" and not isinstance(op.function, str):
            return  # The record's own Python reads values.
        assert name in LISTED, f"{error}. Give {name} a converter in onnx_chainer, or list it in docs/onnx.md"
        return
    onnx.checker.check_model(proto, full_check=True)
    expected = [cx.to_numpy(chainer.as_array(y)) for y in model(*(chainer.Variable(cx.array(a)) for a in arrays))]
    for i, (y, wanted) in enumerate(zip(run(proto, *arrays), expected, strict=True)):
        assert (y.shape, y.dtype) == (wanted.shape, wanted.dtype)
        if NOISE.isdisjoint(node.op_type for node in proto.graph.node):
            tolerance = table.TOLERANCE["float16" if y.dtype == "float16" else "float32"] * op.condition
            table._assert_close(y, wanted, tolerance, f"output {i}")
