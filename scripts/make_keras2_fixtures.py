"""Writes the tiny Keras 2 models in tests/loading/keras2/, and the scores that Keras 2 gives.

    pip install tf-keras
    python scripts/make_keras2_fixtures.py

The weights are random, so that one in the wrong place changes the scores.
"""

import os
import shutil
from pathlib import Path

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import numpy as np
import tensorflow as tf
import tf_keras as keras
from tf_keras import layers

FOLDER = Path(__file__).parents[1] / "tests" / "loading" / "keras2"
SHAPE = (8, 8, 3)
RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.random((3, *SHAPE), "float32")


def head(x):
    return layers.Dense(3)(layers.GlobalAveragePooling2D()(x))


def backbone():
    """MobileNet's layers."""
    images = keras.Input(SHAPE)
    x = layers.Conv2D(4, 3, strides=2, use_bias=False)(
        layers.ZeroPadding2D(((0, 1), (0, 1)))(images)
    )
    x = layers.ReLU(6.0)(layers.BatchNormalization()(x))
    y = layers.BatchNormalization()(layers.DepthwiseConv2D(3, padding="same")(x))
    return keras.Model(images, layers.Add()([x, layers.SeparableConv2D(4, 1)(y)]))


def nested():
    """Teachable Machine's form: two Sequential models in a third."""
    features = keras.Sequential([backbone(), layers.GlobalAveragePooling2D()])
    top = keras.Sequential([layers.Dense(4, "relu", input_shape=[4]), layers.Dense(3, "softmax")])
    return keras.Sequential([features, top])


def fine_tuned():
    """Augmentation, `preprocess_input`, and a backbone that is partly frozen."""
    base = backbone()
    for layer in base.layers[:4]:
        layer.trainable = False
    augmentation = keras.Sequential(
        [layers.RandomFlip(), layers.RandomRotation(0.1), layers.RandomWidth(0.1)]
    )
    images = keras.Input(SHAPE)
    x = keras.applications.mobilenet_v2.preprocess_input(augmentation(images) * 255)
    return keras.Model(images, head(base(x, training=False)))


def changed_layers():
    """Layers that Keras 3 names, configures or computes in another way."""
    images = keras.Input(SHAPE)
    x = layers.Normalization()(layers.RandomCrop(6, 6)(images))
    shared = layers.Conv2D(3, 1, activation=layers.LeakyReLU(0.1))
    x = layers.Conv2DTranspose(2, 2, activation="hard_sigmoid")(shared(shared(x)))
    x = layers.LayerNormalization()(tf.concat([x, tf.nn.relu6(x + 3) * x], axis=-1))
    return keras.Model(images, head(x + layers.MultiHeadAttention(2, 2)(x, x)))


def caffe():
    """It reverses the channels with a slice, which Keras 2 can write only to `.h5`."""
    images = keras.Input(SHAPE)
    return keras.Model(images, head(keras.applications.resnet.preprocess_input(255 * images) / 100))


def graph_nodes():
    """Arithmetic as TensorFlow 2.0 to 2.3 stored it, which graph mode still does."""
    images = keras.Input(SHAPE)
    return keras.Model(images, head(1 - images / 0.5))


def randomised(model):
    model.set_weights(
        [
            RANDOM.uniform(0.5 if "variance" in weight.name else -1, 1, weight.shape)
            for weight in model.weights
        ]
    )
    for layer in model.layers:
        layer.finalize_state()
    return model


def main():
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    keras.utils.set_random_seed(0)
    scores = {}
    for make in (nested, fine_tuned, changed_layers, caffe):
        model = randomised(make())
        scores[make.__name__] = model.predict_on_batch(IMAGES)
        for suffix in (".h5",) if make is caffe else (".h5", ".keras"):
            model.save(FOLDER / f"{make.__name__}{suffix}")

    trained = keras.Sequential([layers.GlobalAveragePooling2D(input_shape=SHAPE), layers.Dense(3)])
    trained.compile("adam", "mse")
    trained.fit(IMAGES, np.eye(3), verbose=0)
    trained.save(FOLDER / "trained" / "1")
    scores["trained"] = trained.predict_on_batch(IMAGES)

    with tf.Graph().as_default():
        model = randomised(graph_nodes())
        scores["graph_nodes"] = model.predict_on_batch(IMAGES)
        model.save(FOLDER / "graph_nodes.h5")
    np.savez(FOLDER / "scores.npz", images=IMAGES, **scores)


if __name__ == "__main__":
    main()
