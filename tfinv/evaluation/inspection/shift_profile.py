"""How each layer's feature map reacts when the input shifts: where equivariance breaks."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from keras import layers, ops
from numpy.typing import NDArray

from tfinv.backend import Function, Tensor
from tfinv.data.splits import sample_positions
from tfinv.evaluation.inspection.theory import signal_match
from tfinv.evaluation.measures.gallery import as_bytes
from tfinv.evaluation.measures.sensitivity import few_images
from tfinv.evaluation.scoring.scorer import Scorer
from tfinv.graph.layer_kinds import has_orientations
from tfinv.graph.taps import Pick, Tap, can_tap, tap
from tfinv.layers import PrimaryCapsules, SpatialTransformer
from tfinv.loading.model import Model, batch_slices
from tfinv.results.row import Row
from tfinv.transforms.steps import tidy

_METRICS = ("signal_similarity", "signal_movement")
_LARGEST_SHIFT = 8
_MOST_CHANNELS = 16
_WIDEST_VIEW = 256  # in pixels of the canvas
_LARGEST_WHOLE_CANVAS = 512
_CUT_BY = 32  # at each side, so that a network's pools and skip connections still fit
_BORDER = 1 / 8
_SHIFTABILITY_IMAGES = 4
_EXAMPLE_SHIFT = 5  # odd, so that a stride of 2 cannot follow it
_MOST_EXAMPLE_LAYERS = 8


def profile_rows(scorer: Scorer) -> list[Row]:
    """Returns each feature map's signal similarity and movement, over diagonal shifts of 1 px on.

    Movement is in the map's pixels for each pixel of shift, so about 1 / stride.
    """
    rows = []
    for group in scorer.comparison.groups:
        profiles = [_profile(scorer, index) for index in range(len(scorer.models))[group.index]]
        taps, largest_shift, _ = profiles[0]
        if any(len(other) != len(taps) for other, _, _ in profiles):
            continue  # the seeds that the caller grouped are not of one architecture
        values = np.stack([profile for _, _, profile in profiles], axis=2)
        for tapped, metrics in zip(taps, values, strict=True):
            kind, stride = type(tapped.layer).__name__, tidy(max(tapped.strides))
            about: dict[str, Any] = {"layer": tapped.name, "kind": kind, "stride": stride}
            for metric, by_seed in zip(_METRICS, metrics, strict=True):
                rows.append(group.row("inspect", largest_shift, metric, by_seed, **about))
    return rows


def _profile(scorer: Scorer, index: int) -> tuple[list[Tap], int, NDArray[np.float64]]:
    """Returns the taps, the largest shift, and values `(tap, similarity | movement, image)`."""
    model = scorer.models[index]
    largest_shift = _largest_shift(scorer, index)
    positions = sample_positions(len(scorer.data), few_images(model.preprocessing.canvas))
    if not can_tap(model.keras_model):
        return [], largest_shift, np.zeros((0, 2, len(positions)))
    taps, run = tap(model.keras_model, _feature_maps(scorer, index))
    search = _has_transformer(taps)
    values = np.zeros((len(taps), 2, len(positions)))
    shifts = [(step, step) for step in range(1, largest_shift + 1)] if taps else []
    with ThreadPoolExecutor(2) as pool:  # a deep model has hundreds of maps to compare
        for batch, shift, before, after in _shifted_maps(scorer, index, run, positions, shifts):
            matches = [
                pool.submit(signal_match, old, new, shift, tapped.strides, _BORDER, search)
                for tapped, old, new in zip(taps, before, after, strict=True)
            ]
            for total, match in zip(values, matches, strict=True):
                similarity, movement = match.result()
                total[0, batch] += similarity / largest_shift
                total[1, batch] += movement.mean(axis=1) / sum(range(largest_shift + 1))
    return taps, largest_shift, values


def shiftability_map(scorer: Scorer, index: int) -> dict[str, NDArray[Any]]:
    """Returns the signal similarity of a model's last feature map at each `(dy, dx)`."""
    network = scorer.models[index].keras_model
    pick = _feature_maps(scorer, index)
    if not (taps := tap(network, pick)[0]):
        return {}
    last, search = taps[-1], _has_transformer(taps)
    _, run = tap(network, lambda layer, *ends: pick(layer, *ends) if layer is last.layer else None)
    positions = sample_positions(len(scorer.data), _SHIFTABILITY_IMAGES)
    largest_shift = _largest_shift(scorer, index)
    total = np.zeros((2 * largest_shift + 1, 2 * largest_shift + 1), np.float32)
    shifts = [(dy - largest_shift, dx - largest_shift) for dy, dx in np.ndindex(total.shape)]
    for _, (dy, dx), before, after in _shifted_maps(scorer, index, run, positions, shifts):
        similarity, _ = signal_match(before[-1], after[-1], (dy, dx), last.strides, _BORDER, search)
        total[dy + largest_shift, dx + largest_shift] += similarity.sum()
    return {"shiftability": total / len(positions)}


def example_maps(scorer: Scorer, index: int) -> dict[str, NDArray[Any]]:
    """Returns one image and its shifted copy, and their first feature map of each size."""
    taps, run = tap(scorer.models[index].keras_model, _feature_maps(scorer, index))
    if not taps:
        return {}
    step, image = min(_EXAMPLE_SHIFT, _largest_shift(scorer, index)), np.zeros(2, np.int64)
    canvases = scorer.canvases(index, image, {"translate": np.array([[0.0, 0.0], [step, step]])})
    stages = {f"Input, shifted {step} px": canvases.mean(-1, keepdims=True)}
    sizes: set[tuple[int, ...]] = set()
    for tapped, maps in zip(taps, run(scorer.models[index].feed(canvases)), strict=True):
        is_new = (size := maps.shape[1:3]) not in sizes and len(sizes) < _MOST_EXAMPLE_LAYERS
        if is_new and (hasattr(tapped.layer, "strides") or tapped.layer.weights):
            sizes.add(size)
            stages[f"{tapped.name}, {size[0]}x{size[1]}"] = maps
    pairs = [_liveliest_channel(maps, canvases.shape[1:3]) for maps in stages.values()]
    return {"feature_maps": np.stack(pairs), "feature_names": np.array(list(stages))}


def _liveliest_channel(maps: NDArray[Any], canvas: Sequence[int]) -> NDArray[np.uint8]:
    """Returns the channel that varies most, on one grey scale, enlarged to the canvas."""
    channel = maps[..., maps[0].var(axis=(0, 1)).argmax()]
    rows, columns = (
        np.arange(side) * own // side for side, own in zip(canvas, maps.shape[1:3], strict=True)
    )
    return as_bytes((channel - channel.min()) / (np.ptp(channel) or 1))[:, rows[:, None], columns]


def _shifted_maps(
    scorer: Scorer,
    index: int,
    run: Function,
    positions: NDArray[np.int64],
    shifts: Sequence[tuple[int, int]],
) -> Iterator[tuple[slice, tuple[int, int], list[Any], list[Any]]]:
    model = scorer.models[index]
    takes_any_size = model.input_shape[:2] == (None, None) and not model.adapter.own_resizing()

    def maps(images: NDArray[np.int64], dy: int, dx: int) -> list[Any]:
        amounts = {"translate": np.full((len(images), 2), (dx, dy), float)}
        model.tally.passes += len(images)
        canvases = scorer.canvases(index, images, amounts)
        seen = _middle(canvases, model, _CUT_BY) if takes_any_size else canvases
        return list(run(model.feed(seen)))

    for batch in batch_slices(len(positions) if shifts else 0, model.preprocessing.canvas):
        before = maps(positions[batch], 0, 0)
        for shift in shifts:
            yield batch, shift, before, maps(positions[batch], *shift)


def _has_transformer(taps: Sequence[Tap]) -> bool:
    """A transformer may undo part of a shift or magnify it, so the strides do not tell the move."""
    return any(isinstance(tapped.layer, SpatialTransformer) for tapped in taps)


def _largest_shift(scorer: Scorer, index: int) -> int:
    side = min(scorer.models[index].preprocessing.canvas)
    return max(min(_LARGEST_SHIFT, side // 4, scorer.margin or _LARGEST_SHIFT), 1)


def _feature_maps(scorer: Scorer, index: int) -> Pick:
    """Picks some channels of each output that has a grid, with channels last."""
    model = scorer.models[index]

    def pick(layer: layers.Layer, inputs: Tensor, output: Tensor) -> Tensor:
        if isinstance(layer, PrimaryCapsules) and None not in inputs.shape[1:]:
            output = ops.reshape(
                output, (-1, *layer.convolution.compute_output_shape(inputs.shape)[1:])
            )
        maps = some_channels(layer, output, model)
        if maps is None or maps.shape[1] == maps.shape[2] == 1:
            return None
        # A shift treats all orientations alike, so the first stands for them.
        return _middle(maps[:, :, :, 0] if len(maps.shape) == 5 else maps, model)

    return pick


def _middle(maps: Tensor, model: Model, cut_by: int = 1) -> Tensor:
    """All of a large canvas's maps would take gigabytes, and their middle shifts as they do.

    A segmenter's maps grow back to the image's size, so a smaller canvas is large for it.
    """
    side, (_, height, width, _) = min(model.preprocessing.canvas), maps.shape
    largest = _WIDEST_VIEW if model.task.has_pixels else _LARGEST_WHOLE_CANVAS
    if side <= largest or not (height and width):
        return maps
    share = (1 - _WIDEST_VIEW / side) / 2
    top, left = (int(each * share) // cut_by * cut_by for each in (height, width))
    return maps[:, top : height - top, left : width - left]


def some_channels(layer: layers.Layer, output: Tensor, model: Model) -> Tensor:
    """Returns a few channels of a feature map, on the last axis, or None for any other output.

    The maps of `RotationConv2D` keep their axis of orientations.
    """
    is_oriented = len(output.shape) == 5 and has_orientations(model.keras_model)
    if len(output.shape) != 4 and not is_oriented:
        return None
    default = (
        "channels_first" if model.preprocessing.layout == "channels_first" else "channels_last"
    )
    if getattr(layer, "data_format", default) == "channels_first":
        output = ops.transpose(output, (0, *range(2, len(output.shape)), 1))
    step = -(-(output.shape[-1] or 1) // _MOST_CHANNELS)
    return ops.cast(output[..., ::step], "float32")
