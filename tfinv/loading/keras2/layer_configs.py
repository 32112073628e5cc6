"""One entry of a file's list of layers, as the Keras 3 layers or the function that do the same."""

import functools
from typing import Any

import keras
from keras import layers

from tfinv.backend import Function, Tensor
from tfinv.loading.keras2.operations import GRAPH_NODES, KERAS_OPERATIONS, TENSORFLOW_FUNCTIONS
from tfinv.loading.keras2.upgrading import Entry
from tfinv.loading.keras_file import CustomObjects

_LAYERS_WITH_CODE = ("Lambda", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer")
# The layers of keras.applications' own, which Keras does not find by their names: the module of
# each, and the arguments that tell it from a namesake.
_APPLICATION_LAYERS = {
    "CustomScaleLayer": ("inception_resnet_v2", {"scale"}),
    "LayerScale": ("convnext", {"init_values", "projection_dim"}),
    "StochasticDepth": ("convnext", {"drop_path_rate"}),
}
_DEFAULT_PACKAGE = "Custom>"  # an `.h5` file puts it before a registered class
_COMMON_ARGUMENTS = {"name", "trainable", "dtype"}

# Keras 2 wrote these arguments, and they have no effect on a model that has its weights.
_IDLE_ARGUMENTS = {"batch_input_shape", "rng_type"}
_UNUSED_KERNEL = {"groups", "kernel_regularizer", "kernel_constraint"}
_IDLE_BY_CLASS = {
    "Conv2DTranspose": {"groups"},
    "DepthwiseConv2D": _UNUSED_KERNEL,
    "MultiHeadAttention": {"query_shape", "key_shape", "value_shape", "softmax_robust_masking"},
    "SeparableConv2D": _UNUSED_KERNEL,
    **{f"SpatialDropout{rank}D": {"trainable", "noise_shape"} for rank in (1, 2, 3)},
}
# Keras 2's hard sigmoid has the slope 1/5, and Keras 3's has 1/6.
_HARD_SIGMOID_RATIO = 6 / 5


def operation_of(entry: Entry) -> Function | None:
    """Returns the function that an entry stands for, or None if it is a layer."""
    kind = entry["class_name"]
    config = entry["config"]
    if kind in ("TFOpLambda", "SlicingOpLambda"):
        if (function := TENSORFLOW_FUNCTIONS.get(config["function"])) is None:
            raise ValueError(f"it calls tf.{config['function']}, which tfinv does not translate")
        return functools.partial(_without_name, function)
    if kind == "TensorFlowOpLayer":
        if (function := GRAPH_NODES.get(name := config["node_def"]["op"])) is None:
            raise ValueError(f"it has the operation {name}, which tfinv does not translate")
        return functools.partial(_with_constants, function, config["constants"])
    if not is_bare_operation(entry):
        return None
    arguments = {key: value for key, value in config.items() if key != "name"}
    return functools.partial(KERAS_OPERATIONS[kind], **arguments)


def is_bare_operation(entry: Entry) -> bool:
    """Keras 3 has both a layer and an operation that are called Add. Only layers can be frozen."""
    return entry["class_name"] in KERAS_OPERATIONS and "trainable" not in entry["config"]


def function_name(entry: Entry) -> str | None:
    """Returns the function of a Lambda layer that holds only its name."""
    match entry:
        case {"class_name": "Lambda", "config": {"function": {"config": str(name)}}}:
            return name
    return None


def holds_code(entry: Entry) -> bool:
    return entry["class_name"] in _LAYERS_WITH_CODE and function_name(entry) is None


def valid_name(name: str) -> str:
    """Keras 3 allows no slash, which DenseNet's and MobileNetV3's layers had."""
    return name.replace("/", "_")


def _without_name(function: Function, *args: Any, name: object = None, **kwargs: Any) -> Tensor:
    return function(*args, **kwargs)


def _with_constants(function: Function, constants: dict[str, Any], tensors: Any) -> Tensor:
    """The constants are listed by their position among the arguments."""
    arguments = keras.tree.flatten(tensors)
    for position in sorted(constants, key=int):
        arguments.insert(int(position), constants[position])
    return function(*arguments)


def layers_of(entry: Entry, objects: CustomObjects, is_keras2: bool) -> list[layers.Layer]:
    """Returns a chain of layers. The first has the entry's weights."""
    kind = entry["class_name"]
    config = dict(entry["config"])
    if "name" in config:
        config["name"] = valid_name(config["name"])
    registered = keras.saving.get_registered_object(entry.get("registered_name") or kind)
    kind = kind.removeprefix(_DEFAULT_PACKAGE)
    custom = objects.get(kind) or registered
    if custom is not None:
        config.pop("batch_input_shape", None)
        return [_build({"class_name": kind, "config": config}, {**objects, kind: custom})]
    if holds_code(entry):
        raise ValueError(f"its {kind} layer holds code")
    after: list[layers.Layer] = []
    if is_keras2:
        kind, config = _translated(kind, config)
        after = _split_activation(config, objects)
    module = _module_of(kind, config)
    return [_build({"module": module, "class_name": kind, "config": config}, objects), *after]


def _module_of(kind: str, config: dict[str, Any]) -> str:
    if hasattr(layers, kind):
        return "keras.layers"
    family, arguments = _APPLICATION_LAYERS.get(kind, (None, None))
    if config.keys() - _COMMON_ARGUMENTS != arguments:
        raise ValueError(f"Unknown layer: {kind}")
    return f"keras.src.applications.{family}"  # as a `.keras` file names it


def _build(entry: Entry, objects: CustomObjects) -> layers.Layer:
    return keras.saving.deserialize_keras_object(entry, objects, safe_mode=True)


def _translated(kind: str, config: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    idle = _IDLE_ARGUMENTS | _IDLE_BY_CLASS.get(kind, set())
    config = {
        key: value
        for key, value in config.items()
        if key not in idle and not key.endswith("_initializer")
    }
    if isinstance(config.get("dtype"), dict):  # a policy of mixed precision
        config["dtype"] = config["dtype"]["config"]["name"]
    if kind == "SyncBatchNormalization":  # it differs only in training on several devices
        kind = "BatchNormalization"
    match kind:
        case "BatchNormalization" if isinstance(config.get("axis"), list):
            (config["axis"],) = config["axis"]
        case "LeakyReLU":
            config["negative_slope"] = config.pop("alpha")
        case "RandomHeight" | "RandomWidth":  # Keras 3 lacks them, and they act only in training
            return "Identity", {"name": config["name"]}
    return kind, config


def _split_activation(config: dict[str, Any], objects: CustomObjects) -> list[layers.Layer]:
    """Takes an activation that Keras 3 has no name for out of `config`, and returns its layers."""
    activation = config.get("activation")
    if isinstance(activation, dict) and activation["class_name"] == "function":
        activation = config["activation"] = activation["config"]
    if isinstance(activation, dict):
        config["activation"] = "linear"
        return layers_of(activation, objects, is_keras2=True)
    if activation == "hard_sigmoid":
        config["activation"] = "linear"
        return [
            layers.Rescaling(_HARD_SIGMOID_RATIO, name=f"{config['name']}_slope"),
            layers.Activation(activation, name=f"{config['name']}_hard_sigmoid"),
        ]
    return []
