"""Shift sweeps and whole evaluations, beside the plain forward passes."""

import functools
import time
import warnings

import keras
import numpy as np
from timing import race, report, require_agreement

import tfinv
from tfinv.data.readers.digits import read_digits


def _digits(count, pad=0):
    images = read_digits("train", count).images.astype(np.float32) / 255
    return np.pad(images, [(0,), (pad,), (pad,), (0,)])


def _one_pass_a_shift(model, images):
    _, height, width, _ = images.shape
    padded = np.pad(images, [(0,), (10,), (10,), (0,)])
    corners = range(20, -1, -1)
    scores = [
        [model.predict_on_batch(padded[:, y : y + height, x : x + width]) for x in corners]
        for y in corners
    ]
    return np.moveaxis(scores, 2, 0)


def sweep():
    for preset, count, rounds in (("cnn-gti", 64, 3), ("capsnet", 8, 1), ("cnn", 32, 1)):
        keras.utils.set_random_seed(0)
        model, images = tfinv.models.build(preset), _digits(count, tfinv.models.PRESETS[preset].pad)
        ours = functools.partial(tfinv.measure.shift_sweep, model, images)
        theirs = functools.partial(_one_pass_a_shift, model, images)
        require_agreement([ours()], [theirs()])
        work = f"21x21 shift sweep, `{preset}`, {count} images"
        race(work, "one batched pass for each shift", ours, theirs, rounds)


def evaluate():
    for preset, count in (("cnn", 1000), ("mlp", 2000)):
        keras.utils.set_random_seed(0)
        _evaluate(preset, tfinv.models.build(preset), _digits(count, pad=6))


def _evaluate(preset, model, images):
    """The peer runs as many images as the evaluation scored, ready made, in its largest batches."""
    labels, batch = model.predict(images, verbose=0).argmax(axis=1), images[:256]
    pairs = []
    for _ in range(3):
        started = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):  # the model is untrained
            results = tfinv.evaluate(model, images, labels, protocol="mouton", verbose=False)
            passes = results.about["passes"]
        halfway = time.perf_counter()
        for _ in range(passes // len(batch)):
            model.predict_on_batch(batch)
        pairs.append((halfway - started, time.perf_counter() - halfway))
    work = f"`evaluate --protocol mouton`, `{preset}`, {len(images):,} images"
    report(work, f"its {passes:,} bare forward passes", pairs)
