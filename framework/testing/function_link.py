"""Base classes that generate the forward, backward and initializer tests of a function or a link.

Decorate a subclass with ``inject_backend_tests`` to say where the tests run.
"""

import unittest
from collections.abc import Sequence
from typing import Any

import numpy

import chainer
from chainer import backend, gradient_check
from chainer.link import Link
from chainer.testing._cases import (
    Arrays,
    CaseBase,
    _TestError,
    arrays_of,
    as_variables,
    compare,
    numpy_tuple,
    random_like,
)
from chainerx._dtypes import is_float

_CPU = backend.CpuDevice()


class FunctionTestError(_TestError):
    """The function under test is wrong."""


class LinkTestError(_TestError):
    """The link under test is wrong."""


class FunctionTestBase(CaseBase):
    """``FunctionTestCase`` without unittest: call the ``run_test_*`` methods yourself."""

    check_backward_options: Any = None
    check_double_backward_options: Any = None
    skip_forward_test = False
    skip_backward_test = False
    skip_double_backward_test = False

    _error = FunctionTestError
    _options = ("check_forward_options", "check_backward_options", "check_double_backward_options")

    def forward(self, inputs: tuple[Any, ...], device: backend.Device) -> tuple[Any, ...]:
        """Applies the function under test to a tuple of Variables, and returns a tuple of Variables."""
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def forward_expected(self, inputs: Arrays) -> Arrays:
        """Computes the right outputs, as a tuple of NumPy arrays."""
        raise NotImplementedError(f"{type(self).__name__} must define forward_expected")

    def generate_grad_grad_inputs(self, inputs_template: Arrays) -> Arrays:
        """Returns a gradient for each input's gradient; by default, uniform in [-1, 1)."""
        return random_like(inputs_template)

    def _forward(self, *inputs: Any) -> tuple[Any, ...]:
        return self._checked_forward(self.forward, inputs)

    def _forward_expected(self, inputs: Arrays) -> Arrays:
        return numpy_tuple(self.forward_expected(inputs), "forward_expected")

    def _draw(self) -> tuple[Arrays, Arrays]:
        inputs = self._generate_inputs()
        return inputs, self._generate_grad_outputs(self._forward_expected(inputs))

    def run_test_forward(self, backend_config: Any) -> None:
        """Checks the outputs, and that the inputs are left as they were."""
        self._begin("forward", backend_config)
        generated = self._to_noncontiguous_as_needed(self._generate_inputs())
        originals = [None if x is None else x.copy() for x in generated]
        expected = self._forward_expected(generated)
        inputs = self._place(generated)
        outputs = self._forward(*as_variables(inputs))
        with FunctionTestError.raise_if_fail("Input arrays have been modified during forward."):
            compare(inputs, originals, FunctionTestError, atol=0, rtol=0)
        self.check_forward_outputs(arrays_of(outputs), expected)

    def run_test_backward(self, backend_config: Any) -> None:
        """Checks the gradients against finite differences."""
        self._begin("backward", backend_config)

        def check(**options: Any) -> None:
            gradient_check.check_backward(self._forward, *map(self._place, self._draw()), **options)

        with backend_config:
            self._check_gradients("backward", self.check_backward_options, check)

    def run_test_double_backward(self, backend_config: Any) -> None:
        """Checks the gradients of the gradients against finite differences."""
        self._begin("double_backward", backend_config)

        def check(**options: Any) -> None:
            inputs, gys = self._draw()
            present = tuple(x for x in inputs if x is not None)
            ggxs = numpy_tuple(self.generate_grad_grad_inputs(present), "generate_grad_grad_inputs")
            ggxs = tuple(ggx for ggx in ggxs if ggx is None or is_float(ggx.dtype))
            gradient_check.check_double_backward(self._forward, *map(self._place, (inputs, gys, ggxs)), **options)

        with backend_config:
            self._check_gradients("double backward", self.check_double_backward_options, check)


class FunctionTestCase(FunctionTestBase, unittest.TestCase):
    """Tests a function to second order. Define ``generate_inputs``, ``forward`` and ``forward_expected``.

    The ``check_*_options`` dicts go to ``assert_allclose``, ``check_backward`` and ``check_double_backward``;
    the ``skip_*_test`` flags leave a test out.
    """

    def test_forward(self, backend_config: Any) -> None:
        self.run_test_forward(backend_config)

    def test_backward(self, backend_config: Any) -> None:
        self.run_test_backward(backend_config)

    def test_double_backward(self, backend_config: Any) -> None:
        self.run_test_double_backward(backend_config)


class InitializerArgument:
    """A value to give a link, such as None, together with the initializer that the link should take it to mean."""

    def __init__(self, argument_value: Any, expected_initializer: Any) -> None:
        if expected_initializer is None:
            raise ValueError("the expected initializer cannot be None")
        chainer.initializers._check_is_initializer_like(expected_initializer)
        self.argument_value = argument_value
        self.expected_initializer = expected_initializer


def _as_argument(initializer: Any) -> InitializerArgument:
    if initializer is None:
        raise ValueError("wrap a None initializer in an InitializerArgument, to say what it should fall back to")
    if isinstance(initializer, InitializerArgument):
        return initializer
    return InitializerArgument(initializer, initializer)


def _sequence(values: Any, method: str) -> Sequence[Any]:
    if not isinstance(values, tuple | list):
        raise TypeError(f"{method}() must return a tuple or a list, not {type(values)}")
    return values


class _LinkTestBase(CaseBase):
    #: The attributes of the link that ``generate_params`` initializes, in its order.
    param_names: Sequence[str] = ()

    _error = LinkTestError

    def generate_params(self) -> Sequence[Any]:
        """Returns an initializer, such as a NumPy array, for each of ``param_names``."""
        raise NotImplementedError(f"{type(self).__name__} must define generate_params")

    def create_link(self, initializers: Sequence[Any]) -> Link:
        """Returns the link under test, made with the given initializers."""
        raise NotImplementedError(f"{type(self).__name__} must define create_link")

    def forward(self, link: Any, inputs: tuple[Any, ...], device: backend.Device) -> tuple[Any, ...]:
        """Applies the link and returns a tuple of Variables; by default, ``link(*inputs)``."""
        outputs = link(*inputs)
        return outputs if isinstance(outputs, tuple) else (outputs,)

    def _generate_params(self) -> list[InitializerArgument]:
        return [_as_argument(init) for init in _sequence(self.generate_params(), "generate_params")]

    def _run_new_link(self, arguments: Sequence[InitializerArgument]) -> tuple[Link, Arrays, Arrays]:
        """A link, its NumPy inputs and its outputs. The run initializes lazy parameters."""
        link = self.create_link(tuple(argument.argument_value for argument in arguments))
        if not isinstance(link, Link):
            raise TypeError(f"create_link() must return a Link, not {type(link)}")
        link.to_device(self.backend_config.device)
        inputs = self._generate_inputs()
        return link, inputs, arrays_of(self._checked_forward(self.forward, link, as_variables(self._place(inputs))))

    def _params(self, link: Link) -> list[Any]:
        params = [getattr(link, name, None) for name in self.param_names]
        for name, param in zip(self.param_names, params):
            LinkTestError.check(param is not None, f"the link has no parameter named {name!r}")
        return params


class LinkTestCase(_LinkTestBase, unittest.TestCase):
    """Tests a link's outputs, and the gradients of its inputs and parameters.

    Set ``param_names``, and define ``generate_params``, ``create_link``, ``generate_inputs`` and ``forward_expected``.
    """

    check_backward_options: Any = None
    skip_forward_test = False
    skip_backward_test = False

    _options = ("check_forward_options", "check_backward_options")

    def forward_expected(self, link: Any, inputs: Arrays) -> Arrays:
        """Computes the right outputs, as a tuple of NumPy arrays. The link's parameters are NumPy arrays by now."""
        raise NotImplementedError(f"{type(self).__name__} must define forward_expected")

    def test_forward(self, backend_config: Any) -> None:
        self._begin("forward", backend_config)
        link, inputs, outputs = self._run_new_link(self._generate_params())
        link.to_device(_CPU)
        self.check_forward_outputs(outputs, numpy_tuple(self.forward_expected(link, inputs), "forward_expected"))

    def test_backward(self, backend_config: Any) -> None:
        self._begin("backward", backend_config)

        def check(**options: Any) -> None:
            link, inputs, outputs = self._run_new_link(self._generate_params())
            gys = self._generate_grad_outputs(_CPU.send(outputs))
            params = self._params(link)
            for param in params:
                param.array = self._to_noncontiguous_as_needed(param.array)

            def forward(*xs: Any) -> tuple[Any, ...]:
                return self._checked_forward(self.forward, link, xs)

            gradient_check.check_backward(forward, self._place(inputs), self._place(gys), params, **options)

        with backend_config:
            self._check_gradients("backward", self.check_backward_options, check)


class LinkInitializersTestCase(_LinkTestBase, unittest.TestCase):
    """Tests that a link fills its parameters as its initializers say.

    Set ``param_names``, and define ``generate_params``, ``create_link``, ``generate_inputs`` and ``get_initializers``.
    """

    check_initializers_options: Any = None

    _options = ("check_initializers_options",)

    def get_initializers(self) -> Sequence[Sequence[Any]]:
        """Returns, for each of ``param_names``, a list of deterministic initializers to try."""
        raise NotImplementedError(f"{type(self).__name__} must define get_initializers")

    def test_initializers(self, backend_config: Any) -> None:
        self._begin("initializers", backend_config)
        groups = _sequence(self.get_initializers(), "get_initializers")
        trials = [[_as_argument(init) for init in _sequence(group, "get_initializers")] for group in groups]
        for i, candidates in enumerate(trials):
            arguments = self._generate_params()
            for candidate in candidates:
                arguments[i] = candidate
                actual = self._params(self._run_new_link(arguments)[0])[i].array
                expected = numpy.empty(actual.shape, actual.dtype)
                chainer.initializers._get_initializer(candidate.expected_initializer)(expected)
                compare([actual], [expected], LinkTestError, **self.check_initializers_options)
