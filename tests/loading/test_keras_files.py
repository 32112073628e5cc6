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
from support import assert_close

import tfinv
from tfinv import InputError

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
