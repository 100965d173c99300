import os
import subprocess
import sys
import unittest
import warnings

import numpy
import pytest

import chainer
import chainer.links as L
import chainerx
from chainer import testing
from chainer.testing import condition

SUITE = """
import unittest, numpy, pytest
from chainer import testing
from chainer.testing import attr

@testing.parameterize(*testing.product({"b": [lambda: 5], "a": [numpy.float32, "x"]}))
class TestPlain:
    def test_one(self, tmp_path): assert self.b() == 5 and self.a != "x"

@testing.inject_backend_tests(["test_each"], [{"use_cudnn": "auto"}, {"use_ideep": "always"}, {"use_cuda": True}])
class TestSome(unittest.TestCase):
    def test_each(self, config): assert config.xp is numpy
    def test_once(self): pass

@testing.fix_random()
@testing.inject_backend_tests(None, [{"autotune": True}])
@testing.inject_backend_tests(None, [{}])
@testing.parameterize_pytest("a,b", [(1, 2)])
class TestStack(unittest.TestCase):
    def test_two(self, inner, outer): assert outer.autotune and not inner.autotune and testing.generate_seed()

@testing.with_requires("numpy<1")
@testing.parameterize({})
class TestAbsent(unittest.TestCase):
    def test_never(self): assert False

@testing.with_requires("numpy>1")
@attr.slow
def test_present(): pass
"""


def suffix(cuda="false__cuda_device_None", cudnn="never", autotune="false", ideep="never"):
    """How Chainer 7.8.1 names a configuration."""
    return (
        f"_use_chainerx_false__chainerx_device_None__use_cuda_{cuda}__use_cudnn_{cudnn}__cudnn_deterministic_false"
        f"__autotune_{autotune}__cudnn_fast_batch_normalization_false__use_ideep_{ideep}"
    )


def test_a_suite_under_pytest(tmp_path):
    (tmp_path / "test_suite.py").write_text(SUITE)
    command = [sys.executable, "-m", "pytest", "-v", "-m", "not slow", "-p", "no:cacheprovider"]
    environment = os.environ | {"CHAINER_TEST_GPU_LIMIT": "0", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    output = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
    for line in [
        "TestPlain_param_0_{a=float32, b=<lambda>}::test_one PASSED",
        "TestPlain_param_1_{a='x', b=<lambda>}::test_one FAILED",
        "Test parameters:",
        f"TestSome{suffix(cudnn='auto')}::test_each PASSED",
        f"TestSome{suffix(ideep='always')}::test_each SKIPPED",
        f"TestSome{suffix(cuda='true__cuda_device_0')}::test_each SKIPPED",
        "TestSome_rest::test_once PASSED",
        f"TestStack_param_0_{{a=1, b=2}}{suffix()}{suffix(autotune='true')}::test_two PASSED",
        "1 failed, 4 passed, 3 skipped, 1 deselected",
    ]:
        assert line in output, output


def test_products():
    assert testing.product({"c": [1, 2], "a,b": [(3, 4)]}) == [{"a": 3, "b": 4, "c": 1}, {"a": 3, "b": 4, "c": 2}]
    assert testing.product([[{"a": 1}], [{"b": 2}, {}]]) == [{"a": 1, "b": 2}, {"a": 1}]
    with pytest.raises(TypeError):
        testing.product([{"a": [1]}])


def test_a_backend_config_is_a_reentrant_context():
    config = testing.BackendConfig({"use_chainerx": True, "chainerx_device": "native:1"})
    with config, config:
        assert (chainer.config.use_cudnn, chainerx.get_default_device().name) == ("never", "native:1")
    assert (chainer.config.use_cudnn, chainerx.get_default_device().name) == ("auto", "native:0")
    with pytest.raises(ValueError, match="use_tpu"):
        testing.BackendConfig({"use_tpu": True})


@pytest.mark.parametrize(
    ("decorator", "script", "passes"),
    [
        (condition.retry(3), [0, 0, 1], True),
        (condition.retry(2), [0, 0], False),
        (condition.repeat(3), [1, 1, 1], True),
        (condition.repeat(3), [1, 0], False),
        (condition.repeat_with_success_at_least(4, 2), [1, 0, 1], True),
        (condition.repeat_with_success_at_least(4, 3), [0, 1, 0], False),
    ],
)
def test_repeats_set_up_afresh_and_stop_early(decorator, script, passes):
    remaining = list(script)

    class Case(unittest.TestCase):
        def setUp(self):
            self.outcome = remaining.pop(0)

        @decorator
        def runTest(self):
            assert self.outcome

    if passes:
        Case().runTest()
    else:
        with pytest.raises(AssertionError, match="first error message"):
            Case().runTest()
    assert not remaining


def test_fix_random_seeds_and_restores_even_if_setup_skips():
    @testing.fix_random()
    class Case(unittest.TestCase):
        def setUp(self):
            self.skipTest("never")

    with pytest.raises(unittest.SkipTest):
        Case().setUp()
    assert testing.fix_random()(lambda: numpy.random.rand())() == numpy.random.RandomState(100).rand()
    assert numpy.random.rand() == numpy.random.RandomState(0).rand()
    with pytest.raises(AssertionError, match="fix_random"):
        testing.generate_seed()


def test_assertions():
    with pytest.raises(AssertionError, match=r"i: \(1,\)"):
        testing.assert_allclose(chainerx.array([numpy.nan, 5, 3]), numpy.array([numpy.nan, 1, 2]))
    with testing.assert_warns(Warning):
        warnings.warn("expected", stacklevel=1)
    with pytest.raises(AssertionError, match="FutureWarning"), testing.assert_warns(FutureWarning):
        warnings.warn("another", stacklevel=1)


def test_patch_still_calls_the_original():
    with testing.patch("chainer.utils.size_of_shape") as mock:
        assert chainer.utils.size_of_shape((2, 3)) == 6
    mock.assert_called_once_with((2, 3))


def test_patch_can_wrap_another_function():
    with testing.patch("chainer.utils.size_of_shape", wraps=sum) as mock:
        assert chainer.utils.size_of_shape((2, 3)) == 5
    mock.assert_called_once_with((2, 3))


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_generate_matrix(dtype):
    matrices = testing.generate_matrix((4, 2, 3), dtype, singular_values=[5, 2])
    assert matrices.dtype == dtype
    numpy.testing.assert_allclose(numpy.linalg.svd(matrices)[1], [[5, 2]] * 4)


def test_the_mock_updater_counts_epochs(tmp_path):
    trainer, seen = testing.get_trainer_with_mock_updater((3, "iteration"), 2), []
    trainer.out = str(tmp_path)
    trainer.extend(lambda t: seen.append((t.updater.epoch, t.updater.epoch_detail, t.updater.is_new_epoch)))
    trainer.run()
    assert seen == [(0, 0.5, False), (1, 1, True), (1, 1.5, False)]


@pytest.mark.parametrize("copy", [testing.save_and_load_npz, testing.save_and_load_hdf5])
def test_save_and_load(copy):
    src, dst = L.Linear(2, 3), L.Linear(2, 3)
    copy(src, dst)
    assert (src.W.array == dst.W.array).all()


def test_core_assertions_compare_layouts_unless_told_not_to():
    host = numpy.arange(6, dtype="f").reshape(2, 3).T
    packed, check = chainerx.testing._fromnumpy(host), chainerx.testing.assert_array_equal_ex
    check(chainerx.testing._fromnumpy(host, keepstrides=True), host)
    check(packed, host, strides_check=False)
    check(packed.astype("float64"), host, dtype_check=False)
    for wrong, message in [(packed, "Strides"), (packed.astype("float64"), "Dtype"), (packed + 1, "not equal")]:
        with pytest.raises(AssertionError, match=message):
            check(wrong, host)
    chainerx.testing.assert_allclose_ex(packed + 0.1, host.copy(), float32_atol=0.2)
    with pytest.raises(AssertionError):
        chainerx.testing.assert_allclose_ex(packed + 0.1, host.copy(), float16_atol=0.2)


def test_a_device_buffer_feeds_frombuffer():
    buffer = chainerx.testing._DeviceBuffer([1, 2, 3, 4], (2, 2), chainerx.int16)
    assert chainerx.frombuffer(buffer, "int16").tolist() == [1, 2, 3, 4]


@chainerx.testing.numpy_chainerx_allclose(accept_error=(ValueError, chainerx.DimensionError))
@chainerx.testing.parametrize_dtype_specifier("dtype", ["bool_", "float32"])
@pytest.mark.parametrize("shape", [(2, 3), (7,)])
def test_a_comparison_with_numpy(xp, shape, dtype):
    return [xp.ones(6, dtype).reshape(shape), chainerx.testing.ignore()]


@pytest.mark.parametrize(
    "body",
    [
        lambda xp: xp.full(2, xp is numpy, "float32"),
        lambda xp: xp.ones(1 if xp is numpy else (), "float32"),
        lambda xp: xp.ones(2),
        lambda xp: numpy.ones(2),
        lambda xp: None,
        lambda xp: xp.ones(2).reshape(3),
        lambda xp: xp.ones(2) if xp is numpy else {}[0],
    ],
)
def test_a_comparison_with_numpy_fails(body):
    @chainerx.testing.numpy_chainerx_array_equal(accept_error=KeyError)
    def compared(xp):
        return body(xp)

    with pytest.raises(AssertionError):
        compared(xp=None)
