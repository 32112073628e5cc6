"""An export's `serve_bytes`: orientations, the check at export, and its answers for an audit."""

import io
import struct
import zlib
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from support import assert_close, run_python

import tfinv
from tfinv import InputError
from tfinv.data.images.image_files import decode
from tfinv.data.images.image_form import resize_in_graph
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.exporting import signatures
from tfinv.exporting.orientation import orientation_of
from tfinv.loading.served_files import served_predictions
from tfinv.matching.comparison import Comparison

RELEASED = Path(__file__).parent / "released" / "v1" / "exports"
PICTURE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (13, 21, 3), "uint8"))


def encoded(file_format="JPEG", **options):
    stream = io.BytesIO()
    PICTURE.save(stream, file_format, **options)
    return stream.getvalue()


def exif(orientation, order="<", kind="H", tag=0x0112):
    """IFD0 does not follow the header, and the orientation is not its first entry."""
    start = b"II*\0" if order == "<" else b"MM\0*"
    width = struct.pack(f"{order}HHIHH", 0x0100, 3, 1, 0x0112, 0)
    entry = struct.pack(f"{order}HHI{kind}", tag, {"H": 3, "I": 4}[kind], 1, orientation)
    directory = struct.pack(f"{order}H", 2) + width + entry.ljust(12, b"\0") + bytes(4)
    return b"Exif\0\0" + start + struct.pack(f"{order}I", 12) + bytes(4) + directory


def xmp(orientation):
    return f'<rdf:Description dc:title="é"\n tiff:Orientation="{orientation}"/>'.encode()


def jpeg_with(*segments):
    plain = encoded()
    return plain[:2] + b"".join(segments) + plain[2:]


def segment(marker, payload):
    return struct.pack(">BBH", 0xFF, marker, len(payload) + 2) + payload


def png_ending_in(kind, payload):
    plain, body = encoded("PNG"), kind + payload
    chunk = struct.pack(">I", len(payload)) + body + struct.pack(">I", zlib.crc32(body))
    return plain[:-12] + chunk + plain[-12:]


@pytest.fixture(scope="module")
def orientation():
    traced = tf.function(orientation_of, [tf.TensorSpec((), tf.string)], autograph=False)
    return lambda content: int(traced(content))


@pytest.mark.parametrize("resize", ["stretch", "crop"])
def test_every_orientation_is_served_as_it_is_decoded(resize):
    files = [
        encoded(file_format, exif=exif(number, order))
        for number in range(1, 9)
        for order in "<>"
        for file_format in ("JPEG", "PNG")
    ]
    preprocessing = Preprocessing((6, 8), 3, resize=resize)
    served = tf.function(signatures.decode_batch, autograph=False)(
        tf.constant(files), preprocessing
    )
    expected = [decode(io.BytesIO(file), preprocessing.form) for file in files]
    assert len({each.tobytes() for each in expected}) == 16
    assert_close(served, np.stack(expected), 2e-4)


def test_the_orientation_is_found_where_pillow_finds_it(orientation):
    thumbnail = encoded(exif=exif(3))
    files = [
        (1, encoded()),
        (1, encoded("PNG")),
        (6, encoded(exif=exif(6, ">", "I"))),
        (6, encoded(exif=exif(6), progressive=True)),
        (6, jpeg_with(b"\xff\xff", segment(0xE1, exif(6)))),
        (6, jpeg_with(segment(0xED, thumbnail), segment(0xE1, exif(6)))),
        (1, jpeg_with(segment(0xED, thumbnail))),
        (1, encoded() + thumbnail),
        (8, encoded(xmp=xmp(8))),
        (8, encoded(xmp=b"\xff<tiff:Orientation>8</tiff:Orientation>")),
        (8, encoded(xmp=xmp(8), exif=exif(6, tag=0x0128))),
        (1, encoded(xmp=xmp(8), exif=exif(1))),
        (5, png_ending_in(b"eXIf", exif(5)[6:])),
        (5, png_ending_in(b"eXIf", exif(5))),
        (7, png_ending_in(b"iTXt", b"XML:com.adobe.xmp" + bytes(5) + xmp(7))),
    ]
    for index, (expected, file) in enumerate(files):
        by_pillow = Image.open(io.BytesIO(file)).getexif().get(0x0112, 1)
        assert orientation(file) == by_pillow == expected, index


def test_damaged_metadata_means_upright_and_never_an_error(orientation, random):
    sound = exif(6)
    blocks = [exif(0), exif(9), exif(2**32 - 1, kind="I"), sound.replace(b"II", b"XX")]
    blocks += [sound[:10] + b"\xff" * 4 + sound[14:]]  # IFD0 lies beyond the block
    blocks += [sound[:length] for length in range(len(sound) - 4)]
    assert {orientation(jpeg_with(segment(0xE1, block))) for block in blocks} == {1}
    assert {orientation(file) for file in (b"", b"\xff\xd8\xff", b"\xff\xd8\xff\xe1\0\0")} == {1}

    found = set()
    for file in (encoded(exif=sound), encoded("PNG", exif=sound)) * 100:
        damaged = np.frombuffer(file, "uint8").copy()
        damaged[random.integers(3, 90, 4)] = random.choice([0, 1, 0x80, 0xFF], 4)
        found.add(orientation(damaged[: random.integers(3, 200)].tobytes()))
    assert found == {1, 6}


@pytest.mark.parametrize("file", [encoded("GIF"), encoded("PNG")[:20], b""], ids=len)
def test_another_format_is_refused_in_plain_words(file):
    with pytest.raises(tf.errors.InvalidArgumentError, match="no PNG and no JPEG"):
        signatures.decode_batch(tf.constant([file]), Preprocessing((6, 8), 3))


def dull_model():
    """Its scores are the same whichever way up a picture is, and nearly so for any filter."""
    return keras.Sequential([keras.Input((12, 12, 3)), keras.layers.GlobalAveragePooling2D()])


def resizing_with(**changes):
    return lambda image, form: resize_in_graph(image, replace(form, **changes))


@pytest.mark.parametrize(
    ("name", "faulty", "cause"),
    [
        ("upright", lambda pixels, _: pixels, "prepares a JPEG with an EXIF rotation otherwise"),
        ("resize_in_graph", resizing_with(resize="crop"), "prepares a wide PNG otherwise"),
        ("resize_in_graph", resizing_with(resampling="bicubic"), "prepares a wide PNG otherwise"),
        ("_jpeg", lambda content: signatures._png(content, None), "cannot decode a tall JPEG"),
    ],
)
def test_an_export_that_prepares_files_otherwise_is_discarded(
    tmp_path, monkeypatch, name, faulty, cause
):
    monkeypatch.setattr(signatures, name, faulty)
    with pytest.raises(InputError, match=f"serve_bytes signature {cause}"):
        tfinv.export(dull_model(), tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_an_export_that_scores_other_pixels_than_it_shows_is_discarded(tmp_path, monkeypatch):
    sound = signatures.ExportGraph.saved_module

    def miswired(graph):
        module, served = sound(graph)
        served["serve_bytes"] = signatures._traced(
            lambda files: served["serving_default"](module.decode_files(files) / 2),
            tf.TensorSpec((None,), tf.string, name="image_bytes"),
        )
        return module, served

    monkeypatch.setattr(signatures.ExportGraph, "saved_module", miswired)
    with pytest.raises(InputError, match="scores a wide PNG otherwise than serving_default"):
        tfinv.export(dull_model(), tmp_path / "out")


def test_a_model_that_magnifies_rounding_is_exported(tmp_path):
    images = keras.Input((16, 16, 1))
    model = keras.Model(images, keras.ops.sin(1e6 * keras.layers.Flatten()(images)))
    path = tfinv.export(model, tmp_path, resize="crop", scores="logits")
    exported, file = tfinv.load(path), encoded()
    audited = exported.predict(decode(io.BytesIO(file), exported.preprocessing.form)[None])
    assert np.abs(exported.adapter.run_file(file)["scores"] - audited).max() > 0.01


def brighter_half():
    """Class 0 is bright above, and class 1 below."""
    layers = keras.layers
    return keras.Sequential([keras.Input((8, 8, 1)), layers.AvgPool2D((4, 8)), layers.Flatten()])


def test_the_models_of_an_audit_answer_for_files(tmp_path, monkeypatch):
    above = Image.fromarray(np.repeat([255, 0], 200).reshape(20, 20).astype("uint8"))
    below = above.rotate(180)
    files = {
        "0/a.png": (above, {}),
        "0/b.tif": (above, {}),
        "0/c.jpg": (below, {"exif": exif(3)}),
        "1/d.jpg": (below, {}),
    }
    paths = [tmp_path / "data" / name for name in files]
    for path, (picture, options) in zip(paths, files.values(), strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        picture.save(path, **options)
    export = tfinv.export(brighter_half(), tmp_path / "out")

    models, with_models = [], Comparison.with_models

    def recorded(comparison, faster):
        models.extend([*comparison.models, *faster])
        return with_models(comparison, faster)

    monkeypatch.setattr(Comparison, "with_models", recorded)
    tfinv.audit(export, data=tmp_path / "data", verbose=False)
    assert models
    for model in models:
        before = model.tally.passes
        assert served_predictions(model, paths).tolist() == [0, -1, 0, 1]
        assert model.tally.passes == before + 3
    assert served_predictions(models[0], []).shape == (0,)


def test_an_earlier_export_answers_for_files_and_shows_that_it_ignores_exif(tmp_path, random):
    model = tfinv.load(RELEASED / "cnn")
    images = (255 * (random.random((12, 28, 28)) < np.linspace(0, 1, 12)[:, None, None])).astype(
        "B"
    )
    paths = [tmp_path / f"{index}.png" for index in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        Image.fromarray(image).save(path, exif=exif(3))
    expected = model.predict(images[..., None]).argmax(axis=1).tolist()
    assert len(set(expected)) > 1
    (tmp_path / "cut.png").write_bytes(encoded("PNG")[:20])
    assert served_predictions(model, [*paths, tmp_path / "cut.png"]).tolist() == [*expected, -1]


def test_other_models_give_none(tmp_path):
    module = tf.Module()
    images = tf.function(lambda x: x[:, 0, 0], [tf.TensorSpec((None, 4, 4, 3))])
    files = tf.function(tf.strings.length, [tf.TensorSpec((None,), tf.string, "image_bytes")])
    tf.saved_model.save(module, tmp_path, {"serving_default": images, "serve_bytes": files})
    two_channels = keras.Sequential([keras.Input((2, 2, 2)), keras.layers.Flatten()])
    for model in (tmp_path, brighter_half(), tfinv.export(two_channels, tmp_path / "two")):
        assert served_predictions(tfinv.load(model), []) is None


def test_an_onnx_file_gives_none_without_tensorflow():
    code = """
import sys, tfinv
from tfinv.loading.served_files import served_predictions
print(served_predictions(tfinv.load(sys.argv[1]), []), "tensorflow" in sys.modules)
"""
    assert run_python(code, RELEASED / "cnn.onnx").split() == ["None", "False"]
