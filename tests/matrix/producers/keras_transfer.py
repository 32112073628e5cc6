"""Saves the usual models of transfer learning, each trained for a step, and their scores.

Argument: the folder. Each model gets a folder of its own in it.
"""

import sys
from pathlib import Path

import keras
import numpy as np
from keras import layers

IS_KERAS2 = keras.__version__.startswith("2.")
SHAPE = (32, 32, 3)
RANDOM = np.random.default_rng(0)
IMAGES = (255 * RANDOM.random((4, *SHAPE)) * RANDOM.uniform(0.2, 1, (4, 1, 1, 3))).astype("uint8")
# Each release has some of these.
AUGMENTATIONS = {
    "RandomFlip": ("horizontal",),
    "RandomRotation": (0.1,),
    "RandomZoom": (0.1,),
    "RandomTranslation": (0.1, 0.1),
    "RandomContrast": (0.1,),
    "RandomBrightness": (0.1,),
    "GaussianNoise": (0.1,),
    "RandomShear": (0.1, 0.1),
    "RandomHue": (0.1,),
    "RandomSaturation": (0.1,),
    "RandomSharpness": (0.1,),
    "RandomErasing": (0.1,),
    "RandomGaussianBlur": (0.1,),
}


def backbone(shape=SHAPE, frozen=True):
    images = keras.Input(shape)
    x = layers.BatchNormalization()(layers.Conv2D(4, 3, strides=2)(images))
    x = layers.ReLU(6.0)(x)
    y = layers.BatchNormalization()(layers.DepthwiseConv2D(3, padding="same")(x))
    base = keras.Model(images, layers.Add()([x, layers.SeparableConv2D(4, 1)(y)]))
    base.trainable = not frozen
    return base


def head():
    return [layers.GlobalAveragePooling2D(), layers.Dropout(0.2), layers.Dense(3, "softmax")]


def through(x, chain):
    for layer in chain:
        x = layer(x)
    return x


def sequential():
    return keras.Sequential([backbone(), *head()])


def flattened():
    dense = layers.Dense(8, kernel_regularizer=keras.regularizers.l2(0.01))
    top = [layers.Flatten(), dense, layers.LeakyReLU(0.1), layers.Dense(3)]
    return keras.Sequential([layers.Rescaling(1 / 255, input_shape=SHAPE), backbone(), *top])


def augmented():
    """It declares no input, and so is built when it is trained."""
    known = {name: values for name, values in AUGMENTATIONS.items() if hasattr(layers, name)}
    augmentation = [getattr(layers, name)(*values) for name, values in known.items()]
    scaling = keras.Sequential([layers.Resizing(32, 32), layers.Rescaling(1 / 255)])
    return keras.Sequential([keras.Sequential(augmentation), scaling, backbone(), *head()])


def fine_tuned():
    base = backbone(frozen=False)
    for layer in base.layers[:3]:
        layer.trainable = False
    scaling = layers.Normalization()
    scaling.adapt(IMAGES.astype("float32"))
    return keras.Sequential([keras.Input(SHAPE), scaling, base, *head()])


def refrozen():
    """The backbone is frozen as a whole, and then its last layers are set to train."""
    base = backbone()
    for layer in base.layers[3:]:
        layer.trainable = True
    return keras.Sequential([keras.Input(SHAPE), layers.Rescaling(1 / 255), base, *head()])


def preprocessed(family, *augmentation):
    images = keras.Input(SHAPE)
    x = keras.Sequential(list(augmentation))(images) if augmentation else images
    x = getattr(keras.applications, family).preprocess_input(x)
    return keras.Model(images, through(backbone()(x, training=False), head()))


def in_lambda(family):
    scaling = layers.Lambda(getattr(keras.applications, family).preprocess_input)
    return keras.Sequential([keras.Input(SHAPE), scaling, backbone(), *head()])


def continued():
    base = backbone()
    return keras.Model(base.inputs, [through(base.output, head())])


def cropped():
    chain = [layers.RandomCrop(16, 16), layers.Rescaling(1 / 255), backbone((None, None, 3))]
    return keras.Sequential([keras.Input(SHAPE), *chain, *head()])


def attending():
    convnext = sys.modules[keras.applications.ConvNeXtTiny.__module__]
    images = keras.Input(SHAPE)
    x = layers.Reshape((-1, 4))(backbone()(images / 255))
    y = layers.MultiHeadAttention(2, 2)(x, layers.LayerNormalization()(x))
    x = x + convnext.StochasticDepth(0.1)(convnext.LayerScale(0.5, 4)(y))
    return keras.Model(images, layers.Dense(3)(layers.GlobalAveragePooling1D()(x)))


def ensemble():
    images = keras.Input(SHAPE)
    x = layers.Rescaling(1 / 255)(images)
    members = [keras.Sequential([backbone(), *head()]) for _ in range(2)]
    return keras.Model(images, layers.Average()([member(x) for member in members]))


def assorted():
    chain = [
        layers.CenterCrop(28, 24),
        layers.Resizing(16, 16, crop_to_aspect_ratio=True),
        layers.Rescaling(1 / 127.5, -1),
        layers.Conv2D(4, 3, activation="swish", kernel_initializer="he_normal"),
        layers.SpatialDropout2D(0.1),
        layers.GroupNormalization(2),
        layers.Conv2D(4, 3, activation="gelu"),
        layers.PReLU(shared_axes=[1, 2]),
        layers.AveragePooling2D(3, padding="same"),
        layers.UpSampling2D(interpolation="bilinear"),
        layers.Conv2DTranspose(4, 3, strides=2, activation="hard_sigmoid"),
        layers.MaxPooling2D(),
        layers.ELU(),
        layers.Flatten(),
        layers.Dense(3, activity_regularizer=keras.regularizers.L1L2(0.01, 0.01)),
        layers.Softmax(),
    ]
    return keras.Sequential([keras.Input(SHAPE), *chain])


def mixed_precision():
    keras.mixed_precision.set_global_policy("mixed_float16")
    images = keras.Input(SHAPE)
    x = backbone()(layers.Rescaling(1 / 255)(images))
    x = layers.Dense(3)(layers.GlobalAveragePooling2D()(x))
    model = keras.Model(images, layers.Activation("softmax", dtype="float32")(x))
    keras.mixed_precision.set_global_policy("float32")
    return model


MODELS = {
    "sequential": sequential,
    "flattened": flattened,
    "augmented": augmented,
    "fine_tuned": fine_tuned,
    "refrozen": refrozen,
    "mobilenet_input": lambda: preprocessed("mobilenet_v2", layers.RandomFlip()),
    "resnet_input": lambda: preprocessed("resnet50"),
    "densenet_input": lambda: preprocessed("densenet"),
    "mobilenet_lambda": lambda: in_lambda("mobilenet_v2"),
    "vgg_lambda": lambda: in_lambda("vgg16"),
    "continued": continued,
    "cropped": cropped,
    "attending": attending,
    "ensemble": ensemble,
    "assorted": assorted,
    "mixed_precision": mixed_precision,
}


def save(model, folder):
    savers = {"model.keras": model.save, "model.h5": model.save}
    if folder.name in ("sequential", "resnet_input"):
        savers["saved_model"] = model.save if IS_KERAS2 else model.export
        savers["model.weights.h5"] = model.save_weights
        if IS_KERAS2:
            savers["weights.h5"] = model.save_weights
    for name, saver in savers.items():
        try:
            saver(str(folder / name))
        except Exception as error:
            print(f"This Keras cannot save {folder.name} as {name}: {error}")
            if (folder / name).is_file():
                (folder / name).unlink()


keras.utils.set_random_seed(0)
pixels = IMAGES.astype("float32")
for name, make in MODELS.items():
    folder = Path(sys.argv[1], name)
    folder.mkdir(exist_ok=True)
    model = make()
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"], run_eagerly=True)
    model.train_on_batch(pixels.copy(), np.arange(4) % 3)
    # Weights that start alike, as biases and scales do, would hide one that is misplaced.
    for weight in model.weights:
        if tuple(weight.shape) == (4,):
            weight.assign(weight.numpy() + RANDOM.uniform(0.1, 0.5, 4).astype("float32"))
    scores = model(keras.backend.constant(pixels) if IS_KERAS2 else pixels.copy(), training=False)
    np.savez(folder / "answers.npz", images=IMAGES, scores=np.reshape(scores, (4, 3)))
    save(model, folder)
