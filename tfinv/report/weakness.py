"""At which of its layers a model is weakest."""

from collections.abc import Sequence

from tfinv.results.row import Row, select

MOVING_LAYERS = ("SpatialTransformer", "Recenter")
"""They move the image on purpose, so the maps after them do not follow the input."""

_NOTABLE_LOSS_OF_SIMILARITY = 0.01
_NOTABLE_TURN_ERROR = 0.01


def breaking_layer(rows: Sequence[Row]) -> tuple[Row, Row | None] | None:
    """Returns one model's layer where similarity falls most, and the layer before it.

    A layer that strides or moves the image is preferred: elsewhere a fall only shows the cost of
    an earlier one.
    """
    profile = select(rows, metric="signal_similarity")
    steps = list(zip(profile, [None, *profile], strict=False))

    def loss(step: tuple[Row, Row | None]) -> float:
        return (step[1].value if step[1] else 1) - step[0].value

    notable = [step for step in steps if loss(step) >= _NOTABLE_LOSS_OF_SIMILARITY]
    causes = [step for step in notable if strides(*step) or step[0].kind in MOVING_LAYERS]
    return max(causes or notable, key=loss, default=None)


def first_unturned_layer(rows: Sequence[Row]) -> Row | None:
    """Returns one model's first layer whose output does not turn with the image."""
    profile = select(rows, metric="turn_error")
    return next((row for row in profile if row.value >= _NOTABLE_TURN_ERROR), None)


def strides(row: Row, before: Row | None) -> bool:
    return (row.stride or 1) > ((before and before.stride) or 1)
