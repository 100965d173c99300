"""Images in files and zip archives, read on demand as arrays of shape (channels, height, width)."""

import functools
import importlib.util
import io
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy

from chainer._support.atomic import FilePath
from chainer._support.extras import require
from chainer.configuration import get_dtype
from chainer.dataset.dataset_mixin import DatasetMixin
from chainer.datasets._files import SharedFile, open_text, read_line
from chainer.datasets.containers import ConcatenatedDataset
from chainerx._dtypes import is_float

available = importlib.util.find_spec("PIL") is not None

# Colour spaces whose channels would pass for red, green, blue and alpha.
_CONVERSIONS = {"CMYK": "RGB", "YCbCr": "RGB", "LAB": "RGB", "HSV": "RGB", "RGBX": "RGB", "RGBa": "RGBA", "La": "LA"}


def _as_dtype(image: Any, name: Any, dtype: Any) -> numpy.ndarray:
    """The pixels, unless the dtype would wrap them around, cut off their fractions or make them infinite."""
    pixels = numpy.array(image)
    with numpy.errstate(all="ignore"):
        cast = pixels.astype(dtype or pixels.dtype, copy=False)
    if cast.dtype.kind == "b" or numpy.can_cast(pixels.dtype, cast.dtype):
        return cast
    if (numpy.isinf(cast) != numpy.isinf(pixels) if is_float(cast.dtype) else cast != pixels).any():
        raise ValueError(
            f"{name} has {pixels.dtype} pixels from {pixels.min()} to {pixels.max()}, which {cast.dtype} cannot hold; "
            "read it as float32"
        )
    return cast


def _read_image(source: Any, name: Any, dtype: numpy.dtype[Any]) -> numpy.ndarray:
    try:
        with require("PIL.Image", "image").open(source) as image:
            # Signed integers are asked for to read label maps, whose palette indices are the data.
            if image.mode == "P" and dtype.kind != "i":
                pixels = _as_dtype(image.convert("RGBA"), name, dtype)[..., :3]
                palette = numpy.reshape(image.getpalette(), (-1, 3))
                if (palette == palette[:, :1]).all():
                    pixels = pixels[..., 0]
            else:
                mode = "RGBA" if image.mode == "PA" and dtype.kind != "i" else _CONVERSIONS.get(image.mode)
                pixels = _as_dtype(image.convert(mode) if mode else image, name, dtype)
    except OSError as error:
        if error.filename is not None:
            raise
        raise type(error)(f"{name} cannot be read as an image: {error}") from error
    return _postprocess_image(pixels)


# Subclasses written for Chainer import these three.


def _check_pillow_availability() -> None:
    require("PIL.Image", "image")


def _read_image_as_array(path: Any, dtype: Any) -> numpy.ndarray:
    """The pixels as the file has them: (height, width) or (height, width, channels)."""
    with require("PIL.Image", "image").open(path) as image:
        return _as_dtype(image, path, dtype)


def _postprocess_image(pixels: numpy.ndarray) -> numpy.ndarray:
    return pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)


def _lines_of(path: FilePath) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, stripped, after a description of where it is."""
    with open_text(path) as file:
        for number, line in enumerate(iter(functools.partial(read_line, file), ""), 1):
            place = f"{path}, line {number}"
            if "\0" in line:
                raise ValueError(f"{place}, holds a zero byte: save the file as UTF-8")
            if line := line.lstrip("\ufeff").strip():
                yield place, line


def _read_labels(path: FilePath, exists: Any) -> list[tuple[str, int]]:
    pairs = []
    for place, line in _lines_of(path):
        try:
            name, label = line.rsplit(maxsplit=1)
            pairs.append((name, int(label)))
        except ValueError:
            raise ValueError(f"{place}: expected a path, a space and a whole number, but found {line!r}") from None
        # A path may hold spaces, but so would a line with a column too many.
        if len(name.split()) > 1 and not exists(name):
            raise ValueError(f"{place}: expected a path and one label, but there is no image named {name!r}")
    return pairs


class ImageDataset(DatasetMixin):
    """The images at ``paths`` under ``root``. ``paths`` is a list, or the name of a text file with one on each line.

    Grey images have one channel, RGB three and RGBA four. A palette gives its colours or, for a signed integer
    ``dtype``, its indices. CMYK and other colour spaces become RGB. Values are not scaled, and ``ValueError`` is raised
    if ``dtype`` cannot hold them. An EXIF rotation is not applied.
    """

    def __init__(self, paths: Any, root: FilePath = ".", dtype: Any = None) -> None:
        require("PIL.Image", "image")
        self._paths = [line for _, line in _lines_of(paths)] if isinstance(paths, (str, os.PathLike)) else paths
        self._root = root
        self._dtype = get_dtype(dtype)

    def __len__(self) -> int:
        return len(self._paths)

    def get_example(self, i: int) -> numpy.ndarray:
        """Image number ``i``."""
        path = os.path.join(self._root, self._paths[i])
        return _read_image(path, path, self._dtype)


class LabeledImageDataset(DatasetMixin):
    """Pairs of an image, read as by ImageDataset, and its label.

    ``pairs`` is a list of (path, label), or the name of a text file with a path, a space and a label on each line.
    Paths are relative to ``root``. Images have the ``dtype``, by default ``config.dtype``, and labels the
    ``label_dtype``.
    """

    def __init__(self, pairs: Any, root: FilePath = ".", dtype: Any = None, label_dtype: Any = numpy.int32) -> None:
        require("PIL.Image", "image")
        if isinstance(pairs, (str, os.PathLike)):
            pairs = _read_labels(pairs, lambda name: os.path.exists(os.path.join(root, name)))
        self._pairs = pairs
        self._root = root
        self._dtype = get_dtype(dtype)
        self._label_dtype = label_dtype

    def __len__(self) -> int:
        return len(self._pairs)

    def get_example(self, i: int) -> tuple[numpy.ndarray, numpy.ndarray]:
        """Image number ``i`` and its label."""
        name, label = self._pairs[i]
        path = os.path.join(self._root, name)
        return _read_image(path, path, self._dtype), numpy.array(label, self._label_dtype)


def _is_content(name: str) -> bool:
    """False for folders, and for the files that macOS and Windows add to an archive unasked."""
    base = name.rpartition("/")[2]
    return base not in ("", ".DS_Store", "Thumbs.db") and not name.startswith("__MACOSX/")


class ZippedImageDataset(DatasetMixin):
    """The images in a zip archive, read as by ImageDataset. They can be indexed by name too.

    Their ``dtype`` is by default ``config.dtype``.
    """

    def __init__(self, zipfilename: FilePath, dtype: Any = None) -> None:
        import zipfile

        require("PIL.Image", "image")
        self._zipfilename = zipfilename
        self._dtype = get_dtype(dtype)
        self._archive = SharedFile(functools.partial(zipfile.ZipFile, os.path.abspath(zipfilename)))
        with self._archive.use() as archive:
            self._paths = list(filter(_is_content, archive.namelist()))

    def __len__(self) -> int:
        return len(self._paths)

    def get_example(self, i_or_filename: int | str) -> numpy.ndarray:
        """The image with that number or name."""
        name = i_or_filename if isinstance(i_or_filename, str) else self._paths[i_or_filename]
        with self._archive.use() as archive:
            data = archive.read(name)
        return _read_image(io.BytesIO(data), f"{name} in {self._zipfilename}", self._dtype)


class MultiZippedImageDataset(ConcatenatedDataset):
    """The images in several zip archives, one after another. Their ``dtype`` is by default ``config.dtype``."""

    def __init__(self, zipfilenames: Sequence[FilePath], dtype: Any = None) -> None:
        super().__init__(*(ZippedImageDataset(name, dtype) for name in zipfilenames))


class LabeledZippedImageDataset(DatasetMixin):
    """Pairs of an image in a zip archive and its label. Each line of the text file has a name, a space and a label.

    Images have the ``dtype``, by default ``config.dtype``, and labels the ``label_dtype``.
    """

    def __init__(
        self, zipfilename: FilePath, labelfilename: FilePath, dtype: Any = None, label_dtype: Any = numpy.int32
    ) -> None:
        self._images = ZippedImageDataset(zipfilename, dtype)
        self._pairs = _read_labels(labelfilename, set(self._images._paths).__contains__)
        self._label_dtype = label_dtype

    def __len__(self) -> int:
        return len(self._pairs)

    def get_example(self, i: int) -> tuple[numpy.ndarray, numpy.ndarray]:
        """Image number ``i`` and its label."""
        name, label = self._pairs[i]
        return self._images.get_example(name), numpy.array(label, self._label_dtype)
