"""One record tests one operation: values, dtypes, strides, devices and derivatives.

::

    from table import Op, fixed, floats, function_tests, ints

    test_function = function_tests([     # names are chainer.functions'; routine_tests takes chainerx's
        Op("tanh", reference=np.tanh, inputs=floats(-5, 5), edges=[0.0, 1e4, np.inf, np.nan]),
        Op("sum", reference=np.sum, inputs=floats(shape=(2, 3, 4)), kwargs={"axis": 1}),
        Op("concat", reference=np.hstack, inputs=[[floats(), floats()]]),         # one argument, a list
        Op("embed_id", reference=lambda i, w: w[i], inputs=[ints(0, 4, (5,)), floats(shape=(4, 3))]),
        Op(lambda x: x[::-1], reference=np.flipud, id="reversed"),
    ])

Each record is one pytest item, which checks that

- the outputs have the reference's values and shapes, and the inputs' float dtype, in every dtype of ``dtypes``, on
  contiguous, reversed and transposed inputs, on every device of ``DEVICES`` (routines: on the core's only);
- the gradients in all those cases agree with the float64 ones, and those with finite differences, up to ``order``;
- the inputs are left as they were;
- its trace, made on other arrays, gives the same outputs and gradients, or is refused for working on the host;
- its ``jvp`` agrees with finite differences, and its ``vmap``, and that of its gradient, with a loop.

``numpy.random`` is seeded before every call, so noise repeats.
"""

import dataclasses
import itertools
import os
import re
import warnings
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytest

import chainerx as cx
from chainerx._tracing import random_state

DEVICES = os.environ.get("TABLE_DEVICES", "@numpy native:0").split()
FLOATS = tuple(os.environ.get("TABLE_FLOATS", "float16 float32 float64").split())  # The narrowest first.

# As a share of the largest expected magnitude, or of 1 if that is smaller.
TOLERANCE = {"bfloat16": 4e-2, "float16": 5e-3, "float32": 2e-5, "float64": 1e-10}
GRADIENT_FACTOR = 4
STEP, DIFFERENCE_TOLERANCE = 1e-6, 1e-6

LAYOUTS = {
    "contiguous": lambda a: a.copy(),
    "reversed": lambda a: np.flip(np.flip(a).copy()) if a.ndim else a.copy(),
    "transposed": lambda a: a.T.copy().T,
}


@dataclasses.dataclass(frozen=True)
class Input:
    """An array argument, made by ``draw(generator)``. Floats take each dtype in turn; the rest keep theirs."""

    draw: Callable[[np.random.Generator], np.ndarray]
    differentiable: bool = True


def floats(low=-1.0, high=1.0, shape=(2, 3), avoid=()):
    """Floats in a range: all different, so that a maximum has no ties, and clear of the points in ``avoid``."""

    def draw(rng):
        size = int(np.prod(shape))
        values = low + (high - low) * (rng.permutation(size) + rng.uniform(0.2, 0.8, size)) / max(size, 1)
        margin = (high - low) / 50
        for point in avoid:
            values = np.where(abs(values - point) < margin, values + np.copysign(margin, values - point), values)
        return values.reshape(shape)

    return Input(draw)


def ints(low, high, shape=(2, 3), dtype="int32"):
    """Integers from ``low`` up to but not including ``high``."""
    return Input(lambda rng: rng.integers(low, high, shape).astype(dtype))


def bools(shape=(2, 3)):
    return ints(0, 2, shape, "bool")


def fixed(source):
    """A float input, or array, that gets no gradient: it is passed as a bare array."""
    return Input(_as_input(source).draw, differentiable=False)


@dataclasses.dataclass
class Op:
    """The record of one operation.

    Attributes:
        function: A name (dots allowed) or a callable. It returns an array or Variable, or nested sequences of them.
        reference: Takes the same arguments as float64 NumPy arrays. With None, results are compared with the
            operation's own in float64.
        inputs: The positional arguments, or a single one. Each is an ``Input``, a NumPy array, a list of these at any
            depth, or any other value, which is passed as it is.
        kwargs: Keyword arguments of both function and reference. Here only an ``Input`` is converted.
        edges: Values that fill the first float input in extra runs, whose outputs alone are checked. A tuple gives a
            value to each of the first float inputs.
        order: The highest derivative to check; 0 for none.
        dtypes: The float dtypes to run in.
        result_dtype: The dtype of the outputs, if it is not that of the float inputs.
        condition: How much the operation amplifies rounding errors, if it does. It scales the tolerances.
        id: The item's name, by default the function's and its keywords.
    """

    function: str | Callable[..., Any]
    reference: Callable[..., Any] | None = None
    inputs: Any = dataclasses.field(default_factory=floats)
    kwargs: dict[str, Any] = dataclasses.field(default_factory=dict)
    edges: Sequence[Any] = ()
    order: int = 2
    dtypes: Sequence[str] = FLOATS
    result_dtype: str | None = None
    condition: float = 1.0
    id: str | None = None

    def __str__(self):
        name = self.function if isinstance(self.function, str) else getattr(self.function, "__name__", "op")
        plain = (int, float, str, tuple, type(None))
        options = [f"{key}={value}" if isinstance(value, plain) else key for key, value in self.kwargs.items()]
        return self.id or "-".join([name, *options]).replace(" ", "")


def routine_tests(ops):
    """A test function that checks each record on core arrays. Names are looked up in ``chainerx``."""

    @pytest.mark.table
    @pytest.mark.parametrize("op", ops, ids=str)
    def test(op):
        check(op, cx, [CoreArrays(device) for device in DEVICES if not device.startswith("@")])

    return test


def function_tests(ops):
    """A test function that checks each record on Variables. Names are ``chainer.functions``'."""

    @pytest.mark.table
    @pytest.mark.parametrize("op", ops, ids=str)
    def test(op):
        import chainer.functions

        check(op, chainer.functions, [Variables(device) for device in DEVICES])

    return test


class CoreArrays:
    """How to make, read and differentiate bare core arrays."""

    def __init__(self, device):
        self.device = device
        self.on_gpu = device.startswith(("cuda", "@cupy"))

    def __str__(self):
        return f"{type(self).__name__} on {self.device}"

    def constant(self, array):
        if self.device == "@numpy":
            return array
        if self.device.startswith("native"):
            return cx._core.from_numpy(array, self.device)
        moved = _with_strides(array, self.device.replace("@cupy", "cuda"))
        return cx._to_cupy(moved) if self.device.startswith("@cupy") else moved

    def leaf(self, array):
        return self.constant(array).require_grad()

    def holding(self, array):
        return array

    def unwrapped(self, variable):
        return variable.chx_array

    def read(self, value):
        assert isinstance(value, cx.ndarray)
        assert value.device.name == self.device
        return cx.to_numpy(value)

    def grad(self, ys, xs, gys, again):
        pairs = [(y, gy) for y, gy in zip(ys, gys) if y.is_backprop_required()]
        if not pairs:
            return [None] * len(xs)
        ys, gys = map(list, zip(*pairs))
        return cx.grad(ys, xs, grad_outputs=gys, enable_double_backprop=again)


class Variables(CoreArrays):
    """The same for Variables, which may also hold NumPy or CuPy arrays."""

    def leaf(self, array):
        import chainer

        return chainer.Variable(self.constant(array))

    def holding(self, array):
        import chainer

        return chainer.as_variable(array)

    def unwrapped(self, variable):
        return variable

    def read(self, value):
        import chainer

        assert isinstance(value, chainer.Variable)
        assert value.device.name == self.device
        assert isinstance(value.array, value.device.supported_array_types)
        return _on_host(value.array)

    def grad(self, ys, xs, gys, again):
        import chainer

        pairs = [(y, chainer.as_variable(gy)) for y, gy in zip(ys, gys) if y.requires_grad]
        if not pairs:
            return [None] * len(xs)
        ys, gys = map(list, zip(*pairs))
        return chainer.grad(ys, xs, gys, enable_double_backprop=again)


def check(op, namespace, kinds):
    """Runs every check of one record on each kind of array."""
    case = _Case(op, namespace)
    for kind in kinds:
        _noting(f"{kind}", case.check, kind)


def _noting(note, function, *args):
    try:
        return function(*args)
    except Exception as error:
        error.add_note(f"with {note}")
        raise


def _with_strides(array, device):
    """A copy on a GPU that is reversed or transposed if the array is."""
    if array.flags.c_contiguous:
        return cx._core.from_numpy(array, device)
    if array.flags.f_contiguous:
        return cx._core.from_numpy(array.T, device).T
    return cx._core.from_numpy(np.flip(array), device)[(slice(None, None, -1),) * array.ndim]


def _on_host(value):
    array = getattr(value, "array", value)
    return cx.to_numpy(array) if isinstance(array, cx.ndarray) else array.get() if hasattr(array, "get") else array


def _as_input(value):
    return Input(lambda rng: value) if isinstance(value, np.ndarray) else value


def _map(function, tree):
    if isinstance(tree, dict):
        return {key: _map(function, value) for key, value in tree.items()}
    return type(tree)(_map(function, item) for item in tree) if type(tree) in (list, tuple) else function(tree)


def _flatten(tree):
    if isinstance(tree, list | tuple):
        return [leaf for item in tree for leaf in _flatten(item)]
    return [] if tree is None else [tree]


def _is_float(array):
    return cx.is_float(array.dtype)


def _cast(array, dtype):
    with np.errstate(over="ignore"):
        return array.astype(dtype) if _is_float(array) else array


def _another(a):
    """A positive definite matrix, say, stays one when it is scaled. Labels are moved."""
    return np.asarray(a * 0.75, a.dtype) if _is_float(a) else np.roll(a, 1, 0) if a.ndim else a


def _assert_close(actual, expected, tolerance, what, elementwise=False):
    assert actual.shape == expected.shape, f"{what} has shape {actual.shape}, not {expected.shape}"
    if not _is_float(actual):
        assert np.array_equal(actual, expected), f"{what}:\n{actual}\nexpected:\n{expected}"
        return
    actual, expected = actual.astype("float64"), _cast(expected, actual.dtype).astype("float64")
    size = np.where(np.isfinite(expected), abs(expected), 0)
    bound = tolerance * (np.maximum(size, 1) if elementwise else size.max(initial=1))
    with np.errstate(invalid="ignore"):
        close = (abs(actual - expected) <= bound) | (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    assert close.all(), f"{what}:\n{actual}\nexpected:\n{expected}"


class _Case:
    """A record with its inputs drawn. They are exact in its narrowest dtype, so one expected result serves all."""

    def __init__(self, op, namespace):
        self.op = op
        self.function = op.function
        if isinstance(op.function, str):
            self.function = namespace
            for name in op.function.split("."):
                self.function = getattr(self.function, name)
        self.rng = np.random.default_rng(zlib.crc32(str(op).encode()))
        self.narrowest = min(op.dtypes, key=FLOATS.index)
        positional = op.inputs if isinstance(op.inputs, list | tuple) else [op.inputs]
        self.arguments = (_map(_as_input, positional), op.kwargs)
        inputs = []
        _map(lambda item: inputs.append(item) if isinstance(item, Input) else None, self.arguments)
        self.arrays = [self.exact(np.asarray(item.draw(self.rng))) for item in inputs]
        self.leaves = [i for i, item in enumerate(inputs) if item.differentiable and _is_float(self.arrays[i])]

    def exact(self, array):
        return _cast(_cast(array, self.narrowest), "float64")

    def noise(self, like):
        return self.exact(np.asarray(self.rng.uniform(-1, 1, like.shape)))

    def call(self, function, values, seed=True):
        values = iter(values)
        args, kwargs = _map(lambda item: next(values) if isinstance(item, Input) else item, self.arguments)
        if seed:
            np.random.seed(0)
        return _flatten(function(*args, **kwargs))

    def run(self, kind, arrays):
        """The differentiable inputs and the outputs of one call."""
        self.given = values = [kind.leaf(a) if i in self.leaves else kind.constant(a) for i, a in enumerate(arrays)]
        return [values[i] for i in self.leaves], self.call(self.function, values)

    def expected(self, kind, arrays):
        arrays = [_cast(a, "float64").copy() for a in arrays]
        if self.op.reference is None:
            return [kind.read(y) for y in self.run(kind, arrays)[1]]
        with np.errstate(all="ignore"):
            return [np.asarray(y) for y in self.call(self.op.reference, arrays)]

    def check(self, kind):
        expected = self.expected(kind, self.arrays)
        assert expected, "the operation has no outputs"
        seeds = gradients = None
        if self.op.order and self.leaves:
            seeds, gradients = (self.compare_derivatives if kind.on_gpu else self.check_derivatives)(kind)
        dtypes = self.op.dtypes if any(map(_is_float, self.arrays)) else [None]
        runs = list(itertools.product(dtypes, LAYOUTS))
        # CuPy's arrays run the kernels of "cuda", so only their conversion is new: each dtype and layout once will do.
        for dtype, layout in runs[:: len(LAYOUTS) + 1] if kind.device.startswith("@cupy") else runs:
            _noting(f"{layout} {dtype} inputs", self.check_run, kind, dtype, layout, expected, seeds, gradients)
        for dtype in self.op.dtypes if len(self.op.edges) else ():
            _noting(f"{dtype} edges", self.check_edges, kind, dtype)
        if kind.device.startswith("native"):
            _noting("its trace", self.check_trace, kind, seeds)
        if seeds is not None and not kind.on_gpu:
            _noting("its jvp", self.check_jvp, kind)
        if self.arrays and not kind.on_gpu:
            _noting("its vmap", self.check_vmap, kind, seeds)

    def transformable(self, kind, arrays, places):
        """The operation as a function of the Variables that a transform gives it for some of its arrays."""

        def function(*variables):
            values = [kind.holding(a) if i in self.leaves else a for i, a in enumerate(map(kind.constant, arrays))]
            for i, variable in zip(places, variables):
                values[i] = kind.unwrapped(variable) if i in self.leaves else variable.array
            return self.call(self.function, values, seed=False)

        return function

    def check_jvp(self, kind):
        from chainer import transforms

        points = [self.arrays[i] for i in self.leaves]
        direction = [self.noise(point) for point in points]
        np.random.seed(0)
        given = ([kind.constant(a.copy()) for a in arrays] for arrays in (points, direction))
        ys, slopes = transforms.jvp(self.transformable(kind, [a.copy() for a in self.arrays], self.leaves), *given)
        moved = ([np.asarray(p + step * d) for p, d in zip(points, direction)] for step in (STEP, -STEP))
        up, down = (self.derivative(kind, at, []) for at in moved)
        slopes = [slope for slope, y in zip(slopes, ys) if _is_float(y)]
        for i, (slope, high, low) in enumerate(zip(slopes, up, down, strict=True)):
            tolerance = DIFFERENCE_TOLERANCE * self.op.condition * max(1, abs(high).max(initial=0))
            _assert_close(_on_host(slope), (high - low) / (2 * STEP), tolerance, f"the tangent of output {i}")

    def check_vmap(self, kind, seeds):
        """Maps all the arrays; on the core also the first alone, and all but the first."""
        from chainer import transforms

        dtype = max(self.op.dtypes, key=FLOATS.index)
        arrays = [_cast(a, dtype) for a in self.arrays]
        everything = list(range(len(arrays)))
        several = len(arrays) > 1 and kind.device.startswith("native")
        for places in [everything, [0], everything[1:]] if several else [everything]:
            outputs = self.transformable(kind, arrays, places)
            moving = [k for k, i in enumerate(places) if i in self.leaves]

            def with_gradients(*xs, outputs=outputs, moving=moving):
                def of_leaves(*given):
                    replaced = dict(enumerate(xs)) | dict(zip(moving, given))
                    return [y for y in outputs(*replaced.values()) if _is_float(y)]

                ys, pullback = transforms.vjp(of_leaves, *(xs[k] for k in moving))
                return [*ys, *pullback([kind.constant(seed.astype(y.dtype)) for seed, y in zip(seeds, ys)])]

            examples = [[_another(arrays[i]) for i in places], [arrays[i] for i in places]]
            for function in (outputs, with_gradients) if seeds and moving else (outputs,):
                _noting(f"arrays {places}", self.compare_with_loop, kind, function, examples)

    def compare_with_loop(self, kind, function, examples):
        from chainer import as_variable, transforms

        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "vmap: .* has no batching rule")
                stacked = transforms.vmap(function)(*(kind.constant(np.stack(pair)) for pair in zip(*examples)))
        except cx.TraceError as error:
            # A record's own Python code may be the culprit; one of the library's must be named, or draw with NumPy.
            cause = r"vmap: (?!the function)\w+ uses a value on the host|.* noise"
            assert not isinstance(self.op.function, str) or re.match(cause, str(error))
            return
        for k, example in enumerate(examples):
            before = random_state()
            expected = function(*(as_variable(kind.constant(a.copy())) for a in example))
            for i, (y, wanted) in enumerate(zip(map(_on_host, stacked), map(_on_host, expected), strict=True)):
                assert (y.dtype, y.shape[1:]) == (wanted.dtype, wanted.shape)
                if random_state() == before:  # Noise differs from the loop's.
                    tolerance = TOLERANCE.get(y.dtype.name, 0) * GRADIENT_FACTOR * self.op.condition
                    _assert_close(y[k, ...], wanted, tolerance, f"{function.__name__}[{i}] of example {k}")

    def check_trace(self, kind, seeds):
        def outputs(*arrays):
            values = [kind.holding(a) if i in self.leaves else a for i, a in enumerate(arrays)]
            return [getattr(y, "chx_array", y) for y in self.call(self.function, values, seed=False)]

        def with_gradients(*arrays):
            arrays = [a.as_grad_stopped().require_grad() if i in self.leaves else a for i, a in enumerate(arrays)]
            ys = [y for y in outputs(*arrays) if _is_float(y)]
            gys = [core.constant(seed.astype(y.dtype)) for seed, y in zip(seeds, ys)]
            return [gx for gx in core.grad(ys, [arrays[i] for i in self.leaves], gys, False) if gx is not None]

        core, dtype = CoreArrays(kind.device), max(self.op.dtypes, key=FLOATS.index)
        arrays = [_cast(a, dtype) for a in self.arrays]
        others = list(map(_another, arrays))
        for function in (outputs, with_gradients) if seeds else (outputs,):
            try:
                program = cx.trace(function, *(core.constant(np.asarray(a)) for a in others))
            except cx.TraceError as error:
                # A record's own Python code may be the culprit; one of the library's must be named.
                is_named = isinstance(self.op.function, str)
                assert not is_named or re.match(r"trace: (?!the function)\w+ .* on the host", str(error))
                return
            given = [core.constant(LAYOUTS["reversed"](a)) for a in arrays]
            np.random.seed(0)
            expected = function(*given)
            np.random.seed(0)
            for i, (y, wanted) in enumerate(zip(program(*given), expected, strict=True)):
                assert y.dtype == wanted.dtype
                tolerance = TOLERANCE.get(y.dtype.name, 0) * GRADIENT_FACTOR * self.op.condition
                _assert_close(cx.to_numpy(y), cx.to_numpy(wanted), tolerance, f"{function.__name__}[{i}]")

    def check_outputs(self, kind, ys, expected, dtype, elementwise=False):
        assert len(ys) == len(expected)
        for i, (y, wanted) in enumerate(zip(map(kind.read, ys), expected)):
            if self.op.result_dtype is not None:
                assert y.dtype == self.op.result_dtype
            elif _is_float(wanted) and dtype is not None:
                assert y.dtype == dtype
            else:
                assert y.dtype.kind.replace("u", "i") == wanted.dtype.kind.replace("u", "i")
            tolerance = max(TOLERANCE.get(dtype, 0), TOLERANCE.get(y.dtype.name, 0)) * self.op.condition
            _assert_close(y, wanted, tolerance, f"output {i}", elementwise)

    def check_run(self, kind, dtype, layout, expected, seeds, gradients):
        arrays = [LAYOUTS[layout](_cast(a, dtype)) for a in self.arrays]
        xs, ys = self.run(kind, arrays)
        self.check_outputs(kind, ys, expected, dtype)
        if seeds is not None:
            ys = [y for y in ys if _is_float(y)]
            gys = [kind.constant(LAYOUTS[layout](seed.astype(y.dtype))) for seed, y in zip(seeds, ys)]
            tolerance = max(TOLERANCE[a.dtype.name] for a in [*xs, *ys]) * GRADIENT_FACTOR * self.op.condition
            for i, gx, wanted in zip(self.leaves, kind.grad(ys, xs, gys, False), gradients):
                gx = np.zeros(wanted.shape, dtype) if gx is None else kind.read(gx)
                assert gx.dtype == dtype
                _assert_close(gx, wanted, tolerance, f"the gradient of input {i}")
            for seed, gy in zip(seeds, gys):
                assert np.array_equal(_on_host(gy), seed.astype(gy.dtype)), "an output's gradient was overwritten"
        for i, (after, before) in enumerate(zip(self.given, self.arrays)):
            assert np.array_equal(_on_host(after), before, equal_nan=True), f"input {i} was overwritten"

    def check_edges(self, kind, dtype):
        rows = np.array(self.op.edges, "float64").reshape(len(self.op.edges), -1)
        targets = [i for i, a in enumerate(self.arrays) if _is_float(a)][: rows.shape[1]]
        step = min(self.arrays[i].size for i in targets)
        for start in range(0, len(rows), step):
            arrays = list(self.arrays)
            for i, column in zip(targets, rows[start : start + step].T):
                arrays[i] = np.resize(column, arrays[i].shape)
            arrays = [_cast(a, dtype) for a in arrays]
            self.check_outputs(kind, self.run(kind, arrays)[1], self.expected(kind, arrays), dtype, elementwise=True)

    def derivative(self, kind, points, seeds, again=False):
        """The float outputs after one backward pass for each list of seeds, at the given values of the leaves.

        Each pass differentiates the last one's results with respect to the inputs and all earlier seeds.
        """
        arrays = list(self.arrays)
        for i, point in zip(self.leaves, points):
            arrays[i] = point
        xs, ys = self.run(kind, [a.copy() for a in arrays])
        ys = [y for y in ys if _is_float(y)]
        shapes = [y.shape for y in ys]
        for depth, level in enumerate(seeds, 1):
            gys = [kind.leaf(np.array(seed, getattr(y, "dtype", "float64"))) for seed, y in zip(level, ys)]
            reached = [i for i, y in enumerate(ys) if y is not None]
            ys = kind.grad([ys[i] for i in reached], xs, [gys[i] for i in reached], again or depth < len(seeds))
            shapes = [x.shape for x in xs]
            xs = xs + gys
        return [np.zeros(shape) if y is None else kind.read(y) for y, shape in zip(ys, shapes)]

    def compare_derivatives(self, kind):
        """Compares the highest order with the CPU's, whose own run takes the differences. Returns as below."""
        cpu, points = type(kind)("native:0"), [self.arrays[i] for i in self.leaves]
        seeds, results = [], [self.derivative(cpu, points, [])]
        for _ in range(self.op.order):
            seeds.append([self.noise(y) for y in results[-1]])
            results.append(self.derivative(cpu, points, seeds))
        tolerance = TOLERANCE["float64"] * GRADIENT_FACTOR * self.op.condition
        for actual, expected in zip(self.derivative(kind, points, seeds), results[-1], strict=True):
            _assert_close(actual, expected, tolerance, f"a derivative of order {self.op.order}")
        return seeds[0], results[1]

    def check_derivatives(self, kind):
        """Compares each order with central differences of the order below. Returns the first's seeds and results."""
        points = [self.arrays[i] for i in self.leaves]
        seeds, results = [], [self.derivative(kind, points, [])]
        for order in range(1, self.op.order + 1):
            weights = [self.noise(y) for y in results[-1]]
            results.append(self.derivative(kind, points, [*seeds, weights]))
            variables = _flatten([points, seeds])
            # One input at a time names the culprit; higher orders move all at once, which is cheaper.
            for group in [[i] for i in range(len(variables))] if order == 1 else [range(len(variables))]:
                direction = [self.noise(v) * (i in group) for i, v in enumerate(variables)]
                sides = []
                for step in (STEP, -STEP):
                    moved = iter([np.asarray(v + step * d) for v, d in zip(variables, direction)])
                    at = _map(lambda _, moved=moved: next(moved), [points, seeds])
                    # Recording is on, so that this covers the differentiable form of a fused backward pass.
                    sides.append(self.derivative(kind, *at, again=True))
                slope = sum(((up - down) * w).sum() for up, down, w in zip(*sides, weights)) / (2 * STEP)
                terms = np.concatenate([np.ravel(g * d) for g, d in zip(results[-1], direction)])
                bound = DIFFERENCE_TOLERANCE * self.op.condition * max(1, abs(terms).sum())
                assert abs(terms.sum() - slope) <= bound, (
                    f"order {order} along variables {list(group)}: backward gives {terms.sum()}, differences {slope}"
                )
            if order > 1:
                for i, (up, down, plain) in enumerate(zip(*sides, results[-2])):
                    tolerance = DIFFERENCE_TOLERANCE * self.op.condition
                    _assert_close((up + down) / 2, plain, tolerance, f"recorded gradient {i} of order {order - 1}")
            seeds.append(weights)
        return seeds[0], results[1]
