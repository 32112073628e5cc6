"""Copies of Keras models, by Keras' public interface alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import keras

_HALVES = ("float16", "bfloat16")


def sublayers(layer: keras.layers.Layer) -> Iterator[keras.layers.Layer]:
    """Yields a layer and all layers within it, those that custom layers hold too."""
    seen = set()
    waiting = [layer]
    while waiting:
        item = waiting.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, keras.layers.Layer):
            yield item
            waiting += vars(item).values()
        elif isinstance(item, list | tuple | dict):
            waiting += item.values() if isinstance(item, dict) else item


def copy_weights(source: keras.layers.Layer, target: keras.layers.Layer) -> None:
    target.set_weights(source.get_weights())
    refresh_statistics(target)


def refresh_statistics(model: keras.layers.Layer) -> None:
    """A Normalization keeps its weights a second time, as tensors that no assignment reaches."""
    for layer in sublayers(model):
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()


def copy_at_precision(model: keras.Model, precision: str) -> keras.Model:
    """Returns a copy in which each float32 layer, at any depth, has the policy `precision`."""
    config = keras.saving.serialize_keras_object(model)
    for node in _dicts_in(config):
        if node.get("class_name") == "DTypePolicy" and node["config"]["name"] == "float32":
            node["config"]["name"] = precision
    return _from_config(config, model)


def computes_in_half(model: keras.Model) -> bool:
    return any(layer.compute_dtype in _HALVES for layer in sublayers(model))


def copy_in_float32(model: keras.Model) -> keras.Model:
    """Returns a copy in which no layer, input or cast, at any depth, has half precision."""
    config = keras.saving.serialize_keras_object(model)
    for node in _dicts_in(config):
        is_policy = str(node.get("class_name")).endswith("DTypePolicy")
        holder, key = (node["config"], "name") if is_policy else (node, "dtype")
        if str(holder.get(key)).removeprefix("mixed_") in _HALVES:
            holder[key] = "float32"
    return _from_config(config, model)


@contextmanager
def building_in_float32() -> Iterator[None]:
    """A layer that is given no policy takes the global one, which a user may have left mixed."""
    policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy("float32")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(policy)


def copy_at_any_size(model: keras.Model) -> keras.Model:
    """Returns a copy in which no input of channels-last maps, at any depth, has a fixed size."""
    config = keras.saving.serialize_keras_object(model)
    for node in _dicts_in(config):
        for key in node.keys() & {"batch_shape", "build_input_shape", "input_shape"}:
            if len(shape := node[key] or []) == 4 and isinstance(shape[3], int):
                node[key] = (shape[0], None, None, shape[3])
    return _from_config(config, model)


def custom_classes(model: keras.Model) -> dict[str, type]:
    classes = {type(layer) for layer in sublayers(model)}
    return {cls.__name__: cls for cls in classes if not cls.__module__.startswith("keras.")}


def _from_config(config: dict[str, Any], model: keras.Model) -> keras.Model:
    copy = keras.saving.deserialize_keras_object(config, custom_classes(model))
    copy_weights(model, copy)
    return copy


def _dicts_in(node: Any) -> Iterator[dict[str, Any]]:
    """Yields each dict of a config, at any depth."""
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    if isinstance(node, list | tuple):
        for child in node:
            yield from _dicts_in(child)
