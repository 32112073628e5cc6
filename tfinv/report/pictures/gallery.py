"""The gallery's images before and after, with their classes, tags, neighbours, masks or boxes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import matplotlib
import numpy as np
import scipy
from numpy.typing import NDArray

from tfinv.report.pictures.arrays import of_kind
from tfinv.report.pictures.drawing import LARGEST_PHOTO_SIDE, picture
from tfinv.results.results import Results
from tfinv.tasks.mask_scores import UNSEEN
from tfinv.tasks.task import Task

_Arrays: TypeAlias = dict[str, NDArray[Any]]
"""Those of one model's gallery, by their kind."""

_CLASS_COLOURS = (
    *("#2BB3FF", "#00C48C", "#F0E442", "#0050C8", "#E69F00", "#7B3FBF"),
    *(matplotlib.colors.to_hex(matplotlib.colormaps["tab20b"](n * 7 % 20)) for n in range(20)),
)
_CHANGED = "#FF2D78"
_OPACITY = 0.45
_COLOURS_OF_A_PICTURE = 64
_MOST_KEYS = 8
_MOST_BOXES = 100
_MOST_LABELS = 8
_MOST_NAMED = 3
_FATES = {0: "matched", -1: "uncounted"}
_BOX_KEYS = {"matched": "has a match", "uncounted": "not counted, at the frame's edge"}


class Box(NamedTuple):
    """`place` is its left, top, width and height, as shares of the picture."""

    place: Sequence[float]
    label: str
    fate: str
    is_labelled: bool


class View(NamedTuple):
    """One picture of an example. `is_marked` says that it shows what went wrong."""

    title: str
    source: str
    text: str = ""
    is_marked: bool = False
    boxes: Sequence[Box] = ()


class Key(NamedTuple):
    """What a colour, or the line of a box with this fate, stands for."""

    words: str
    colour: str = ""
    fate: str = ""


@dataclass(frozen=True)
class Example:
    """An image of the gallery: what was done to it, and the output before and after.

    Only another task than classes has `views` with their `keys`, and sentences on its `outcome` and
    on how it was `chosen`.
    """

    name: str
    change: str
    before: str
    after: str
    pictures: Sequence[str] = ()
    views: Sequence[View] = ()
    keys: Sequence[Key] = ()
    outcome: str = ""
    is_changed: bool = True
    chosen: str = ""


def galleries(results: Results) -> dict[str, list[Example]]:
    found = {}
    tasks = {row.model: row.task for row in results.figures}
    for model in filter(tasks.__contains__, of_kind(results.arrays, "gallery_images")):
        own = {
            name.partition("/")[0].removeprefix("gallery_"): array
            for name, array in results.arrays.items()
            if name.startswith("gallery_") and name.partition("/")[2] == model
        }
        examples = [Example(*text) for text in own["text"].tolist()]
        if tasks[model].classifies:
            found[model] = [
                replace(each, pictures=list(map(picture, pair)))
                for each, pair in zip(examples, own["images"], strict=True)
            ]
        else:
            found[model] = [_shown(each, tasks[model], own, n) for n, each in enumerate(examples)]
    return found


def _shown(example: Example, task: Task, arrays: _Arrays, n: int) -> Example:
    changed, floor = np.nan_to_num(arrays["figures"][n, :2])
    beyond = ", beyond what interpolation alone does" * task.moves_with_image
    if changed <= floor:
        chosen = f"No judged transform gave any {task.counted}{beyond}. This is one example."
    elif task.has_pixels:
        chosen = f"These are the images in which most pixels change class{beyond}."
    else:
        chosen = f"These are the smallest transforms that gave {task.counted}{beyond}."
    example = replace(example, is_changed=bool(changed > floor), chosen=chosen)
    return _SHOWN_BY.get(task.name, _with_text)(example, arrays, n)


def _with_text(example: Example, arrays: _Arrays, n: int) -> Example:
    before, after = map(picture, arrays["images"][n])
    views = [
        View("Original", before, example.before or "none"),
        View("Transformed", after, example.after or "none", example.is_changed),
    ]
    had, has = (list(filter(None, text.split("; "))) for text in (example.before, example.after))
    changes = {"Lost": [x for x in had if x not in has], "Gained": [x for x in has if x not in had]}
    outcome = " ".join(f"{verb}: {', '.join(own)}." for verb, own in changes.items() if own)
    return replace(example, views=views, outcome=outcome or "Nothing is lost or gained.")


def _with_neighbour(example: Example, arrays: _Arrays, n: int) -> Example:
    before, after = map(picture, arrays["images"][n])
    views = [View("Original", before), View("Transformed", after)]
    _, _, own, unrelated = arrays["figures"][n]
    found = "It finds its own original."
    if example.is_changed:
        views.append(View("Found instead", picture(arrays["neighbours"][n]), is_marked=True))
        found = f"Its nearest neighbour is {example.after}."
    cosines = f"Its cosine is {own:.3f} with its original, and {unrelated:.3f} with the others"
    return replace(example, views=views, outcome=f"{found} {cosines} on average.")


def _with_masks(example: Example, arrays: _Arrays, n: int) -> Example:
    """Class 0 stays clear. The others keep their colours throughout a model's gallery."""
    images, (before, after, back) = arrays["images"][n], arrays["masks"][n]
    classes, areas = np.unique(arrays["masks"][arrays["masks"] > 0], return_counts=True)
    by_area = classes[np.argsort(-areas, kind="stable")].tolist()
    colours = {each: _CLASS_COLOURS[n % len(_CLASS_COLOURS)] for n, each in enumerate(by_area)}
    views = []
    for title, image, mask in zip(
        ("Original", "Transformed"), images, (before, after), strict=True
    ):
        painted = _in_colour(image)
        for each, colour in colours.items():
            painted[mask == each] += _OPACITY * (_rgb(colour) - painted[mask == each])
        views.append(View(title, picture(painted, _COLOURS_OF_A_PICTURE)))

    counts = (before != UNSEEN) & (back != UNSEEN)
    is_changed = counts & (before != back)
    marked = _in_colour(np.where(counts, 110 + images[0].mean(axis=2) / 2, 40)[..., None])
    width = math.ceil(max(before.shape) / LARGEST_PHOTO_SIDE)  # or shrinking would hide a pixel
    marked[scipy.ndimage.maximum_filter(is_changed, width)] = _rgb(_CHANGED)
    views.append(
        View("Difference", picture(marked, _COLOURS_OF_A_PICTURE), is_marked=example.is_changed)
    )

    shown = [each for each in by_area if each in before or each in after][:_MOST_KEYS]
    keys = [Key(_class_name(arrays, each), colours[each]) for each in shown]
    keys += [Key("changed, once mapped back", _CHANGED)] * bool(is_changed.any())
    keys += [Key("not counted", "#282828")] * (not counts.all())
    outcome = "No pixel that stays in the frame changes class."
    if is_changed.any():
        share = 100 * is_changed.sum() / counts.sum()
        outcome = f"Of the pixels that stay in the frame, {share:.3g}% change class."
    return replace(example, views=views, keys=keys, outcome=outcome + _floor(arrays, n, "them"))


def _with_boxes(example: Example, arrays: _Arrays, n: int) -> Example:
    views, sentences = [], []
    sides = ("Original", "Transformed"), ("vanished", "appeared"), arrays["images"][n]
    for title, fate, image, rows in zip(*sides, arrays["boxes"][n], strict=True):
        boxes = list(_boxes(rows, fate, image.shape[:2], arrays))
        count = int((rows[:, 4] > 0).sum())
        text = "1 box" if count == 1 else f"{count} boxes"
        views.append(View(title, picture(image), text, boxes=boxes[::-1]))  # the first on top
        if changed := int((rows[:, 6] == 1).sum()):
            named = [box.label for box in boxes[: min(changed, _MOST_NAMED)]]
            more = f" and {changed - len(named)} more" * (changed > len(named))
            sentences.append(f"{fate.capitalize()}: {', '.join(named)}{more}.")
    fates = {box.fate for view in views for box in view.boxes}
    in_order = ("matched", "vanished", "appeared", "uncounted")
    keys = [Key(_BOX_KEYS.get(fate, fate), fate=fate) for fate in in_order if fate in fates]
    outcome = " ".join(sentences) or "No box vanishes or appears."
    outcome += _floor(arrays, n, "its boxes")
    return replace(example, views=views, keys=keys, outcome=outcome)


def _boxes(rows: NDArray[Any], fate: str, size: Sequence[int], arrays: _Arrays) -> Iterator[Box]:
    """Yields those that have changed first, and the surest first. Only a few get their words."""
    rows = rows[rows[:, 4] > 0]
    for n, row in enumerate(rows[np.lexsort((-rows[:, 4], -rows[:, 6]))][:_MOST_BOXES]):
        place = np.r_[row[:2], row[2:4] - row[:2]] / np.tile(size[::-1], 2)
        label = f"{_class_name(arrays, int(row[5]))} ({row[4]:.0%})"
        yield Box(place.tolist(), label, _FATES.get(int(row[6]), fate), n < _MOST_LABELS)


def _floor(arrays: _Arrays, n: int, whole: str) -> str:
    floor = arrays["figures"][n, 1]
    return f" Interpolation alone changes {100 * floor:.3g}% of {whole}." if floor > 0 else ""


def _class_name(arrays: _Arrays, index: int) -> str:
    names = arrays["class_names"]
    return str(names[index]) if 0 <= index < len(names) else f"class {index}"


def _in_colour(image: NDArray[Any]) -> NDArray[np.float64]:
    pixels = image if image.shape[2] == 3 else image.mean(axis=2, keepdims=True).repeat(3, axis=2)
    return np.array(pixels, np.float64)


def _rgb(colour: str) -> NDArray[np.float64]:
    return np.array([255 * each for each in matplotlib.colors.to_rgb(colour)])


_SHOWN_BY = {"embeddings": _with_neighbour, "masks": _with_masks, "boxes": _with_boxes}
