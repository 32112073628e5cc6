import gzip
import struct
import zipfile
from unittest import mock

import numpy as np
import pytest

from tfinv import InputError
from tfinv.data.dataset import Dataset
from tfinv.data.image_set import Selection
from tfinv.data.images.arrays import from_arrays
from tfinv.data.readers import digits

IMAGES = np.random.default_rng(0).integers(0, 256, (20, 6, 5), "uint8")
LABELS = np.arange(20, dtype="uint8") % 3


def idx_bytes(values):
    return struct.pack(f">HBB{values.ndim}I", 0, 8, values.ndim, *values.shape) + values.tobytes()


def write_idx(folder, name="{split}-{kind}-idx{rank}-ubyte.gz", pack=gzip.compress):
    for split, part in (("train", slice(15)), ("t10k", slice(15, 20))):
        for kind, values in (("images", IMAGES[part]), ("labels", LABELS[part])):
            path = folder / name.format(split=split, kind=kind, rank=values.ndim)
            path.write_bytes(pack(idx_bytes(values)))


def read(path, split="train", **choices):
    return Dataset.parse(path).read(split, Selection(**choices))


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("{split}-{kind}-idx{rank}-ubyte.gz", gzip.compress),
        ("{split}-{kind}-idx{rank}-ubyte.gz", bytes),
        ("{split}-{kind}.idx{rank}-ubyte", bytes),
        ("emnist-digits-{split}-{kind}-idx{rank}-ubyte", bytes),
    ],
)
def test_idx_files_as_people_have_them(tmp_path, name, pack):
    write_idx(tmp_path, name, pack)
    (tmp_path / "._train-images-idx3-ubyte.gz").write_bytes(b"macOS litter")
    test = read(tmp_path, "test")
    assert np.array_equal(test.images[..., 0], IMAGES[15:])
    assert test.labels.tolist() == LABELS[15:].tolist()
    assert test.class_names == ("0", "1", "2")


@pytest.mark.parametrize("pack", [gzip.compress, bytes])
@pytest.mark.parametrize("keep", [0, 6, -3])
def test_a_cut_off_idx_file_is_named(tmp_path, pack, keep):
    write_idx(tmp_path, pack=pack)
    path = tmp_path / "train-images-idx3-ubyte.gz"
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(InputError, match=r"train-images-idx3-ubyte\.gz is damaged or cut off"):
        read(tmp_path)


def test_a_missing_or_oversized_idx_file_is_named(tmp_path):
    write_idx(tmp_path)
    (tmp_path / "t10k-labels-idx1-ubyte.gz").unlink()
    with pytest.raises(InputError, match="has no t10k-labels-idx1-ubyte"):
        read(tmp_path, "test")
    header = struct.pack(">HBB3I", 0, 8, 3, 2**31, 1000, 1000)
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(header)
    with pytest.raises(InputError, match="the limit is 16 GiB"):
        read(tmp_path)


def test_npz_splits_share_their_classes(tmp_path):
    path = tmp_path / "pets.npz"
    np.savez(path, X_train=IMAGES[:2], y_train=["dog", "ant"], x_test=IMAGES[2:3], y_test=["cat"])
    assert read(path).class_names == read(path, "test").class_names == ("ant", "cat", "dog")
    assert read(path).labels.tolist() == [2, 0]


def test_npz_without_a_test_split_holds_out_a_tenth(tmp_path):
    np.savez(tmp_path / "all.npz", images=IMAGES, labels=LABELS, class_names=["a", "b", "c"])
    train, test = (read(tmp_path / "all.npz", split) for split in ("train", "test"))
    assert (len(train), len(test), test.class_names) == (18, 2, ("a", "b", "c"))
    assert len(np.unique(np.concatenate([train.images, test.images]), axis=0)) == 20


def test_bad_npz_files_are_named(tmp_path):
    path = tmp_path / "bad.npz"
    np.savez(path, pixels=IMAGES, kinds=LABELS)
    with pytest.raises(
        InputError, match=r"its arrays are pixels, kinds\. Save it with the keys x_train"
    ):
        read(path)
    np.savez(path, x_train=IMAGES, y_train=LABELS.astype(object))
    with pytest.raises(InputError, match="pickled"):
        read(path)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match="damaged or cut off"):
        read(path)


def test_an_oversized_npz_array_is_refused_by_its_header(tmp_path):
    np.savez(tmp_path / "big.npz", y_train=LABELS)
    with (
        zipfile.ZipFile(tmp_path / "big.npz", "a") as archive,
        archive.open("x_train.npy", "w") as f,
    ):
        header = {"descr": "|u1", "fortran_order": False, "shape": (10**7, 1000, 1000)}
        np.lib.format.write_array_header_1_0(f, header)
    with pytest.raises(InputError, match="the limit is 16 GiB"):
        read(tmp_path / "big.npz")


@pytest.mark.parametrize(
    "images",
    [
        IMAGES[..., None],
        IMAGES[:, None],
        IMAGES.astype("int64"),
        IMAGES.astype("float64"),
        IMAGES / 255,
        IMAGES.astype("uint16") * 257,
        IMAGES.tolist(),
    ],
)
def test_images_in_any_common_form_read_alike(images):
    pixels = from_arrays(images, LABELS).images
    unit = pixels / 255 if pixels.dtype == "uint8" else pixels
    np.testing.assert_allclose(unit, IMAGES[..., None] / 255, atol=1e-6)


@pytest.mark.parametrize(
    "labels",
    [LABELS[:, None], LABELS * 1.0, np.eye(3)[LABELS], LABELS.astype(str), LABELS.astype("S")],
)
def test_labels_in_any_common_form_read_alike(labels):
    data = from_arrays(IMAGES, labels)
    assert (data.labels.tolist(), data.class_names) == (LABELS.tolist(), ("0", "1", "2"))


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (IMAGES, LABELS[:5], "20 images but 5 labels"),
        (IMAGES.reshape(20, 30), LABELS, "Reshape"),
        (IMAGES / 127.5 - 1, LABELS, "run from -1"),
        (IMAGES * np.nan, LABELS, "no NaN"),
        (IMAGES, LABELS - 0.5, "whole numbers"),
        (IMAGES, np.ones((20, 3)), "one-hot row"),
        ([IMAGES[0], IMAGES[0, :2]], [0, 1], "differ in size"),
    ],
)
def test_bad_arrays_are_named(images, labels, message):
    with pytest.raises(InputError, match=message):
        from_arrays(images, labels)


def test_a_limit_spreads_over_a_sorted_set_and_classes_are_renumbered(tmp_path):
    path, labels = tmp_path / "sorted.npz", np.arange(300) // 100
    np.savez(path, x_test=np.zeros((300, 2, 2), "uint8") + labels[:, None, None] * 9, y_test=labels)
    assert set(read(path, "test", limit=30).labels) == {0, 1, 2}
    picked = read(path, "test", limit=30, classes=["2", "0"])
    assert len(picked) == 30
    assert picked.images[:, 0, 0, 0].tolist() == [[18, 0][label] for label in picked.labels]


def test_what_is_no_source_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mnist").mkdir()
    assert Dataset.parse("mnist").kind == Dataset.parse("emnist/letters").kind == "tfds"
    for text in ("missing.npz", "mnist/typo", "./nowhere", ""):
        with pytest.raises(InputError, match="`data` takes"):
            Dataset.parse(text)


def test_synthetic_digits_are_varied_centred_and_say_what_they_are():
    train, test = read("digits", limit=100), read("digits", "test", limit=100)
    assert "synthetic" in train.name
    assert np.bincount(train.labels).tolist() == [10] * 10
    assert np.array_equal(read("digits", limit=30).images, train.images[:30])
    assert len(np.unique(np.concatenate([train.images, test.images]), axis=0)) == 200
    ink = train.images[..., 0] / train.images.sum(axis=(1, 2))[:, None]
    assert np.abs(np.einsum("bij,kij->bk", ink, np.mgrid[:28, :28]) - 14).max() < 2


def test_each_synthetic_digit_is_drawn_once_and_the_same_whatever_came_before(monkeypatch):
    monkeypatch.setattr(digits, "_DRAWN", {})
    at_once = read("digits", limit=25).images
    monkeypatch.setattr(digits, "_DRAWN", {})
    monkeypatch.setattr(digits, "_draw", draw := mock.Mock(wraps=digits._draw))
    for limit in (7, 3, 25, 12):
        assert np.array_equal(read("digits", limit=limit).images, at_once[:limit])
    assert draw.call_count == 25


def test_real_mnist_and_cifar(real_data, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(real_data / "tensorflow_datasets"))
    idx, catalog = read(real_data / "mnist-idx", "test"), read("mnist", "test")
    assert idx.labels[:5].tolist() == [7, 2, 1, 0, 4]

    def contents(data):
        return sorted(zip(map(bytes, data.images[:]), data.labels, strict=True))

    assert contents(idx) == contents(catalog)
    cifar = read(real_data / "cifar10-15k.npz", "test")
    assert (cifar.images.shape, cifar.class_names[0]) == ((10_000, 32, 32, 3), "airplane")
