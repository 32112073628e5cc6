"""A model's scores for many whole-pixel shifts of the same canvases. Each is a crop of one copy."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tfinv.loading.model import Model, batch_slices
from tfinv.loading.outputs import scores_agree
from tfinv.transforms.warp import NUMPY_MODES

if TYPE_CHECKING:
    from tfinv.evaluation.scoring.sharing import SharedPass

Scores: TypeAlias = Iterator[tuple[NDArray[np.int64], NDArray[np.float32]]]

_TRIAL_SHIFTS = np.array([[0, 0], [1, -2], [-3, 3], [2, 1]])
_TOLERANCE = 1e-4


def windows_of(maps: NDArray[Any], size: tuple[int, ...]) -> NDArray[Any]:
    """Returns a view `(map, top, left, *size, channels)` of every window of each map."""
    return np.moveaxis(sliding_window_view(maps, size, axis=(1, 2)), 3, -1)


class Shifter:
    """Shares convolutions between the shifts of an image where that is right and pays."""

    def __init__(self, model: Model, edge: str = "zeros") -> None:
        self._model, self._edge = model, edge
        self._shared = self._tried_shared_pass()

    @property
    def shares(self) -> bool:
        return self._shared is not None

    def scores(self, canvases: NDArray[Any], image: NDArray[Any], shifts: NDArray[Any]) -> Scores:
        """Yields positions in `image`, and their scores: `canvases[image[n]]` moved by `shifts[n]`.

        A shift is `(down, right)`.
        """
        padded, corner = self._padded(canvases, shifts)
        pays = np.zeros(len(canvases), bool)
        if self._shared:
            cost = self._shared.cost_in_crops(padded.shape[1:], canvases.shape[1:])
            pays = np.bincount(image, minlength=len(canvases)) > cost
        if self._shared and len(chosen := np.flatnonzero(pays[image])):
            among = (pays.cumsum() - 1)[image[chosen]]
            for part, scores in self._by_sharing(self._shared, padded[pays], among, corner[chosen]):
                yield chosen[part], scores
        rest = np.flatnonzero(~pays[image])
        for part, scores in _directly(self._model, padded, image[rest], corner[rest]):
            yield rest[part], scores

    def sweep(self, canvases: NDArray[Any], down: NDArray[Any], right: NDArray[Any]) -> Scores:
        """Like `scores`, for every canvas at every pair of shifts, in that order."""
        image, *shifts = np.meshgrid(np.arange(len(canvases)), down, right, indexing="ij")
        return self.scores(canvases, image.ravel(), np.stack(shifts, axis=-1).reshape(-1, 2))

    def _padded(self, canvases: NDArray[Any], shifts: NDArray[Any]) -> tuple[Any, Any]:
        """Returns the padded canvases, and the corner of each shift's crop."""
        size = np.array(canvases.shape[1:3])
        if self._edge in ("zeros", "replicate"):
            shifts = shifts.clip(-size, size)
        else:
            period = size if self._edge == "circular" else np.maximum(2 * size - 2, 1)
            shifts = (shifts + period // 2) % period - period // 2
        before, after = shifts.max(axis=0, initial=0), -shifts.min(axis=0, initial=0)
        sides = [(0, 0), *zip(before, after, strict=True), (0, 0)]
        return np.pad(canvases, sides, NUMPY_MODES[self._edge]), before - shifts

    def _by_sharing(
        self, shared: "SharedPass", padded: NDArray[Any], image: NDArray[Any], corner: NDArray[Any]
    ) -> Scores:
        model = self._model
        shape = model.preprocessing.canvas_shape
        for part, answer in shared.answers(model.feed(padded), shape, image, corner):
            yield part, model.read(answer, len(part))

    def _tried_shared_pass(self) -> "SharedPass | None":
        """Trusts the model's graph only if a few shifts of noise come out as they do directly."""
        if self._model.keras_model is None or self._model.task.moves_with_image:
            return None

        from tfinv.evaluation.scoring.sharing import shared_pass

        shape = self._model.preprocessing.canvas_shape
        noise = np.random.default_rng(0).random((1, *shape), np.float32)
        padded, corner = self._padded(noise, _TRIAL_SHIFTS)
        crops = (padded, np.zeros(len(corner), np.int64), corner)
        try:
            shared = shared_pass(self._model.keras_model)
            if not shared or shared.cost_in_crops(padded.shape[1:], shape) == np.inf:
                return None
            plain = self._model.with_engine(None)
            found, expected = (
                np.concatenate([scores for _, scores in way])
                for way in (self._by_sharing(shared, *crops), _directly(plain, *crops))
            )
            agrees = scores_agree(found, expected, _TOLERANCE)
        except Exception:  # a user's layer may refuse anything; the direct way will say if it must
            return None
        return shared if agrees else None


def _directly(
    model: Model, padded: NDArray[Any], image: NDArray[Any], corner: NDArray[Any]
) -> Scores:
    canvas = model.preprocessing.canvas
    crops = windows_of(padded, canvas)
    for batch in batch_slices(len(image), canvas):
        scores = model.score(crops[image[batch], *corner[batch].T])
        yield np.arange(batch.start, batch.stop), scores
