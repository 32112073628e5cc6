"""Runs every model of a comparison over the same images, under any transform."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.data.feeding.canvases import Warping
from tfinv.data.images.image_form import ImageForm
from tfinv.data.images.originals import form_of
from tfinv.evaluation.scoring.shifts import Shifter
from tfinv.loading.model import batch_slices
from tfinv.matching.comparison import Comparison
from tfinv.progress import Advance
from tfinv.transforms.files import RESIZERS
from tfinv.transforms.frames import inverse, stays_in_frame
from tfinv.transforms.ranges import Ranges
from tfinv.transforms.table import matrices_of, of_stage, take
from tfinv.transforms.transform import Amounts, GeometricTransform
from tfinv.transforms.warp import warp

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
        self.ranges = ranges or Ranges()
        self.advance = advance
        self.models = comparison.models
        self.data = comparison.data
        self.tasks = [model.task for model in self.models]
        self.margin = self.ranges.crop_margin(comparison.canvas)
        self.comparison = comparison.with_targets(self.margin)
        self._known_shifters: dict[int, Shifter] = {}

    def of_images(self, positions: Positions, advance: Advance | None = None) -> Self:
        """Returns one for only these images, which keeps what this one learns of the models."""
        scorer = copy(self)
        scorer.comparison = self.comparison.take(positions)
        scorer.data = scorer.comparison.data
        scorer.advance = advance or self.advance
        return scorer

    def canvases(
        self, index: int, positions: Positions, amounts: Amounts | None = None
    ) -> NDArray[np.float32]:
        """Returns what one model is shown. `amounts` has one transform a position."""
        amounts = amounts or {}
        interpolation = self.ranges.interpolation_for(of_stage(GeometricTransform, amounts))
        preprocessing = self.models[index].preprocessing.unnormalised
        warping = Warping(
            preprocessing, interpolation, self.ranges.edge, self.margin, self.ranges.transforms
        )
        return warping.transformed(self.comparison.images[index], positions, amounts)

    def scores(
        self,
        positions: Positions,
        amounts: Amounts,
        among: NDArray[np.bool_] | None = None,
    ) -> Scores:
        """`among` marks, for each model, the positions that it scores. Default: all."""

        def prepared(models: list[int], batch: slice) -> NDArray[np.float32]:
            return self.canvases(models[0], positions[batch], take(amounts, batch))

        batches = list(self._batches(len(positions)))
        for (models, batch), canvases in zip(batches, _one_ahead(prepared, batches), strict=True):
            for index in models:
                chosen = np.s_[:] if among is None else among[index, batch]
                if len(places := np.arange(batch.start, batch.stop)[chosen]):
                    yield index, places, self.models[index].score(canvases[chosen])
                    self.advance(len(places), "")

    def round_trip_scores(self, positions: Positions, amounts: Amounts) -> Scores:
        """Like `scores`, for images that are warped there and back. They lose nothing."""
        edge = "replicate" if self.ranges.edge == "crop" else self.ranges.edge
        way = self.ranges.interpolation_for(of_stage(GeometricTransform, amounts))
        matrices = matrices_of(amounts)
        assert matrices is not None
        for models, batch in self._batches(len(positions)):
            canvases, there = self.canvases(models[0], positions[batch]), matrices[batch]
            back = warp(warp(canvases, there, way, edge), inverse(there), way, "replicate")
            stays = stays_in_frame(there, canvases.shape[1:3])[..., None]
            for index in models:
                scores = self.models[index].score(np.where(stays, back, canvases))
                yield index, np.arange(batch.start, batch.stop), scores
                self.advance(len(scores), "")

    def shifted_scores(self, positions: Positions, shifts: Positions) -> Scores:
        """Like `scores`, for one `(right, down)` shift a position. The positions are sorted."""
        if self.margin:  # a crop moves the image within its padding, which a shifter cannot
            yield from self.scores(positions, {"translate": shifts.astype(float)})
            return
        distinct, image = np.unique(positions, return_inverse=True)
        for models, batch in self._batches(len(distinct)):
            canvases = self.canvases(models[0], distinct[batch])
            places = np.arange(*np.searchsorted(image, [batch.start, batch.stop]))
            moves = (image[places] - batch.start, shifts[places, ::-1])
            for index in models:
                for part, scores in self._shifter(index).scores(canvases, *moves):
                    yield index, places[part], scores
                    self.advance(len(part), "")

    @property
    def forms(self) -> list[ImageForm]:
        """How each model's images were made from their originals."""
        pairs = zip(self.comparison.images, self.models, strict=True)
        return [form_of(images, model.preprocessing.form) for images, model in pairs]

    @property
    def distinct_resizers(self) -> Positions:
        """For no resizer and then for each, the first that prepares all models' images alike."""
        keeps_fit = self.tasks[0].moves_with_image  # another would rightly move every mask and box
        changes = ({}, *({} if keeps_fit and each.is_a_fit else each.decoding for each in RESIZERS))
        forms = [[form.changed(**fields) for form in self.forms] for fields in changes]
        return np.array([forms.index(each) for each in forms])

    @property
    def shares_convolutions(self) -> bool:
        return not self.margin and all(self._shifter(n).shares for n in range(len(self.models)))

    def _shifter(self, index: int) -> Shifter:
        if index not in self._known_shifters:
            self._known_shifters[index] = Shifter(self.models[index], self.ranges.edge)
        return self._known_shifters[index]

    def _batches(self, count: int) -> Iterator[tuple[list[int], slice]]:
        """Yields each batch once for each set of models that are shown the same canvases."""
        alike = defaultdict(list)
        for index, model in enumerate(self.models):
            alike[id(self.comparison.images[index]), model.preprocessing.unnormalised].append(index)
        for (_, preprocessing), models in alike.items():
            yield from ((models, batch) for batch in batch_slices(count, preprocessing.canvas))


def _one_ahead(
    prepare: Callable[[list[int], slice], NDArray[np.float32]],
    batches: Sequence[tuple[list[int], slice]],
) -> Iterator[NDArray[np.float32]]:
    """Prepares the next batch while the caller scores this one, which leaves no core idle."""
    if not batches:
        return
    ready = prepare(*batches[0])
    with ThreadPoolExecutor(1) as pool:
        for batch in batches[1:]:
            coming = pool.submit(prepare, *batch)
            yield ready
            ready = coming.result()
    yield ready
