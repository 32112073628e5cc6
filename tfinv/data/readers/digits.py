"""The built-in data set `digits`: synthetic, MNIST-like digits that need no download.

Each is one of a few ways to write it, with its control points jittered, then slanted, rotated,
stretched and inked at a random width. As in MNIST, it fits a 20-pixel box on a 28x28 image, with
its centre of mass in the middle.
"""

import copy
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tfinv.data.image_set import Contents, ImageSet, Selection
from tfinv.data.readers.reader import Reader
from tfinv.data.splits import Split
from tfinv.progress import Progress

NAME = "digits (synthetic)"
_SIZES = {"train": 10_000, "test": 2_000}
_SIDE = 28
_BOX = 20
_POINTS_PER_SEGMENT = 12
# By split: the images that were drawn so far, and the stream from which the next ones follow.
_DRAWN: dict[Split, tuple[list[NDArray[np.uint8]], np.random.RandomState]] = {}

# A style is strokes separated by "|". A stroke is a smooth curve through "xy" points on a grid
# of 0 to 9, with y down. Strokes that name the same point stay joined under jitter.
_STYLES = (
    ("50 22 15 28 49 78 84 71 50", "60 31 15 28 59 77 83 60 41", "40 23 26 49 67 73 50 31"),
    ("50 54 59", "50 44 49", "50 55 49", "32 50|50 55 59", "32 50|50 55 59|39 79"),
    ("22 40 70 73 46 19|19 58 89", "21 50 72 65 38 18 26 57 89", "12 40 61 64 29|29 59 98"),
    ("21 50 71 63 44|44 75 77 49 18", "20 70|70 44|44 75 77 59 28", "31 60 72 44|44 66 68 39 17"),
    ("30 23 15|15 45 85|70 65 69", "60 33 16|16 86|60 65 69", "20 13 35 74|80 74 59"),
    ("80 30|30 24|24 54 76 68 39 18", "90 60 31|31 33 55 67 49 18", "70 20|20 24|24 63 86 59 28"),
    ("60 32 16 39 68 76 55 27", "70 42 26 39 68 75 46 38", "40 23 27 59 87 75 56 49"),
    ("10 40 80|80 54 39", "12 10|10 41 70|70 64 59", "20 80|80 64 49|35 85", "11 40 70|70 74 49"),
    (
        "71 40 22 44 67 59 28 36 54 71",
        "60 31 33 56 68 49 27 45 72 60",
        "70 30 22 55 68 39 27 54 81",
    ),
    ("71 40 22 24 45 71|71 65 59", "71 50 22 34 63 71|71 75 68 39 28", "61 30 12 34 62|61 64 79"),
)


class DigitsReader(Reader):
    kind = "digits"

    @classmethod
    def find(cls, data: object) -> Self | None:
        return cls(cls.kind) if isinstance(data, str) and data == cls.kind else None

    def read(self, split: Split, selection: Selection, progress: Progress) -> ImageSet:
        limit = selection.limit
        return read_digits(split, 10 * limit if selection.classes and limit else limit)


def read_digits(split: Split, limit: int | None = None) -> ImageSet:
    """Draws a split. Image `i` depends only on the split and `i`, so a limit takes a prefix."""
    count = min(_SIZES[split], limit or _SIZES[split])
    labels = np.arange(count, dtype=np.int64) % 10
    images = _first_images(split, count)
    contents = Contents(_SIZES, tuple("0123456789"), "test")
    data = ImageSet(images[..., None], labels, contents.class_names, NAME, contents=contents)
    return replace(data, class_counts=(_SIZES[split] // 10,) * 10)


def _first_images(split: Split, count: int) -> NDArray[np.uint8]:
    # RandomState, because NumPy promises that its stream never changes.
    images, random = _DRAWN.get(split) or ([], np.random.RandomState(list(_SIZES).index(split)))
    if len(images) < count:
        random = copy.deepcopy(random)  # so that Ctrl-C or another thread leaves the pair in step
        images = images + [_draw(index % 10, random) for index in range(len(images), count)]
        _DRAWN[split] = images, random
    return np.stack(images[:count])


def _draw(digit: int, random: np.random.RandomState) -> NDArray[np.uint8]:
    style = _STYLES[digit][random.randint(len(_STYLES[digit]))]
    grid = np.stack(np.meshgrid(range(10), range(10), indexing="ij"), axis=-1)
    grid = grid + random.normal(0, 0.45, grid.shape)
    strokes = [[grid[divmod(int(xy), 10)] for xy in stroke.split()] for stroke in style.split("|")]
    points = np.concatenate([_curve_through(np.array(stroke)) for stroke in strokes])

    slant, angle = random.normal(-0.12, 0.18), random.normal(0, 0.09)
    stretch = random.uniform(0.7, 1.15)
    points = points @ np.array([[stretch, angle], [slant - angle, 1.0]])
    radius = random.uniform(0.75, 1.7)
    points *= (_BOX - 2 * radius) * random.uniform(0.9, 1) / np.ptp(points, axis=0).max()
    lengths = np.minimum(np.linalg.norm(np.diff(points, axis=0), axis=1), 1)  # skip pen lifts
    points += _SIDE / 2 - np.average(points[1:], axis=0, weights=lengths)
    points += random.uniform(-0.5, 0.5, 2)

    pressure = 1 + 0.15 * np.sin(np.linspace(0, 7, len(points)) + random.uniform(0, 7))
    across, down = ((np.arange(_SIDE) - points.T[..., None]) ** 2).astype(np.float32)
    distance = np.sqrt(down[:, :, None] + across[:, None, :])
    depth = ((radius * pressure).astype(np.float32)[:, None, None] - distance).max(axis=0)
    return np.asarray(np.round(255 * np.clip(depth / 1.1 + 0.5, 0, 1)), np.uint8)


def _curve_through(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """Samples the Catmull-Rom spline through the points."""
    padded = np.concatenate([points[:1], points, points[-1:]])
    before, start, end, after = (padded[i : len(padded) - 3 + i, None] for i in range(4))
    t = np.linspace(0, 1, _POINTS_PER_SEGMENT * (2 if len(points) == 2 else 1))[:, None]
    curve = (
        2 * start
        + (end - before) * t
        + (2 * before - 5 * start + 4 * end - after) * t**2
        + (3 * (start - end) + after - before) * t**3
    ) / 2
    return np.asarray(curve.reshape(-1, 2))
