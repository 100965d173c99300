"""Images whose pixels are not 8-bit RGB."""

import numpy as np
import pytest
from PIL import Image

from chainer.datasets import ImageDataset


def read(path, dtype=None):
    return ImageDataset([path], dtype=dtype)[0]


@pytest.mark.parametrize(
    ("pixels", "dtype"),
    [
        (np.uint16([[200, 40000]]), "uint8"),
        (np.uint16([[200, 40000]]), "int16"),
        (np.uint16([[200, 65535]]), "float16"),
        (np.int32([[-1, 1]]), "uint8"),
        (np.float32([[0.25, 1]]), "uint8"),
    ],
)
def test_a_dtype_must_hold_the_pixels(tmp_path, pixels, dtype):
    Image.fromarray(pixels).save(tmp_path / "scan.tiff")
    np.testing.assert_array_equal(read(tmp_path / "scan.tiff")[0], pixels)
    with pytest.raises(ValueError, match=rf"scan\.tiff .* {dtype} cannot hold"):
        read(tmp_path / "scan.tiff", dtype)


def test_deep_pixels_that_fit_are_read(tmp_path):
    Image.fromarray(np.uint16([[0, 255]])).save(tmp_path / "labels.png")
    assert read(tmp_path / "labels.png", "uint8").tolist() == [[[0, 255]]]


@pytest.mark.parametrize(("mode", "suffix"), [("CMYK", "jpg"), ("CMYK", "tiff"), ("YCbCr", "tiff"), ("LAB", "tiff")])
def test_other_colour_spaces_become_rgb(tmp_path, mode, suffix):
    Image.new("RGB", (8, 8), (200, 60, 30)).convert(mode).save(tmp_path / f"print.{suffix}")
    np.testing.assert_allclose(read(tmp_path / f"print.{suffix}")[:, 0, 0], (200, 60, 30), atol=4)
