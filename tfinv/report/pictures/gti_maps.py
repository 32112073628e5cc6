"""The pictures of the GTI test: where each class is misread, and what a CapsNet draws."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfinv.report.pictures.arrays import Arrays
from tfinv.report.pictures.drawing import picture, png, tiled

_RIGHT = np.array([207, 229, 245])
_WRONG = np.array([245, 164, 92])
_WRONG_INK = np.array([1.0, 0.55, 0.15])
_MOST_MAPS = 20
_MOST_COLUMNS_OF_TEXT = 24
_MOST_TILES_ACROSS = 9


@dataclass(frozen=True)
class ClassMap:
    """One exemplar's positions.

    Attributes:
        symbol: What stands for this class in the maps, if they have text.
        error: The share of its positions that are misread, as the mean over the seeds.
        counts: The same in words, for all positions and for the central ones.
        centre: The top, left, height and width of the one to four central positions.
        exemplar: A picture of the image that was moved, if that is among the arrays.
        shading: A picture with a pixel a position, deeper where more seeds are wrong.
        answers: For each row, the symbol of what most seeds read at each position. Empty if
            there are too many classes or positions.
        reconstructions: A picture of the first seed's reconstructions, for a CapsNet.
    """

    name: str
    symbol: str
    error: float
    counts: tuple[str, str]
    centre: tuple[int, int, int, int]
    exemplar: str | None
    size: tuple[int, int]
    shading: str
    answers: list[str]
    reconstructions: str | None


def class_maps(arrays: Arrays, model: str) -> list[ClassMap]:
    """Returns the maps of all classes or, of many, those with the most errors."""
    predictions, labels = (arrays[f"gti_{part}/{model}"] for part in ("predictions", "labels"))
    names = arrays[f"gti_class_names/{model}"].tolist()
    drawn = arrays.get(f"gti_reconstructions/{model}")
    shown = (arrays.get(f"gti_example_{part}/{model}", ()) for part in ("labels", "images"))
    exemplars = dict(zip(*shown, strict=True))
    top, left = ((side - 1) // 2 for side in predictions.shape[2:])
    height, width = (2 - side % 2 for side in predictions.shape[2:])
    is_wrong = predictions != labels[:, None, None]
    has_text = len(names) <= 10 and predictions.shape[-1] <= _MOST_COLUMNS_OF_TEXT
    symbols = names if all(name in tuple("0123456789") for name in names) else list("0123456789")
    errors = is_wrong.mean(axis=(0, 2, 3))
    maps = []
    for index in sorted(np.argsort(-errors, kind="stable")[:_MOST_MAPS]):
        wrong = is_wrong[:, index].mean(axis=0)[..., None]
        central = wrong[top : top + height, left : left + width]
        exemplar = exemplars.get(labels[index])
        answers = []
        if has_text:
            votes = (predictions[:, index, ..., None] == np.arange(len(names))).sum(axis=0)
            answers = ["".join(symbols[n] for n in line) for line in votes.argmax(axis=-1)]
        maps.append(
            ClassMap(
                names[labels[index]],
                symbols[labels[index]] if has_text else "",
                float(errors[index]),
                (_count(wrong), _count(central)),
                (top, left, height, width),
                None if exemplar is None else picture(exemplar),
                predictions.shape[2:],
                png(_RIGHT + wrong * (_WRONG - _RIGHT)),
                answers,
                None if drawn is None else _contact_sheet(drawn[index], is_wrong[0, index]),
            )
        )
    return maps


def _count(wrong: NDArray[np.float64]) -> str:
    """With several seeds it is their mean, and so may be no whole number."""
    return f"{wrong.sum():,.1f}".removesuffix(".0") + f" of {wrong.size:,}"


def _contact_sheet(images: NDArray[Any], is_wrong: NDArray[np.bool_]) -> str:
    """Tiles evenly spaced positions, and tints the misread ones."""
    step = -(-is_wrong.shape[1] // _MOST_TILES_ACROSS)
    ink = np.where(is_wrong[::step, ::step, None, None, None], _WRONG_INK, 1.0)
    return png(tiled(images[::step, ::step].mean(axis=-1, keepdims=True) * ink))
