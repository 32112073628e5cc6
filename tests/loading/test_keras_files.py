"""Files that Keras 3 does not read by itself. `scripts/make_keras2_fixtures.py` wrote keras2/."""

import base64
import json
import marshal
import shutil
import zipfile
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
from keras import layers
from keras.src.applications import convnext, inception_resnet_v2
from support import assert_close

import tfinv
from tfinv import InputError
from tfinv.graph.copying import copy_at_precision

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

KERAS2 = Path(__file__).with_name("keras2")
SCORES = np.load(KERAS2 / "scores.npz")
IMAGES = SCORES["images"]


def edited(folder, edit):
    """Returns a copy of a Keras 2 file, after `edit` has changed the list of its layers."""
    path = Path(shutil.copy(KERAS2 / "caffe.h5", folder))
    with h5py.File(path, "r+") as file:
        model = json.loads(file.attrs["model_config"])
        edit(model["config"]["layers"])
        file.attrs["model_config"] = json.dumps(model)
    return path


def with_layer(folder, kind, **config):
    """Puts this layer in the place of the division by 100."""

    def edit(entries):
        entry = entries[-3]
        entry.update(class_name=kind, config={"name": entry["name"], **config})
        entry["inbound_nodes"] = [[[*entry["inbound_nodes"][0][:3], {}]]]

    return edited(folder, edit)


@pytest.mark.parametrize(
    "file", sorted([*KERAS2.glob("*.h5"), *KERAS2.glob("*.keras")]), ids=lambda file: file.name
)
def test_keras_2s_own_scores(file):
    assert_close(tfinv.load(file).adapter.predict(IMAGES), SCORES[file.stem])


def test_a_rebuilt_model_keeps_what_was_frozen_and_is_an_ordinary_one(tmp_path):
    model = tfinv.load(KERAS2 / "fine_tuned.h5").model
    (backbone,) = (layer for layer in model.layers if layer.name.startswith("model"))
    assert [layer.trainable for layer in backbone.layers if layer.weights] == [0, 0, 1, 1, 1]
    tfinv.antialias(model, 1, verbose=False).save(tmp_path / "new.keras")
    assert_close(
        keras.saving.load_model(tmp_path / "new.keras").predict_on_batch(IMAGES),
        SCORES["fine_tuned"],
    )


@pytest.mark.parametrize("family", ["mobilenet_v2", "resnet", "densenet"])
def test_an_h5_file_of_keras_3_with_arithmetic(family, tmp_path):
    images = keras.Input(IMAGES.shape[1:])
    fed = getattr(keras.applications, family).preprocess_input(images)
    model = keras.Model(images, layers.Dense(3)(layers.GlobalAveragePooling2D()(fed)))
    model.save(tmp_path / "m.h5")
    assert_close(tfinv.load(tmp_path / "m.h5").model(IMAGES), model(IMAGES), 1e-4)


def test_the_code_of_a_lambda_layer_is_not_run(tmp_path):
    function = eval(f"lambda x: open({str(tmp_path / 'ran')!r}, 'w').close() or x")
    code = base64.b64encode(marshal.dumps(function.__code__)).decode()
    path = with_layer(tmp_path, "Lambda", function=[code, None, None], function_type="lambda")
    with pytest.raises(InputError, match=r"its Lambda layer .* holds code.*SavedModel"):
        tfinv.load(path)
    assert not (tmp_path / "ran").exists()


def test_only_listed_functions_of_tensorflow_are_called(tmp_path):
    with pytest.raises(InputError, match=r"tf\.io\.read_file, which tfinv does not translate"):
        tfinv.load(with_layer(tmp_path, "TFOpLambda", function="io.read_file"))


def test_a_custom_layer_is_named_and_can_be_supplied(tmp_path):
    path = with_layer(tmp_path, "Shrink")
    with pytest.raises(InputError, match=r"Unknown layer: Shrink.*`imports`"):
        tfinv.load(path)
    (tmp_path / "shrinking.py").write_text(
        "import keras\nclass Shrink(keras.Layer):\n    def call(self, x):\n        return x / 100\n"
    )
    assert_close(
        tfinv.load(path, imports=tmp_path / "shrinking.py").adapter.predict(IMAGES), SCORES["caffe"]
    )


def test_weights_are_not_skipped_for_want_of_an_input_shape(tmp_path):
    def edit(entry):
        if entry["class_name"] == "Sequential":
            del entry["config"]["layers"][0]
            entry["config"].pop("build_input_shape", None)
        entry.pop("build_config", None)

    with pytest.raises(InputError, match="does not record the shape of its input"):
        tfinv.load(as_written_by("2.15.0", classifier(), tmp_path / "m.keras", edit))


def test_weights_that_do_not_fit_are_not_skipped(tmp_path):
    path = edited(tmp_path, lambda entries: entries[-1]["config"].update(use_bias=False))
    with pytest.raises(InputError, match=r"the stored weights of dense\w* do not fit"):
        tfinv.load(path)


def test_weights_alone_and_a_cut_off_file_are_told_apart(tmp_path):
    model = keras.Sequential([keras.Input((2,)), layers.Dense(1)])
    model.save_weights(tmp_path / "m.weights.h5")
    with pytest.raises(InputError, match="holds weights or other data, but no model"):
        tfinv.load(tmp_path / "m.weights.h5")
    (tmp_path / "cut.h5").write_bytes((KERAS2 / "nested.h5").read_bytes()[:9000])
    with pytest.raises(InputError, match="damaged or cut off"):
        tfinv.load(tmp_path / "cut.h5")


def test_a_file_of_a_later_keras_asks_for_an_upgrade(tmp_path):
    keras.Sequential([keras.Input((2, 2, 1)), layers.Flatten()]).save(tmp_path / "now.keras")
    with (
        zipfile.ZipFile(tmp_path / "now.keras") as now,
        zipfile.ZipFile(tmp_path / "later.keras", "w") as later,
    ):
        later.writestr("metadata.json", '{"keras_version": "3.99.0"}')
        later.writestr("config.json", now.read("config.json").replace(b"data_format", b"novelty"))
        later.writestr("model.weights.h5", now.read("model.weights.h5"))
    with pytest.raises(InputError, match=r"novelty.*Keras 3\.99\.0 wrote it.*upgrade"):
        tfinv.load(tmp_path / "later.keras")


def as_written_by(version, model, path, edit):
    """Saves a model, and has `edit` change each entry of a layer or a model in the file."""

    def rewritten(text):
        def visit(node):
            if isinstance(node.get("config"), dict):
                edit(node)
            return node

        return json.dumps(json.loads(text, object_hook=visit))

    now = path.with_stem("now")
    model.save(now)
    if path.suffix == ".h5":
        with h5py.File(shutil.copy(now, path), "r+") as file:
            file.attrs.update(
                keras_version=version, model_config=rewritten(file.attrs["model_config"])
            )
        return path
    with zipfile.ZipFile(now) as source, zipfile.ZipFile(path, "w") as archive:
        archive.writestr("metadata.json", json.dumps({"keras_version": version}))
        archive.writestr("config.json", rewritten(source.read("config.json")))
        archive.writestr("model.weights.h5", source.read("model.weights.h5"))
    return path


def classifier(*front):
    return keras.Sequential([keras.Input((8, 8, 3)), *front, layers.Flatten(), layers.Dense(3)])


def compiled_code(source, file):
    """Returns the arguments of Keras 2's Lambda layer for the function `f` of that source."""
    code = compile(source, f"/lib/site-packages/{file}", "exec").co_consts[0]
    text = base64.encodebytes(marshal.dumps(code)).decode()
    return {"function": [text, None, None], "function_type": "lambda"}


@pytest.mark.parametrize("name", ["m.keras", "m.h5"])
def test_a_sequential_model_around_a_backbone_of_early_keras_3(name, tmp_path):
    def list_the_ends(entry):
        for key in entry["config"].keys() & {"input_layers", "output_layers"}:
            entry["config"][key] = [entry["config"][key]]

    images = keras.Input((8, 8, 3))
    model = classifier(keras.Model(images, layers.Conv2D(2, 3)(images)))
    path = as_written_by("3.4.1", model, tmp_path / name, list_the_ends)
    assert_close(tfinv.load(path).model(IMAGES), model(IMAGES))


@pytest.mark.parametrize("name", ["m.keras", "m.h5"])
def test_augmentation_layers_whose_arguments_keras_now_refuses(name, tmp_path):
    def edit(entry):
        if entry["class_name"] == "Dropout":
            old = {"factor": 0.1, "fill_mode": "reflect", "value_range": [0, 255]}
            entry.update(class_name="RandomRotation", config={"name": "turn", **old})
        if entry["class_name"] == "Identity":
            old = {"x_factor": [-0.2, 0.2], "y_factor": [0.1, 0.3]}
            entry.update(class_name="RandomShear", config={"name": "shear", **old})

    model = classifier(layers.Dropout(0.1), layers.Identity())
    loaded = tfinv.load(as_written_by("3.5.0", model, tmp_path / name, edit))
    assert_close(loaded.adapter.predict(IMAGES), model(IMAGES))
    shear = loaded.model.get_layer("shear")
    assert (shear.x_factor, list(shear.y_factor)) in ((0.2, [0.1, 0.3]), ((-0.2, 0.2), [0.1, 0.3]))


def test_a_random_crop_acts_as_in_the_release_that_wrote_it_or_is_refused(tmp_path):
    def edit(entry):
        if entry["class_name"] == "Resizing":
            crop = {"name": "crop", "height": 4, "width": 6, "seed": None}
            entry.update(class_name="RandomCrop", config=crop)

    resizing = layers.Resizing(4, 6, crop_to_aspect_ratio=True)
    model = classifier(resizing, layers.GlobalMaxPooling2D())
    path = as_written_by("3.5.0", model, tmp_path / "m.keras", edit)
    assert_close(tfinv.load(path).adapter.predict(IMAGES), model(IMAGES))
    with pytest.raises(InputError, match=r"RandomCrop of Keras 3\.7\.0.*SavedModel"):
        tfinv.load(as_written_by("3.7.0", model, tmp_path / "m.keras", edit))


@pytest.mark.parametrize("package", ["", "Custom>"])
def test_the_own_layers_of_keras_applications_in_an_h5_file(package, tmp_path):
    def edit(entry):
        if entry["class_name"] == "CustomScaleLayer":
            entry["class_name"] = package + "CustomScaleLayer"

    images = keras.Input((8, 8, 3))
    x = convnext.StochasticDepth(0.5)(convnext.LayerScale(0.3, 3)(images))
    x = inception_resnet_v2.CustomScaleLayer(0.2)([images, x])
    model = keras.Model(images, layers.Dense(3)(layers.Flatten()(x)))
    loaded = tfinv.load(as_written_by("3.4.1", model, tmp_path / "m.h5", edit))
    assert_close(loaded.adapter.predict(IMAGES), model(IMAGES))
    assert_close(copy_at_precision(loaded.model, "float32")(IMAGES), model(IMAGES))


def test_a_namesake_of_such_a_layer_is_not_taken_for_it(tmp_path):
    with pytest.raises(InputError, match=r"Unknown layer: StochasticDepth.*`imports`"):
        tfinv.load(with_layer(tmp_path, "StochasticDepth", survival_probability=0.5))


def test_layers_whose_name_or_arguments_keras_3_lacks(tmp_path):
    expected = tfinv.load(with_layer(tmp_path, "Dropout", rate=0.5)).adapter.predict(IMAGES)
    path = with_layer(tmp_path, "SpatialDropout2D", rate=0.5, trainable=True, noise_shape=None)
    assert_close(tfinv.load(path).adapter.predict(IMAGES), expected)
    with h5py.File(shutil.copy(KERAS2 / "nested.h5", path), "r+") as file:
        text = file.attrs["model_config"]
        assert '"BatchNormalization"' in text
        file.attrs["model_config"] = text.replace('"BatchNorm', '"SyncBatchNorm')
    assert_close(tfinv.load(path).adapter.predict(IMAGES), SCORES["nested"])


def test_a_layer_with_the_name_that_keras_gives_the_next_operation(tmp_path):
    number = keras.Input((1,))
    for _ in range(2):  # the first may have no number
        last = keras.Function(number, keras.ops.true_divide(number, 2)).operations[-1].name
    stem, count = last.rsplit("_", 1)

    def edit(entries):
        entries[-2]["name"] = entries[-2]["config"]["name"] = f"{stem}_{int(count) + 1}"
        entries[-1]["inbound_nodes"][0][0][0] = entries[-2]["name"]

    assert_close(tfinv.load(edited(tmp_path, edit)).adapter.predict(IMAGES), SCORES["caffe"])


def test_a_slash_in_a_layers_name(tmp_path):
    path = Path(shutil.copy(KERAS2 / "nested.keras", tmp_path))
    with zipfile.ZipFile(KERAS2 / "nested.keras") as source, zipfile.ZipFile(path, "w") as archive:
        for name in source.namelist():
            content = source.read(name)
            if name == "config.json":
                assert b'"conv2d"' in content
                content = content.replace(b'"conv2d"', b'"conv1/conv"')
            archive.writestr(name, content)
    assert_close(tfinv.load(path).adapter.predict(IMAGES), SCORES["nested"])


def test_inception_resnets_lambda_layer_is_rebuilt_and_not_run(tmp_path):
    code = compiled_code("f = lambda: 1 / 0", "keras/applications/inception_resnet_v2.py")

    def edit(entries):
        entry = entries[-3]
        config = {"name": entry["name"], "arguments": {"scale": -0.99}, **code}
        source = [*entry["inbound_nodes"][0][:3], {}]
        entry.update(class_name="Lambda", config=config, inbound_nodes=[[source, source]])

    assert_close(tfinv.load(edited(tmp_path, edit)).adapter.predict(IMAGES), SCORES["caffe"], 1e-4)


@pytest.mark.parametrize("family", ["resnet", "resnet50", "imagenet_utils", "densenet"])
def test_each_familys_own_preprocess_input_takes_the_place_of_its_code(family, tmp_path):
    code = compiled_code("def preprocess_input(x): 1 / 0", f"keras/applications/{family}.py")
    layer = tfinv.load(with_layer(tmp_path, "Lambda", **code)).model.layers[-3]
    assert layer.function is getattr(keras.applications, family).preprocess_input


def test_keras_2s_lambda_layer_of_preprocess_input_is_rebuilt_and_not_run(tmp_path):
    rescaled = with_layer(tmp_path, "Rescaling", scale=1 / 127.5, offset=-1)
    expected = tfinv.load(rescaled).adapter.predict(IMAGES)
    source = "def preprocess_input(x): 1 / 0"
    code = compiled_code(source, "keras/src/applications/xception.py")
    loaded = tfinv.load(with_layer(tmp_path, "Lambda", **code))
    assert_close(loaded.adapter.predict(IMAGES), expected)
    with pytest.raises(InputError, match="holds code"):
        tfinv.load(with_layer(tmp_path, "Lambda", **compiled_code(source, "mine/xception.py")))


@pytest.mark.parametrize("name", ["m.keras", "m.h5"])
def test_a_preprocess_input_of_no_named_family_must_be_supplied(name, tmp_path):
    def edit(entry):
        if entry["class_name"] == "Lambda":
            entry["config"]["function"].update(module="builtins", registered_name="function")

    model = classifier(layers.Lambda(keras.applications.vgg16.preprocess_input))
    path = as_written_by("3.4.1", model, tmp_path / name, edit)
    with pytest.raises(InputError, match=r"does not say whose.*imports='keras\.applications\."):
        tfinv.load(path)
    loaded = tfinv.load(path, imports="keras.applications.vgg16")
    assert_close(loaded.adapter.predict(IMAGES), model(IMAGES), 1e-4)
