"""How often a large model is right at all quarter turns of a photo, alone and in `Canonicalize`.

python benchmarks/photo_views.py MODEL FITTING_FOLDER TEST_FOLDER

Measuring the wrapped model would take sixteen passes a photo for each row. Here the model scores
each of a photo's four views once, and `Canonicalize` wraps a table of those scores. At the end,
the real model is wrapped too, and must agree on a few photos.
"""

import argparse

import numpy as np
from timing import require_agreement

from tfinv.backend import prefer_onednn
from tfinv.data.dataset import Dataset
from tfinv.loading.groups import find_groups
from tfinv.loading.input_spec import InputSpec
from tfinv.matching.test_set import match
from tfinv.progress import Progress

FITTING_PHOTOS = 300
CHECKED_PHOTOS = 4


def rotated(images, quarters):
    return np.rot90(images, quarters, axes=(1, 2)).copy()


def score_views(comparison):
    """Returns logits of shape `(photos, 4, classes)`."""
    (classifier,), (photos,) = comparison.models, comparison.images
    batches = []
    for first in range(0, len(photos), 16):
        canvases = np.asarray(classifier.preprocessing(photos[first : first + 16]))
        batches.append(np.stack([classifier.score(rotated(canvases, k)) for k in range(4)], axis=1))
    return np.concatenate(batches)


def table_model(logits):
    """Returns a model that looks scores up, and for each photo a 2x2 image that stands for it.

    The image's pixels are four rows of the table. The model reads the top left one, which each
    quarter turn replaces with the row of the next view.
    """
    import keras

    rows = logits.reshape(-1, logits.shape[-1])
    clockwise = np.array([[0, 1], [3, 2]], "float32")[..., None]
    stand_ins = 4 * np.arange(len(logits), dtype="float32").reshape(-1, 1, 1, 1) + clockwise
    images = keras.Input((2, 2, 1))
    scores = keras.layers.Embedding(*rows.shape, weights=[rows])(images[:, 0, 0, 0])
    return keras.Model(images, scores), stand_ins


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "fitting", "test"):
        parser.add_argument(name)
    arguments = parser.parse_args()
    prefer_onednn()

    from tfinv.layers import Canonicalize

    groups = find_groups(arguments.model, InputSpec())
    fitting = match(groups, Dataset.parse(arguments.fitting), FITTING_PHOTOS, Progress(False))
    test = match(groups, Dataset.parse(arguments.test), None, Progress(False))
    table, stand_ins = table_model(np.concatenate([score_views(fitting), score_views(test)]))
    for_fitting, for_test = np.split(stand_ins, [len(fitting.data)])

    adapted = Canonicalize(table)
    adapted.adapt(for_fitting)
    print("| | Upright | Right at all four quarter turns |")
    for name, model in {
        "The model": table,
        "Test-time augmentation": Canonicalize(table, combine="mean"),
        "Canonicalisation, by confidence": Canonicalize(table),
        "Canonicalisation, after `adapt`": adapted,
    }.items():
        answers = np.array([np.argmax(model(rotated(for_test, k)), axis=1) for k in range(4)])
        is_right = answers == test.data.labels
        print(f"| {name} | {is_right[0].mean():.1%} | {is_right.all(axis=0).mean():.1%} |")

    (classifier,), (photos,) = test.models, test.images
    canvases = classifier.feed(classifier.preprocessing(photos[:CHECKED_PHOTOS]))
    real = Canonicalize(classifier.model)
    real.build(canvases.shape)
    real.scorer.assign(adapted.scorer)
    require_agreement([real(rotated(canvases, 1))], [adapted(for_test[:CHECKED_PHOTOS])])


if __name__ == "__main__":
    main()
