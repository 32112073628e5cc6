"""ONNX files as PyTorch, Optimum, Ultralytics and others write them."""

import functools
import json
import re
from importlib.util import find_spec

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.numpy_helper import from_array
from PIL import Image
from support import assert_close, command

import tfinv
from tfinv import InputError, TfinvWarning
from tfinv.layers import AveragedMoves
from tfinv.loading.adapters.wrapped import Wrapper
from tfinv.loading.drop_in.interface import DropIn

IMAGES = np.random.default_rng(0).random((5, 8, 8, 3), "float32") ** 3
MEANS = IMAGES.mean(axis=(1, 2))
NAMES = ("red", "green", "blue")
ULTRALYTICS = {"task": "classify", "imgsz": "[6, 6]", "names": str(dict(enumerate(NAMES)))}


def means(folder, shape="N, 3, 8, 8", rows=-1, stem="Identity", kind="float", **properties):
    """Writes a model that returns the mean of each channel, in so many rows."""
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : 17]>
        m ({kind}[{shape}] pixel_values) => ({kind}[{rows if rows > 0 else "N"}, 3] logits) {{
            fed = {stem} (pixel_values)
            maps = Conv (fed, kernel)
            pooled = GlobalAveragePool (maps)
            logits = Reshape (pooled, shape)
        }}"""
    )
    kernel = np.eye(3, dtype="float32" if kind == "float" else kind)[..., None, None]
    weights = [from_array(kernel, "kernel"), from_array(np.array([rows, 3]), "shape")]
    model.graph.initializer.extend(weights)
    onnx.helper.set_model_props(model, properties)
    folder.mkdir(exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


@pytest.fixture
def colours(tmp_path):
    """Sorted, its classes are in another order than the outputs."""
    for name in NAMES:
        (tmp_path / "data" / name).mkdir(parents=True)
        Image.new("RGB", (12, 10), name).save(tmp_path / "data" / name / "0.png")
    return tmp_path / "data"


def accuracy(model, data, **options):
    results = tfinv.evaluate(model, data=data, translate=0, skip="all", verbose=False, **options)
    return results.rows[0]["value"]


def repaired(path, folder):
    """Returns the file of a repair, which gives the wrapped model's scores."""
    model = tfinv.load(path, scores="logits").fitted_to(IMAGES, "noise")
    around = functools.partial(AveragedMoves, moves=[(0, 1, 2, 0)], from_logits=True)
    wrapped = model.wrap(Wrapper("averaged", around=around))
    (folder := folder / "repair").mkdir()
    saved = DropIn.of(wrapped, model.preprocessing(IMAGES)).save(folder)
    assert_close(tfinv.load(saved.path).predict(IMAGES), wrapped.predict(IMAGES), 2e-3)
    return saved.path


@pytest.mark.parametrize("stem", ["Identity", "Transpose <perm = [0, 3, 1, 2]>"])
def test_with_every_axis_open_the_first_convolution_tells_the_channels(stem, tmp_path):
    model = tfinv.load(means(tmp_path, "a, b, c, d", stem=stem))
    assert model.input_shape == (None, None, 3)
    assert_close(model.predict(IMAGES), MEANS)


def test_behind_another_operation_the_name_of_the_axis_tells(tmp_path):
    path = means(tmp_path, "batch_size, num_channels, height, width", stem="Relu")
    assert_close(tfinv.load(path).predict(IMAGES), MEANS)


@pytest.mark.parametrize("rows", [1, 4])
def test_a_batch_that_is_declared_free_and_was_traced_runs(rows, tmp_path):
    for count in (1, 5):
        assert_close(tfinv.load(means(tmp_path, rows=rows)).predict(IMAGES[:count]), MEANS[:count])


@pytest.mark.skipif(not find_spec("openvino"), reason="It has no wheel for this platform.")
def test_an_engine_runs_a_traced_batch(tmp_path, colours):

    options = {"class_names": NAMES, "engine": "openvino"}
    assert accuracy(means(tmp_path, rows=1), colours, **options) == 1


def test_the_repair_of_a_traced_batch_takes_any_and_keeps_the_metadata(tmp_path):
    properties = ULTRALYTICS | {"imgsz": "[8, 8]"}
    path = means(tmp_path, "N, C, H, W", rows=1, **properties)
    onnx.save(onnx.load(path), path, save_as_external_data=True, size_threshold=64)
    repair = repaired(path, tmp_path)
    session = onnxruntime.InferenceSession(repair)
    assert session.run(None, {"pixel_values": IMAGES.transpose(0, 3, 1, 2)})[0].shape == (5, 3)
    assert session.get_modelmeta().custom_metadata_map == properties
    model = tfinv.load(repair)
    assert (model.class_names, model.preprocessing.resize) == (NAMES, "crop")


def test_float16_runs_and_is_repaired(tmp_path):
    path = means(tmp_path, kind="float16")
    assert_close(tfinv.load(path).predict(IMAGES), MEANS, 1e-3)
    assert onnxruntime.InferenceSession(repaired(path, tmp_path)).get_inputs()[0].type == (
        "tensor(float16)"
    )


def test_the_names_and_the_size_of_ultralytics_are_used_and_said(tmp_path, colours):
    path = means(tmp_path, "N, 3, H, W", **ULTRALYTICS)
    assert accuracy(path, colours) == 1
    said = " ".join(command("predict", path, colours / "blue").output.split())
    assert "6x6x3" in said
    assert "From the file's metadata: class names, normalisation, centre crop." in said


def test_options_override_the_metadata_of_a_file_and_of_a_loaded_model(tmp_path, colours):
    path = means(tmp_path, "N, 3, H, W", **ULTRALYTICS)
    for model in (path, tfinv.load(path)):
        assert accuracy(model, colours, class_names=NAMES[::-1]) == pytest.approx(1 / 3)
    model = tfinv.load(path, image_size=(8, 8), resize="stretch", input_range=(0, 2))
    assert_close(model.predict(IMAGES), 2 * MEANS)
    assert model.file_form().resize == "stretch"


def test_names_that_do_not_fit_are_refused_with_the_option(tmp_path, colours):
    with pytest.raises(InputError, match=r"the file's metadata lists 2 classes.*`class_names`"):
        tfinv.load(means(tmp_path, names="['a', 'b']")).predict(IMAGES)
    with pytest.raises(InputError, match=r"name its outputs as the data does with `class_names`"):
        accuracy(means(tmp_path, names="['a', 'b', 'c']"), colours)
    with pytest.raises(InputError, match=r"Ultralytics model for the task pose.*keypoints"):
        tfinv.load(means(tmp_path, **ULTRALYTICS | {"task": "pose"}))


def test_metadata_is_never_run(tmp_path):
    with pytest.warns(TfinvWarning, match="metadata of .* is not understood"):
        assert tfinv.load(means(tmp_path, names="[str(1), 'b', 'c']")).class_names is None


def test_the_image_properties_of_onnx_itself(tmp_path):
    stated = {"Image.BitmapPixelFormat": "Bgr8", "Image.NominalPixelRange": "NominalRange_0_255"}
    path = means(tmp_path, **stated)
    assert_close(tfinv.load(path).predict(IMAGES), 255 * MEANS[:, ::-1])
    assert_close(tfinv.load(path, bgr=False).predict(IMAGES), 255 * MEANS)
    assert_close(tfinv.load(path, input_range=(0, 1)).predict(IMAGES), MEANS)


@pytest.mark.parametrize("place", ["", "onnx"])
def test_optimums_configuration_names_and_feeds_it(place, tmp_path):
    config = {"architectures": ["ResNetForImageClassification"], "id2label": dict(enumerate(NAMES))}
    processor = {
        "image_processor_type": "ConvNextImageProcessor", "size": {"shortest_edge": 8},
        "crop_pct": 0.8, "resample": 3, "image_mean": [0.1, 0.2, 0.3], "image_std": 0.5,
    }  # fmt: skip
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    model = tfinv.load(means(tmp_path / place, "N, C, H, W"))
    assert_close(model.predict(IMAGES), (MEANS - [0.1, 0.2, 0.3]) / 0.5)
    form = model.file_form()
    assert (model.class_names, form.resampling) == (NAMES, "bicubic")
    assert form.placement(20, 40) == ((10, 20), (1, 6))


def test_timms_configuration_names_and_feeds_it(tmp_path):
    trained = {"input_size": [3, 8, 8], "mean": [0.1, 0.2, 0.3], "std": [0.5] * 3}
    config = {"num_classes": 3, "label_names": NAMES, "pretrained_cfg": trained}
    (tmp_path / "config.json").write_text(json.dumps(config))
    model = tfinv.load(means(tmp_path, "N, C, H, W"))
    assert_close(model.predict(IMAGES), (MEANS - [0.1, 0.2, 0.3]) / 0.5)
    assert (model.class_names, model.file_form().crop_fraction) == (NAMES, 0.875)


def test_another_programs_config_json_is_left_alone(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"id2label": dict(enumerate(NAMES))}))
    assert tfinv.load(means(tmp_path)).class_names is None


def test_flat_images_and_a_zipmap_as_scikit_learn_has_them(tmp_path):
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 1]>
        m (float[N, 64] x) => (int64[N] best, seq(map(string, float)) scores) {
            picked = MatMul (x, pick)
            best = ArgMax <axis = 1, keepdims = 0> (picked)
            scores = ai.onnx.ml.ZipMap <classlabels_strings = ["b", "c", "a"]> (picked)
        }"""
    )
    model.graph.initializer.append(from_array(np.eye(64, 3, dtype="float32"), "pick"))
    onnx.save(model, path := tmp_path / "flat.onnx")
    grey = IMAGES[..., :1]
    loaded = tfinv.load(path)
    assert loaded.class_names == ("a", "b", "c")
    assert_close(loaded.predict(grey), grey[:, 0, [2, 0, 1], 0])
    with pytest.raises(InputError, match=re.escape("height and width: `image_size=(8, 8)`")):
        loaded.predict(grey[:, :4])


@pytest.mark.parametrize(("last", "task"), [("Sigmoid", "tags"), ("Identity", "classes")])
def test_a_last_sigmoid_shows_a_tagger(last, task, tmp_path):
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["" : 17]>
        m (float[N, 3, 8, 8] images) => (float[N, 3] scores) {{
            means = GlobalAveragePool (images)
            ends = {last} (means)
            scores = Flatten (ends)
        }}"""
    )
    onnx.save(model, tmp_path / "m.onnx")
    images = np.random.default_rng(0).random((4, 8, 8, 3), np.float32)
    assert tfinv.load(tmp_path / "m.onnx").fitted_to(images, "these").task.name == task
