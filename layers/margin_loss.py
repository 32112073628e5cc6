"""The loss of a capsule network."""

from typing import Any

import keras
from keras import ops

from tfinv.layers._common import Tensor, non_negative, serializable
from tfinv.layers.capsules import as_one_hot


@serializable
class MarginLoss(keras.losses.Loss):
    """Asks for a long capsule at the true class and short ones elsewhere.

    Summed over the classes, with `t` the one-hot label and `v` a capsule's length:
    `t * max(0, positive_margin - v)^2 + negative_weight * (1 - t) * max(0, v - negative_margin)^2`.
    Labels may be integers or one-hot.

    Args:
        positive_margin: The length that the true class's capsule should reach.
        negative_margin: The length that the others should stay under.
        negative_weight: Weight of the absent classes, which keeps early training from shrinking
            every capsule.
        **kwargs: `reduction` and `dtype`, as for any Keras loss.

    Example:

    >>> round(float(MarginLoss()(np.array([0]), np.array([[0.5, 0.3]]))), 4)
    0.18
    """

    def __init__(
        self,
        positive_margin: float = 0.9,
        negative_margin: float = 0.1,
        negative_weight: float = 0.5,
        name: str = "margin_loss",
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.positive_margin = non_negative("positive_margin", positive_margin)
        self.negative_margin = non_negative("negative_margin", negative_margin)
        self.negative_weight = non_negative("negative_weight", negative_weight)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        present = as_one_hot(y_true, y_pred.shape[-1], y_pred.dtype)
        too_short = ops.square(ops.relu(self.positive_margin - y_pred))
        too_long = ops.square(ops.relu(y_pred - self.negative_margin))
        return ops.sum(present * too_short + self.negative_weight * (1 - present) * too_long, -1)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "positive_margin": self.positive_margin,
            "negative_margin": self.negative_margin,
            "negative_weight": self.negative_weight,
        }
