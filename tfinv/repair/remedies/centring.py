"""The remedy for one object on an empty background: centre it, and give it one size."""

import numpy as np

from tfinv.loading.adapters.wrapped import Wrapper
from tfinv.loading.model import Model
from tfinv.repair.remedies.context import ModelTraits, RepairContext
from tfinv.repair.remedies.remedy import Remedy, Stage

_IMAGES_FOR_THE_RADIUS = 256
# Without a radius it moves whole pixels, which is exact for those shifts and blurs nothing.
_NEED_RESAMPLING = ("subpixel", "upscale", "downscale")


class Centring(Remedy):
    """Puts `Recenter` in front of the model."""

    name = "recenter"
    words = "centring"
    stage = Stage.IN_FRONT

    def obstacle(self, traits: ModelTraits) -> str | None:
        if not traits.asks_for("translate", *_NEED_RESAMPLING):
            return "neither shifts nor sizes are asked for"
        if traits.model.task.moves_with_image:
            return "it moves the image, and would not move a mask back"
        if not traits.has_empty_background:
            return "the images do not show one object on a black background"
        if traits.model.keras_model is None:  # Keras need not be imported for it
            return traits.why_no_wrappers

        from tfinv.graph.copying import sublayers
        from tfinv.layers import Recenter

        layers = sublayers(traits.model.keras_model)
        needs_radius = traits.asks_for(*_NEED_RESAMPLING)
        if any(isinstance(each, Recenter) and (each.radius or not needs_radius) for each in layers):
            return "the model does that already"
        return None

    def apply(self, model: Model, context: RepairContext, seconds: float) -> Model:
        from tfinv.layers import Recenter

        needs_radius = context.traits.asks_for(*_NEED_RESAMPLING)
        layer = Recenter("channels_last", radius=_usual_radius(context) if needs_radius else None)
        return model.wrap(Wrapper("centred", front=layer))


def _usual_radius(context: RepairContext) -> float:
    """Returns the objects' median root mean square radius: the size that the model knows best."""
    images = context.training.sample(_IMAGES_FOR_THE_RADIUS).images
    intensities = (np.asarray(images[n : n + 1][0], float).sum(axis=-1) for n in range(len(images)))
    sums = [(each.sum(axis=1), each.sum(axis=0)) for each in intensities]  # one image at a time
    squared_radius = np.full(len(images), 2 / 12)  # of a pixel itself, as `Recenter` counts it
    for axis, side in enumerate(context.original.preprocessing.image_size):
        profile = np.stack([each[axis] for each in sums])
        shares = profile / np.maximum(profile.sum(axis=1, keepdims=True), 1e-12)
        positions = np.linspace(0, side, shares.shape[1], endpoint=False)
        squared_radius += shares @ positions**2 - (shares @ positions) ** 2
    radius = np.sqrt(np.median(squared_radius))
    return round(float(np.clip(radius, 1, min(context.canvas) / 2)), 2)
