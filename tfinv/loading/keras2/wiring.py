"""Builds a Sequential or functional model from a file's description of it."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import keras

from tfinv.backend import Function, Tensor
from tfinv.loading.keras2.layer_configs import layers_of, operation_of, valid_name
from tfinv.loading.keras2.upgrading import Entry
from tfinv.loading.keras_file import CustomObjects


@dataclass(frozen=True)
class GraphPart:
    """What one entry of the file became.

    Attributes:
        steps: The layers or the function that it runs, in turn.
        inner: For a model, its own parts in the file's order, which is that of their weights.
    """

    entry: Entry
    steps: list[Function]
    inner: list["GraphPart"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return str(self.entry.get("name") or self.entry["config"]["name"])

    @property
    def layer(self) -> keras.Layer | None:
        return self.steps[0] if self.steps and isinstance(self.steps[0], keras.Layer) else None


@dataclass(frozen=True)
class _Source:
    """A tensor: one output of one of the calls of a layer."""

    layer: str
    call: int
    output: int


def build(entry: Entry, objects: CustomObjects, is_keras2: bool) -> GraphPart:
    kind = entry["class_name"]
    config = entry["config"]
    if kind == "InputLayer":
        return GraphPart(entry, [])
    if kind not in ("Sequential", "Functional", "Model"):
        operation = operation_of(entry)
        return GraphPart(entry, [operation] if operation else layers_of(entry, objects, is_keras2))
    parts = [build(inner, objects, is_keras2) for inner in config["layers"]]
    if kind != "Sequential":
        return GraphPart(entry, [_functional(config, parts)], parts)
    shape = _input_shape(entry)
    start = [keras.Input(shape[1:])] if shape else []
    chain = [*start, *(step for part in parts for step in part.steps)]
    return GraphPart(entry, [keras.Sequential(chain, name=valid_name(config["name"]))], parts)


def _input_shape(entry: Entry) -> Any:
    """A Sequential model may leave its input to its first layer, or to a model within that."""
    config = entry["config"]
    own = config.get("batch_input_shape") or config.get("batch_shape")
    first = config.get("layers") and _input_shape(config["layers"][0])
    return own or first or config.get("build_input_shape")


def _functional(config: dict[str, Any], parts: list[GraphPart]) -> keras.Model:
    names = {part.name for part in parts}
    waiting = {
        part.name: [_arguments(node, names) for node in part.entry["inbound_nodes"]]
        for part in parts
    }
    ends = [_with_sources(config[key], names) for key in ("input_layers", "output_layers")]
    # A nested model may count its own construction as call 0, and that call is not in the file.
    first_call: dict[str, int] = {}
    for source in _sources([waiting, ends]):
        first_call[source.layer] = min(source.call, first_call.get(source.layer, source.call))
    results: dict[str, list[Tensor]] = defaultdict(list)
    for part in parts:
        if not part.steps:
            shape = _input_shape(part.entry)[1:]
            results[part.name].append(keras.Input(shape, name=valid_name(part.name)))

    def is_made(source: _Source) -> bool:
        return source.call - first_call[source.layer] < len(results[source.layer])

    def tensors(structure: Any) -> Any:
        if isinstance(structure, _Source):
            result = results[structure.layer][structure.call - first_call[structure.layer]]
            return keras.tree.flatten(result)[structure.output]
        return _map(tensors, structure)

    while any(waiting.values()):
        left = sum(map(len, waiting.values()))
        for part in parts:
            calls = waiting[part.name]
            while calls and all(map(is_made, _sources(calls[0]))):
                args, kwargs = tensors(calls.pop(0))
                result = part.steps[0](*args, **kwargs)
                if part.layer is None:
                    _name_operation(result, f"{valid_name(part.name)}_{len(results[part.name])}_op")
                for step in part.steps[1:]:
                    result = step(result)
                results[part.name].append(result)
        if left == sum(map(len, waiting.values())):
            raise ValueError("its layers do not connect")
    inputs, outputs = (_unlisted(tensors(end)) for end in ends)
    return keras.Model(inputs, outputs, name=valid_name(config["name"]))


def _name_operation(result: Tensor, name: str) -> None:
    """The name that Keras gives it, such as multiply_1, may be that of a layer in the file."""
    operation = result._keras_history.operation  # no public call gives it
    if not isinstance(operation, keras.Layer):
        operation.name = name


def _arguments(node: Any, names: set[str]) -> tuple[list[Any], dict[str, Any]]:
    """Returns what a layer is called with."""
    if isinstance(node, dict) and "args" in node:  # Keras 3
        return _with_sources(node["args"], names), _with_sources(node["kwargs"], names)
    # Keras 2 lists the first argument's items as [layer, call, output, keyword arguments].
    kwargs: dict[str, Any] = {}

    def item(value: Any) -> Any:
        if not (isinstance(value, list) and isinstance(value[0], str)):
            return _map(item, value)
        kwargs.update(*value[3:])
        return value[2] if value[0] == "_CONSTANT_VALUE" else _Source(*value[:3])

    first = _unlisted(item(node))
    return [first], _with_sources(kwargs, names)


def _with_sources(value: Any, names: set[str]) -> Any:
    match value:
        case [str(layer), int(call), int(output)] if layer in names:
            return _Source(layer, call, output)
        case {"class_name": "__keras_tensor__", "config": {"keras_history": history}}:
            return _Source(*history)
        case {"class_name": "__tensor__" | "__numpy__" | "__slice__"}:
            return keras.saving.deserialize_keras_object(value)
    return _map(lambda item: _with_sources(item, names), value)


def _sources(structure: Any) -> list[_Source]:
    if isinstance(structure, dict):
        structure = list(structure.values())
    if isinstance(structure, list | tuple):
        return [source for item in structure for source in _sources(item)]
    return [structure] if isinstance(structure, _Source) else []


def _map(function: Function, value: Any) -> Any:
    """Applies a function to the items of a container, and returns anything else as it is."""
    if isinstance(value, dict):
        return {key: function(item) for key, item in value.items()}
    return type(value)(map(function, value)) if isinstance(value, list | tuple) else value


def _unlisted(value: Any) -> Any:
    return value[0] if isinstance(value, list) and len(value) == 1 else value
