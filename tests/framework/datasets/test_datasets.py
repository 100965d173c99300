import io
import pickle
import zipfile

import numpy as np
import pytest
from PIL import Image

from chainer import datasets
from chainer.iterators import MultiprocessIterator, MultithreadIterator


def test_containers():
    assert datasets.TupleDataset([1, 2], "ab")[::-1] == [(2, "b"), (1, "a")]
    assert datasets.DictDataset(x=[1, 2], y="ab")[1:] == [{"x": 2, "y": "b"}]
    assert list(datasets.ConcatenatedDataset([1], [], [2, 3])) == [1, 2, 3]
    assert datasets.TransformDataset([1, 2], str)[np.array([1, 0])] == ["2", "1"]
    assert datasets.SubDataset("abcd", 1, 3, [3, 2, 1, 0])[[0, -1]] == ["c", "b"]
    for bad in (
        datasets.TupleDataset,
        lambda: datasets.DictDataset(a=[1], b=[]),
        lambda: datasets.SubDataset("a", 0, 2),
    ):
        with pytest.raises(ValueError):
            bad()


def test_splits_are_those_of_chainer():
    def lists(parts):
        return [part[:] for part in parts]

    assert lists(datasets.split_dataset_n(range(8), 3)) == [[0, 1], [2, 3], [4, 5]]
    assert lists(datasets.split_dataset_n_random(range(8), 3, 0)) == [[6, 2], [1, 7], [3, 0]]
    assert lists(datasets.split_dataset_random(range(8), 3, 0)) == [[6, 2, 1], [7, 3, 0, 5, 4]]
    assert list(map(lists, datasets.get_cross_validation_datasets_random(range(8), 3, 0))) == [
        [[6, 2, 1, 7, 3], [0, 5, 4]],
        [[0, 5, 4, 6, 2], [1, 7, 3]],
        [[1, 7, 3, 0, 5, 4], [6, 2]],
    ]
    with pytest.raises(TypeError):
        datasets.split_dataset(range(8), 0.5)
    with pytest.raises(ValueError):
        datasets.split_dataset(range(8), 9)


@pytest.fixture(
    params=[
        lambda text: text.encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: (text + "\n  \n").encode(),
    ],
    ids=["plain", "bom", "utf16", "crlf", "cr", "blank-end"],
)
def write(request, tmp_path):
    """Saves text as one editor or another would."""

    def write(name, text):
        (tmp_path / name).write_bytes(request.param(text))
        return tmp_path / name

    return write


def test_text(write):
    source, target = write("a b.txt", "één\n\ntwee\ndrie\n"), write("b.txt", "one\nnone\ntwo\n\n")
    lines = datasets.TextDataset(source)
    assert lines[::-1] == ["drie\n", "twee\n", "\n", "één\n"]
    assert pickle.loads(pickle.dumps(lines))[0] == "één\n"
    pairs = datasets.TextDataset([source, target], filter_func=lambda a, b: a.strip())
    assert pairs[:] == [("één\n", "one\n"), ("twee\n", "two\n"), ("drie\n", "\n")]
    lines.close()
    with pytest.raises(ValueError, match="closed"):
        lines[0]


def test_text_errors(tmp_path):
    (tmp_path / "a").write_bytes(b"one\ntwo\ncaf\xe9\n")
    (tmp_path / "b").write_bytes(b"one\n")
    with pytest.raises(UnicodeDecodeError, match="a, line 3"):
        datasets.TextDataset(tmp_path / "a", "utf-8")
    with pytest.raises(ValueError, match=r"a has 3, .*b has 1"):
        datasets.TextDataset([tmp_path / "a", tmp_path / "b"], "latin1")


@pytest.fixture
def pictures(tmp_path):
    Image.new("L", (3, 2), 7).save(tmp_path / "grey one.png")
    Image.new("RGBA", (3, 2), (1, 2, 3, 4)).save(tmp_path / "rgba.png")
    palette = Image.new("P", (3, 2), 1)
    palette.putpalette([0, 0, 0, 10, 20, 30])
    palette.save(tmp_path / "palette.png")
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("__MACOSX/._rgba.png", "")
        archive.mkdir("empty")
        for name in ("grey one.png", "rgba.png", "palette.png"):
            archive.write(tmp_path / name, name)
    return [np.tile(np.reshape(pixel, (-1, 1, 1)), (1, 2, 3)) for pixel in ([7], [1, 2, 3, 4], [10, 20, 30])]


def test_images(tmp_path, write, pictures):
    names = write("names.txt", "grey one.png\nrgba.png\npalette.png\n")
    labels = write("labels.txt", "grey one.png 3\nrgba.png\t-1\npalette.png  0\n")
    archive = tmp_path / "all.zip"
    np.testing.assert_equal(datasets.ImageDataset(names, tmp_path)[:], pictures)
    np.testing.assert_equal(datasets.MultiZippedImageDataset([archive] * 2)[:], pictures * 2)
    for data in (datasets.LabeledImageDataset(labels, tmp_path), datasets.LabeledZippedImageDataset(archive, labels)):
        np.testing.assert_equal(data[:], list(zip(pictures, [3, -1, 0])))
        assert (data[0][0].dtype, data[0][1].dtype) == ("f", "i")
    assert datasets.ZippedImageDataset(archive, "i")["palette.png"].tolist() == [[[1] * 3] * 2]


@pytest.mark.parametrize("line", ["rgba.png", "rgba.png cat", "rgba.png,1", "rgba.png 1 2"])
def test_a_bad_label_names_its_line(tmp_path, pictures, line):
    (tmp_path / "labels").write_text(f"rgba.png 1\n{line}\n")
    with pytest.raises(ValueError, match="labels, line 2"):
        datasets.LabeledImageDataset(tmp_path / "labels", tmp_path)


def test_a_bad_image_is_named(tmp_path, pictures):
    (tmp_path / "cut.png").write_bytes((tmp_path / "rgba.png").read_bytes()[:45])
    with pytest.raises(OSError, match=r"cut\.png"):
        datasets.ImageDataset(["cut.png"], tmp_path)[0]


def test_pickles(tmp_path):
    with datasets.open_pickle_dataset_writer(tmp_path / "f") as writer:
        writer.write(1)
        writer.write("two")
    data = (tmp_path / "f").read_bytes()
    with datasets.open_pickle_dataset(tmp_path / "f") as opened:
        assert opened[::-1] == datasets.PickleDataset(io.BytesIO(data))[::-1] == ["two", 1]
    with pytest.raises(ValueError, match="example 1"):
        datasets.PickleDataset(io.BytesIO(data[:-2]))


@pytest.mark.parametrize(
    "make",
    [
        lambda data: MultiprocessIterator(data, 50, False, False, n_processes=3),
        lambda data: MultithreadIterator(data, 50, False, False, n_threads=3),
    ],
)
def test_workers_do_not_share_a_position_in_a_file(tmp_path, make):
    lines = [f"{i}{' ' * 3000}\n" for i in range(200)]
    (tmp_path / "text").write_text("".join(lines))
    with datasets.open_pickle_dataset_writer(tmp_path / "pickles") as writer:
        for line in lines:
            writer.write(line)
    data = datasets.TupleDataset(
        datasets.TextDataset(tmp_path / "text"), datasets.open_pickle_dataset(tmp_path / "pickles")
    )
    with make(data) as it:
        assert [example for batch in it for example in batch] == list(zip(lines, lines))


def test_the_shipped_digits():
    train, test = datasets.get_mnist_sample()
    assert np.bincount([label for _, label in train]).tolist() == [400] * 10
    assert np.bincount([label for _, label in test]).tolist() == [100] * 10
    assert not {x.tobytes() for x, _ in train} & {x.tobytes() for x, _ in test}
    assert (train[0][0].shape, train[0][0].dtype, train[0][1].dtype) == ((784,), "f", "i")
    images, _ = datasets.get_mnist_sample(False, 3, 255, np.float64, rgb_format=True)
    assert (images.shape, images.dtype, images.max()) == ((4000, 3, 28, 28), "d", 255)
