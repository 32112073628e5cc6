"""The layers and the warp, each beside its peer. Losses are the summed squared output."""

import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor

import keras
import numpy as np
import tensorflow as tf
from timing import print_row, race, require_agreement

from tfinv.layers import BlurPool2D, DenseCapsules, affine_grid, bilinear_sample, squash
from tfinv.transforms.table import matrices_of
from tfinv.transforms.warp import warp

RANDOM = np.random.default_rng(0)


def forward_and_backward(function, value, *others, weights=()):
    """Returns a call that gives the output, and the gradients to `value` and the weights."""

    @tf.function(autograph=False)
    def step(value, *others):
        with tf.GradientTape() as tape:
            tape.watch(value)
            output = function(value, *others)
            loss = tf.reduce_sum(tf.square(output))
        return [output, *tape.gradient(loss, [value, *weights])]

    tensors = [tf.constant(array) for array in (value, *others)]
    return lambda: step(*tensors)


def in_torch(function, value):
    import torch

    def step():
        output = function(value)
        return [output.detach(), *torch.autograd.grad(output.square().sum(), value)]

    value.requires_grad_()
    return step


def blur():
    for shape in ((128, 40, 40, 32), (16, 112, 112, 64)):
        _blur_at(RANDOM.random(shape, np.float32))


def _blur_at(images):
    import antialiased_cnns
    import torch

    # The view keeps the channels last in memory, which is the peer's faster format.
    peer = antialiased_cnns.BlurPool(images.shape[3], filt_size=5)
    theirs = in_torch(peer, torch.from_numpy(images).permute(0, 3, 1, 2))
    ours = forward_and_backward(BlurPool2D(5), images)
    require_agreement(ours(), [tensor.permute(0, 2, 3, 1) for tensor in theirs()])
    size = "x".join(map(str, images.shape))
    race(f"BlurPool2D, kernel 5, {size}", "antialiased-cnns, channels last", ours, theirs)


def sample(theta, images):
    return bilinear_sample(images, affine_grid(theta, (52, 52)))


def sampler_step():
    images = tf.image.resize(RANDOM.random((128, 6, 6, 3)), (52, 52), "bicubic").numpy()
    theta = (np.eye(2, 3) + RANDOM.normal(0, 0.2, (128, 2, 3))).astype(np.float32)
    return forward_and_backward(sample, theta, images), images, theta


def _routing_steps():
    keras.utils.set_random_seed(0)
    capsules = np.random.default_rng(0).normal(0, 0.1, (100, 1152, 8)).astype(np.float32)
    layer = DenseCapsules(10, 16)
    layer.build(capsules.shape)

    def tiled(inputs):
        matrices = tf.transpose(layer.kernel, (0, 2, 3, 1))
        copies = tf.tile(inputs[:, None, :, :, None], (1, 10, 1, 1, 1))
        votes = tf.map_fn(lambda sample: matrices @ sample, copies)[..., 0]
        logits = tf.zeros((100, 10, 1, 1152))
        for round_number in range(3):
            outputs = squash(tf.nn.softmax(logits, axis=1) @ votes)
            if round_number < 2:
                logits += tf.matmul(outputs, votes, transpose_b=True)
        return outputs[:, :, 0]

    return [forward_and_backward(way, capsules, weights=layer.weights) for way in (layer, tiled)]


def _routing_memory(side):
    """Returns by how many MiB a few steps raise the peak size of a fresh process."""
    step = _routing_steps()[side]
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for _ in range(3):
        step()
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def routing():
    ours, theirs = _routing_steps()
    require_agreement(ours(), theirs())
    race("Votes and routing, 100x1152x8 to 10x16", "tile and `map_fn`", ours, theirs, 7)
    # A fork server's children do not inherit this process's peak.
    context = multiprocessing.get_context("forkserver")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        own, peer = pool.map(_routing_memory, (0, 1))
    print_row("The peak memory of that routing", "tile and `map_fn`", own, peer, "MiB")


def augmentation():
    images = tf.constant(RANDOM.random((128, 52, 52, 3), np.float32))
    pixels = images.numpy()

    def ours():
        shifts, angles = RANDOM.uniform(-5, 5, (128, 2)), RANDOM.uniform(-45, 45, 128)
        amounts = {"translate": shifts, "rotate": angles, "upscale": RANDOM.uniform(0.8, 1.2, 128)}
        return warp(pixels, matrices_of(amounts), "bilinear")

    def three_layers(shift, rotation, zoom):
        stack = [
            keras.layers.RandomZoom(zoom, fill_mode="constant"),
            keras.layers.RandomRotation(rotation, fill_mode="constant"),
            keras.layers.RandomTranslation(shift, shift, fill_mode="constant"),
        ]
        model = keras.Sequential([keras.Input(images.shape[1:]), *stack])
        return tf.function(lambda images: model(images, training=True))

    # Three layers blur and crop three times, so the check has one resampling and omits the strip
    # that the shift uncovers.
    fixed = three_layers((4 / 52, 4 / 52), (-30 / 360, -30 / 360), (0, 0))
    moves = matrices_of({"translate": np.full((128, 2), 4), "rotate": [30]})
    once = warp(pixels, moves, "bilinear")
    require_agreement([once[:, 4:, 4:]], [fixed(images)[:, 4:, 4:]], 1e-3)
    peer = three_layers(0.1, 0.125, 0.2)
    peer(images)
    work = "Shift, rotate and scale, 128x52x52x3, bilinear"
    race(work, "Keras' three Random layers", ours, lambda: peer(images), 31)
