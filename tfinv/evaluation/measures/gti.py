"""The GTI test: one clean image a class at every position, and where a model misreads it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib import resources
from typing import Any

import numpy as np
from keras import ops
from numpy.typing import NDArray

from tfinv.backend import Tensor, full_float32
from tfinv.data.images.image_form import resize_batch
from tfinv.errors import InputError, warn
from tfinv.evaluation.measures.gallery import as_bytes
from tfinv.evaluation.measures.gti_figures import GtiMaps
from tfinv.evaluation.scoring.evaluator import Evaluator
from tfinv.evaluation.scoring.scorer import Scorer
from tfinv.evaluation.scoring.shifts import Shifter
from tfinv.graph.capsule_parts import has_decoder, split_at_capsules
from tfinv.loading.groups import Groups
from tfinv.loading.model import Model, batch_slices
from tfinv.matching.comparison import Comparison, SeedGroup, make_groups, warn_of_unlike_canvases
from tfinv.progress import Advance, Progress
from tfinv.results.record import Record
from tfinv.results.results import Results
from tfinv.spelling import spell

MOST_IMAGES = 5_000_000
_DIGIT_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_SHARE_OF_A_FULL_CANVAS = 0.75
_MOST_RECONSTRUCTED_BYTES = 2**28
_MOST_PICTURES = 20  # a report shows only the classes with the most errors
SIDE = 28
ROWS, COLUMNS = 14, 18


def gti_images() -> NDArray[np.uint8]:
    """Returns the 2,520 images as `(digit, row, column, 28, 28, 1)`, the same on every machine.

    `row` and `column` are the top-left corner of the glyph's box, which is 15 high and 11 wide.
    """
    height, width = SIDE - ROWS + 1, SIDE - COLUMNS + 1
    lines = (resources.files(__package__) / "glyphs.txt").read_text("ascii").splitlines()
    glyphs = np.loadtxt(lines, np.uint8).reshape(10, height, width, 1)
    images = np.zeros((10, ROWS, COLUMNS, SIDE, SIDE, 1), np.uint8)
    for row, column in np.ndindex(ROWS, COLUMNS):
        images[:, row, column, row : row + height, column : column + width] = glyphs
    return images


@dataclass(frozen=True)
class _Test:
    """One group's images.

    Attributes:
        labels: The output that is right for each exemplar.
        class_names: The name of every output.
        shape: `(exemplars, rows, columns)`.
        canvases: From an array of each of those indices to the canvases.
        moves_by_pixels: False if the images are resized, so that a step is no whole pixel.
    """

    group: SeedGroup
    labels: NDArray[np.int64]
    class_names: Sequence[str]
    shape: tuple[int, int, int]
    canvases: Callable[..., Any]
    moves_by_pixels: bool = True


def gti_of_digits(models: Groups, progress: Progress) -> Results:
    """Runs the paper's test, on the printed digits."""
    progress.say("GTI shows printed digits, and takes the classes 0 to 9 to be those digits.")
    tests = [_digit_test(name, [seed.load() for seed in seeds]) for name, seeds in models.items()]
    return _run(tests, progress, of_digits=True)


def gti_of_data(comparison: Comparison, progress: Progress) -> Results:
    """Runs the test on each class's clearest image: the one that all models are surest of."""
    for model in comparison.models:
        model.require_classifier()
    labels, models = comparison.data.known_labels, comparison.models
    with progress.task("Choosing exemplars", len(labels) * len(models)) as advance:
        evaluator = Evaluator(Scorer(comparison, advance=advance))
    sureness = np.min(
        [
            model.classification.probabilities(scores)[np.arange(len(labels)), labels]
            for scores, model in zip(evaluator.clean, models, strict=True)
        ],
        axis=0,
    )
    chosen = np.array([np.argmax(np.where(labels == n, sureness, -1)) for n in np.unique(labels)])
    return _run([_exemplar_test(evaluator, group, chosen) for group in comparison.groups], progress)


def _run(tests: Sequence[_Test], progress: Progress, of_digits: bool = False) -> Results:
    total = sum(int(np.prod(test.shape)) * len(test.group.seeds) for test in tests)
    if total > MOST_IMAGES:
        raise InputError(
            f"GTI would take {total:,} images, and the limit is {MOST_IMAGES:,}. Use data with "
            "fewer classes, or fewer models."
        )
    results = Results([], record=Record("gti"))
    results.record.add_notes(warn_of_unlike_canvases([test.group for test in tests]))
    with full_float32(), progress.task("Measuring GTI", total) as advance:
        for test in tests:
            group = test.group
            predictions = np.stack([_top_classes(test, seed, advance) for seed in group.seeds])
            maps = GtiMaps(group, predictions, test.labels, test.class_names, of_digits)
            maps.add_to(results)
            results.arrays |= _pictures(test, 1 - maps.is_right.mean(axis=(0, 2, 3)))
            first = group.seeds[0]
            size = predictions[0].size * np.prod(first.preprocessing.canvas_shape)
            if (
                first.keras_model
                and has_decoder(first.keras_model)
                and size <= _MOST_RECONSTRUCTED_BYTES
            ):
                results.arrays[f"gti_reconstructions/{group.name}"] = _reconstructions(test)
    return results


def _pictures(test: _Test, errors: NDArray[np.float64]) -> dict[str, NDArray[Any]]:
    """Returns the exemplars with the most errors, each in the middle of its canvas."""
    shown = np.sort(np.argsort(-errors, kind="stable")[:_MOST_PICTURES])
    middle = (np.full(len(shown), side // 2) for side in test.shape[1:])
    canvases = ops.convert_to_numpy(test.canvases(shown, *middle))
    return {
        f"gti_example_images/{test.group.name}": as_bytes(canvases),
        f"gti_example_labels/{test.group.name}": test.labels[shown],
    }


def _top_classes(test: _Test, seed: Model, advance: Advance) -> NDArray[Any]:
    def top_class(scores: NDArray[np.float32]) -> Tensor:
        advance(len(scores), seed.name)
        return seed.classification.decode(scores)

    if not test.moves_by_pixels:
        return _everywhere(test, seed, lambda _, canvases: top_class(seed.score(canvases)))
    count, rows, columns = test.shape
    top, shifter = np.empty(test.shape, np.int64), Shifter(seed)
    for batch in batch_slices(count, seed.preprocessing.canvas):
        exemplars = np.arange(batch.start, batch.stop)
        cornered = test.canvases(exemplars, 0 * exemplars, 0 * exemplars)
        for part, scores in shifter.sweep(cornered, np.arange(rows), np.arange(columns)):
            top[batch].reshape(-1)[part] = top_class(scores)
    return top


def _everywhere(test: _Test, seed: Model, read: Callable[..., Any]) -> NDArray[Any]:
    parts = [
        read(seed, test.canvases(*np.unravel_index(np.arange(batch.start, batch.stop), test.shape)))
        for batch in batch_slices(int(np.prod(test.shape)), seed.preprocessing.canvas)
    ]
    return np.reshape(np.concatenate(parts), (*test.shape, *parts[0].shape[1:]))


def _reconstructions(test: _Test) -> NDArray[np.uint8]:
    """Returns what the first seed's decoder draws from the longest capsule."""
    encoder, head = split_at_capsules(test.group.seeds[0].keras_model)

    def draw(seed: Model, canvases: Tensor) -> NDArray[np.uint8]:
        capsules = encoder.predict_on_batch(seed.feed(canvases))
        return as_bytes(ops.convert_to_numpy(head.reconstruct(capsules)))

    return _everywhere(test, test.group.seeds[0], draw)


def _digit_test(name: str, seeds: Sequence[Model]) -> _Test:
    images = gti_images().repeat(seeds[0].input_shape[2] or 1, axis=-1)
    seeds[0].require_scores_of_classes("GTI")
    fitted = [seed.fitted_to(images[:, 0, 0], "the GTI set") for seed in seeds]
    fitted[0].require_scores_of_classes("GTI")
    (group,) = make_groups(fitted, {name: len(seeds)})
    first = group.seeds[0]
    if first.class_names is None:  # it is taken to count from 0
        names = tuple(map(str, range(first.score_all(images[:1, 0, 0]).shape[1])))
        if len(names) > len(_DIGIT_WORDS):
            raise InputError(
                f"GTI shows digits, but {name} has {len(names):,} outputs. Pass {spell('data')} "
                "to test it on one image of each of its own classes."
            )
        if len(names) < len(_DIGIT_WORDS):
            warn(f"The outputs of {name} are taken as the digits 0 to {names[-1]}.")
        first = replace(first, card=replace(first.card, class_names=names))
    digits = np.array([_digit_named(text, first.name) for text in first.class_names or ()])
    labels = np.argsort(digits)

    def canvases(exemplar: NDArray[Any], row: NDArray[Any], column: NDArray[Any]) -> Tensor:
        return first.preprocessing(images[digits[labels[exemplar]], row, column])

    is_own_size = first.preprocessing.image_size == images.shape[3:5]
    shape = (len(labels), images.shape[1], images.shape[2])
    return _Test(group, labels, list(map(str, digits)), shape, canvases, is_own_size)


def _digit_named(class_name: str, model_name: str) -> int:
    """Reads names such as "7", "seven" and "7 - seven"."""
    word = re.split(r"[\s_-]+", class_name.strip().lower())[0]
    if word not in _DIGIT_WORDS and not re.fullmatch("[0-9]", word):
        raise InputError(
            f"GTI shows digits, but {model_name} has the class {class_name!r}. Pass "
            f"{spell('data')} to test it on one image of each of its own classes."
        )
    return _DIGIT_WORDS.index(word) if word in _DIGIT_WORDS else int(word)


def _exemplar_test(evaluator: Evaluator, group: SeedGroup, chosen: NDArray[np.int64]) -> _Test:
    index, shape = group.index.start, group.seeds[0].preprocessing.canvas_shape
    sprites = _sprites(evaluator.scorer.canvases(index, chosen))
    _, height, width, _ = sprites.shape

    def canvases(exemplar: NDArray[Any], row: NDArray[Any], column: NDArray[Any]) -> Tensor:
        batch = np.zeros((len(exemplar), *shape), np.float32)
        for canvas, sprite, top, left in zip(batch, sprites[exemplar], row, column, strict=True):
            canvas[top : top + height, left : left + width] = sprite
        return batch

    names = list(map(evaluator.comparison.class_name, range(evaluator.clean[index].shape[1])))
    positions = (len(chosen), shape[0] - height + 1, shape[1] - width + 1)
    return _Test(group, evaluator.data.known_labels[chosen], names, positions, canvases)


def _sprites(canvases: NDArray[np.float32]) -> NDArray[np.float32]:
    """Cuts the exemplars to one box that holds them all, and shrinks any that leave no room."""
    rows, columns = (np.flatnonzero(canvases.any(axis=axes)) for axes in ((0, 2, 3), (0, 1, 3)))
    sprites = (
        canvases[:, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] if len(rows) else canvases
    )
    if sprites.shape[1] < canvases.shape[1] and sprites.shape[2] < canvases.shape[2]:
        return sprites
    height, width = (max(round(side * _SHARE_OF_A_FULL_CANVAS), 1) for side in sprites.shape[1:3])
    return np.asarray(
        ops.convert_to_numpy(resize_batch(ops.convert_to_tensor(sprites), (height, width)))
    )
