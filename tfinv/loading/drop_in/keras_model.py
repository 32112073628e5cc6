"""A Keras model's repair, as a Keras model and as `model.keras`."""

import json
from pathlib import Path

import keras

from tfinv.graph.copying import custom_classes
from tfinv.loading.adapters.keras_model import KerasAdapter
from tfinv.loading.adapters.wrapped import composed
from tfinv.loading.drop_in.interface import DropIn, Saved
from tfinv.loading.keras_ends import as_its_input
from tfinv.loading.keras_file import save_model
from tfinv.loading.keras_networks import standardised
from tfinv.loading.outputs import named_outputs, with_outputs
from tfinv.runs.run import MODEL_FILE


def joined(drop_in: DropIn) -> keras.Model:
    core = drop_in.core
    original = core.model
    if not drop_in.wrappers:
        return original
    network = (core.at_any_size if drop_in.shrinks else core).model
    own = next(iter(getattr(original, "inputs", None) or ()), None)
    shape = own.shape[1:] if own is not None else core.feed(drop_in.canvases).shape[1:]
    images = keras.Input(shape, dtype=getattr(own, "dtype", None), name=getattr(own, "name", None))
    sides = (None, None) if drop_in.shrinks else core.input_shape[:2]
    scores = composed(standardised(network, core, sides), drop_in.wrappers)(
        drop_in.canvases_of(images)
    )

    inputs = as_its_input(original, images)
    forms = drop_in.forms
    # These come from a copy, since Keras does not store a network that two depths share.
    unrepaired = {} if all(forms.values()) else named_outputs(core, core.copy().model(inputs))
    outputs = {
        name: keras.layers.Identity(name=name, dtype=form and form.dtype)(
            form(scores) if form else unrepaired[name]
        )
        for name, form in forms.items()
    }
    return keras.Model(
        inputs, with_outputs(drop_in.answer, outputs), name=f"{original.name}_repaired"
    )


def save(drop_in: DropIn, folder: Path) -> Saved:
    network = joined(drop_in)
    path = folder / MODEL_FILE
    save_model(network, path, drop_in.card)
    remarks = drop_in.remarks
    if '"module": "tfinv.' in json.dumps(keras.saving.serialize_keras_object(network), default=str):
        exports = " Its exports need nothing." * (drop_in.core.task.name in ("classes", "tags"))
        remarks.append(
            f"It holds layers of tfinv, so Keras loads it only after `import tfinv`.{exports}"
        )
    reopened = KerasAdapter.open(path, drop_in.card, dict(custom_classes(network)))
    return Saved(path, drop_in.run_by(reopened), "Keras", remarks)
