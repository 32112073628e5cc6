"""A model's scores for many whole-pixel shifts of the same canvases. Each is a crop of one copy."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfinv.evaluation.scoring.sharing import SharedPass, shared_pass, windows_of
from tfinv.loading.model import Model, batch_slices

Scores: TypeAlias = Iterator[tuple[NDArray[np.int64], NDArray[np.float32]]]

_NUMPY_MODES: dict[str, Any] = {
    "zeros": "constant",
    "replicate": "edge",
    "reflect": "reflect",
    "circular": "wrap",
}
_TRIAL_SHIFTS = np.array([[0, 0], [1, -2], [-3, 3], [2, 1]])
_TOLERANCE = 1e-4


def scores_agree(found: NDArray[Any], expected: NDArray[Any]) -> bool:
    """Tells whether a faster way gives the plain way's scores, up to rounding."""
    return bool(np.abs(found - expected).max() <= _TOLERANCE * np.abs(expected).max())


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
        for part, scores in self._directly(padded, image[rest], corner[rest]):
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
        return np.pad(canvases, sides, _NUMPY_MODES[self._edge]), before - shifts

    def _directly(self, padded: NDArray[Any], image: NDArray[Any], corner: NDArray[Any]) -> Scores:
        canvas = self._model.preprocessing.canvas
        crops = windows_of(padded, canvas)
        for batch in batch_slices(len(image), canvas):
            scores = self._model.score(crops[image[batch], *corner[batch].T])
            yield np.arange(batch.start, batch.stop), scores

    def _by_sharing(
        self, shared: SharedPass, padded: NDArray[Any], image: NDArray[Any], corner: NDArray[Any]
    ) -> Scores:
        model = self._model
        shape = model.preprocessing.canvas_shape
        for part, answer in shared.answers(model.feed(padded), shape, image, corner):
            yield part, model.read(answer, len(part))

    def _tried_shared_pass(self) -> SharedPass | None:
        """Trusts the model's graph only if a few shifts of noise come out as they do directly."""
        shape = self._model.preprocessing.canvas_shape
        noise = np.random.default_rng(0).random((1, *shape), np.float32)
        padded, corner = self._padded(noise, _TRIAL_SHIFTS)
        crops = (padded, np.zeros(len(corner), np.int64), corner)
        try:
            shared = shared_pass(self._model.model)
            if not shared or shared.cost_in_crops(padded.shape[1:], shape) == np.inf:
                return None
            found, expected = (
                np.concatenate([scores for _, scores in way])
                for way in (self._by_sharing(shared, *crops), self._directly(*crops))
            )
            agrees = scores_agree(found, expected)
        except Exception:  # a user's layer may refuse anything; the direct way will say if it must
            return None
        return shared if agrees else None
