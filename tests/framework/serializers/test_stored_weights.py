"""Weights in a file are numbers, with all of their precision."""

import os

import numpy as np
import pytest
from arrays import assert_close, f16, f32, link_of

import chainer.functions as F
from chainer import optimizers
from chainer.serializers import load_npz, save_npz


def test_steps_too_small_for_float16_add_up_across_saves(device, tmp_path):
    def make():
        optimizer = optimizers.SGD(1e-4).setup(link_of(device, a=f16([1])))
        optimizer.use_fp32_update()
        return optimizer

    def saved_and_loaded(old):
        new = make()
        for source, target in [(old.target, new.target), (old, new)]:
            save_npz(tmp_path / "f", source)
            load_npz(tmp_path / "f", target)
        return new

    whole, resumed = make(), make()
    for _ in range(30):
        for optimizer in (whole, resumed):
            optimizer.update(lambda a: F.sum(a * 1), optimizer.target.a)
        resumed = saved_and_loaded(resumed)
    assert_close(whole.target.a, f16([0.997]))
    assert_close(resumed.target.a, f16([0.997]))


def test_pickled_objects_in_place_of_weights_are_not_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "trace"),)

    np.savez(tmp_path / "f.npz", a=np.array([MakesFolder(), MakesFolder()], object))
    model = link_of(a=f32([1, 2]))
    with pytest.raises(ValueError, match="never run"):
        load_npz(tmp_path / "f.npz", model)
    assert not (tmp_path / "trace").exists()
    assert_close(model.a, [1, 2])
