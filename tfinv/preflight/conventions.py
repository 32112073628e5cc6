"""The usual ways to feed images to a model, and whether one of them is clearly the right one."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy
from numpy.typing import NDArray

from tfinv.data.splits import sample_each_class, sample_positions
from tfinv.preflight.sample import Sample
from tfinv.statistics import beats_chance, mean_over_classes, sign_test

Convention: TypeAlias = Mapping[str, object]
"""Options of `tfinv.load`."""

_BYTES: Convention = {"input_range": (0, 255)}
_ANY_CHANNELS: list[Convention] = [{"input_range": (0, 1)}, _BYTES, {"input_range": (-1, 1)}]
_BY_CHANNELS: dict[int, list[Convention]] = {
    1: [{"mean": (0.1307,), "std": (0.3081,)}, {"input_range": (1, 0)}, {"input_range": (255, 0)}],
    3: [
        {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)},  # torchvision
        {"input_range": (0, 255), "bgr": True, "mean": (103.939, 116.779, 123.68)},  # Caffe
        {"input_range": (0, 1), "bgr": True},
        {"input_range": (0, 255), "bgr": True},  # OpenCV
    ],
}

# The images seen by the end of each round, and how many conventions go on from it.
_ROUNDS = ((32, 3), (96, 2), (256, 1), (500, 0))
_CHANCE_OF_A_FALSE_ALARM = 0.005  # for each convention and round
_LEAST_GAIN = 0.02
_UNLABELLED_IMAGES = 64
_LEAST_GAIN_IN_VARIETY = 1.25
_FLAT_LOGITS = 0.15


class Rival(NamedTuple):
    """A better convention. `evidence` completes the sentence "With these options it ..."."""

    options: Convention
    evidence: str


def by_labels(sample: Sample, labels: NDArray[np.int64]) -> Rival | None:
    """Races the conventions, so that a hopeless one costs few passes and a close one gets many."""
    if mean_over_classes(sample.predictions != labels, labels) < _LEAST_GAIN:
        return None
    seen = np.zeros(0, np.int64)
    field = [(options, seen) for options in others(sample)]  # each with its predictions so far
    for count, survivors in _ROUNDS:
        if len(new := np.setdiff1d(sample_each_class(labels, count), seen)):
            seen = np.concatenate([seen, new])
            field = [
                (options, np.concatenate([predictions, sample.model.classification.decode(scores)]))
                for options, predictions in field
                if (scores := tried(sample, new, options)) is not None
            ]
        truth = labels[seen]
        own = sample.predictions[seen] == labels[seen]
        field.sort(key=lambda entry: -mean_over_classes(entry[1] == truth, truth))
        # A lead over the runner-up takes more images to show than one over a wrong feeding.
        if field and (survivors <= 1 or len(seen) == len(labels)):
            options, predictions = field[0]
            theirs = mean_over_classes(predictions == truth, truth)
            ours = mean_over_classes(own, truth)
            is_clear = sign_test(predictions == truth, own) < _CHANCE_OF_A_FALSE_ALARM
            is_clear &= beats_chance(predictions, truth, sample.scores.shape[1])
            if is_clear and theirs - ours >= _LEAST_GAIN:
                found = f"gets {theirs:.0%} of {len(seen):,} images right, and not {ours:.0%}"
                return Rival(options, found)
        field = [entry for entry in field if _may_win(entry[1] == truth, own)][:survivors]
    return None


def by_predictions(sample: Sample) -> Rival | None:
    """Without labels, a model that is fed rightly is both surer and more varied in its predictions.

    Bytes are left to `if_blind`, since any model is sure of itself on values that are too large.
    """
    positions = sample_positions(len(sample), _UNLABELLED_IMAGES)
    own_variety, own_confidence = _variety_and_confidence(sample, sample.scores[positions])
    found = []
    for options in others(sample):
        is_standardising = "std" in options or options["input_range"] == (-1, 1)
        if is_standardising and (scores := tried(sample, positions, options)) is not None:
            variety, confidence = _variety_and_confidence(sample, scores)
            if variety >= _LEAST_GAIN_IN_VARIETY * own_variety and confidence > own_confidence:
                found.append((variety, Rival(options, "gives surer and more varied answers")))
    return max(found, key=lambda each: each[0])[1] if found else None


def if_blind(sample: Sample) -> Rival | None:
    """To a model that takes bytes, every picture in 0 to 1 looks black."""
    positions = sample_positions(len(sample), _UNLABELLED_IMAGES)
    shares = sample.model.classification.probabilities(sample.scores[positions])
    logits = np.log(shares + np.finfo(np.float32).tiny)
    is_flat = (logits - logits.mean(axis=1, keepdims=True)).std(axis=0).mean() < _FLAT_LOGITS
    is_saturated = shares.max(axis=1).min() > 1 - 1e-6
    if not is_flat or is_saturated or (scores := tried(sample, positions, _BYTES)) is None:
        return None
    if (sample.model.classification.decode(scores) != sample.predictions[positions]).mean() < 1 / 4:
        return None
    return Rival(_BYTES, "tells apart pictures that now get nearly the same scores")


def others(sample: Sample) -> list[Convention]:
    own = sample.model.preprocessing
    usual = _ANY_CHANNELS + _BY_CHANNELS.get(own.channels, [])
    return [options for options in usual if own.normalising_as(options) != own]


def tried(
    sample: Sample, positions: NDArray[np.int64], options: Convention
) -> NDArray[np.float32] | None:
    try:
        return sample.score(positions, options)
    except Exception:  # infinite scores, or a check of the model's own: this is not how it is fed
        return None


def _may_win(right: NDArray[np.bool_], own: NDArray[np.bool_]) -> bool:
    """Allows one standard error of bad luck."""
    wins = (right & ~own).sum()
    losses = (own & ~right).sum()
    return bool(wins - losses + np.sqrt(wins + losses + 1) >= _LEAST_GAIN * len(own))


def _variety_and_confidence(sample: Sample, scores: NDArray[np.float32]) -> tuple[float, float]:
    """Variety is the number of equally common classes that would have the predictions' entropy."""
    task = sample.model.classification
    entropy = scipy.special.entr(np.bincount(task.decode(scores)) / len(scores)).sum()
    confidence = task.probabilities(scores).max(axis=1).mean()
    return float(np.exp(entropy)), float(confidence)
