"""`load`."""

from tfinv.api.options import LOAD
from tfinv.api.signatures import takes
from tfinv.loading.finding import ModelLike, find
from tfinv.loading.input_spec import InputSpec
from tfinv.loading.model import Model


@takes(LOAD)
def load(model: ModelLike, **options: object) -> Model:
    """Makes any model ready to score and measure.

    A model that tfinv trained records how to feed it. The options say that of any other.

    Args:
        model: A run folder, a SavedModel, a `.keras`, `.h5`, `.onnx` or `.tflite` file, or
            `"hf://OWNER/NAME"`; a Keras model or a PyTorch module; or a function from a NumPy batch
            `(count, height, width, channels)` to scores.

    Returns:
        A `Model`, with `predict(images)`, `class_names`, `preprocessing`, and as `model` the Keras
        model if there is one.
    """
    return find(model, InputSpec.of(options)).load()
