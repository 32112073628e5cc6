"""Converts a built Keras model, so that it blurs before it subsamples."""

import itertools
from dataclasses import dataclass
from typing import Any

import keras
from keras import layers

from tfinv.errors import InputError, first_line
from tfinv.graph.copying import copy_weights, sublayers
from tfinv.graph.hub_tasks import without_preprocessor
from tfinv.graph.layer_kinds import (
    CONVOLUTIONS,
    OUR_POOLS,
    POOLS,
    has_graph,
    is_from_keras,
    is_pointwise_follower,
    subsamples,
    window_of,
)
from tfinv.layers import BlurPool1D, BlurPool2D, BlurPool3D, MaxBlurPool2D
from tfinv.options import Count, checked
from tfinv.progress import Progress

_BLUR_POOLS = {1: BlurPool1D, 2: BlurPool2D, 3: BlurPool3D}
_LARGEST_ORDINARY_STRIDE = 4


@dataclass(frozen=True)
class Change:
    """What became of one subsampling layer.

    Attributes:
        layer: Its name, after those of the nested models that hold it.
        kind: Its class and stride.
        changed: Whether it is now anti-aliased.
        detail: Where the blur is, or why there is none.
    """

    layer: str
    kind: str
    changed: bool
    detail: str

    def __str__(self) -> str:
        return (
            f"{'changed' if self.changed else 'left':7} {self.layer} ({self.kind}): {self.detail}"
        )


def antialias(
    model: keras.Model, kernel_size: int = 3, *, verbose: bool = True, return_report: bool = False
) -> keras.Model | tuple[keras.Model, list[Change]]:
    """Returns a copy of a model in which strided pools and convolutions are anti-aliased.

    Each runs at stride 1, and a BlurPool subsamples where it did: for a convolution, after the
    normalisation and activation that follow it. The weights and every shape at the original
    strides are kept. The blur changes the activations, so fine-tune the copy.

    Args:
        model: A Sequential or functional model, which may hold others. It is left as it is. The
            copy of a keras-hub classifier has the preprocessor as its first layers.
        kernel_size: Size of the binomial blur. With 1, the copy gives the model's own outputs.
        verbose: Print to stderr what was changed, and what was left and why.
        return_report: Return `(copy, changes)`, with one `Change` for each subsampling layer.

    Returns:
        The copy, not compiled.

    Raises:
        InputError: For a subclassed model, or a layer that cannot be copied.
    """
    kernel_size = checked("kernel_size", kernel_size, Count)
    if not has_graph(model):
        raise InputError(
            f"antialias needs a Sequential or functional Keras model, and {type(model).__name__} "
            "is neither: a subclassed model keeps its wiring in code. Convert the functional "
            "models inside it, or use MaxBlurPool2D and BlurPool2D in its `call`."
        )
    model = without_preprocessor(model)
    converter = _Converter(kernel_size, {layer.name for layer in sublayers(model)})
    converted = converter.convert(model, prefix="")
    for original, copy in converter.copies.values():
        if isinstance(original, layers.Layer) and not _is_rewired(original) and original.weights:
            copy_weights(original, copy)
    Progress(verbose).say("\n".join(map(str, converter.changes)) or "The model does not subsample.")
    return (converted, converter.changes) if return_report else converted


def would_change(model: keras.Model) -> bool:
    """Tells whether `antialias` finds a stride in it to blur."""
    return has_graph(model) and any(
        would_change(layer) or _is_converted(layer) for layer in model.layers
    )


class _Converter:
    """Copies a model layer by layer.

    A strided layer's copy runs at stride 1. Its blur goes after the normalisations and activations
    that follow it, and before any other layer.
    """

    def __init__(self, kernel_size: int, taken_names: set[str]) -> None:
        self.kernel_size = kernel_size
        self.taken_names = taken_names
        self.copies: dict[int, tuple[Any, Any]] = {}
        self.changes: list[Change] = []

    def convert(self, model: keras.Model, prefix: str) -> keras.Model:
        blurs: list[tuple[layers.Layer, layers.Layer, Any]] = []
        convert = self._sequential if isinstance(model, keras.Sequential) else self._functional
        converted = convert(model, prefix, blurs)
        if not model.trainable:
            flags = [(layer, layer.trainable) for layer in sublayers(converted)]
            converted.trainable = False
            for layer, trainable in flags[1:]:  # a frozen base may have layers that were thawed
                layer.trainable = trainable
        for strided in model.layers:
            after = [
                last.name
                for blur, owner, last in blurs
                if owner is strided and blur in converted.layers
            ]
            if after:
                detail = f"stride 1, then BlurPool after {', '.join(dict.fromkeys(after))}"
                self._note(prefix, strided, True, detail)
            elif _is_converted(strided):
                self._note(prefix, strided, True, "MaxBlurPool2D")
            elif not _is_rewired(strided):
                self._note_what_is_left(strided, prefix)
        return converted

    def _sequential(self, model: keras.Sequential, prefix: str, blurs: list[Any]) -> keras.Model:
        inputs = getattr(model, "inputs", None) or ()
        if prefix and inputs and None not in inputs[0].shape[1:]:
            inputs = ()  # a nested activation may now run at full size: let its call decide
        chain = [keras.Input(batch_shape=x.shape, dtype=x.dtype, name=x.name) for x in inputs]
        strided = None
        for layer in model.layers:
            if strided is not None and _goes_before_blur(layer, strided):
                chain.pop()
            else:
                strided = layer if _needs_blur(layer) else None
            chain.append(self._copy(layer, prefix))
            if strided is not None:
                chain.append(self._blur(strided, layer, blurs))
        return keras.Sequential(chain, name=model.name)

    def _functional(self, model: keras.Model, prefix: str, blurs: list[Any]) -> keras.Model:
        # By the id of a blurred tensor: that tensor, the dense one, and the layer that strided.
        # Each step is blurred at once; Keras drops the blurs whose result nothing uses.
        dense: dict[int, tuple[Any, Any, layers.Layer]] = {}

        def call(operation: Any, *args: Any, **kwargs: Any) -> Any:
            _, unblurred, strided = dense.get(id(args[0]) if args else 0, (None, None, None))
            if strided is not None and _goes_before_blur(operation, strided):
                args = (unblurred, *args[1:])
            else:
                strided = operation if _needs_blur(operation) else None
            outputs = self._copy(operation, prefix)(*args, **kwargs)
            if strided is None:
                return outputs
            blurred = self._blur(strided, operation, blurs)(outputs)
            dense[id(blurred)] = (blurred, outputs, strided)
            return blurred

        # An uncompiled view, or `clone_model` would try to rebuild the user's losses too.
        view = keras.Model(model.input, model.output, name=model.name)
        return keras.models.clone_model(view, clone_function=lambda same: same, call_function=call)

    def _copy(self, operation: Any, prefix: str) -> Any:
        """Returns one copy for each operation, so that what was shared stays shared."""
        if id(operation) not in self.copies:
            self.copies[id(operation)] = (operation, self._new_copy(operation, prefix))
        return self.copies[id(operation)][1]

    def _new_copy(self, operation: Any, prefix: str) -> Any:
        if _is_rewired(operation):
            return self.convert(operation, f"{prefix}{operation.name}/")
        try:
            config = operation.get_config()
            if _needs_blur(operation):
                return type(operation).from_config({**config, "strides": 1})
            if _is_converted(operation):
                return MaxBlurPool2D(**config, kernel_size=self._kernel_for(operation))
            return type(operation).from_config(config)
        except Exception as error:  # a custom layer may raise anything
            if not getattr(operation, "weights", None):
                return operation  # nothing in it can change, so both models may use it
            raise InputError(
                f"The layer {prefix}{operation.name} cannot be copied ({first_line(error)}). Give "
                f"{type(operation).__name__} a `get_config` that its constructor accepts."
            ) from error

    def _blur(self, strided: layers.Layer, after: Any, blurs: list[Any]) -> layers.Layer:
        numbered = (f"{after.name}_blur{number or ''}" for number in itertools.count())
        name = next(name for name in numbered if name not in self.taken_names)
        self.taken_names.add(name)
        blur = _BLUR_POOLS[len(strided.strides)](
            self._kernel_for(strided),
            strided.strides,
            data_format=strided.data_format,
            same_window=window_of(strided) if strided.padding == "same" else None,
            dtype=getattr(after, "dtype_policy", strided.dtype_policy),
            name=name,
        )
        blurs.append((blur, strided, after))
        return blur

    def _kernel_for(self, strided: layers.Layer) -> list[int]:
        return [self.kernel_size if stride > 1 else 1 for stride in strided.strides]

    def _note_what_is_left(self, layer: layers.Layer, prefix: str) -> None:
        for inner in filter(subsamples, sublayers(layer)):
            if inner is layer:
                self._note(prefix, layer, False, _reason_to_leave(layer) or "")
            else:
                reason = f"it is inside {type(layer).__name__}, whose wiring is code"
                self._note(f"{prefix}{layer.name}/", inner, False, reason)

    def _note(self, prefix: str, layer: layers.Layer, changed: bool, detail: str) -> None:
        strides = layer.strides[:1] if len(set(layer.strides)) == 1 else layer.strides
        kind = f"{type(layer).__name__}, stride {'x'.join(map(str, strides))}"
        self.changes.append(Change(prefix + layer.name, kind, changed, detail))


def _is_rewired(operation: Any) -> bool:
    """A model of a class of its own is copied whole if nothing in it changes."""
    return has_graph(operation) and (is_from_keras(operation) or would_change(operation))


def _is_converted(operation: Any) -> bool:
    return subsamples(operation) and _reason_to_leave(operation) is None


def _reason_to_leave(layer: layers.Layer) -> str | None:
    if isinstance(layer, OUR_POOLS):
        return "it is already one of tfinv's pools"
    if type(layer) not in CONVOLUTIONS + POOLS:
        return "it is a subclass, which may use its stride in its own way"
    if layer.padding == "causal":
        return "it is causal, and a blur would look ahead"
    is_patchwise = isinstance(layer, CONVOLUTIONS) and window_of(layer) == tuple(layer.strides)
    if is_patchwise and max(layer.strides) > _LARGEST_ORDINARY_STRIDE:
        return "it embeds patches: at stride 1 it would cost the patch's area times as much"
    return None


def _needs_blur(operation: Any) -> bool:
    """A 2D max pool needs none: MaxBlurPool2D takes its place whole."""
    return _is_converted(operation) and type(operation) is not layers.MaxPooling2D


def _goes_before_blur(operation: Any, strided: layers.Layer) -> bool:
    return isinstance(strided, CONVOLUTIONS) and is_pointwise_follower(operation, strided)
