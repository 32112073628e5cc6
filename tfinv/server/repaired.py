"""How far a model was repaired, in the units of the page's controls."""

import numpy as np

from tfinv.runs.card import Card
from tfinv.transforms.ranges import Ranges
from tfinv.transforms.table import TRANSFORMS

_CONTROLS = {
    "translate": ("dx", "dy"),
    "rotate": ("degrees",),
    "downscale": ("scale",),
    "upscale": ("scale",),
    "turns": ("turns",),
    "flip": ("mirror",),
}
"""For each transform that the page can apply, the control of each number in its amount."""


def repaired_spans(card: Card) -> dict[str, tuple[float, float]] | None:
    """Returns each repaired control's least and greatest value, or None if it is no repair."""
    if card.repaired_for is None or card.preprocessing is None:
        return None
    options = {TRANSFORMS[name].option.name for name in _CONTROLS}
    ranges = Ranges.model_validate(
        {name: value for name, value in card.repaired_for.items() if name in options}
    )
    ends: dict[str, list[float]] = {}
    for transform, magnitude in ranges.max_magnitudes(card.preprocessing.canvas).items():
        amounts = np.atleast_2d(transform.grid(magnitude, 2).T)
        for control, values in zip(_CONTROLS[transform.name], amounts, strict=True):
            ends.setdefault(control, []).extend(values.tolist())
    return {control: (min(values), max(values)) for control, values in ends.items()}
