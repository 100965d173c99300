import pytest

import chainer


@pytest.fixture(params=["@numpy", "native:0"])
def device(request):
    return chainer.get_device(request.param)
