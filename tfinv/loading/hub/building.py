"""Builds a Keras model from the files of a hub's model, with keras-hub's converters."""

import keras
from keras import layers

from tfinv.errors import first_line
from tfinv.graph.hub_tasks import with_front
from tfinv.loading.hub.client import WEIGHTS_FILE, Repository, import_keras_hub
from tfinv.loading.hub.config import HubConfig, unconvertible
from tfinv.loading.hub.padding import with_symmetric_padding


def load_from_hub(repository: Repository, config: HubConfig | None) -> keras.Model:
    """Returns a model that takes pixels in [0, 1] or, with no `config`, keras-hub's own."""
    models = import_keras_hub().models
    weights = repository.fetch(WEIGHTS_FILE) if config else None
    if config and weights is None:
        reason = f"it has no {WEIGHTS_FILE}, and reading PyTorch's own format can run code"
        raise unconvertible(repository, reason)
    location = str(weights.parent if weights else repository)
    try:
        if config is None:
            return models.ImageClassifier.from_preset(location)
        backbone = models.Backbone.from_preset(location, **config.backbone_arguments)
        task = models.ImageClassifier.from_preset(location, backbone=backbone, preprocessor=None)
    except Exception as error:  # keras-hub, safetensors and the client each have their own kinds
        raise unconvertible(repository, first_line(error)) from error
    normalise = layers.Rescaling(config.scale, config.offset, name="normalise")
    model = with_symmetric_padding(with_front(task, [normalise]))
    if config.is_multi_label:
        tags = layers.Activation("sigmoid", name="tags")(model.output)
        return keras.Model(model.input, tags, name=model.name)
    return model
