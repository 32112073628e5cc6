"""One rule of resizing for files, arrays and graphs, which a run records and everything honours."""

import json

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from support import assert_close

import tfinv
from tfinv import InputError, TfinvWarning
from tfinv.api.predict import predict_files
from tfinv.data.dataset import Dataset
from tfinv.data.feeding.canvases import Warping
from tfinv.data.image_set import Selection
from tfinv.data.images.image_files import decode
from tfinv.data.images.image_form import resize_in_graph
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.loading.input_spec import InputSpec
from tfinv.report.preparation import preparation
from tfinv.server.uploads import decode_uploads


@pytest.mark.parametrize(
    ("choices", "resized", "corner"),
    [
        (("crop",), (16, 24), (0, 4)),
        (("crop", 0.875, "bicubic"), (18, 27), (1, 6)),
        (("stretch", 0.8), (20, 20), (2, 2)),
    ],
)
@pytest.mark.parametrize("is_tall", [False, True])
def test_files_arrays_and_graphs_resize_then_take_the_centre(
    tmp_path, random, choices, resized, corner, is_tall
):
    turn = slice(None, None, -1 if is_tall else 1)
    pixels = random.integers(0, 256, (31, 47)[turn], "uint8")
    Image.fromarray(pixels).save(tmp_path / "image.png")
    preprocessing = Preprocessing((16, 16), 1, 0, *choices)
    resampling = Image.Resampling[preprocessing.resampling.upper()]
    whole = Image.fromarray(pixels / np.float32(255)).resize(resized[turn][::-1], resampling)
    top, left = corner[turn]
    expected = np.asarray(whole)[top : top + 16, left : left + 16, None].clip(0, 1)
    assert_close(decode(tmp_path / "image.png", preprocessing.form), expected)
    assert_close(preprocessing(pixels[None, ..., None])[0], expected)
    in_graph = resize_in_graph(tf.constant(pixels[..., None] / 255, "float32"), preprocessing.form)
    assert_close(tf.clip_by_value(in_graph, 0, 1), expected)


@pytest.mark.parametrize(
    ("choices", "rounding", "resized", "corner"),
    [
        (("crop", 0.84), "torchvision", (19, 28), (-2, -6)),
        (("crop", 0.84), "transformers", (19, 28), (-1, -6)),
        (("crop", 0.84), "timm", (19, 29), (-2, -6)),
        (("crop", 1.2), "torchvision", (13, 19), (1, -2)),
        (("border", 1.0), "timm", (11, 16), (2, 0)),
        (("border", 0.8), "timm", (13, 20), (1, -2)),
    ],
)
def test_each_library_rounds_in_its_own_way_and_a_border_is_filled(
    tmp_path, random, choices, rounding, resized, corner
):
    pixels = random.integers(0, 256, (31, 47, 3), "uint8")
    Image.fromarray(pixels).save(tmp_path / "image.png")
    own = Preprocessing((16, 16), 3, 0, *choices, rounding=rounding, fill=(0.2, 0.4, 0.6))
    expected = Image.new("RGB", (16, 16), (51, 102, 153))
    expected.paste(Image.fromarray(pixels).resize(resized[::-1], Image.BILINEAR), corner[::-1])
    exec(
        preparation("pytorch" if own.form.has_border else "pillow", own.form),
        lines := {"path": tmp_path / "image.png"},
    )
    graph = tf.function(
        lambda image: resize_in_graph(image, own.form, (0, 255)),
        input_signature=[tf.TensorSpec((None, None, 3))],
    )
    from_file, from_array = decode(tmp_path / "image.png", own.form), own(pixels[None])[0]
    for found in (255 * from_file, 255 * from_array, graph(np.float32(pixels)), lines["image"]):
        np.testing.assert_allclose(np.float32(found), np.float32(expected), atol=1)


def test_an_image_that_was_cropped_is_not_cropped_again_for_a_moving_window(random):
    images = random.random((1, 8, 8, 1), "float32")
    plain, cropping = Preprocessing((8, 8), 1), Preprocessing((8, 8), 1, 0, "crop", 0.5)
    assert_close(
        *(Warping(each, edge="crop", margin=2).canvases(images, None) for each in (plain, cropping))
    )


def test_a_run_records_its_crop_and_every_reader_of_files_honours_it(tmp_path, random):
    for number in range(8):
        (folder := tmp_path / "data" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        pixels = random.integers(0, 256, (6, 18), "uint8")
        Image.fromarray(pixels).save(file := folder / f"{number}.png")
    options = {"options": {"units": (8,)}, "epochs": 1, "image_size": (6, 6), "verbose": False}
    run = tfinv.train("mlp", tmp_path / "data", out=tmp_path / "run", resize="crop", **options)
    record = json.loads((run.path / "run.json").read_text())
    assert (record["format"], record["preprocessing"]["resize"]) == (3, "crop")
    with pytest.raises(InputError, match="started with `resize='crop'`"):
        tfinv.train(out=run, resume=True, resize="stretch")

    centre = pixels[None, :, 6:12, None]
    scores = tfinv.load(run).predict(centre)
    export = tfinv.export(run, tmp_path / "export")
    served = tf.saved_model.load(str(export)).signatures["serve_bytes"](
        tf.constant([file.read_bytes()])
    )
    assert_close(served["scores"], scores)
    (predicted,) = predict_files(run.path / "model.keras", [file], False, InputSpec())
    assert_close(served["probabilities"][0], predicted["probabilities"])
    assert_close(
        decode_uploads([file.read_bytes()], tfinv.load(export).preprocessing), centre / 255
    )


@pytest.mark.parametrize(
    ("sizes", "own"),
    [
        ([(224, 224)], (224, 224)),
        ([(90, 60), (150, 200), (160, 300)], (150, 200)),
        ([(768, 1024)], (384, 512)),
    ],
)
def test_a_model_of_any_size_gets_the_datas_own_and_a_preset_gets_64(tmp_path, sizes, own):
    for number, size in enumerate(sizes):
        Image.new("L", size[::-1]).save(tmp_path / f"{number}.png")
    with pytest.warns(TfinvWarning, match="takes any size"):
        results = tfinv.evaluate(
            lambda batch: batch[:, 0, :2, 0], data=tmp_path, translate=1, skip="all", verbose=False
        )
    assert tuple(results.rows[0]["canvas"]) == own
    assert Dataset.parse(tmp_path).read("train", Selection(whole=True)).image_shape == (64, 64, 1)
