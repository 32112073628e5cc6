"""On which untransformed images two versions of a model give different predictions."""

import numpy as np

from tfinv.results.images import ModelImages
from tfinv.results.per_image import Array
from tfinv.results.record import DifferingImage, Disagreement


def between(ours: ModelImages, theirs: ModelImages, against: str) -> Disagreement | None:
    """Both have the same images. A mean over seeds has no one prediction, and gives None."""
    if not all(each.classifies and len(each.predictions) == 1 for each in (ours, theirs)):
        return None
    our_names, their_names = (each.details["class_names"].tolist() for each in (ours, theirs))
    # Two models may number the same classes differently, and one may have no names for them.
    goes_by_name = len(our_names) != len(their_names) or sorted(our_names) == sorted(their_names)
    names = theirs if goes_by_name else ours
    return of_predictions(ours, names.named(theirs.predictions[0]), against)


def of_predictions(ours: ModelImages, theirs: Array, against: str) -> Disagreement:
    """`theirs` has a class name for each image, or an empty one where there is no prediction."""
    own = ours.named(ours.predictions[0])
    is_compared = theirs != ""
    differing = [
        DifferingImage(int(n), ours.names[n].item(), str(own[n]), str(theirs[n]))
        for n in np.flatnonzero(is_compared & (own != theirs))
    ]
    return Disagreement(ours.model, against, int(is_compared.sum()), differing)
