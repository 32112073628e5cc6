import struct
import zlib

import keras
import numpy as np
import pytest
import tensorflow as tf
from image_trees import contents, read, write_images
from PIL import Image
from support import assert_close

from tfinv import InputError, TfinvWarning
from tfinv.data.dataset import Dataset
from tfinv.data.images.image_files import decode
from tfinv.data.images.image_form import ImageForm, resize_batch


def decoded(image, path, channels=3, **saving):
    image.save(path, **saving)
    return decode(path, ImageForm(image.size[::-1], channels))


def test_an_exif_rotation_reads_like_its_upright_twin(tmp_path):
    upright = Image.fromarray(
        np.kron([[0, 80, 160], [240, 40, 120]], np.ones((16, 16))).astype("uint8")
    )
    exif = Image.Exif()
    exif[0x0112] = 6
    upright.rotate(90, expand=True).save(tmp_path / "turned.jpg", exif=exif, quality=100)
    assert_close(
        decode(tmp_path / "turned.jpg", ImageForm((32, 48), 3)),
        decoded(upright, tmp_path / "up.png"),
        0.01,
    )


def test_sixteen_bits_keep_their_range(tmp_path):
    Image.fromarray(np.array([[0, 32768, 65535]], "uint16")).save(tmp_path / "deep.png")
    assert_close(read(tmp_path).images[:].ravel(), [0, 0.5, 1])


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("P", "png"), ("P", "gif"), ("CMYK", "jpg"), ("CMYK", "tif"), ("RGBA", "png")],
)
def test_every_colour_mode_gives_the_true_colour(tmp_path, mode, suffix):
    orange = Image.new("RGB", (8, 8), (255, 102, 0)).convert(mode)
    assert_close(decoded(orange, tmp_path / f"image.{suffix}")[4, 4], [1, 0.4, 0], 0.01)
    grey = decode(tmp_path / f"image.{suffix}", ImageForm((1, 1), 1))
    assert_close(grey.ravel(), [0.299 + 0.587 * 0.4], 0.01)


def test_transparency_lies_on_white(tmp_path):
    half_red = Image.new("RGBA", (1, 1), (255, 0, 0, 102))
    assert_close(decoded(half_red, tmp_path / "alpha.png").ravel(), [1, 0.6, 0.6], 0.005)
    assert decoded(Image.new("P", (1, 1)), tmp_path / "key.png", transparency=0).min() == 1


@pytest.mark.parametrize("size", [(9, 13), (60, 20)])
def test_files_and_arrays_are_resized_by_one_rule(tmp_path, size, random):
    pixels = random.integers(0, 256, (31, 47, 3), "uint8")
    Image.fromarray(pixels).save(tmp_path / "image.png")
    assert_close(
        decode(tmp_path / "image.png", ImageForm(size, 3)),
        resize_batch(tf.constant(pixels[None] / 255, "float32"), size)[0],
    )


def test_class_folders_pass_over_litter_and_sort_as_keras_does(tmp_path):
    names = ["b/x.PNG", "B/deep/y y.png", "10/é.png", "9/z.jpeg"]
    write_images(tmp_path, *names, ".ipynb_checkpoints/a.png", "b/.hidden/a.png")
    for litter in (".DS_Store", "b/._x.PNG", "b/notes.txt"):
        (tmp_path / litter).write_text("no image")
    data = read(tmp_path)
    assert contents(data) == [(2, "10"), (3, "9"), (1, "B"), (0, "b")]
    assert data.image_shape == (3, 4, 1)
    theirs = keras.utils.image_dataset_from_directory(tmp_path, verbose=False)
    assert list(data.class_names) == theirs.class_names


def test_bad_files_are_named_before_work_or_skipped(tmp_path, random):
    write_images(tmp_path, "a/good.png", "b/good.png")
    Image.fromarray(random.integers(0, 256, (64, 64), "uint8")).save(tmp_path / "a" / "cut.jpg")
    (tmp_path / "a" / "cut.jpg").write_bytes((tmp_path / "a" / "cut.jpg").read_bytes()[:900])
    header = b"IHDR" + struct.pack(">IIBBBBB", 13_000, 13_000, 8, 0, 0, 0, 0)
    chunks = struct.pack(">I", 13) + header + struct.pack(">II", zlib.crc32(header), 0) + b"IDAT"
    (tmp_path / "b" / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)
    named = r"2 of 4 files: .*cut\.jpg \(.*truncated.*huge\.png \(over the limit of 160,000,000"
    with pytest.raises(InputError, match=named + ".*`skip_bad_files=True`"):
        read(tmp_path)
    with pytest.warns(TfinvWarning, match=named):
        assert contents(read(tmp_path, skip_bad_files=True)) == [(0, "a"), (1, "b")]


def test_split_folders(tmp_path):
    write_images(tmp_path, "Train/a/0.png", "Train/b/1.png", "val/b/2.png", "test/3.png")
    source = Dataset.parse(tmp_path)
    assert contents(source.read("train")) == [(0, "a"), (1, "b")]
    assert contents(source.read("test")) == [(2, "b")]  # the test folder has no labels
    assert not source.has_validation_split()
    (tmp_path / "test" / "a").mkdir()
    (tmp_path / "test" / "3.png").rename(tmp_path / "test" / "a" / "3.png")
    source = Dataset.parse(tmp_path)
    assert (contents(source.read("test")), contents(source.read("validation"))) == (
        [(3, "a")],
        [(2, "b")],
    )


def test_a_class_called_train_is_a_class_and_a_flat_folder_has_no_labels(tmp_path):
    write_images(tmp_path, "bus/0.png", "train/1.png")
    assert read(tmp_path).class_names == ("bus", "train")
    assert read(tmp_path / "bus").labels is None


def test_a_tenth_of_each_class_is_held_out(tmp_path):
    write_images(tmp_path, *(f"{'ab'[n >= 20]}/{n}.png" for n in range(25)))
    train, test = (contents(read(tmp_path, split, whole=False)) for split in ("train", "test"))
    assert [label for _, label in test] == ["a", "a", "b"]
    assert sorted(grey for grey, _ in train + test) == list(range(25))


@pytest.mark.parametrize(
    "reshape",
    [
        lambda data: data,
        lambda data: data.batch(4),
        lambda data: data.map(lambda x, y: (x[..., 0], y)).batch(4),
        lambda data: data.map(lambda x, y: (x / 255, tf.one_hot(y, 3))).batch(4),
        lambda data: data.map(lambda x, y: {"image": tf.cast(x, tf.uint8), "label": y}),
    ],
)
def test_a_tf_dataset_in_any_common_form(reshape):
    # The first batch is dark enough to pass for 0 to 1, so the range must come from all of them.
    greys = np.array([0, 1, 1, 0, 200, 255], "float32")
    images = greys[:, None, None, None] * np.ones((6, 5, 6, 1), "float32")
    data = read(reshape(tf.data.Dataset.from_tensor_slices((images, np.arange(6) % 3))))
    assert contents(data) == list(zip(greys, "012012", strict=True))


def test_an_endless_dataset_needs_a_limit():
    endless = tf.data.Dataset.from_tensors(np.zeros((2, 2, 1))).repeat()
    with pytest.raises(InputError, match="repeats for ever"):
        read(endless)
    assert len(read(endless, limit=3)) == 3
