# Written by tools/stubs.py.
from typing import Any
from chainer.testing.array import assert_allclose as assert_allclose, generate_matrix as generate_matrix
from chainer.testing.backend import BackendConfig as BackendConfig, inject_backend_tests as inject_backend_tests
from chainer.testing.distribution_test import distribution_unittest as distribution_unittest
from chainer.testing.function_link import (
    FunctionTestCase as FunctionTestCase, FunctionTestError as FunctionTestError,
    InitializerArgument as InitializerArgument, LinkInitializersTestCase as LinkInitializersTestCase,
    LinkTestCase as LinkTestCase, LinkTestError as LinkTestError
)
from chainer.testing.helper import (
    assert_warns as assert_warns, patch as patch, run_module as run_module, with_requires as with_requires,
    without_requires as without_requires
)
from chainer.testing.parameterized import (
    from_pytest_parameterize as from_pytest_parameterize, parameterize as parameterize,
    parameterize_pytest as parameterize_pytest, product as product, product_dict as product_dict
)
from chainer.testing.random import fix_random as fix_random, generate_seed as generate_seed
from chainer.testing.training import (
    get_trainer_with_mock_updater as get_trainer_with_mock_updater, save_and_load as save_and_load,
    save_and_load_hdf5 as save_and_load_hdf5, save_and_load_npz as save_and_load_npz
)
from chainer.testing.unary_math_function_test import unary_math_function_unittest as unary_math_function_unittest
from . import (
    array as array, attr as attr, backend as backend, condition as condition, distribution_test as distribution_test,
    doctest_helper as doctest_helper, function_link as function_link, helper as helper, parameterized as parameterized,
    random as random, training as training, unary_math_function_test as unary_math_function_test
)
matrix: Any
serializer: Any
