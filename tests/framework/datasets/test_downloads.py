"""Downloads, from a server on the loopback address."""

import gzip
import hashlib
import http.server
import io
import os
import pickle
import struct
import tarfile
import threading

import numpy as np
import pytest
import scipy.io

from chainer import datasets
from chainer.dataset import download
from chainer.datasets import cifar, mnist, ptb, svhn


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path[1:]
        self.server.requests.append(name)
        if name == "stall":
            self.server.finished.wait()
        elif name not in self.server.files:
            self.send_error(404)
        else:
            self.send_response(200)
            self.send_header("Content-Length", len(self.server.files[name]) + (name == "cut"))
            self.end_headers()
            self.wfile.write(self.server.files[name])

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Every dataset's address points here, and the cache is empty."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/"
        server.files, server.requests, server.finished = {}, [], threading.Event()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(download, "_dataset_root", str(tmp_path / "root"))
        for module in (cifar, ptb, svhn):
            monkeypatch.setattr(module, "_URL", server.url)
        for source in mnist._SOURCES.values():
            monkeypatch.setitem(source, "url", server.url)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.finished.set()
        server.shutdown()


def md5(data):
    return hashlib.md5(data).hexdigest()


def test_a_file_is_fetched_once(server, tmp_path, capsys):
    server.files["a"] = b"contents"
    paths = {download.cached_download(server.url + "a", md5=md5(b"contents")) for _ in range(2)}
    expected = tmp_path / "root" / "_dl_cache" / md5((server.url + "a").encode())
    assert paths == {str(expected)} and expected.read_bytes() == b"contents" and server.requests == ["a"]
    assert "100%" in capsys.readouterr().err
    expected.write_bytes(b"other")
    with pytest.raises(OSError, match="delete it"):
        download.cached_download(server.url + "a", md5=md5(b"contents"))


@pytest.mark.parametrize(
    ("name", "cause"), [("cut", "after 4 of 5 bytes"), ("wrong", "MD5"), ("absent", "404"), ("stall", "timed out")]
)
def test_a_failure_says_what_to_put_where_and_leaves_nothing(server, tmp_path, monkeypatch, name, cause):
    monkeypatch.setattr(download, "TIMEOUT", 0.2 if name == "stall" else 30)
    server.files.update(cut=b"half", wrong=b"oops")
    with pytest.raises(OSError, match=f"{cause}.*save it as .*_dl_cache/{md5((server.url + name).encode())}"):
        download.cached_download(server.url + name, md5=md5(b"right"))
    assert os.listdir(tmp_path / "root" / "_dl_cache") == []


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.astype("B").tobytes()


IMAGES = np.random.RandomState(0).randint(0, 256, (3, 28, 28))
IDX_FILES = {
    "train-images-idx3-ubyte": idx(IMAGES[:2]),
    "train-labels-idx1-ubyte": idx(np.array([4, 9])),
    "t10k-images-idx3-ubyte": idx(IMAGES[2:]),
    "t10k-labels-idx1-ubyte": idx(np.array([1])),
}


def assert_digits(sets):
    np.testing.assert_equal([part[:] for part in sets], [[(IMAGES[0], 4), (IMAGES[1], 9)], [(IMAGES[2], 1)]])


@pytest.mark.parametrize(
    ("folder", "get"),
    [
        ("mnist", datasets.get_mnist),
        ("fashion-mnist", datasets.get_fashion_mnist),
        ("kuzushiji_mnist", datasets.get_kuzushiji_mnist),
    ],
)
def test_mnist_and_its_kin(server, tmp_path, monkeypatch, folder, get):
    server.files.update({name + ".gz": gzip.compress(data) for name, data in IDX_FILES.items()})
    with pytest.raises(OSError, match="MD5"):
        get()
    sums = list(map(md5, server.files.values()))
    monkeypatch.setitem(mnist._SOURCES, folder, {"url": server.url, "train": sums[:2], "test": sums[2:]})
    assert_digits(get(ndim=2, scale=255))
    cache = tmp_path / "root" / "pfnet" / "chainer" / folder / "train.npz"
    with np.load(cache) as arrays:
        assert (arrays["x"].shape, arrays["x"].dtype, arrays["y"].tolist()) == ((2, 784), "B", [4, 9])
    assert_digits(get(ndim=2, scale=255))
    assert len(server.requests) == 5
    os.truncate(cache, 100)
    with pytest.raises(ValueError, match=r"train\.npz is damaged"):
        get()


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (None, "is missing"),
        (b"", "is not an IDX file"),
        (idx(IMAGES), "is not an IDX file of labels"),
        (idx(np.array([4, 9]))[:-1], "is truncated"),
        (gzip.compress(idx(np.array([4, 9])))[:-9], "is truncated"),
        (idx(np.array([4, 9, 9])), "has 3 labels, but .* has 2 images"),
    ],
    ids=["missing", "empty", "images", "short", "short-gzip", "mismatched"],
)
def test_a_folder_of_idx_files(tmp_path, contents, cause):
    for name, data in IDX_FILES.items():
        zipped = "images" in name
        (tmp_path / (name + ".gz" * zipped)).write_bytes(gzip.compress(data) if zipped else data)
    assert_digits(datasets.read_mnist(tmp_path, ndim=2, scale=255))
    labels = tmp_path / "train-labels-idx1-ubyte"
    labels.unlink() if contents is None else labels.write_bytes(contents)
    with pytest.raises((OSError, ValueError), match=f"train-labels-idx1-ubyte {cause}"):
        datasets.read_mnist(tmp_path)


@pytest.mark.parametrize(
    ("name", "get", "label"), [("cifar-10", datasets.get_cifar10, 3), ("cifar-100", datasets.get_cifar100, 77)]
)
def test_cifar(server, tmp_path, monkeypatch, name, get, label):
    pixels = np.random.randint(0, 256, (1, 3072)).astype("B")
    batch = pickle.dumps({"data": pixels, "labels": [3], "fine_labels": [77]})
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as archive:
        for member in ["../../escaped", *cifar._MEMBERS[name]["train"], *cifar._MEMBERS[name]["test"]]:
            info = tarfile.TarInfo(member)
            info.size = len(batch)
            archive.addfile(info, io.BytesIO(batch))
    server.files[f"{name}-python.tar.gz"] = file.getvalue()
    monkeypatch.setitem(cifar._MD5, name, md5(file.getvalue()))
    train, test = get(scale=255)
    assert len(train) == (5 if name == "cifar-10" else 1)
    np.testing.assert_equal(test[:], [(pixels.reshape(3, 32, 32), label)])
    assert get(False, 1)[1].shape == (1, 3072) and not list(tmp_path.rglob("escaped"))


def test_svhn(server, monkeypatch):
    pixels, file = np.random.randint(0, 256, (32, 32, 3, 2)).astype("B"), io.BytesIO()
    scipy.io.savemat(file, {"X": pixels, "y": np.array([[10], [7]], "B")})
    for split in svhn._MD5:
        server.files[f"{split}_32x32.mat"] = file.getvalue()
        monkeypatch.setitem(svhn._MD5, split, md5(file.getvalue()))
    assert len(datasets.get_svhn()) == 2
    extra = datasets.get_svhn(scale=255, add_extra=True)[2]
    np.testing.assert_equal(extra[:], list(zip(pixels.transpose(3, 2, 0, 1), [0, 7])))


def test_penn_treebank(server):
    server.files.update({"ptb.train.txt": b" b a \n b \n", "ptb.valid.txt": b" a \n", "ptb.test.txt": b" b \n"})
    for _ in range(2):
        assert [part.tolist() for part in datasets.get_ptb_words()] == [[0, 1, 2, 0, 2], [1, 2], [0, 2]]
        assert datasets.get_ptb_words_vocabulary() == {"b": 0, "a": 1, "<eos>": 2}


@pytest.mark.parametrize("error", [OSError, RuntimeError])
def test_a_cache_folder_that_cannot_be_made(server, tmp_path, monkeypatch, error):
    (tmp_path / "file").touch()
    monkeypatch.setattr(download, "_dataset_root", str(tmp_path / "file"))
    with pytest.raises(error, match="CHAINER_DATASET_ROOT"):
        download.cached_download(f"http://127.0.0.1:{server.server_port}/data")
