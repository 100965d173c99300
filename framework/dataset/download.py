"""The folder in which datasets are kept, and downloads into it."""

import os
from collections.abc import Callable
from typing import Any

from chainer._support.atomic import FilePath, replacing

TIMEOUT = 30.0  # seconds without a byte from the server

_dataset_root = os.environ.get("CHAINER_DATASET_ROOT", os.path.join(os.path.expanduser("~"), ".chainer", "dataset"))


def get_dataset_root() -> str:
    """The folder in which datasets are kept: ``$CHAINER_DATASET_ROOT``, or ``~/.chainer/dataset``."""
    return _dataset_root


def set_dataset_root(path: FilePath) -> None:
    """Changes the folder in which datasets are kept."""
    global _dataset_root
    _dataset_root = os.fspath(path)


def get_dataset_directory(dataset_name: str, create_directory: bool = True) -> str:
    """The folder for one dataset, under the root. It is made unless ``create_directory`` is False."""
    path = os.path.join(_dataset_root, dataset_name)
    if create_directory:
        os.makedirs(path, exist_ok=True)
    return path


class _CacheFolderError(OSError, RuntimeError):
    """Existing code catches it as either."""


def _make_cache_folder(path: str) -> None:
    try:
        os.makedirs(path, exist_ok=True)
    except OSError as error:
        advice = f"cannot create {path} ({error.strerror}); set CHAINER_DATASET_ROOT to another folder"
        raise _CacheFolderError(error.errno, advice) from error


def _md5_of(path: str) -> str:
    import hashlib

    with open(path, "rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _fetch(url: str, path: str) -> None:
    import urllib.request

    from tqdm import tqdm

    with urllib.request.urlopen(url, timeout=TIMEOUT) as response, open(path, "wb") as file:
        size = int(response.headers.get("Content-Length") or 0) or None
        name = url.rpartition("/")[2]
        with tqdm(desc=name, total=size, unit="B", unit_scale=True, mininterval=0.5) as bar:
            while block := response.read1(1 << 20):
                bar.update(file.write(block))
        if size is not None and file.tell() != size:
            raise OSError(f"the connection closed after {file.tell()} of {size} bytes")


def cached_download(url: str, *, md5: str | None = None) -> str:
    """The path of a local copy of ``url``, which is downloaded the first time and checked against ``md5`` if given."""
    import hashlib
    import http.client
    import sys
    import urllib.error

    folder = os.path.join(_dataset_root, "_dl_cache")
    _make_cache_folder(folder)
    path = os.path.join(folder, hashlib.md5(url.encode(), usedforsecurity=False).hexdigest())
    if os.path.exists(path):
        if md5 is not None and (found := _md5_of(path)) != md5:
            raise OSError(f"{path}, the copy of {url}, has MD5 {found}, not {md5}: delete it to download it again")
        return path
    print(f"Downloading {url}", file=sys.stderr)
    try:
        with replacing(path) as scratch:
            _fetch(url, scratch)
            if md5 is not None and (found := _md5_of(scratch)) != md5:
                raise OSError(f"what arrived has MD5 {found}, not {md5}")
    except (OSError, http.client.HTTPException) as error:
        advice = f"cannot download {url}: {error}. Fetch it another way and save it as {path}"
        if isinstance(error, urllib.error.HTTPError):  # Callers read its status code.
            error.add_note(advice)
            error.msg = f"{error.msg} for {url}. Fetch it another way and save it as {path}"
            raise
        raise urllib.error.URLError(advice) from error
    return path


def cache_or_load_file(path: FilePath, creator: Callable[[str], Any], loader: Callable[[Any], Any]) -> Any:
    """Returns ``loader(path)`` if the file exists, and otherwise what ``creator`` returns after writing it.

    The creator gets a scratch path, so that a failure leaves no file.
    """
    if os.path.exists(path):
        return loader(path)
    _make_cache_folder(os.path.dirname(os.path.abspath(path)))
    with replacing(path) as scratch:
        return creator(scratch)
