"""Street View House Numbers: 32×32 colour photographs of digits."""

from typing import Any

import numpy

from chainer._support.extras import require
from chainer.dataset import download
from chainer.datasets._cache import Arrays, as_examples, cached_arrays

_URL = "http://ufldl.stanford.edu/housenumbers/"
_MD5 = {
    "train": "e26dedcc434d2e4c54c9b2d4a06d8373",
    "test": "eb5a983be6a315427106f1b164d9cef3",
    "extra": "a93ce644f1a588dc4d68dda5feec44a7",
}


def get_svhn(
    withlabel: bool = True,
    scale: float = 1.0,
    dtype: Any = None,
    label_dtype: Any = numpy.int32,
    add_extra: bool = False,
) -> tuple[Any, ...]:
    """SVHN's training and test sets and, with ``add_extra``, its extra set, downloaded the first time.

    Examples are (image, label), or only images without ``withlabel``. An image has shape (3, 32, 32), and its pixels
    run from 0 to ``scale``. A label is the digit shown. Images have the ``dtype``, by default ``config.dtype``, and
    labels the ``label_dtype``.
    """

    def part(split: str) -> Any:
        def fetch() -> Arrays:
            loadmat = require("scipy.io", "scipy").loadmat
            with open(download.cached_download(f"{_URL}{split}_32x32.mat", md5=_MD5[split]), "rb") as file:
                matrices = loadmat(file)
            return {"x": matrices["X"].astype(numpy.uint8), "y": matrices["y"].astype(numpy.uint8)}

        raw = cached_arrays("svhn", f"{split}.npz", fetch)
        labels = raw["y"].ravel() % 10  # The files label zero as 10.
        return as_examples(raw["x"].transpose(3, 2, 0, 1), labels, withlabel, scale, dtype, label_dtype)

    return tuple(map(part, ["train", "test"] + ["extra"] * add_extra))
