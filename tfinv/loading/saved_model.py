"""A SavedModel as a classifier."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from tfinv.errors import InputError
from tfinv.files import damaged
from tfinv.models.card import Card
from tfinv.models.classifier import Classifier

CANVAS_SIGNATURE = "serve_canvas"


def load_saved_model(path: Path, name: str, card: Card) -> Classifier:
    """Uses an export's canvas signature, since transforms act on the canvas; else the default."""
    try:
        loaded = tf.saved_model.load(str(path))
    except Exception as error:  # protobuf, the checkpoint reader and the loader each have their own
        raise damaged(path, error) from error
    key = CANVAS_SIGNATURE if CANVAS_SIGNATURE in loaded.signatures else "serving_default"
    if key not in loaded.signatures:
        raise InputError(f"{path} has no serving_default signature. Export it again with one.")
    inputs = loaded.signatures[key].structured_input_signature[1]
    outputs = list(loaded.signatures[key].structured_outputs)
    specs = list(inputs.values())
    has_scores = len(outputs) == 1 or "scores" in outputs
    if (
        len(specs) != 1
        or specs[0].shape.rank != 4
        or not specs[0].dtype.is_floating
        or not has_scores
    ):
        raise InputError(
            f"{path} must take one batch of float images and return one array of scores, but takes "
            f"{', '.join(inputs)} and returns {', '.join(outputs)}. Export it again in that form."
        )
    (input_name,), output_name = inputs, "scores" if "scores" in outputs else outputs[0]

    def forward(canvases: Any) -> Any:
        # Going through `loaded` keeps it, and so the variables, alive.
        answer = loaded.signatures[key](**{input_name: tf.cast(canvases, specs[0].dtype)})
        return answer[output_name].numpy()

    _, height, width, channels = specs[0].shape
    return Classifier(name, forward, card, input_shape=(height, width, channels))
