"""Tools for testing functions, links, extensions and distributions."""

from chainer._compat import old_paths
from chainer.testing import _bundle, array, attr, backend, condition, function_link, helper, parameterized, random
from chainer.testing.array import assert_allclose, generate_matrix
from chainer.testing.backend import BackendConfig, inject_backend_tests
from chainer.testing.distribution_test import distribution_unittest
from chainer.testing.function_link import (
    FunctionTestCase,
    FunctionTestError,
    InitializerArgument,
    LinkInitializersTestCase,
    LinkTestCase,
    LinkTestError,
)
from chainer.testing.helper import assert_warns, patch, run_module, with_requires, without_requires
from chainer.testing.parameterized import (
    from_pytest_parameterize,
    parameterize,
    parameterize_pytest,
    product,
    product_dict,
)
from chainer.testing.random import fix_random, generate_seed
from chainer.testing.training import (
    get_trainer_with_mock_updater,
    save_and_load,
    save_and_load_hdf5,
    save_and_load_npz,
)
from chainer.testing.unary_math_function_test import unary_math_function_unittest

old_paths.serve(globals())
