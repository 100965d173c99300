from concurrent.futures import ThreadPoolExecutor

import pytest

import chainer


@pytest.mark.parametrize("name", ["train", "a_setting_of_the_user"])
def test_a_thread_sees_its_own_setting_or_else_the_global_one(name):
    def read():
        return getattr(chainer.config, name)

    with chainer.using_config(name, "global", chainer.global_config), ThreadPoolExecutor(1) as other:
        assert read() == "global"
        with chainer.using_config(name, "local"):
            assert (read(), other.submit(read).result()) == ("local", "global")
        assert read() == "global"
        with pytest.raises(AttributeError):
            delattr(chainer.config, name)
    assert chainer.config.train is True
    assert not hasattr(chainer.config, "a_setting_of_the_user")
