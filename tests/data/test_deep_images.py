"""Files of more than 8 bits get one scale for the whole set, and undecodable ones their cause."""

import json
import struct

import numpy as np
import pytest
import tensorflow as tf
from image_trees import read, warnings_of
from PIL import Image
from support import assert_close

import tfinv
from tfinv import InputError
from tfinv.api.predict import predict_files
from tfinv.data.images.image_files import decode
from tfinv.data.images.image_form import ImageForm
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.exporting.signatures import decode_batch
from tfinv.loading.input_spec import InputSpec
from tfinv.progress import Progress


def write_greys(root, dtype, **rows):
    root.mkdir(parents=True, exist_ok=True)
    for name, values in rows.items():
        Image.fromarray(np.array([values], dtype)).save(root / f"{name}.tif")


def rgb_tiff(pixels):
    """Writes an uncompressed TIFF of any type of value, which Pillow cannot."""
    height, width, _ = pixels.shape
    bits, sample_format = 8 * pixels.itemsize, 3 if pixels.dtype.kind == "f" else 1
    end = 8 + 2 + 9 * 12 + 4
    tags = {256: width, 257: height, 258: bits, 259: 1, 262: 2, 273: end, 277: 3}
    tags |= {279: pixels.nbytes, 339: sample_format}
    directory = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + directory + bytes(4) + pixels.tobytes()


@pytest.mark.parametrize(
    ("dtype", "dark", "bright", "black", "white"),
    [
        ("float32", [0, 0.9], [0.5, 1.02], 0, 1.02),
        ("float32", [0, 0.5], [100, 4000], 0, 4095),
        ("float32", [0, 0.1], [-0.9, 0.8], -1, 1),
        ("float32", [0, 1], [2, 3.5], 0, 3.5),
        ("uint16", [0, 9], [100, 250], 0, 255),
        ("uint16", [0, 200], [100, 4095], 0, 4095),
        ("int32", [0, 200], [-1024, 3000], -1030, 4095),
    ],
)
def test_a_set_has_one_scale_which_is_said(tmp_path, capsys, dtype, dark, bright, black, white):
    write_greys(tmp_path, dtype, a=dark, b=bright)
    expected = (np.array([dark, bright]) - black) / (white - black)
    assert_close(read(tmp_path, progress=Progress()).images[:][:, 0, :, 0], expected, 1e-4)
    assert f"with {black} as black and {white} as white" in capsys.readouterr().err


def test_a_dark_split_is_read_like_the_rest_unless_the_range_is_given(tmp_path):
    write_greys(tmp_path / "train" / "a", "uint16", bright=[0, 4000])
    write_greys(tmp_path / "test" / "a", "uint16", dark=[0, 200])
    assert read(tmp_path).pixel_range == (0, 4095)
    assert_close(read(tmp_path, form=ImageForm(pixel_range=(0, 400))).images[:].ravel(), [0, 0.5])
    with warnings_of("from 0 to 4000, and are read with 0 as black and 400 as white"):
        read(tmp_path, "train", form=ImageForm(pixel_range=(0, 400)))


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_twelve_bit_colour_keeps_its_low_bits(tmp_path, random, suffix):
    pixels = random.integers(0, 4096, (3, 5, 3), "uint16")
    png = tf.io.encode_png(pixels).numpy()
    path = tmp_path / f"image.{suffix}"
    path.write_bytes(png if suffix == "png" else rgb_tiff(pixels))
    assert_close(read(tmp_path).images[:][0], pixels / 4095, 1e-4)
    preprocessing = Preprocessing((3, 5), 1, pixel_range=(0, 4095))
    assert_close(
        decode_batch(tf.constant([png]), preprocessing)[0], decode(path, preprocessing.form), 0.003
    )


def test_a_file_that_cannot_be_used_gets_its_true_cause(tmp_path):
    write_greys(tmp_path, "float32", a=[0, np.nan], good=[0, 1])
    (tmp_path / "b.tif").write_bytes(rgb_tiff(np.ones((2, 2, 3), "<f4")))
    (tmp_path / "c.jpg").write_bytes(b"\0\0\0\x18ftypheic" + bytes(20))
    (tmp_path / "d.tif").write_bytes(b"II*\0\x08\0\0\0\x09")
    causes = "holds NaN.* 3 channel.* 32-bit floats.* HEIC .* convert it.* TIFF .* cut off"
    with pytest.raises(InputError, match=causes):
        read(tmp_path)


@pytest.mark.filterwarnings("ignore:.*near chance", "ignore:The 16-bit and float files")
def test_a_run_keeps_its_scale_and_one_of_the_first_release_keeps_that_of_the_type(tmp_path):
    for name, level in (("dark", 200), ("light", 4000)):
        write_greys(tmp_path / "scans" / name, "uint16", a=[level, 1], b=[level, 2], c=[level, 3])
    dark, folder = tmp_path / "scans" / "dark" / "a.tif", tmp_path / "run"
    given = {"options": {"units": (4,)}, "epochs": 1, "verbose": False}

    def assert_scaled_by(white, **options):
        (answer,) = predict_files(folder, [dark], False, InputSpec.of(options))
        scores = tfinv.load(folder).predict(np.array([[[200, 1]]]) / white)
        assert_close(answer["probabilities"], tf.nn.softmax(scores)[0], 1e-5)

    assert tfinv.train(
        "mlp", tmp_path / "scans", out=folder, **given
    ).card.preprocessing.pixel_range
    assert_scaled_by(4095)
    assert_scaled_by(255, pixel_range=(0, 255))

    run = tfinv.train(
        "mlp", tmp_path / "scans", out=folder, overwrite=True, pixel_range=(0, 65535), **given
    )
    record = json.loads((folder / "run.json").read_text())
    del record["data"]["marks"], record["preprocessing"]["pixel_range"]
    (folder / "run.json").write_text(json.dumps({**record, "format": 1}))
    resumed = tfinv.train(data=tmp_path / "scans", out=folder, resume=True, epochs=2, verbose=False)
    assert_scaled_by(65535)
    assert resumed.fingerprint == run.fingerprint
