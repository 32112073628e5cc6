"""The pictures of the GTI test: where each digit is misread, and what a CapsNet draws."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tfinv.report.curves import data_uri

_WRONG_INK = np.array([1.0, 0.55, 0.15])


@dataclass(frozen=True)
class DigitMap:
    """One digit's 14x18 positions.

    Attributes:
        predictions: At each position, the digit that most seeds read.
        wrong: At each position, the share of seeds that misread it.
        reconstructions: A picture of the first seed's reconstructions, for a CapsNet.
    """

    digit: int
    error: float
    predictions: list[list[int]]
    wrong: list[list[float]]
    reconstructions: str | None


def digit_maps(arrays: Mapping[str, NDArray[Any]], model: str) -> list[DigitMap]:
    if f"gti_predictions/{model}" not in arrays:
        return []
    drawn = arrays.get(f"gti_reconstructions/{model}")
    maps = []
    for index, digit in enumerate(arrays[f"gti_digits/{model}"].tolist()):
        by_seed = arrays[f"gti_predictions/{model}"][:, index]
        is_wrong = by_seed != digit
        votes = (by_seed[..., None] == np.arange(10)).sum(axis=0)
        maps.append(
            DigitMap(
                digit,
                float(is_wrong.mean()),
                votes.argmax(axis=-1).tolist(),
                is_wrong.mean(axis=0).round(2).tolist(),
                None if drawn is None else _contact_sheet(drawn[index], is_wrong[0]),
            )
        )
    return maps


def _contact_sheet(images: NDArray[np.uint8], is_wrong: NDArray[np.bool_]) -> str:
    """Tiles every second position, and tints the misread ones."""
    ink = np.where(is_wrong[::2, ::2, None, None, None], _WRONG_INK, 1.0)
    tiles = (images[::2, ::2].mean(axis=-1, keepdims=True) * ink).astype(np.uint8)
    rows, columns, height, width, _ = tiles.shape
    picture = io.BytesIO()
    sheet = tiles.swapaxes(1, 2).reshape(rows * height, columns * width, 3)
    Image.fromarray(sheet).save(picture, "PNG")
    return data_uri("image/png", picture.getvalue())
