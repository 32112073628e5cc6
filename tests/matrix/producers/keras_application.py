"""Saves one model of keras.applications, with random weights, and its scores.

Arguments: the folder, the model's name, and the side of its images.
"""

import sys
from pathlib import Path

import keras
import numpy as np

folder, name, side = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
rng = np.random.default_rng(0)
keras.utils.set_random_seed(0)
model = getattr(keras.applications, name)(weights=None, input_shape=(side, side, 3), classes=5)
noise = rng.random((16, side, side, 3)) * rng.uniform(0.2, 1, (16, 1, 1, 3))
images = (255 * noise).astype("uint8")


def layers_in(model):
    for layer in model.layers:
        yield from layers_in(layer) if isinstance(layer, keras.Model) else [layer]


# Weights that start alike, as biases and scales do, would hide one that is misplaced or unread.
for layer in layers_in(model):
    for weight in layer.weights:
        if len(weight.shape) == 1:
            weight.assign(weight.numpy() + rng.uniform(0.02, 0.2, weight.shape).astype("float32"))
    if isinstance(layer, keras.layers.Normalization):
        layer.finalize_state()
    if isinstance(layer, keras.layers.BatchNormalization):
        layer.momentum = 0.0
model(images.astype("float32"), training=True)  # without statistics, all images would score alike

scores = model(images[:4].astype("float32"), training=False)
np.savez(folder / "answers.npz", images=images[:4], scores=scores)
for file in (folder / "model.keras", folder / "model.h5"):
    try:
        model.save(str(file))
    except Exception as error:
        print(f"This Keras cannot save {name} as {file.name}: {error}")
        file.unlink(missing_ok=True)
