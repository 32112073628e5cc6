"""The GTI test: how often a digit model misreads a printed digit, and where on the canvas."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from tfinv.errors import InputError
from tfinv.measure.comparison import Group, Row, caveats, make_group, members
from tfinv.measure.gti_set import COLUMNS, ROWS, gti_images
from tfinv.measure.statistics import bootstrap_interval
from tfinv.models.capsule_parts import has_decoder, split_at_capsules
from tfinv.models.classifier import Classifier, batch_slices
from tfinv.progress import Advance, Progress

_DIGIT_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def run_gti(
    models: Mapping[str, Sequence[Classifier]],
    image_size: tuple[int, int] | None,
    pad: int | None,
    progress: Progress,
) -> tuple[list[Row], dict[str, NDArray[Any]], list[str]]:
    """Returns a row for each group, its maps and reconstructions, and any caveats."""
    images = gti_images()
    groups = [
        make_group(name, [_fitted(seed, images, image_size, pad) for seed in seeds])
        for name, seeds in models.items()
    ]
    rows = []
    arrays: dict[str, NDArray[Any]] = {}
    total = sum(len(_digits_of(classifier)) for classifier in members(groups)) * ROWS * COLUMNS
    with progress.task("Measuring GTI", total) as advance:
        for group in groups:
            digits = np.sort(_digits_of(group.seeds[0]))
            maps = np.stack([_predict(seed, images[digits], advance) for seed in group.seeds])
            rows.append(_row(group, maps == digits[:, None, None]))
            arrays[f"gti_digits/{group.name}"] = digits
            arrays[f"gti_predictions/{group.name}"] = maps
            first = group.seeds[0]
            if first.model is not None and has_decoder(first.model):
                arrays[f"gti_reconstructions/{group.name}"] = _reconstruct(first, images[digits])
    return rows, arrays, caveats(groups)


def _row(group: Group, is_right: NDArray[np.bool_]) -> Row:
    # A glyph's 252 images stand or fall together, so the interval resamples glyphs.
    row = group.row("gti", 0, "accuracy", is_right.mean(axis=(2, 3)), bootstrap_interval)
    return {**row, "n": is_right[0].size}


def _fitted(
    classifier: Classifier, images: NDArray[np.uint8], size: tuple[int, int] | None, pad: int | None
) -> Classifier:
    """Fits a classifier to the glyphs. One without class names is taken to count from 0."""
    sample = _as_batch(images[:, 0, 0], classifier)
    fitted = classifier.fitted_to(sample, "the GTI set", size, pad)
    outputs = fitted.score(fitted.preprocessing(sample)).shape[1]
    names = fitted.class_names or tuple(map(str, range(outputs)))
    return replace(fitted, card=replace(fitted.card, class_names=names))


def _digits_of(classifier: Classifier) -> NDArray[np.int64]:
    """Returns the digit that each output stands for, from names such as "7" or "7 - seven"."""
    digits = []
    for name in classifier.class_names or ():
        word = re.split(r"[\s_-]+", name.strip().lower())[0]
        if word not in _DIGIT_WORDS and not re.fullmatch("[0-9]", word):
            raise InputError(
                f"GTI shows digits, but {classifier.name} has the class {name!r}. Use a model "
                "trained on digits, or `tfinv evaluate` for this one."
            )
        digits.append(_DIGIT_WORDS.index(word) if word in _DIGIT_WORDS else int(word))
    return np.array(digits)


def _as_batch(images: NDArray[np.uint8], classifier: Classifier) -> NDArray[np.uint8]:
    """Flattens the leading axes, and repeats the grey channel for a colour model."""
    return images.reshape(-1, *images.shape[-3:]).repeat(classifier.input_shape[2] or 1, axis=-1)


def _predict(classifier: Classifier, images: NDArray[np.uint8], advance: Advance) -> NDArray[Any]:
    flat, tops = _as_batch(images, classifier), []
    for batch in batch_slices(len(flat), classifier.preprocessing.canvas):
        tops.append(classifier.score(classifier.preprocessing(flat[batch])).argmax(axis=1))
        advance(len(tops[-1]), classifier.name)
    return np.reshape(_digits_of(classifier)[np.concatenate(tops)], images.shape[:3])


def _reconstruct(classifier: Classifier, images: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Returns what the decoder draws from the longest capsule, for every image."""
    encoder, head = split_at_capsules(classifier.model)
    flat = _as_batch(images, classifier)
    drawn = np.concatenate(
        [
            keras.ops.convert_to_numpy(
                head.reconstruct(encoder.predict_on_batch(classifier.preprocessing(flat[batch])))
            )
            for batch in batch_slices(len(flat), classifier.preprocessing.canvas)
        ]
    )
    return np.asarray(np.round(255 * drawn), np.uint8).reshape(*images.shape[:3], *drawn.shape[1:])
