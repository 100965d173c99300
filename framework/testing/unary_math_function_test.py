"""Generated tests for an elementwise function of one array."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy

from chainer import gradient_check
from chainer._support.allclose import assert_allclose
from chainer.backends import cuda
from chainer.testing import attr
from chainer.testing.parameterized import parameterize, product
from chainer.variable import Variable

_Options = dict[str, Any] | None


def _random_data(shape: tuple[int, ...], dtype: Any) -> tuple[numpy.ndarray, ...]:
    return tuple(numpy.random.uniform(-1, 1, shape).astype(dtype) for _ in range(3))


def _test(check: str, names: tuple[str, ...], send: Callable[[Any], Any]) -> Callable[[Any], None]:
    def test(self: Any) -> None:
        getattr(self, check)(*(send(getattr(self, name)) for name in names))

    return test


def unary_math_function_unittest(
    func: Callable[[Any], Any],
    func_expected: Callable[..., Any] | None = None,
    label_expected: str | None = None,
    make_data: Callable[..., Any] | None = None,
    is_linear: bool | None = None,
    forward_options: _Options = None,
    backward_options: _Options = None,
    double_backward_options: _Options = None,
) -> Callable[[type], Any]:
    """Fills an empty TestCase with tests of func to second order, for each float dtype and two shapes.

    ``func_expected(x, dtype=...)`` is by default NumPy's function of the same name. ``make_data(shape, dtype)`` returns
    x, the output's gradient, and the gradient of x's gradient. ``label_expected`` is the label of func's node. The
    dicts ``forward_options``, ``backward_options`` and ``double_backward_options`` override the tolerances.
    ``is_linear`` is deprecated and changes nothing.
    """
    if is_linear is not None:
        warnings.warn("is_linear is deprecated and changes nothing", DeprecationWarning, stacklevel=2)
    reference = func_expected or getattr(numpy, func.__name__.lower(), None)
    if reference is None:
        raise ValueError(f"NumPy has no function named {func.__name__!r}: give func_expected")

    def setUp(self: Any) -> None:
        self.x, self.gy, *rest = (make_data or _random_data)(self.shape, self.dtype)
        self.ggx = rest[0] if rest else _random_data(self.shape, self.dtype)[0]
        forward = gradients = {"atol": 1e-4, "rtol": 1e-4}
        if self.dtype == numpy.float16:
            forward, gradients = {"atol": 2**-10, "rtol": 2**-10}, {"eps": 2**-4, "atol": 2**-4, "rtol": 2**-4}
        self.forward_options = forward | (forward_options or {})
        self.backward_options = {"dtype": numpy.float64, **gradients, **(backward_options or {})}
        self.double_backward_options = {"dtype": numpy.float64, **gradients, **(double_backward_options or {})}

    def check_forward(self: Any, x_data: Any) -> None:
        y = func(Variable(x_data))
        self.assertEqual(y.dtype, x_data.dtype)
        assert_allclose(reference(cuda.to_cpu(x_data), dtype=x_data.dtype), y.array, **self.forward_options)

    def check_backward(self: Any, x_data: Any, y_grad: Any) -> None:
        gradient_check.check_backward(func, x_data, y_grad, **self.backward_options)

    def check_double_backward(self: Any, x_data: Any, y_grad: Any, x_grad_grad: Any) -> None:
        gradient_check.check_double_backward(func, x_data, y_grad, x_grad_grad, **self.double_backward_options)

    def test_label(self: Any) -> None:
        self.assertEqual(func(Variable(self.x)).creator.label, label_expected)

    def decorate(klass: type) -> Any:
        methods: list[Any] = [setUp, check_forward, check_backward, check_double_backward]
        for method in methods if label_expected is None else [*methods, test_label]:
            setattr(klass, method.__name__, method)
        for order, kind in enumerate(("forward", "backward", "double_backward")):
            names = ("x", "gy", "ggx")[: order + 1]
            setattr(klass, f"test_{kind}_cpu", _test(f"check_{kind}", names, lambda array: array))
            setattr(klass, f"test_{kind}_gpu", attr.gpu(_test(f"check_{kind}", names, cuda.to_gpu)))
        dtypes = [numpy.float16, numpy.float32, numpy.float64]
        return parameterize(*product({"shape": [(3, 2), ()], "dtype": dtypes}))(klass)

    return decorate
