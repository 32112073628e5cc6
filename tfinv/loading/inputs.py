"""Settles how a model is fed, from its card, the user's options, its graph and the images."""

from dataclasses import replace
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from tfinv.data.image_set import describe_shape
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.data.images.spool import Images
from tfinv.errors import InputError, warn
from tfinv.loading.adapters.adapter import InputShape
from tfinv.spelling import spell

if TYPE_CHECKING:
    from tfinv.loading.model import Model

Feeding: TypeAlias = Literal["recorded", "given", "read", "assumed"]
"""How its input's range is known: from its card, from the user, from the model, or not at all."""


def preprocessing_for(
    model: "Model", images: Images, data_name: str
) -> tuple[Preprocessing, Feeding]:
    """Refuses images that the model cannot take."""
    if recorded := model.card.preprocessing:
        _require_fit(model.name, recorded.canvas_shape, images, data_name, recorded)
        if recorded.image_size != images.shape[1:3]:
            warn(
                f"{model.name} was trained on {describe_shape(recorded.image_size)} images, so the "
                f"{describe_shape(images.shape[1:3])} images of {data_name} are resized to that."
            )
        return recorded, model.feeding or "recorded"
    form = model.metadata.form
    if form and None not in model.input_shape[:2]:  # the graph's own size counts, with any padding
        form = model.file_form()
    given = model.input_spec.resolve(images.shape[1:], model.adapter.layout, form)
    _require_fit(model.name, model.input_shape, images, data_name, given)
    # This also refuses a mean or a std that does not fit the channels.
    black = given.feed(np.zeros((1, *given.canvas_shape), np.float32))
    if model.feeding:
        return given, model.feeding
    if model.input_spec.states_range:
        return model.adapter.in_own_units(given), "given"
    if stated := model.metadata.normalisation:
        blue_first = model.input_spec.model_dump(include={"bgr"}, exclude_unset=True)
        given = replace(given, **{**stated, **blue_first})
        if "input_range" in stated:
            return model.adapter.in_own_units(given), "read"
    if ends := model.adapter.read_input_range(black.shape[1:]):
        return replace(given, input_range=ends), "read"
    return given, "assumed"


def for_small_values(model: "Model") -> Preprocessing:
    """Returns how `predict` feeds values in 0 to 1 to a model whose range was read.

    Bare arithmetic is weaker evidence than a layer, so such values then go in as they are.
    """
    ends = tuple(map(round, model.preprocessing.input_range))
    if ends == (0, 1) or model.keras_model is None:
        return model.preprocessing

    from tfinv.loading.keras_ends import has_scaling_layer

    if has_scaling_layer(model.keras_model):
        return model.preprocessing
    warn(
        f"The arithmetic in {model.name} suits {ends[0]} to {ends[1]}, and these values in 0 to 1 "
        f"go in as they are. Pass {spell('input_range', ends)} to have them scaled."
    )
    return replace(model.preprocessing, input_range=(0.0, 1.0))


def _require_fit(
    model_name: str,
    input_shape: InputShape,
    images: Images,
    data_name: str,
    preprocessing: Preprocessing,
) -> None:
    height, width, channels = input_shape
    _, rows, columns, depth = images.shape
    canvas = preprocessing.canvas
    if channels not in (None, depth):
        problem = f"images with {channels} channel(s)"
        remedy = "Use the kind of data that it was trained on, or another model."
    elif height not in (None, canvas[0]) or width not in (None, canvas[1]):
        problem = f"{describe_shape(input_shape)} images"
        remedy = _size_remedy(height or rows, width or columns, rows, columns)
    else:
        return
    raise InputError(
        f"{model_name} takes {problem}, but those of {data_name} are "
        f"{describe_shape(images.shape[1:])}. {remedy}"
    )


def _size_remedy(height: int, width: int, rows: int, columns: int) -> str:
    margin = height - rows
    if margin == width - columns == 0:
        return f"Leave out {spell('pad')} and {spell('image_size')}."
    resizing = f"{spell('image_size', (height, width))} to resize them"
    if margin > 0 and margin % 2 == 0 and margin == width - columns:
        return f"Pass {spell('pad', margin // 2)} to pad them, or {resizing}."
    return f"Pass {resizing}."
