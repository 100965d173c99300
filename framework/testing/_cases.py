"""What the test cases for functions and for links have in common."""

import contextlib
import unittest
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy

from chainer._support.allclose import assert_allclose
from chainer.gradient_check import NondifferentiableError, describe_arrays
from chainer.testing.array import _as_noncontiguous_array
from chainer.variable import Variable
from chainerx._dtypes import is_float

Arrays = tuple[Any, ...]

_DODGES = 30


class _TestError(AssertionError):
    @classmethod
    def check(cls, expr: Any, message: str) -> None:
        """Fails unless expr is true."""
        if not expr:
            raise cls(message)

    @classmethod
    def fail(cls, message: str, exc: BaseException | None = None) -> NoReturn:
        """Raises this error, quoting its cause ``exc`` if there is one."""
        raise cls(message if exc is None else f"{message}\n\n(caused by)\n{type(exc).__name__}: {exc}") from exc

    @classmethod
    @contextlib.contextmanager
    def raise_if_fail(cls, message: str, error_types: Any = AssertionError) -> Iterator[None]:
        """Turns errors of the ``error_types``, raised in the block, into this one."""
        try:
            yield
        except error_types as error:
            cls.fail(message, error)


def random_like(templates: Sequence[Any]) -> Arrays:
    return tuple(None if a is None else numpy.random.uniform(-1, 1, a.shape).astype(a.dtype) for a in templates)


def as_variables(arrays: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(None if a is None else Variable(a, requires_grad=is_float(a.dtype)) for a in arrays)


def arrays_of(variables: Sequence[Any]) -> Arrays:
    return tuple(None if v is None else v.array for v in variables)


def numpy_tuple(arrays: Any, method: str) -> Arrays:
    """Checks what one of the user's methods returned."""
    if not isinstance(arrays, tuple):
        raise TypeError(f"{method}() must return a tuple, not {type(arrays)}")
    if not all(a is None or isinstance(a, numpy.ndarray) for a in arrays):
        raise TypeError(f"{method}() must return NumPy arrays or None, not {[type(a) for a in arrays]}")
    return arrays


def compare(actual: Sequence[Any], expected: Sequence[Any], error: type[_TestError], **options: Any) -> None:
    """Raises the error unless the arrays agree in number, shapes, dtypes and values."""
    if describe_arrays(actual) != describe_arrays(expected):
        error.fail(
            "The number, shapes or dtypes of the outputs are not those expected.\n"
            f"Expected: {describe_arrays(expected)}\nActual:   {describe_arrays(actual)}"
        )
    for i, (a, e) in enumerate(zip(actual, expected)):
        if a is not None:
            with error.raise_if_fail(f"Output {i} does not have the expected values."):
                assert_allclose(a, e, **options)


class CaseBase:
    """The attributes and steps shared by every generated test."""

    backend_config: Any = None
    #: None gives the code under test arrays with gaps and negative strides; "C" gives them as they were generated.
    contiguous: str | None = None
    #: Whether to draw new inputs when a gradient check lands on a kink.
    dodge_nondifferentiable = False
    #: The precision of finite differences.
    numerical_grad_dtype: Any = numpy.float64
    check_forward_options: Any = None

    _error: type[_TestError]
    _options: tuple[str, ...]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name in self._options:
            if getattr(self, name) is None:
                setattr(self, name, {})

    def before_test(self, test_name: str) -> None:
        """Called before each test, with ``backend_config`` set. It may raise SkipTest or change options."""

    def generate_inputs(self) -> Arrays:
        """Returns a tuple of NumPy arrays."""
        raise NotImplementedError(f"{type(self).__name__} must define generate_inputs")

    def generate_grad_outputs(self, outputs_template: Arrays) -> Arrays:
        """Returns a gradient for each output; by default, uniform in [-1, 1)."""
        return random_like(outputs_template)

    def check_forward_outputs(self, outputs: Arrays, expected_outputs: Arrays) -> None:
        """Compares the output arrays with those expected, within ``check_forward_options``."""
        compare(outputs, expected_outputs, self._error, **(self.check_forward_options or {}))

    def _begin(self, kind: str, backend_config: Any) -> None:
        if getattr(self, f"skip_{kind}_test", False):
            raise unittest.SkipTest(f"skip_{kind}_test is set")
        self.backend_config = backend_config
        self.test_name = f"test_{kind}"
        self.before_test(self.test_name)

    def _generate_inputs(self) -> Arrays:
        return numpy_tuple(self.generate_inputs(), "generate_inputs")

    def _generate_grad_outputs(self, outputs: Arrays) -> Arrays:
        return numpy_tuple(self.generate_grad_outputs(outputs), "generate_grad_outputs")

    def _to_noncontiguous_as_needed(self, arrays: Any) -> Any:
        if self.contiguous not in (None, "C"):
            raise AssertionError(f"contiguous must be None or 'C', not {self.contiguous!r}")
        return arrays if self.contiguous else _as_noncontiguous_array(arrays)

    def _place(self, arrays: Any) -> Any:
        """The arrays on the test's device, in the test's layout."""
        return self._to_noncontiguous_as_needed(self.backend_config.get_array(arrays))

    def _checked_forward(self, forward: Callable[..., Any], *args: Any) -> tuple[Any, ...]:
        device = self.backend_config.device
        with self.backend_config:
            outputs = forward(*args, device)
        self._error.check(isinstance(outputs, tuple), f"forward() must return a tuple, not {type(outputs)}")
        for y in outputs:
            if y is not None and not (isinstance(y, Variable) and isinstance(y.array, device.supported_array_types)):
                self._error.fail(f"forward() must return Variables that hold arrays of {device}, not {y!r}")
        return outputs

    def _check_gradients(self, what: str, options: dict[str, Any], check: Callable[..., None]) -> None:
        """Calls ``check(**options)``, which draws its own inputs, until it misses every kink."""
        options = {"dtype": self.numerical_grad_dtype, **options}
        with self._error.raise_if_fail(f"{what} is not implemented correctly"):
            for _ in range(_DODGES if self.dodge_nondifferentiable else 0):
                with contextlib.suppress(NondifferentiableError):
                    return check(**options | {"detect_nondifferentiable": True})
            # A kink that is always found may be rounding noise; the comparison itself decides.
            return check(**options)
