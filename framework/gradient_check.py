"""Checking backpropagation against finite differences."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy

import chainer
from chainer import backend
from chainer._support import allclose
from chainer.backends.cpu import array_to_cpu
from chainer.configuration import using_config
from chainer.function_node import FunctionNode
from chainer.variable import Variable
from chainerx._dtypes import is_float

_Outputs = list[numpy.ndarray | None]


class NondifferentiableError(Exception):
    """The function has a kink or a jump so near the point that finite differences mean nothing."""


def assert_allclose(x: Any, y: Any, atol: float = 1e-5, rtol: float = 1e-4, verbose: bool = True) -> None:
    """The old home of ``chainer.testing.assert_allclose``, with the same ``atol``, ``rtol`` and ``verbose``."""
    message = "gradient_check.assert_allclose is deprecated: use chainer.testing.assert_allclose"
    warnings.warn(message, DeprecationWarning, stacklevel=2)
    allclose.assert_allclose(x, y, atol, rtol, verbose)


def _as_tuple(values: Any) -> tuple[Any, ...]:
    return tuple(values) if isinstance(values, tuple | list) else (values,)


def _is_float(array: Any) -> bool:
    return array is not None and is_float(array.dtype)


def _host_copies(arrays: Sequence[Any]) -> _Outputs:
    return [None if a is None else numpy.array(array_to_cpu(a)) for a in arrays]


def _double(array: Any) -> numpy.ndarray:
    return array_to_cpu(array).astype(numpy.float64)


def describe_arrays(arrays: Sequence[Any]) -> str:
    """The shape and dtype of each array, for a message."""
    return ", ".join("None" if a is None else f"{a.shape}:{a.dtype}" for a in arrays)


def _is_smooth(samples: numpy.ndarray, atol: float, rtol: float) -> bool:
    """Whether a parabola fits each element's values at five evenly spaced points, the first axis."""
    finite = numpy.isfinite(samples)
    if (finite != finite[0]).any():
        return False
    rounding = ml_dtypes.finfo(samples.dtype).eps if is_float(samples.dtype) else 0
    y = numpy.where(finite, samples, 0).astype(numpy.float64).reshape(5, -1)
    # What no parabola can fit lies along the discrete orthogonal polynomials of degree 3 and 4.
    cubic, quartic = numpy.array([[-1, 2, 0, -2, 1], [1, -4, 6, -4, 1]]) @ (y - y[2])
    misfit = numpy.sqrt((cubic**2 / 10 + quartic**2 / 70) / 5)
    return bool((misfit <= atol + rtol * numpy.ptp(y, axis=0) + rounding * abs(y).max(axis=0)).all())


def _slope(
    outputs_at: Callable[[float], _Outputs],
    grad_outputs: Sequence[Any],
    eps: float,
    centre: _Outputs | None = None,
    kink_tolerance: tuple[float, float] = (0, 0),
) -> float:
    """The derivative at 0 of ``sum(outputs_at(t) * grad_outputs)``. Given the outputs at 0, it looks for kinks."""
    if centre is None:
        weights, runs = numpy.array([-1, 1]) / 2, [outputs_at(-eps), outputs_at(eps)]
    else:
        weights = numpy.array([1, -8, 0, 8, -1]) / 6
        runs = [outputs_at(-eps), outputs_at(-eps / 2), centre, outputs_at(eps / 2), outputs_at(eps)]
    if len(runs[0]) != len(grad_outputs):
        raise AssertionError(f"there are {len(runs[0])} outputs, but {len(grad_outputs)} output gradients")
    total = 0.0
    for i, (gy, *ys) in enumerate(zip(grad_outputs, *runs)):
        if ys[0] is None:
            continue
        samples = numpy.stack(ys)
        if centre is not None and not _is_smooth(samples, *kink_tolerance):
            raise NondifferentiableError(f"output {i} is not smooth within eps={eps}; at five points it is\n{samples}")
        if gy is None:
            continue
        gy = _double(gy)
        if gy.ndim and gy.shape != samples.shape[1:]:
            raise AssertionError(f"output {i} has shape {samples.shape[1:]}, but its gradient has {gy.shape}")
        with numpy.errstate(invalid="ignore"):
            total += (numpy.tensordot(weights, _double(samples) - samples[0], 1) * gy).sum() / eps
    return total


def _check_eps(eps: float) -> None:
    if not eps > 0:
        raise AssertionError(f"eps must be positive, not {eps}")


def numerical_grad(
    f: Callable[[], Sequence[Any]],
    inputs: Sequence[Any],
    grad_outputs: Sequence[Any],
    eps: float = 1e-3,
    detect_nondifferentiable: bool = False,
    diff_atol: float = 0,
    diff_rtol: float = 1e-2,
    center_outputs: Sequence[Any] | None = None,
) -> list[Any]:
    """The gradient of ``sum(f() * grad_outputs)`` for each input, by central differences.

    f takes no arguments: it reads the input arrays, whose elements are changed in turn and put back. With
    ``detect_nondifferentiable``, NondifferentiableError is raised where an output strays from a parabola by more than
    ``diff_atol + diff_rtol * (its range)``; ``center_outputs``, the value of ``f()``, saves one call. The step is
    ``eps``.
    """
    _check_eps(eps)
    arrays = [a for a in (*inputs, *grad_outputs) if not numpy.isscalar(a)]
    if not backend.is_arrays_compatible(arrays):
        raise RuntimeError(f"numerical_grad needs arrays of one library, but got {[type(a) for a in arrays]}")
    if not all(map(_is_float, inputs)):
        raise RuntimeError(f"numerical_grad needs inputs that hold floats, but got {describe_arrays(inputs)}")
    centre = None
    if detect_nondifferentiable:
        centre = _host_copies(f() if center_outputs is None else center_outputs)

    def partial(x: Any, index: tuple[int, ...]) -> float:
        original = x[index].copy()

        def outputs_at(step: float) -> _Outputs:
            x[index] = float(original) + step
            return _host_copies(f())

        try:
            return _slope(outputs_at, grad_outputs, eps, centre, (diff_atol, diff_rtol))
        finally:
            x[index] = original

    grads = []
    for x in inputs:
        writable = backend.from_chx(x)
        with backend.cuda.get_device_from_array(writable):
            grad = numpy.array([partial(writable, index) for index in numpy.ndindex(x.shape)], x.dtype)
        grads.append(backend.get_device_from_array(x).send(grad.reshape(x.shape)))
    return grads


class _Seed(FunctionNode):
    """A stand-in loss that hands the given gradients to its inputs, even to repeated ones and to leaves."""

    def __init__(self, grads: Sequence[Variable]) -> None:
        self.grads = grads

    def forward(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        return (backend.get_array_module(*inputs).zeros((), inputs[0].dtype),)

    def backward(self, target_input_indexes: Sequence[int], grad_outputs: Any) -> tuple[Variable, ...]:
        return tuple(self.grads[i] for i in target_input_indexes)


def _variable(array: Any) -> Variable | None:
    """A new leaf over the array's memory."""
    if array is None:
        return None
    if hasattr(array, "as_grad_stopped"):
        array = array.as_grad_stopped()
    return Variable(array, requires_grad=_is_float(array))


def _loss_gradient(ys: Sequence[Any]) -> Any:
    if len(ys) != 1 or ys[0].shape != ():
        raise ValueError(f"y_grad may be None only for one output of shape (), not for {describe_arrays(ys)}")
    return ys[0].device.send(numpy.ones((), ys[0].dtype))


class _CheckBackward:
    """Compares the two derivatives along one random direction through all the inputs and parameters."""

    def __init__(
        self, func: Callable[..., Any], xs: Sequence[Any], params: Sequence[Variable], no_grads: Sequence[bool] | None
    ) -> None:
        if no_grads is None:
            no_grads = [False] * len(xs)
        if len(no_grads) != len(xs):
            raise ValueError(f"no_grads has {len(no_grads)} items, but there are {len(xs)} inputs")
        self.func, self.params, self.input_count = func, params, len(xs)
        if any(param.array is None for param in params):
            self._call(xs)  # Initializes them.
        self.arrays = [*xs, *(param.array for param in params)]
        frozen = [*no_grads, *[False] * len(params)]
        moving = [i for i, array in enumerate(self.arrays) if _is_float(array) and not frozen[i]]
        sizes = [self.arrays[i].size for i in moving]
        parts = numpy.split(self._sample_unit_vector(sum(sizes), numpy), numpy.cumsum(sizes, dtype=int))
        self.directions = {i: part.reshape(self.arrays[i].shape) for i, part in zip(moving, parts)}

    @staticmethod
    def _sample_unit_vector(size: int, xp: Any) -> Any:
        """A random direction in which no component is small enough to hide a wrong gradient."""
        vector = xp.random.normal(size=size)
        if size:
            vector += xp.copysign(0.2 * xp.sqrt((vector**2).mean()), vector)
            vector /= xp.linalg.norm(vector)
        return vector

    def _call(self, arrays: Sequence[Any]) -> tuple[list[Variable | None], tuple[Variable | None, ...]]:
        xs = [_variable(array) for array in arrays[: self.input_count]]
        ys = _as_tuple(self.func(*xs))
        if not all(y is None or isinstance(y, Variable) for y in ys):
            raise TypeError(f"the function must return Variables, but returned {[type(y) for y in ys]}")
        return xs, ys

    def backward(self, gys: Sequence[Any] | None) -> tuple[float, Sequence[Any], _Outputs]:
        """The derivative by backpropagation, and the output gradients and outputs that it used."""
        for param in self.params:
            param.cleargrad()
        xs, ys = self._call(self.arrays)
        if gys is None:
            gys = [_loss_gradient(ys)]
        pairs = [(y, gy) for y, gy in zip(ys, gys) if gy is not None]
        if len(ys) != len(gys) or any(y is None or (y.shape, y.dtype) != (gy.shape, gy.dtype) for y, gy in pairs):
            raise ValueError(
                "the outputs and their gradients must match in number, shapes and dtypes\n"
                f"outputs:   {describe_arrays(ys)}\ngradients: {describe_arrays(gys)}"
            )
        outputs = _host_copies([None if y is None else y.array for y in ys])
        if seeded := [(y, gy) for y, gy in pairs if y is not None and _is_float(y) and y.requires_grad]:
            seed = _Seed([Variable(gy, requires_grad=False) for _, gy in seeded])
            seed.apply([y for y, _ in seeded])[0].backward()

        slope = 0.0
        for i, leaf in enumerate([*xs, *self.params]):
            if leaf is None or not _is_float(leaf) or leaf.grad is None:
                continue
            if i in self.directions:
                slope += (_double(leaf.grad) * self.directions[i]).sum()
            elif _double(leaf.grad).any():
                raise RuntimeError(f"input {i} is marked in no_grads, so its gradient must be None")
        return slope, gys, outputs

    def outputs_at(self, step: float, dtype: Any) -> _Outputs:
        """The outputs after a step along the direction, with the floats cast to dtype."""
        moved = list(self.arrays)
        for i, array in enumerate(self.arrays):
            if _is_float(array):
                value = numpy.asarray(_double(array) + step * self.directions.get(i, 0), dtype or array.dtype)
                moved[i] = backend.get_device_from_array(array).send(value)
        self._set_params(moved)
        try:
            # Constants that the function holds keep their own dtype.
            with using_config("type_check", False):
                return _host_copies([None if y is None else y.array for y in self._call(moved)[1]])
        finally:
            self._set_params(self.arrays)

    def _set_params(self, arrays: Sequence[Any]) -> None:
        for param, array in zip(self.params, arrays[self.input_count :]):
            param.cleargrad()
            param.array = array


def _listing(**groups: Any) -> str:
    return "".join(f"{name}[{i}]:\n{array}\n" for name, arrays in groups.items() for i, array in enumerate(arrays))


def check_backward(
    func: Callable[..., Any],
    x_data: Any,
    y_grad: Any,
    params: Any = (),
    eps: float = 1e-3,
    atol: float = 1e-5,
    rtol: float = 1e-4,
    no_grads: Sequence[bool] | None = None,
    dtype: Any = None,
    detect_nondifferentiable: bool = False,
) -> None:
    """Raises AssertionError unless backpropagation through ``func(*variables)`` agrees with finite differences.

    ``x_data`` and ``y_grad`` are arrays or tuples of them; ``y_grad`` may be None for a scalar loss. ``params`` are
    Variables that func reads by itself, and are checked too. ``no_grads`` marks the inputs that must get no gradient.
    ``dtype`` is the precision of the differences, by default that of the inputs. With ``detect_nondifferentiable``, a
    kink within ``eps`` raises NondifferentiableError. The two agree if they are within ``atol`` plus ``rtol`` times the
    expected size.
    """
    _check_eps(eps)
    if dtype is not None:
        dtype = numpy.dtype(dtype).type
        if not is_float(numpy.dtype(dtype)):
            raise ValueError(f"dtype must be a float type, not {dtype.__name__}")
    xs = _as_tuple(x_data)
    if not all(x is None or isinstance(x, backend.get_array_types()) for x in xs):
        raise TypeError(f"x_data must hold arrays, but holds {[type(x) for x in xs]}")

    with backend.get_device_from_array(*xs).create_context():
        check = _CheckBackward(func, xs, _as_tuple(params), no_grads)
        by_backward, gys, outputs = check.backward(None if y_grad is None else _as_tuple(y_grad))
        centre = None
        if detect_nondifferentiable:
            centre = outputs if dtype is None else check.outputs_at(0, dtype)
        numeric = _slope(lambda step: check.outputs_at(step, dtype), gys, eps, centre, (0, rtol))

    if not numpy.isclose(numeric, by_backward, rtol, atol, equal_nan=True):
        raise AssertionError(
            f"check_backward failed (eps={eps} atol={atol} rtol={rtol})\n"
            + _listing(inputs=xs, grad_outputs=gys, directions=check.directions.values())
            + f"gradients (numeric):  {numeric}\ngradients (backward): {by_backward}"
        )


def check_double_backward(
    func: Callable[..., Any],
    x_data: Any,
    y_grad: Any,
    x_grad_grad: Any,
    params: Any = (),
    params_grad_grad: Any = (),
    eps: float = 1e-3,
    atol: float = 1e-4,
    rtol: float = 1e-3,
    no_grads: Sequence[bool] | None = None,
    dtype: Any = None,
    detect_nondifferentiable: bool = False,
) -> None:
    """``check_backward`` for the backward pass of func, seen as a function of the inputs and ``y_grad``.

    ``x_grad_grad`` has an array for each input that holds floats, and ``params_grad_grad`` one for each parameter.
    ``no_grads`` covers the inputs and then, optionally, the output gradients. ``params``, ``eps``, ``atol``, ``rtol``,
    ``dtype`` and ``detect_nondifferentiable`` are as there.
    """
    xs, params = _as_tuple(x_data), _as_tuple(params)
    gys = () if y_grad is None else _as_tuple(y_grad)
    if no_grads is not None and len(no_grads) == len(xs):
        no_grads = [*no_grads, *[False] * len(gys)]

    def gradients(*variables: Any) -> list[Variable]:
        inputs, seeds = variables[: len(xs)], variables[len(xs) :]
        ys = _as_tuple(func(*inputs))
        seeds = seeds or (_variable(_loss_gradient(ys)),)
        pairs = [(y, gy) for y, gy in zip(ys, seeds) if _is_float(y) and y.requires_grad and gy is not None]
        leaves = [*filter(_is_float, inputs), *params]
        grads = [None] * len(leaves)
        if pairs:
            # The differences may be taken in a wider dtype than an output has.
            cast = [gy if gy.dtype == y.dtype else chainer.functions.cast(gy, y.dtype) for y, gy in pairs]
            grads = chainer.grad([y for y, _ in pairs], leaves, cast, enable_double_backprop=True)
        return [
            Variable(x.device.send(numpy.zeros(x.shape, x.dtype)), requires_grad=False) if gx is None else gx
            for x, gx in zip(leaves, grads)
        ]

    ggxs = _as_tuple(x_grad_grad) + _as_tuple(params_grad_grad)
    try:
        check_backward(gradients, xs + gys, ggxs, params, eps, atol, rtol, no_grads, dtype, detect_nondifferentiable)
    except AssertionError as error:
        raise AssertionError(f"check_double_backward failed: for the first gradients,\n{error}") from error
