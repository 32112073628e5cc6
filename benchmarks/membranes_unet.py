"""Trains the ordinary U-Net that docs/tasks.md audits and repairs. It uses nothing of tfinv.

    python benchmarks/membranes_unet.py MEMBRANES unet.keras

MEMBRANES has grey images in `train/images`, and black and white masks in `train/masks`.
"""

import argparse
from pathlib import Path

import keras
import numpy as np
from keras import layers
from PIL import Image

FILTERS = (8, 16, 32, 64)
CROP, BATCH, STEPS = 128, 8, 1000


def block(x, filters):
    for _ in range(2):
        x = layers.Conv2D(filters, 3, padding="same", use_bias=False)(x)
        x = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))
    return x


def unet():
    inputs = keras.Input((None, None, 1))
    x, skips = layers.Rescaling(1 / 255)(inputs), []
    for filters in FILTERS[:-1]:
        skips.append(block(x, filters))
        x = layers.MaxPooling2D()(skips[-1])
    x = block(x, FILTERS[-1])
    for skip in reversed(skips):
        x = block(layers.Concatenate()([layers.UpSampling2D()(x), skip]), skip.shape[-1])
    return keras.Model(inputs, layers.Conv2D(1, 1, activation="sigmoid")(x))


def read(folder):
    return np.stack([Image.open(path).convert("L") for path in sorted(folder.iterdir())])[..., None]


def crops(images, masks, rng):
    count, height, width, _ = images.shape
    while True:
        corners = rng.integers((count, height - CROP + 1, width - CROP + 1), size=(BATCH, 3))
        windows = [np.s_[n, top : top + CROP, left : left + CROP] for n, top, left in corners]
        yield tuple(np.array([each[at] for at in windows], "float32") for each in (images, masks))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("membranes", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    images, masks = (read(arguments.membranes / "train" / name) for name in ("images", "masks"))

    keras.utils.set_random_seed(0)
    model = unet()
    rate = keras.optimizers.schedules.CosineDecay(3e-3, STEPS)
    model.compile(keras.optimizers.Adam(rate), "binary_crossentropy", metrics=["accuracy"])
    batches = crops(images, masks > 127, np.random.default_rng(0))
    model.fit(batches, steps_per_epoch=STEPS // 10, epochs=10, shuffle=False, verbose=2)
    model.save(arguments.out)


if __name__ == "__main__":
    main()
