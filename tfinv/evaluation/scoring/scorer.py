"""Runs every model of a comparison over the same images, under any transform."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from keras import ops
from numpy.typing import NDArray

from tfinv.backend import Tensor, as_graph
from tfinv.data.feeding.canvases import Warping, read_batch
from tfinv.evaluation.scoring.shifts import Shifter
from tfinv.loading.model import batch_slices
from tfinv.matching.comparison import Comparison
from tfinv.progress import Advance
from tfinv.transforms.ranges import Ranges
from tfinv.transforms.table import TRANSFORMS, matrices_of, take
from tfinv.transforms.transform import Amounts

Positions: TypeAlias = NDArray[np.int64]
Scores: TypeAlias = Iterator[tuple[int, Positions, NDArray[np.float32]]]
"""Batch by batch: a model's index, places among the positions asked for, and the scores there."""


class Scorer:
    """Shows each model its transformed canvases. `ranges` says how they are filled and sampled."""

    def __init__(
        self,
        comparison: Comparison,
        ranges: Ranges | None = None,
        advance: Advance = lambda amount, status: None,
    ) -> None:
        self.comparison = comparison
        self.ranges = ranges or Ranges()
        self.advance = advance
        self.models = comparison.models
        self.data = comparison.data
        self.margin = self.ranges.crop_margin(comparison.canvas)

    def canvases(self, index: int, positions: Positions, amounts: Amounts | None = None) -> Tensor:
        """Returns what one model is shown. `amounts` has one transform a position."""
        amounts = amounts or {}
        interpolation = self.ranges.interpolation_for(TRANSFORMS[name] for name in amounts)
        preprocessing = self.models[index].preprocessing
        warping = Warping(preprocessing.unnormalised, interpolation, self.ranges.edge, self.margin)
        data = replace(self.data, images=self.comparison.images[index])
        pixels = read_batch(data, positions, amounts, preprocessing)
        if (matrices := matrices_of(amounts)) is None:
            return warping.canvases(pixels, None)
        return _traced(warping)(*map(ops.convert_to_tensor, (pixels, matrices)))

    def scores(
        self,
        positions: Positions,
        amounts: Amounts,
        status: str,
        among: NDArray[np.bool_] | None = None,
    ) -> Scores:
        """`among` marks, for each model, the positions that it scores. Default: all."""
        for models, batch in self._batches(len(positions)):
            own = take(amounts, batch)
            canvases = ops.convert_to_numpy(self.canvases(models[0], positions[batch], own))
            for index in models:
                chosen = np.s_[:] if among is None else among[index, batch]
                if len(places := np.arange(batch.start, batch.stop)[chosen]):
                    yield index, places, self.models[index].score(canvases[chosen])
                    self.advance(len(places), status)

    def shifted_scores(self, positions: Positions, shifts: Positions, status: str) -> Scores:
        """Like `scores`, for one `(right, down)` shift a position. The positions are sorted."""
        if self.margin:  # a crop moves the image within its padding, which a shifter cannot
            yield from self.scores(positions, {"translate": shifts.astype(float)}, status)
            return
        distinct, image = np.unique(positions, return_inverse=True)
        for models, batch in self._batches(len(distinct)):
            canvases = ops.convert_to_numpy(self.canvases(models[0], distinct[batch]))
            places = np.arange(*np.searchsorted(image, [batch.start, batch.stop]))
            moves = (image[places] - batch.start, shifts[places, ::-1])
            for index in models:
                for part, scores in self._shifters[index].scores(canvases, *moves):
                    yield index, places[part], scores
                    self.advance(len(part), status)

    @property
    def shares_convolutions(self) -> bool:
        return not self.margin and all(shifter.shares for shifter in self._shifters)

    @functools.cached_property
    def _shifters(self) -> list[Shifter]:
        return [Shifter(model, self.ranges.edge) for model in self.models]

    def _batches(self, count: int) -> Iterator[tuple[list[int], slice]]:
        """Yields each batch once for each set of models that are shown the same canvases."""
        alike = defaultdict(list)
        for index, model in enumerate(self.models):
            alike[id(self.comparison.images[index]), model.preprocessing.unnormalised].append(index)
        for (_, preprocessing), models in alike.items():
            yield from ((models, batch) for batch in batch_slices(count, preprocessing.canvas))


@functools.lru_cache(maxsize=16)
def _traced(warping: Warping) -> Callable[[Tensor, Tensor], Tensor]:
    return as_graph(lambda pixels, matrices: warping.canvases(pixels, matrices))
