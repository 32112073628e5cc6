"""When a model is near chance: which of the usual ways to feed images make it right."""

from dataclasses import replace

import numpy as np

from tfinv.data.image_set import sample_positions
from tfinv.measure.scorer import Scorer
from tfinv.results.statistics import wilson_interval

_IMAGES = 32
_AS_IT_IS = {"input_range": (0, 1), "mean": (0,), "std": (1,), "bgr": False}
_ANY_CHANNELS: list[dict[str, object]] = [
    {"input_range": (0, 1)},
    {"input_range": (0, 255)},
    {"input_range": (-1, 1)},
]
_BY_CHANNELS: dict[int, list[dict[str, object]]] = {
    1: [{"mean": (0.1307,), "std": (0.3081,)}, {"input_range": (1, 0)}, {"input_range": (255, 0)}],
    3: [
        {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)},  # torchvision
        {"input_range": (0, 255), "bgr": True, "mean": (103.939, 116.779, 123.68)},  # Caffe
        {"bgr": True},
        {"input_range": (0, 255), "bgr": True},  # OpenCV
    ],
}


def advice_on_feeding(scorer: Scorer, index: int, chance: float) -> str:
    """Tries each convention on a few images, and names those that beat chance, the best first."""
    classifier, positions = scorer.classifiers[index], sample_positions(len(scorer.data), _IMAGES)
    canvases, labels = scorer.canvases(index, positions), scorer.data.known_labels[positions]
    fitting = []
    for options in _ANY_CHANNELS + _BY_CHANNELS.get(classifier.preprocessing.channels, []):
        input_spec = classifier.input_spec.model_copy(update=_AS_IT_IS | options)
        try:
            scores = replace(classifier, input_spec=input_spec).score(canvases)
        except ValueError:  # such as infinite scores, so this is not how it is fed
            continue
        is_right = scores.argmax(axis=1) == labels
        if wilson_interval(is_right)[0] > chance:
            words = " ".join(f"`{name}={value}`" for name, value in options.items())
            fitting.append((int(is_right.sum()), words))
    if not fitting:
        return (
            "None of the usual input ranges and normalisations helps, so check the order of its "
            "classes (`class_names`), and that this is its kind of data."
        )
    (most, best), *others = sorted(fitting, key=lambda fit: -fit[0])
    close = [f"{right} with {words}" for right, words in others if right >= np.floor(0.9 * most)]
    advice = f"Pass {best}: with that it gets {most} of {len(labels)} images right"
    return f"{advice} (and {', '.join(close)})." if close else f"{advice}."
