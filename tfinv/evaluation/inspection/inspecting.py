"""What `tfinv inspect` shows beside the layer profile: weights, transformers, capsules, data."""

from functools import partial
from typing import Any

import numpy as np
from keras import layers, ops
from numpy.typing import NDArray

from tfinv.backend import Tensor, full_float32
from tfinv.data.splits import sample_positions
from tfinv.errors import InputError, warn
from tfinv.evaluation.inspection.rotation_profile import misplaced_batch_norms, rotation_rows
from tfinv.evaluation.inspection.shift_profile import example_maps, profile_rows, shiftability_map
from tfinv.evaluation.inspection.theory import homogeneity_rows
from tfinv.evaluation.measures.gallery import as_bytes
from tfinv.evaluation.protocol import Protocol
from tfinv.evaluation.scoring.scorer import Scorer
from tfinv.graph.capsule_parts import has_decoder, split_at_capsules
from tfinv.graph.taps import can_tap, tap
from tfinv.layers import SpatialTransformer
from tfinv.matching.comparison import Comparison
from tfinv.results.record import Record
from tfinv.results.results import Results

_EXAMPLES = 9
_MOST_CLASSES = 10
_MOST_HIDDEN_UNITS = 6  # ten would be taken for the ten digits
_CAPSULE_NUDGES = np.linspace(-0.25, 0.25, 7, dtype=np.float32)


@full_float32()
def inspect_models(comparison: Comparison, degrees: float) -> Results:
    """The pictures are of first seeds. A transformer's inputs are rotated by up to `degrees`."""
    visible = [group for group in comparison.groups if can_tap(group.seeds[0].keras_model)]
    notes = [
        f"The layers of {group.name} cannot be seen: that takes a Sequential or functional Keras "
        "model. `tfinv evaluate` measures it from outside."
        for group in comparison.groups
        if not can_tap(group.seeds[0].keras_model)
    ]
    if not visible:
        raise InputError(notes[0])
    for group in visible:
        notes += misplaced_batch_norms(group.name, group.seeds[0])
    scorer = Scorer(comparison, Protocol().fitted_to(comparison)[0])
    transformer = partial(_transformer, degrees=degrees)
    views = (example_maps, shiftability_map, _dense_weights, transformer, _capsules)
    arrays = {
        f"{kind}/{group.name}": array
        for group in visible
        for view in views
        for kind, array in view(scorer, group.index.start).items()
    }
    rows = profile_rows(scorer) + rotation_rows(scorer) + homogeneity_rows(comparison.data)
    return Results(rows, arrays, Record("inspection", notes=list(map(warn, notes))))


def _dense_weights(scorer: Scorer, index: int) -> dict[str, NDArray[Any]]:
    """Returns `(unit, height, width)`: the first dense layer's weights, summed over channels."""
    model = scorer.models[index]

    def pick(layer: layers.Layer, inputs: Tensor, _: Tensor) -> Tensor:
        is_flatten = isinstance(layer, layers.Flatten) and len(inputs.shape) == 4
        return inputs if is_flatten or isinstance(layer, layers.Dense) else None

    taps, run = tap(model.keras_model, pick)
    seen = run(model.feed(scorer.canvases(index, np.arange(1)))) if taps else []
    for flatten, dense, maps in zip(taps, taps[1:], seen, strict=False):
        if isinstance(flatten.layer, layers.Flatten) and isinstance(dense.layer, layers.Dense):
            names = _unit_names(scorer, dense.layer.units, is_last=dense is taps[-1])
            kernel = ops.convert_to_numpy(dense.layer.kernel)[:, : len(names)].T
            is_first = flatten.layer.data_format == "channels_first"
            height, width = maps.shape[2:] if is_first else maps.shape[1:3]
            if kernel.shape[1] != maps.size or height == width == 1:
                break
            return {
                "dense_weights": kernel.reshape(len(kernel), height, width, -1).sum(axis=-1),
                "dense_names": np.array(names),
            }
    return {}


def _unit_names(scorer: Scorer, units: int, is_last: bool) -> list[str]:
    """Names the first few units of a dense layer."""
    if not is_last:
        return [f"hidden unit {n + 1} of {units:,}" for n in range(min(units, _MOST_HIDDEN_UNITS))]
    if units == 1:  # a sigmoid, whose weights speak for the second class and not the first
        return ["the one output"]
    return list(map(scorer.comparison.class_name, range(min(units, _MOST_CLASSES))))


def _transformer(scorer: Scorer, index: int, degrees: float) -> dict[str, NDArray[Any]]:
    """Returns the first transformer's input, theta and output, for images rotated step by step."""
    model = scorer.models[index]
    taps, run = tap(
        model.keras_model, lambda layer, x, _: x if isinstance(layer, SpatialTransformer) else None
    )
    if not taps:
        return {}
    positions = sample_positions(len(scorer.data), _EXAMPLES)
    angles = np.linspace(-degrees, degrees, len(positions))
    canvases = scorer.canvases(index, positions, {"rotate": angles})
    layer, inputs = taps[0].layer, run(model.feed(canvases))[0]
    outputs = layer(inputs)[0] if layer.return_theta else layer(inputs)
    pictures = [ops.convert_to_numpy(ops.cast(side, "float32")) for side in (inputs, outputs)]
    if layer.data_format == "channels_first":
        pictures = [np.moveaxis(side, 1, -1) for side in pictures]
    if pictures[0].shape[-1] != 3:  # feature maps are shown as their mean
        pictures = [side.mean(axis=-1, keepdims=True) for side in pictures]
    low, span = pictures[0].min(), np.ptp(pictures[0]) or 1
    return {
        "transformer_inputs": as_bytes((pictures[0] - low) / span),
        "transformer_outputs": as_bytes((pictures[1] - low) / span),
        "transformer_theta": ops.convert_to_numpy(layer.compute_theta(inputs)),
        "transformer_degrees": angles,
    }


def _capsules(scorer: Scorer, index: int) -> dict[str, NDArray[Any]]:
    """Returns images with their reconstructions, and the first one's with each dimension nudged."""
    model = scorer.models[index]
    if not has_decoder(model.keras_model):
        return {}
    encoder, head = split_at_capsules(model.keras_model)
    canvases = scorer.canvases(index, sample_positions(len(scorer.data), _EXAMPLES))
    capsules = encoder.predict_on_batch(model.feed(canvases))
    longest, dim = np.linalg.norm(capsules[0], axis=-1).argmax(), capsules.shape[-1]
    nudges = (np.eye(dim, dtype=np.float32) * _CAPSULE_NUDGES[:, None, None]).reshape(-1, 1, dim)
    drawn = head.reconstruct(capsules[:1] + nudges, np.full(len(nudges), longest))
    nudged = as_bytes(ops.convert_to_numpy(drawn))
    return {
        "capsule_reconstructions": np.stack(
            [as_bytes(canvases), as_bytes(ops.convert_to_numpy(head.reconstruct(capsules)))]
        ),
        "capsule_dimensions": nudged.reshape(len(_CAPSULE_NUDGES), dim, *nudged.shape[1:]),
    }
