"""Each checker passes what is right, and fails a wrong forward, a wrong gradient and a wrong second derivative."""

import contextlib
import unittest

import numpy
import pytest

import chainer
import chainer.functions as F
import chainer.links as L
import chainerx
from chainer import gradient_check, testing

FLAWS = [None, "forward", "backward", "double_backward"]


@pytest.fixture(params=[{}, {"use_chainerx": True, "chainerx_device": "native:0"}], ids=["numpy", "core"])
def config(request):
    return testing.BackendConfig(request.param)


def fails(condition, error=AssertionError):
    return pytest.raises(error) if condition else contextlib.nullcontext()


class Cube(chainer.FunctionNode):
    """Each flaw spoils its own order only: the first and the last are invisible one order below."""

    def __init__(self, flaw):
        self.flaw = flaw

    def forward(self, inputs):
        self.retain_inputs((0,))
        return (chainer.utils.force_array(inputs[0] ** 3 + (self.flaw == "forward"), inputs[0].dtype),)

    def backward(self, indexes, grad_outputs):
        (x,) = self.get_retained_inputs()
        square = x * (x.array if self.flaw == "double_backward" else x)
        return ((3.3 if self.flaw == "backward" else 3) * square * grad_outputs[0],)


def cube(flaw):
    return lambda x: Cube(flaw).apply([x])[0]


def uniform(*shape):
    return numpy.random.uniform(1, 2, shape).astype("f")


@pytest.mark.parametrize("flaw", FLAWS)
def test_gradient_checks(config, flaw):
    x, gy, ggx = config.get_array([uniform(2, 3) for _ in range(3)])
    with fails(flaw == "backward"):
        gradient_check.check_backward(cube(flaw), x, gy, dtype="d")
    with fails(flaw == "double_backward"):
        gradient_check.check_double_backward(cube(flaw), x, gy, ggx, dtype="d")


@pytest.mark.parametrize("flaw", FLAWS)
def test_parameters_are_checked_and_put_back(config, flaw):
    x, gy, ggx, ggw, w = config.get_array([uniform(3) for _ in range(5)])
    param = chainer.Parameter(w.copy())
    with fails(flaw == "backward"):
        gradient_check.check_backward(lambda x: x * cube(flaw)(param), x, gy, param, dtype="d")
    with fails(flaw in ("backward", "double_backward")):  # x's gradient is itself a cube
        gradient_check.check_double_backward(lambda x: x * cube(flaw)(param), x, gy, ggx, param, ggw, dtype="d")
    assert param.dtype == "f"
    testing.assert_allclose(param.array, w, 0, 0)


def test_unusual_inputs_and_outputs(config):
    x, labels, gy = config.get_array([numpy.random.rand(3), numpy.arange(3), numpy.random.rand(3)])
    gradient_check.check_backward(lambda a, t, none: (a, a, t, a * a), (x, labels, None), (gy, gy, labels, None))
    gradient_check.check_backward(F.sum, x, None)
    gradient_check.check_backward(F.exp, x[:0], gy[:0])
    gradient_check.check_double_backward(lambda t, a, unused: a * 2, (labels, x, x), gy, (gy, gy))


def test_no_grads(config):
    x = config.get_array(numpy.random.rand(3))
    gradient_check.check_backward(lambda a, b: a * b.array, (x, x), x, no_grads=[False, True])
    with pytest.raises(AssertionError, match="check_backward failed"):
        gradient_check.check_backward(lambda a, b: a * b.array, (x, x), x)
    with pytest.raises(RuntimeError, match="no_grads"):
        gradient_check.check_backward(lambda a, b: a * b, (x, x), x, no_grads=[False, True])


@pytest.mark.parametrize("gy", [None, numpy.ones(3), numpy.ones(2, "f"), (numpy.ones(2),) * 2])
def test_output_gradients_must_fit(gy):
    with pytest.raises(ValueError, match=r"\(2,\):float64"):
        gradient_check.check_backward(F.exp, numpy.ones(2), gy)


@pytest.mark.parametrize("detect", [False, True])
def test_numerical_grad(config, detect):
    host = numpy.random.rand(2, 3) + 1
    x, gy = config.get_array([host.copy(), numpy.full((2, 3), 2.0)])
    (gx,) = gradient_check.numerical_grad(lambda: (x * x, x), [x], [gy, gy], detect_nondifferentiable=detect)
    testing.assert_allclose(gx, 4 * host + 2)
    testing.assert_allclose(x, host, 0, 0)


@pytest.mark.parametrize("f", [abs, numpy.sign, lambda x: numpy.where(x < 0, numpy.nan, x)])
def test_kinks_are_detected(f):
    x = numpy.array([1e-4])
    with pytest.raises(gradient_check.NondifferentiableError):
        gradient_check.numerical_grad(lambda: (f(x),), [x], [numpy.ones(1)], detect_nondifferentiable=True)
    assert x == 1e-4


@pytest.mark.parametrize("flaw", FLAWS)
@pytest.mark.parametrize("kind", FLAWS[1:])
def test_function_test_case(config, kind, flaw):
    class Case(testing.FunctionTestCase):
        def generate_inputs(self):
            return (uniform(2, 3),)

        def forward(self, inputs, device):
            return (cube(flaw)(*inputs),)

        def forward_expected(self, inputs):
            return (inputs[0] ** 3,)

    with fails(kind == flaw, testing.FunctionTestError):
        getattr(Case(), f"test_{kind}")(config)
    setattr(Case, f"skip_{kind}_test", True)
    with pytest.raises(unittest.SkipTest):
        getattr(Case(), f"test_{kind}")(config)


def identity_case(**members):
    defaults = {
        "generate_inputs": lambda self: (numpy.ones((2, 3)),),
        "forward": lambda self, inputs, device: inputs,
        "forward_expected": lambda self, inputs: (numpy.ones((2, 3)),),
    }
    return type("Case", (testing.FunctionTestCase,), defaults | members)()


def overwriting(self, inputs, device):
    inputs[0].array[...] = 2
    return (inputs[0] / 2,)


@pytest.mark.parametrize(
    "forward",
    [
        lambda self, inputs, device: inputs[0],
        lambda self, inputs, device: (inputs[0].array,),
        lambda self, inputs, device: (F.cast(inputs[0], "f"),),
        lambda self, inputs, device: (inputs[0][0],),
        lambda self, inputs, device: inputs * 2,
        overwriting,
    ],
)
def test_a_forward_of_the_wrong_form_fails(config, forward):
    identity_case().test_forward(config)
    with pytest.raises(testing.FunctionTestError):
        identity_case(forward=forward).test_forward(config)


@pytest.mark.parametrize(("contiguous", "strides"), [(None, (-96, -16)), ("C", (24, 8))])
def test_layouts(config, contiguous, strides):
    seen = []
    case = identity_case(contiguous=contiguous, forward=lambda self, xs, device: seen.append(xs[0].array.strides) or xs)
    case.test_forward(config)
    assert seen == [strides]


def test_kinks_are_dodged(config):
    draws = [numpy.full((2, 3), 0.5), numpy.full((2, 3), 1e-6)]
    case = identity_case(
        dodge_nondifferentiable=True,
        generate_inputs=lambda self: (draws.pop(),),
        forward=lambda self, inputs, device: (F.relu(inputs[0]),),
    )
    case.test_backward(config)
    assert not draws


class LinearParts:
    param_names = ("W", "b")

    def generate_params(self):
        return uniform(2, 3), uniform(2)

    def create_link(self, initializers):
        return L.Linear(None, 2, initialW=initializers[0], initial_bias=initializers[1])

    def generate_inputs(self):
        return (uniform(4, 3),)


@pytest.mark.parametrize("flaw", FLAWS[:3])
@pytest.mark.parametrize("kind", FLAWS[1:3])
def test_link_test_case(config, kind, flaw):
    class Case(LinearParts, testing.LinkTestCase):
        def forward(self, link, inputs, device):
            return (link(*inputs) + cube(flaw)(link.b),)

        def forward_expected(self, link, inputs):
            return (inputs[0] @ link.W.array.T + link.b.array + link.b.array**3,)

    with fails(kind == flaw, testing.LinkTestError):
        getattr(Case(), f"test_{kind}")(config)


@pytest.mark.parametrize(("default_bias", "error"), [(0, None), (1, testing.LinkTestError), (None, ValueError)])
def test_link_initializers_test_case(config, default_bias, error):
    class Case(LinearParts, testing.LinkInitializersTestCase):
        def get_initializers(self):
            return [2, chainer.initializers.Constant(3)], [testing.InitializerArgument(None, default_bias)]

    with fails(error, error):
        Case().test_initializers(config)


def failures(bundle):
    result = unittest.TestResult()
    for case in bundle.cases:
        unittest.defaultTestLoader.loadTestsFromTestCase(globals().pop(case.class_name)).run(result)
    assert not result.errors, result.errors[0][1]
    return {test._testMethodName for test, _ in result.failures}


@pytest.mark.parametrize("flaw", FLAWS)
def test_unary_math_function_unittest(flaw):
    def make_data(shape, dtype):
        return tuple(numpy.random.uniform(1, 1.2, shape).astype(dtype) for _ in range(3))

    @testing.unary_math_function_unittest(cube(flaw), lambda x, dtype: x**3, "Cube", make_data)
    class Case(unittest.TestCase): ...

    assert failures(Case) == ({f"test_{flaw}_cpu"} if flaw else set())


def core_cube(flaw):
    def function(xs):
        (x,) = xs
        frozen = x.as_grad_stopped()
        # The tangent at x has the cube's value and gradient, but not its curvature.
        tangent = frozen**3 + 3 * frozen**2 * (x - frozen)
        return ({"backward": x * x * frozen, "double_backward": tangent}.get(flaw, x * x * x),)

    return function


@pytest.mark.parametrize("flaw", [None, "backward", "double_backward"])
def test_core_gradient_checks(flaw):
    x, gy, ggx = (chainerx.array(numpy.random.uniform(1, 2, (2, 3))) for _ in range(3))
    eps = chainerx.full((2, 3), 1e-3, "float64")
    with chainerx.backprop_scope("own") as own:
        x.require_grad(own), gy.require_grad(own)
        with fails(flaw == "backward", chainerx.GradientCheckError):
            chainerx.check_backward(core_cube(flaw), [x], [gy], [eps], backprop_id=own)
        with fails(flaw, chainerx.GradientCheckError):
            chainerx.check_double_backward(core_cube(flaw), [x], [gy], [ggx], [eps, eps], backprop_id=own)
        assert x.get_grad(own) is None


def test_core_gradient_checks_in_float32():
    x, ones = chainerx.array([1, 2, 3], "float32").require_grad(), chainerx.ones(3, "float32")
    square, eps = (lambda xs: (xs[0] * xs[0],)), ones * 1e-3
    chainerx.check_double_backward(square, [x], [ones.copy().require_grad()], [ones], [eps, eps], 1e-4, 1e-3)
    with pytest.raises(chainerx.GradientCheckError, match="too small"):
        chainerx.check_backward(square, [x], [ones], [eps * 1e-9])
    with pytest.raises(chainerx.GradientCheckError, match="nothing to check"):
        chainerx.check_backward(square, [ones], [ones], [eps])


def test_strided_gradients_reach_backward(config):
    seen = []

    class Spy(chainer.FunctionNode):
        def forward(self, inputs):
            return (inputs[0].copy(),)

        def backward(self, indexes, grad_outputs):
            seen.append(grad_outputs[0].array.strides)
            return grad_outputs

    identity_case(forward=lambda self, inputs, device: Spy().apply(inputs)).test_backward(config)
    assert seen == [(-96, -16)]


@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_core_routines_are_tested_through_function_test_base(shape, dtype):
    class Routine(chainer.FunctionNode):
        def forward_chainerx(self, inputs):
            return inputs[0] * inputs[0] * inputs[1], inputs[0] > 0

    class Case(testing.function_link.FunctionTestBase):
        check_backward_options = check_double_backward_options = {"atol": 1e-2, "rtol": 1e-2}

        def generate_inputs(self):
            return numpy.random.uniform(-1, 1, shape).astype(dtype), numpy.full(shape, 2, "int8")

        def forward(self, inputs, device):
            return Routine().apply(inputs)

        def forward_expected(self, inputs):
            return numpy.asarray(inputs[0] * inputs[0] * inputs[1]), numpy.asarray(inputs[0] > 0)

    for kind in FLAWS[1:]:
        case = Case()
        getattr(case, f"run_test_{kind}")(testing.BackendConfig({"use_chainerx": True, "chainerx_device": "native:0"}))
        assert case.test_name == f"test_{kind}"


def test_differences_are_taken_without_type_checks():
    class Strict(Cube):
        def check_type_forward(self, in_types):
            chainer.utils.type_check.expect(in_types[0].dtype == numpy.float32)

    gradient_check.check_backward(lambda x: Strict(None).apply([x]), uniform(2), uniform(2), dtype="d")
    with pytest.raises(chainer.utils.type_check.InvalidType):
        gradient_check.check_backward(lambda x: Strict(None).apply([x]), numpy.ones(2), numpy.ones(2))
