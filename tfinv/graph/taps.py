"""Views into a Keras model: what goes into each layer and what comes out, at any depth."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import keras
import numpy as np
from keras import layers

from tfinv.backend import never_alone
from tfinv.graph.copying import sublayers
from tfinv.graph.layer_kinds import has_graph, subsamples

Pick: TypeAlias = Callable[[layers.Layer, Any, Any], Any]
"""From a layer, its first input and its first output to the tensor to watch, or None."""


@dataclass(frozen=True)
class Tap:
    """A watched layer.

    Attributes:
        name: Its name, after those of the nested models that hold it.
        strides: How many input pixels one pixel of its output spans, down and across.
    """

    name: str
    layer: layers.Layer
    strides: tuple[float, float]


def can_tap(model: keras.Model | None) -> bool:
    return has_graph(model) and getattr(model, "inputs", None) is not None


def tap(model: keras.Model, pick: Pick) -> tuple[list[Tap], Callable[[Any], list[Any]]]:
    """Returns the watched layers in the order they run, and a function that gives their tensors."""
    probe, taps, _ = _tapped(model, pick)
    return taps, never_alone(lambda batch: list(probe.predict_on_batch(batch)["taps"].values()))


def replay(model: keras.Model, call: Callable[..., Any], inputs: Any = None) -> keras.Model:
    """Rebuilds a model's graph from its own layers, each through `call(layer, *args, **kwargs)`."""
    is_sequential = isinstance(model, keras.Sequential)
    ends = (model.inputs[0], model.outputs[0]) if is_sequential else (model.input, model.output)
    return keras.models.clone_model(
        keras.Model(*ends), inputs, clone_function=lambda same: same, call_function=call
    )


def _tapped(model: keras.Model, pick: Pick) -> tuple[keras.Model, list[Tap], Any]:
    """Returns a model that also outputs the taps, the taps, and the strides of its output."""
    taps: list[Tap] = []
    tensors: list[Any] = []
    # By a tensor's id. The tensor is kept, so that the id stays its own.
    strides: dict[int, tuple[Any, Any]] = {}

    def strides_of(structure: Any) -> Any:
        known = [strides[id(x)][1] for x in keras.tree.flatten(structure) if id(x) in strides]
        return np.max(known, axis=0) if known else np.ones(2)

    def call(operation: Any, *args: Any, **kwargs: Any) -> Any:
        # A 1x1 map, such as a squeeze-and-excite gate, is broadcast and has no grid of its own.
        incoming = strides_of([x for x in keras.tree.flatten(args) if _has_grid(x)])
        if can_tap(operation):
            probe, inner, own = _tapped(operation, pick)
            answer = probe(*args, **kwargs)
            outputs = answer["outputs"]
            tensors.extend(answer["taps"].values())
            for found in inner:
                total = _pair(incoming * found.strides)
                taps.append(replace(found, name=f"{operation.name}/{found.name}", strides=total))
        else:
            outputs = operation(*args, **kwargs)
            ends = [keras.tree.flatten(side)[0] for side in ((args, kwargs), outputs)]
            own = _own_strides(operation, *ends)
            if isinstance(operation, layers.Layer) and (seen := pick(operation, *ends)) is not None:
                tensors.append(seen)
                taps.append(Tap(operation.name, operation, _pair(incoming * own)))
        strides.update({id(x): (x, incoming * own) for x in keras.tree.flatten(outputs)})
        return outputs

    clone = replay(model, call)
    # Keras sorts the keys of a dict, so they are padded to sort as they count.
    watched = {f"{index:06d}": tensor for index, tensor in enumerate(tensors)}
    probe = keras.Model(clone.input, {"outputs": clone.output, "taps": watched})
    return probe, taps, strides_of(clone.output)


def _has_grid(value: Any) -> bool:
    """Five axes are the maps of `RotationConv2D`."""
    is_map = keras.backend.is_keras_tensor(value) and len(value.shape) in (4, 5)
    return is_map and value.shape[2] != 1


def _own_strides(operation: Any, inputs: Any, output: Any) -> Any:
    if _has_grid(inputs) and _has_grid(output) and not hasattr(operation, "strides"):
        axes = (
            slice(2, 4)
            if getattr(operation, "data_format", "") == "channels_first"
            else slice(1, 3)
        )
        before = inputs.shape[axes]
        after = output.shape[axes]
        if None not in (*before, *after):
            if isinstance(operation, layers.Resizing):
                return np.divide(before, after)
            if any(map(subsamples, sublayers(operation))):  # a custom block
                return np.maximum(np.round(np.divide(before, after)), 1)
    if isinstance(operation, layers.UpSampling2D):
        return 1 / np.array(operation.size)
    strides = np.ravel(getattr(operation, "strides", None) or 1)
    strides = np.resize(strides, 2).astype(float) if len(strides) <= 2 else np.ones(2)
    return 1 / strides if isinstance(operation, layers.Conv2DTranspose) else strides


def _pair(values: Any) -> tuple[float, float]:
    return float(values[0]), float(values[1])
