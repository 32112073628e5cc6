"""Memory follows the batch and not the largest photo, and that changes no pixel."""

import io
import itertools
import struct
import threading
import tracemalloc
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from image_trees import read
from PIL import ExifTags, Image
from support import assert_close

import tfinv
from tfinv import InputError
from tfinv.data.feeding.edges import fitting_edge
from tfinv.data.images import image_files, strips
from tfinv.data.images.image_files import decode, extremes_of
from tfinv.data.images.image_form import ImageForm
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.data.images.quota import Quota
from tfinv.data.images.spool import Spool
from tfinv.exporting.signatures import decode_batch
from tfinv.repair.remedies.tuning import _batch_size
from tfinv.training import start

TWELVE_BITS = (0, 4095)


def png(values, bits, clear=None):
    """Writes `(height, width, channels)` values at any depth, which Pillow cannot."""
    height, width, channels = values.shape
    digits = (values.reshape(height, -1, 1) >> np.arange(bits)[::-1]) & 1
    rows = np.pad(np.packbits(digits.reshape(height, -1), axis=1), [(0, 0), (1, 0)])
    header = struct.pack(">IIBB3x", width, height, bits, {1: 0, 2: 4, 3: 2, 4: 6}[channels])
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows.tobytes()), b"IEND"]
    if clear is not None:
        chunks.insert(1, b"tRNS" + np.array(clear, ">u2").tobytes())
    framed = (struct.pack(">I", len(x) - 4) + x + struct.pack(">I", zlib.crc32(x)) for x in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def encoded(kind, size, random):
    if kind.endswith("16"):
        values = random.integers(0, 4096, (*size, len(kind) - 2))
        return png(values, 16)
    image = Image.fromarray(random.integers(0, 256, (*size, 4), np.uint8))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6 if kind == "RGB" else 1
    image = image.quantize() if kind == "P" else image.convert(kind)
    image.save(file := io.BytesIO(), "PNG", exif=exif)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["L", "RGB", "RGBA", "P", "L16", "LA16", "RGB16", "RGBA16"])
@pytest.mark.parametrize("size", [(53, 71), (230, 19)])
def test_strips_give_the_pixels_of_the_whole_image(kind, size, random, monkeypatch):
    content = encoded(kind, size, random)
    filters = [{"resampling": name} for name in ("bilinear", "bicubic", "aliased", "nearest")]
    forms = [
        ImageForm((12, 14), channels, *fit, pixel_range=TWELVE_BITS, jpeg_quality=quality, **how)
        for channels, fit, quality, how in itertools.product(
            (1, 3),
            [("stretch", 1), ("crop", 0.875), ("border", 1)],
            (None, 50),
            [*filters, {"resizer": "bicubic"}],
        )
    ]
    whole = [decode(io.BytesIO(content), form) for form in forms]
    extremes = extremes_of(io.BytesIO(content))
    monkeypatch.setattr(strips, "_PIXELS_A_STRIP", 1)
    assert extremes_of(io.BytesIO(content)) == extremes
    for form, expected in zip(forms, whole, strict=True):
        assert_close(decode(io.BytesIO(content), form), expected, 3e-7)


@pytest.mark.parametrize("kind", ["RGBA", "P", "L16", "RGB16"])
@pytest.mark.parametrize("quality", [None, 50])
def test_nothing_but_the_decoded_file_has_a_photos_size(kind, quality, random, monkeypatch):
    content = encoded(kind, (640, 200), random)
    form = ImageForm((8, 8), 3, pixel_range=TWELVE_BITS, jpeg_quality=quality)
    decode(io.BytesIO(content), form)  # Pillow imports its plug-ins
    sizes = []
    make = Image.Image._new
    monkeypatch.setattr(Image.Image, "_new", lambda x, im: sizes.append(im.size) or make(x, im))
    monkeypatch.setattr(strips, "_PIXELS_A_STRIP", 1)
    tracemalloc.start()
    decode(io.BytesIO(content), form)
    _, in_arrays = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert max(width * height for width, height in sizes) <= 48 * 200
    assert in_arrays < len(content) + 640 * 200 * 4


@pytest.mark.parametrize(("quota", "together"), [(4 * 64 - 1, False), (2 * 4 * 64, True)])
def test_files_are_decoded_together_only_within_the_quota(quota, together, random, monkeypatch):
    content = encoded("L", (8, 8), random)
    meeting = threading.Barrier(2, timeout=30 if together else 0.2)

    def meet(picture, form):
        try:
            meeting.wait()
        except threading.BrokenBarrierError:
            return 0
        return 1

    monkeypatch.setattr(image_files, "_DECODING", Quota(quota))
    monkeypatch.setattr(image_files, "in_form", meet)
    with pytest.raises(OSError, match="truncated"):  # it gives its share back
        decode(io.BytesIO(content[:-40]), ImageForm())
    with ThreadPoolExecutor(2) as pool:
        met = pool.map(lambda _: decode(io.BytesIO(content), ImageForm()).all(), range(2))
    assert list(met) == [together] * 2


def test_a_batch_for_training_is_bounded(monkeypatch, tmp_path, random):
    assert [_batch_size(side**2) for side in (28, 224, 299, 1024)] == [128, 32, 32, 4]
    monkeypatch.setattr(start, "_MOST_BYTES_A_BATCH", 5 * 4 * 8 * 8)
    data = random.integers(0, 256, (40, 8, 8), np.uint8), np.arange(40) % 2
    with pytest.raises(InputError, match=r"128 images of 8x8 is over .* `batch_size` to 5 at most"):
        tfinv.train("mlp", data, out=tmp_path / "run", pad=0, verbose=False)


def test_the_edge_is_chosen_from_one_image_at_a_time(random):
    spool = Spool((128, 128, 3), np.uint16, 65535)
    spool.append(random.integers(0, 65536, (64, 128, 128, 3), np.uint16))
    tracemalloc.start()
    edge, _ = fitting_edge(spool, pad=0)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert edge == "reflect"
    assert peak < spool[:].nbytes / 4


def in_an_export(content, size, pixel_range):
    preprocessing = Preprocessing(size, 1, pixel_range=pixel_range)
    return decode_batch(tf.constant([content]), preprocessing)[0].numpy()


def test_sixteen_bit_grey_with_alpha_has_the_scale_of_its_set(tmp_path):
    content = png(np.array([[[7, 65535], [4000, 65535], [1000, 0], [0, 32896]]]), 16)
    (tmp_path / "scan.png").write_bytes(content)
    expected = np.array([[[7 / 4095], [4000 / 4095], [1], [127 / 255]]])
    data = read(tmp_path)
    assert data.pixel_range == TWELVE_BITS
    assert_close(data.images[:][0, ..., :1], expected, 1e-4)
    assert_close(in_an_export(content, (1, 4), TWELVE_BITS), expected, 1e-4)


@pytest.mark.parametrize(("bits", "channels"), [(2, 1), (4, 1), (8, 1), (16, 1), (8, 3), (16, 3)])
def test_the_transparent_value_of_a_png_is_white(bits, channels):
    content = png(np.arange(3)[None, :, None].repeat(channels, 2), bits, clear=[1] * channels)
    expected = np.array([[[0], [1], [2 / (2**bits - 1)]]])
    assert_close(decode(io.BytesIO(content), ImageForm((1, 3), 1)), expected, 1e-4)
    assert_close(in_an_export(content, (1, 3), None), expected, 1e-4)


def test_the_transparent_value_does_not_set_the_scale():
    content = png(np.array([[[5], [65535], [4000]]]), 16, clear=[65535])
    assert extremes_of(io.BytesIO(content)) == (5, 4000)
