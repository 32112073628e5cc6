"""The images that a model is checked on, with its predictions for them."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tfinv.backend import Tensor
from tfinv.data.images.spool import Images
from tfinv.loading.model import Model, batch_slices

_SCENES = 12
_PATCHES = 6


@dataclass(frozen=True)
class Sample:
    """A model's scores for some images. `canvases` gives what it is shown at these positions."""

    model: Model
    canvases: Callable[[NDArray[np.int64]], Tensor]
    scores: NDArray[np.float32]
    labels: NDArray[Any] | None = None

    @classmethod
    def of(cls, model: Model, images: Images) -> Self:
        def canvases(positions: NDArray[np.int64]) -> Tensor:
            return model.preprocessing(images[positions])

        return cls(model, canvases, model.score_all(images))

    @classmethod
    def made_up(cls, model: Model) -> Self:
        """Patches of colour on black, to which any trained model reacts. The first is all black."""
        height, width, channels = model.preprocessing.image_shape
        random = np.random.default_rng(0)
        colours = random.random((_SCENES, _PATCHES, _PATCHES, channels), np.float32)
        colours **= 4 ** random.uniform(-1, 1, (_SCENES, 1, 1, channels))  # a tint for each
        is_lit = np.linspace(0, 1, _SCENES) > random.random(colours.shape[:3]).T
        rows, columns = (np.arange(side) * _PATCHES // side for side in (height, width))
        return cls.of(model, (colours * is_lit.T[..., None])[:, rows][:, :, columns])

    def __len__(self) -> int:
        return len(self.scores)

    @functools.cached_property
    def predictions(self) -> NDArray[np.int64]:
        return self.model.classification.decode(self.scores)

    def score(
        self, positions: NDArray[np.int64], feeding: Mapping[str, object] | None = None
    ) -> NDArray[np.float32]:
        """Scores some of the images again, as they were fed or with these options instead."""
        model = self.model
        if feeding is not None:
            model = model.with_preprocessing(model.preprocessing.normalising_as(feeding))
        batches = batch_slices(len(positions), model.preprocessing.canvas)
        shown = (self.canvases(positions[batch]) for batch in batches)
        return np.concatenate(list(map(model.score, shown)))
