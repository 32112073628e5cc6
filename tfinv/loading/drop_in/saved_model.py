"""A SavedModel's repair: a SavedModel with the same signatures, which call the original's."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfinv.backend import Tensor
from tfinv.loading.adapters.saved_model import SavedModelAdapter
from tfinv.loading.adapters.saved_model_loader import load_to_trace
from tfinv.loading.drop_in.interface import DropIn, Saved
from tfinv.loading.drop_in.stored_graph import outputs_of, traced_network
from tfinv.loading.export_layout import card_beside
from tfinv.loading.keras_networks import as_type
from tfinv.loading.outputs import named_outputs, with_outputs
from tfinv.runs.run import SAVED_MODEL_FOLDER


def traced_repair(drop_in: DropIn) -> tuple[Any, keras.Model]:
    """Returns the original as loaded, which owns the variables, and the repair that calls it."""
    adapter = drop_in.core.adapter
    assert isinstance(adapter, SavedModelAdapter)
    original = load_to_trace(adapter.source)
    signature = original.signatures[adapter.signature_key]

    def run(batch: Tensor) -> Tensor:
        return signature(**{adapter.input_name: batch})[drop_in.card.score_output]

    return original, traced_network(drop_in, run, adapter.input_type.dtype.name)


def save(drop_in: DropIn, folder: Path) -> Saved:
    adapter = drop_in.core.adapter
    assert isinstance(adapter, SavedModelAdapter)
    original, network = traced_repair(drop_in)
    module = tf.Module()
    module.original = original
    module.weights = [weight.value for weight in network.weights]
    remarks = drop_in.remarks
    signatures = {}
    for key, specs in adapter.input_specs.items():
        signature = original.signatures[key]
        (name, spec), *others = specs.items() or [("", None)]
        function = _by_name(signature, name)
        repaired = None if others or not spec else _repaired(function, name, spec, drop_in, network)
        signatures[key] = repaired or signature
        if not repaired:
            remarks.append(f"Its signature {key} is as it was, and not repaired.")

    # Keras' exports are also called as `loaded.serve(images)`, or as `loaded(images)`.
    spec = adapter.input_specs[adapter.signature_key][adapter.input_name]
    for name in (*signatures, "__call__"):
        if callable(method := getattr(original, name, None)):
            repaired = _repaired(method, adapter.input_name, spec, drop_in, network)
            setattr(module, name, repaired or method)
    if (Path(adapter.source) / "keras_metadata.pb").exists():
        remarks.append("TensorFlow and its server load it, but Keras 2's `load_model` does not.")

    path = folder / SAVED_MODEL_FOLDER
    tf.saved_model.save(module, str(path), signatures)
    card_beside(path).write_bytes(drop_in.card.to_bytes(keep_paths=True))
    return Saved(path, drop_in.run_by(SavedModelAdapter(path)), "TensorFlow", remarks)


def _by_name(signature: Any, name: str) -> Callable[[Tensor], Any]:
    return lambda images: signature(**{name: images})


def _repaired(
    function: Callable[[Tensor], Any],
    input_name: str,
    spec: tf.TensorSpec,
    drop_in: DropIn,
    network: keras.Model,
) -> Any:
    """Returns its repaired form, or None unless it is fed like the core and gives its scores."""
    core = drop_in.core
    fed = core.feed(drop_in.canvases)
    size = core.adapter.fixed_batch or len(fed)
    batch = tf.constant(np.resize(fed, (size, *fed.shape[1:])))
    try:
        answer = function(as_type(batch, spec.dtype.name))
    except Exception:  # it takes something else, and may say so in any way
        return None
    outputs = {name: np.asarray(each) for name, each in named_outputs(core, answer).items()}
    forms = drop_in.forms_in(
        {name: _rows(each, size)[: len(fed)] for name, each in outputs.items()}
    )
    if not any(forms.values()):
        return None
    shapes = {
        name: tf.TensorShape(each.shape if core.adapter.fixed_batch else None)
        for name, each in outputs.items()
    }

    def repaired(images: Tensor) -> Any:
        own: Mapping[str, Tensor] = {}
        if not all(forms.values()):
            own = named_outputs(core, function(images))
        return with_outputs(
            answer, {**own, **outputs_of(network(drop_in.canvases_of(images)), forms, shapes)}
        )

    return tf.function(
        repaired, [tf.TensorSpec(spec.shape, spec.dtype, input_name)], autograph=False
    )


def _rows(output: Any, size: int) -> Any:
    """A graph of one image may drop the batch axis."""
    return output[None] if size == 1 and output.shape[:1] != (1,) else np.atleast_1d(output)
