"""Whether each layer's output rotates with the input: where equivariance to rotation is lost."""

from collections.abc import Sequence

import numpy as np
from keras import layers, ops
from numpy.typing import NDArray

from tfinv.backend import Tensor
from tfinv.data.splits import sample_positions
from tfinv.data.text import some
from tfinv.evaluation.inspection.shift_profile import some_channels
from tfinv.evaluation.measures.sensitivity import few_images
from tfinv.evaluation.scoring.scorer import Scorer
from tfinv.graph.copying import sublayers
from tfinv.graph.taps import Pick, Tap, can_tap, tap
from tfinv.layers import RotationConv2D
from tfinv.layers.groups import Group
from tfinv.loading.model import Model, batch_slices
from tfinv.results.row import Row

# The error of two outputs of equal length at a right angle, as unrelated ones are.
_UNRELATED = np.sqrt(2)


def rotation_rows(scorer: Scorer) -> list[Row]:
    """Returns each layer's rotation error, over the three quarter turns or an oblong's half turn.

    These only move pixels, so no interpolation stands between an exact layer and an error of 0.
    """
    rows = []
    for group in scorer.comparison.groups:
        if not all(can_tap(seed.model) for seed in group.seeds):
            continue
        height, width = group.seeds[0].preprocessing.canvas
        turns = (1, 2, 3) if height == width else (2,)
        indices = range(len(scorer.models))[group.index]
        taps, errors = zip(*(_errors(scorer, index, turns) for index in indices), strict=True)
        if len(set(map(len, taps))) > 1:
            continue  # the seeds that the caller grouped are not of one architecture
        for tapped, by_seed in zip(taps[0], np.stack(errors, axis=1), strict=True):
            about = {"layer": tapped.name, "kind": type(tapped.layer).__name__}
            rows.append(group.row("inspect", 90 * turns[0], "turn_error", by_seed, **about))
    return rows


def misplaced_batch_norms(name: str, model: Model) -> list[str]:
    """Names those that will break the symmetry. Until they are trained, no error shows them."""
    steerable = [x for x in sublayers(model.keras_model) if isinstance(x, RotationConv2D)]
    if {layer.data_format for layer in steerable} != {"channels_last"}:
        return []

    def pick(layer: layers.Layer, maps: Tensor, _: Tensor) -> Tensor:
        is_of_maps = isinstance(layer, layers.BatchNormalization) and len(maps.shape) == 5
        return maps if is_of_maps and layer.axis in (3, -2) else None

    taps, _ = tap(model.keras_model, pick)
    if not taps:
        return []
    listed = some([each.name for each in taps])
    return [
        f"In {name}, batch norm acts on axis 3 in {listed}. In the maps of a RotationConv2D that "
        "is the orientations, so training breaks the symmetry. Leave its axis at -1."
    ]


def _errors(
    scorer: Scorer, index: int, turns: Sequence[int]
) -> tuple[list[Tap], NDArray[np.float64]]:
    """Returns the taps, and their errors as `(tap, image)`."""
    model = scorer.models[index]
    canvas = model.preprocessing.canvas
    positions = sample_positions(len(scorer.data), few_images(canvas))
    taps, run = tap(model.keras_model, _maps_and_vectors(model))
    groups = _groups_of(taps)
    errors = np.zeros((len(taps), len(positions)))
    for batch in batch_slices(len(positions) if taps else 0, canvas):
        canvases = scorer.canvases(index, positions[batch])
        upright = run(model.feed(canvases))
        for quarters in turns:
            rotated = run(model.feed(np.rot90(canvases, quarters, axes=(1, 2)).copy()))
            for total, group, before, after in zip(errors, groups, upright, rotated, strict=True):
                expected = _rotated_output(before, quarters, group)
                total[batch] += _relative_distance(expected, after) / len(turns)
    return taps, errors


def _maps_and_vectors(model: Model) -> Pick:
    def pick(layer: layers.Layer, _: Tensor, output: Tensor) -> Tensor:
        if len(output.shape) == 2:
            return ops.cast(output, "float32")
        return some_channels(layer, output, model)

    return pick


def _groups_of(taps: Sequence[Tap]) -> list[Group | None]:
    """Returns the group that orders each tap's orientations: the latest `RotationConv2D`'s."""
    groups: list[Group | None] = []
    latest = None
    for tapped in taps:
        if isinstance(tapped.layer, RotationConv2D):
            latest = tapped.layer.group
        groups.append(latest)
    return groups


def _rotated_output(
    output: NDArray[np.float32], quarters: int, group: Group | None
) -> NDArray[np.float32]:
    """Returns what an equivariant layer would give for the rotated image. A vector stays put."""
    if output.ndim == 2:
        return output
    output = np.rot90(output, quarters, axes=(1, 2))
    if output.ndim == 5 and group is not None and output.shape[3] == group.order:
        return output[:, :, :, group.relative_elements()[quarters * group.rotations // 4]]
    return output


def _relative_distance(
    expected: NDArray[np.float32], found: NDArray[np.float32]
) -> NDArray[np.float64]:
    """Returns each image's distance between two outputs, over their mean length."""
    if expected.shape != found.shape:  # a layer that treats height and width differently
        return np.full(len(found), _UNRELATED)
    distance, *lengths = (
        np.linalg.norm(values.reshape(len(found), -1).astype(np.float64), axis=1)
        for values in (found - expected, expected, found)
    )
    mean_length = np.mean(lengths, axis=0)
    return np.asarray(distance / np.where(mean_length > 0, mean_length, 1))
