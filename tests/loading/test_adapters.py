"""What every model offers, whatever its framework, and a new framework as one class."""

import subprocess
import sys

import keras
import numpy as np
import pytest
from keras import layers
from support import assert_close

import tfinv
from tfinv import InputError
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.loading.adapters.adapter import Adapter
from tfinv.loading.adapters.table import ADAPTERS
from tfinv.loading.adapters.wrapped import Wrapper
from tfinv.loading.drop_in.interface import DropIn

IMAGES = np.random.default_rng(0).random((5, 4, 6, 3), "float32")
OPTIONS = {"input_range": (0, 255), "bgr": True, "mean": (10, 20, 30), "std": 50}


class MatrixAdapter(Adapter):
    """A text file with a matrix, by which the mean of each channel is multiplied."""

    words = "a .matrix file"
    input_shape = (4, 6, 3)
    layout = "channels_first"

    def __init__(self, path):
        super().__init__(np.loadtxt(path))

    @classmethod
    def recognises_file(cls, path):
        return path.suffix == ".matrix" and path.is_file()

    def predict(self, batch):
        return batch.mean(axis=(2, 3)) @ self.source


@pytest.fixture
def with_matrices():
    ADAPTERS.append(MatrixAdapter)
    yield
    ADAPTERS.remove(MatrixAdapter)


def test_a_new_framework_is_one_class_in_the_table(with_matrices, tmp_path):
    np.savetxt(path := tmp_path / "colours.matrix", 5 * np.eye(3))
    means = IMAGES.mean(axis=(1, 2))
    assert_close(tfinv.load(path, mean=0.5).predict(IMAGES), 5 * (means - 0.5))
    results = tfinv.evaluate(path, IMAGES, means.argmax(axis=1), flip=True, verbose=False)
    assert (results.rows[0]["model"], results.rows[0]["value"]) == ("colours", 1)
    with pytest.raises(
        InputError, match=r"does not exist. Give a run folder, .* or a \.matrix file"
    ):
        tfinv.load(tmp_path / "missing")


def network():
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input((4, 6, 3)), layers.Flatten(), layers.Dense(3)])


def fitted(model):
    return tfinv.load(model, **OPTIONS).fitted_to(IMAGES, "noise")


@pytest.mark.parametrize("is_function", [False, True])
def test_any_model_is_copied_and_wrapped_with_its_scores_kept(is_function):
    model = fitted(network().predict_on_batch if is_function else network())
    expected = model.predict(IMAGES)
    for own in (model, model.copy()):
        assert_close(own.predict(IMAGES), expected)
        inverted = own.wrap(Wrapper("inverted", front=layers.Rescaling(-1, 1)))
        assert_close(inverted.predict(1 - IMAGES), expected)
        doubled = inverted.wrap(
            Wrapper("doubled", around=lambda inner: keras.Sequential([inner, layers.Rescaling(2)]))
        )
        assert_close(doubled.predict(1 - IMAGES), 2 * expected)
        joined = DropIn.of(doubled, IMAGES).joined()
        assert_close(joined.predict(1 - IMAGES), 2 * expected)
        assert (joined.model is None, joined.class_count) == (is_function, 3)


def test_a_trained_copy_is_saved_with_its_feeding_and_leaves_the_model_alone(tmp_path):
    model = fitted(network())
    expected = model.predict(IMAGES)
    copy = model.trainable_copy()
    doubled = model.with_weights([2 * weight for weight in copy.get_weights()])
    for each, scores in ((doubled, 2 * expected), (model, expected)):
        assert_close(
            tfinv.load(DropIn.of(each, IMAGES).save(tmp_path).path).predict(IMAGES), scores
        )


def test_a_model_says_why_it_cannot_be_trained_or_saved():
    class Secret(keras.Layer):
        def call(self, images):
            return images

        def get_config(self):
            raise ValueError("no config")

    uncopyable = fitted(keras.Sequential([keras.Input((4, 6, 3)), Secret(), network()])).copy()
    function = fitted(network().predict_on_batch)
    for model, reason in [(uncopyable, "Keras cannot copy it"), (function, "it is")]:
        model = model.wrap(Wrapper("same", front=layers.Identity()))
        assert_close(model.predict(IMAGES), function.predict(IMAGES))
        with pytest.raises(InputError, match=f"cannot be trained, as {reason}"):
            model.trainable_copy()
        assert model.why_unsavable.startswith(reason)


def test_an_engine_gets_what_the_model_would_and_is_read_alike():
    model = fitted(network())
    faster = model.with_engine(lambda batch: 2 * model.model.predict_on_batch(batch))
    assert_close(faster.predict(IMAGES), 2 * model.predict(IMAGES))


@pytest.mark.parametrize("layout", ["channels_last", "channels_first", "no_channel_axis"])
def test_arrays_and_graphs_are_normalised_alike(layout):
    images = IMAGES[..., :1] if layout == "no_channel_axis" else IMAGES
    channels = images.shape[-1]
    options = OPTIONS | {"mean": OPTIONS["mean"][:channels], "std": (50,)}
    preprocessing = Preprocessing((4, 6), channels, layout=layout, **options)
    assert_close(preprocessing.feed_in_graph(images), preprocessing.feed(images))


def test_a_function_is_loaded_without_keras():
    program = "import sys, tfinv; tfinv.load(sum); sys.exit('keras' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
