"""The images that an export is tried on, and the comparison with its Keras model."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tfinv.errors import InputError
from tfinv.loading.model import Model
from tfinv.preflight.checking import require_usable
from tfinv.progress import Progress
from tfinv.spelling import spell

_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Probe:
    """Random images, the model fitted to them and with its classes named, and its scores."""

    model: Model
    images: NDArray[np.float32]
    scores: NDArray[np.float32]

    @classmethod
    def of(cls, model: Model) -> Self:
        form = model.file_form()
        if form.image_size is None:
            raise InputError(f"{model.name} takes any image size. Pass {spell('image_size')}.")
        images = np.random.default_rng(0).random((3, *form.image_size, form.channels or 3), "f")
        try:
            fitted = model.fitted_to(images, "the export")
        except InputError:
            if form.channels:
                raise
            images = images[..., :1]  # a subclassed model declares no input
            fitted = model.fitted_to(images, "the export")
        require_usable(fitted, progress := Progress())
        if fitted.preprocessing.normalises:
            progress.say("The export does that scaling inside, and takes pixels in 0 to 1.")
        scores = fitted.score_all(images)
        names = fitted.class_names or tuple(map(str, range(scores.shape[1])))
        return cls(replace(fitted, card=replace(fitted.card, class_names=names)), images, scores)

    def require_match(self, run: Any) -> None:
        """Compares a reloaded export at two batch sizes. `run` maps images to its outputs."""
        allowed = _TOLERANCE * max(1, np.abs(self.scores).max())
        for count in (len(self.images), 1):
            difference = np.abs(run(self.images[:count])["scores"] - self.scores[:count]).max()
            if not difference <= allowed:
                raise InputError(
                    f"The export of {self.model.name} differs from the model by "
                    f"{difference:.2g}, so it was discarded. Look for a layer that is random "
                    "outside training, or that computes in half precision."
                )
