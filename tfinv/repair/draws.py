"""Some images as a model is shown them: unmoved, and then under all the transforms at once."""

import math

import numpy as np
from numpy.typing import NDArray

from tfinv.backend import Function
from tfinv.data.image_set import ImageSet
from tfinv.evaluation.scoring.evaluator import Trial
from tfinv.evaluation.scoring.scorer import Scorer
from tfinv.loading.model import Model, batch_slices
from tfinv.matching.comparison import Comparison
from tfinv.repair.request import ProofProtocol
from tfinv.transforms.table import take

DRAWS = 2
_MOST_VALUES = 2**27  # half a gigabyte


def trials(protocol: ProofProtocol, canvas: tuple[int, int], count: int) -> list[Trial]:
    """Their random numbers are not those of the proof."""
    step = protocol.whole_range(canvas)
    return [Trial.sampled(step, count, protocol.seed + 1, draw) for draw in range(DRAWS)]


def drawn_canvases(
    model: Model, data: ImageSet, protocol: ProofProtocol, most: float
) -> NDArray[np.float32]:
    """Returns `(1 + DRAWS, images, height, width, channels)`, of at most so many images."""
    shape = model.preprocessing.canvas_shape
    fitting = _MOST_VALUES // ((1 + DRAWS) * math.prod(shape))
    data = data.sample(max(int(min(most, fitting)), 1))
    scorer = Scorer(Comparison.of_one(model, data), protocol)
    positions = np.arange(len(data))
    amounts = [{}, *(trial.amounts for trial in trials(protocol, shape[:2], len(data)))]
    canvases = np.empty((len(amounts), len(data), *shape), np.float32)
    for drawn, each in zip(canvases, amounts, strict=True):
        for batch in batch_slices(len(data), shape[:2]):
            drawn[batch] = scorer.canvases(0, positions[batch], take(each, batch))
    return canvases


def score_canvases(
    model: Model, canvases: NDArray[np.float32], first: Function | None = None
) -> NDArray[np.float32]:
    """Like `Model.score`, with any axes before the canvases'. Each batch passes `first` first."""
    flat = canvases.reshape(-1, *canvases.shape[-3:])
    batches = (flat[batch] for batch in batch_slices(len(flat), model.preprocessing.canvas))
    scores = np.concatenate([model.score(first(each) if first else each) for each in batches])
    return scores.reshape(*canvases.shape[:-3], *scores.shape[1:])
