"""Converts one small Keras model in each of LiteRT's precisions, with the interpreter's answers."""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from keras import layers

NORMALISATIONS = {
    "one": ([127.5], [127.5]),
    "each": ([123.675, 116.28, 103.53], [58.395, 57.12, 57.375]),
}

folder = Path(sys.argv[1])
keras.utils.set_random_seed(0)
random = np.random.default_rng(0)
coarse = random.random((16, 4, 4, 3)) * random.random((16, 1, 1, 3))
coarse[:, 0, :2] = [[0], [1]]  # as in photos, the calibration meets black and white
pixels = (255 * coarse).astype("uint8").repeat(4, 1).repeat(4, 2)
model = keras.Sequential(
    [
        keras.Input((16, 16, 3)),
        layers.Conv2D(16, 3, 2, activation="relu"),
        layers.Conv2D(32, 3, activation="relu"),  # large enough for its weights to be quantised
        layers.GlobalAveragePooling2D(),
        layers.Dense(3, "softmax", kernel_initializer=keras.initializers.RandomNormal(0, 1)),
    ]
)


def answers(content, values):
    interpreter = Interpreter(model_content=content)
    interpreter.allocate_tensors()
    (images,), (scores,) = interpreter.get_input_details(), interpreter.get_output_details()
    if scale := images["quantization"][0]:
        limits = np.iinfo(images["dtype"])
        values = np.clip(
            np.round(values / scale) + images["quantization"][1], limits.min, limits.max
        )
    rows = []
    for image in values.astype(images["dtype"]):
        interpreter.set_tensor(images["index"], image[None])
        interpreter.invoke()
        rows.append(interpreter.get_tensor(scores["index"])[0].astype("float32"))
    scale, zero = scores["quantization"]
    return (np.array(rows) - zero) * (scale or 1)


for normalisation, (mean, std) in NORMALISATIONS.items():
    values = ((pixels - np.array(mean)) / std).astype("float32")
    for precision in ("float32", "float16", "dynamic range", "int8", "uint8"):
        converter = tf.lite.TFLiteConverter.from_keras_model(model)
        if precision != "float32":
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        if precision == "float16":
            converter.target_spec.supported_types = [tf.float16]
        if "int8" in precision:
            converter.representative_dataset = lambda values=values: ([x[None]] for x in values)
            converter.inference_input_type = converter.inference_output_type = tf.as_dtype(
                precision
            )
        content = converter.convert()
        path = folder / f"{precision} {normalisation}.tflite"
        path.write_bytes(content)
        scores = answers(content, values)
        np.savez(path.with_suffix(".npz"), pixels=pixels, scores=scores, mean=mean, std=std)
