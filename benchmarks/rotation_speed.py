"""`RotationConv2D` beside a plain convolution as wide and beside escnn, and its export."""

import importlib.util
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from layer_speed import RANDOM, forward_and_backward
from timing import race, require_agreement

import tfinv
from tfinv.layers import BlurPool2D, RotationConv2D

BATCH, SIDE, ROTATIONS, FILTERS = 64, 28, 8, 12
WIDTH = ROTATIONS * FILTERS


def rotation():
    maps = RANDOM.random((BATCH, SIDE, SIDE, ROTATIONS, FILTERS), np.float32)
    flat = maps.reshape(BATCH, SIDE, SIDE, WIDTH)
    layer = RotationConv2D(FILTERS, 5, ROTATIONS, padding="same")
    plain = keras.layers.Conv2D(WIDTH, 5, padding="same")
    layer.build(maps.shape)
    plain.build(flat.shape)
    plain.set_weights(layer.plain_weights())

    ours = forward_and_backward(layer, maps, weights=layer.weights)
    theirs = forward_and_backward(plain, flat, weights=plain.weights)
    require_agreement([tf.reshape(tensor, flat.shape) for tensor in ours()[:2]], theirs()[:2])
    work = f"RotationConv2D 5x5, with gradients, {'x'.join(map(str, maps.shape))}"
    race(work, f"`Conv2D` with {WIDTH} filters", ours, theirs)
    if importlib.util.find_spec("escnn"):
        race("The same", "escnn's `R2Conv`", ours, _escnn_step(flat))


def _escnn_step(flat):
    """Its basis and its order of channels are its own, so the outputs cannot be compared."""
    import torch
    from escnn import gspaces, nn

    space = gspaces.rot2dOnR2(ROTATIONS)
    fields = nn.FieldType(space, [space.regular_repr] * FILTERS)
    peer = nn.R2Conv(fields, fields, 5, padding=2)
    planes = torch.from_numpy(flat).permute(0, 3, 1, 2).requires_grad_()

    def step():
        loss = peer(fields(planes)).tensor.square().sum()
        return torch.autograd.grad(loss, [planes, *peer.parameters()])

    step()
    return step


def rotation_export():
    steerable = tfinv.models.build("cnn-steerable")
    images = RANDOM.random((BATCH, SIDE, SIDE, 1), np.float32)
    with tempfile.TemporaryDirectory() as folder:
        for name, suffix in (("SavedModel", ""), ("ONNX", ".onnx"), ("LiteRT", ".tflite")):
            ours, theirs = (
                _exported(model, Path(folder) / f"{model.name}{suffix}", images)
                for model in (steerable, _plain_network())
            )
            work = f"`cnn-steerable` as {name}, {BATCH} images"
            race(work, "a plain network of that width", ours, theirs)


def _exported(model, path, images):
    classifier = tfinv.load(tfinv.export(model, path))
    classifier.predict(images)
    return lambda: classifier.predict(images)


def _plain_network():
    stack = [keras.Input((SIDE, SIDE, 1))]
    for index, filters in enumerate(tfinv.models.PRESETS["cnn-steerable"].options["filters"]):
        if index in (1, 3):
            stack.append(BlurPool2D())
        convolution = keras.layers.Conv2D(ROTATIONS * filters, 5, padding="same", use_bias=False)
        stack += [convolution, keras.layers.BatchNormalization(), keras.layers.ReLU()]
    stack += [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(64, "relu")]
    return keras.Sequential([*stack, keras.layers.Dense(10)], name="plain")
