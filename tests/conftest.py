import numpy
import pytest

pytest.register_assert_rewrite("table")


@pytest.fixture(autouse=True)
def seeded():
    """Every test starts from the same global random state, whatever ran before it."""
    numpy.random.seed(0)
