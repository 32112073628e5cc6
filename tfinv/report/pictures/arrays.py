"""Pictures of arrays: maps over shifts, weights, transformers and capsules."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import matplotlib
import numpy as np
from numpy.typing import NDArray

from tfinv.report.pictures.drawing import Panel, picture, plotting, png, round_ticks, tiled

Arrays: TypeAlias = Mapping[str, NDArray[Any]]

_OF_LENGTHS = "; from capsule lengths, so not comparable with the others"
_GRID_LINES = np.linspace(-1, 1, 5)


def of_kind(arrays: Arrays, kind: str) -> dict[str, NDArray[Any]]:
    """Returns the arrays named `kind/model`, by model."""
    return {key.split("/", 1)[1]: arrays[key] for key in arrays if key.startswith(f"{kind}/")}


def example_panels(arrays: Arrays) -> list[Panel]:
    """Returns what each transform does to one image of the first model."""
    for model, images in of_kind(arrays, "example_images").items():
        words = arrays[f"example_text/{model}"].tolist()
        return [Panel(text, "", picture(image)) for text, image in zip(words, images, strict=True)]
    return []


def sensitivity_panels(arrays: Arrays, capsule_models: Collection[str] = ()) -> list[Panel]:
    """The probabilities of a CapsNet are only its lengths over their sum, and are marked."""
    maps = of_kind(arrays, "sensitivity")
    highest = max([0.01, *(float(mean.max()) for mean, _ in maps.values())])
    return [
        _heat_map(
            Panel(
                model,
                f"each cell within ±{half_width.max():.2f}"
                + _OF_LENGTHS * (model in capsule_models),
            ),
            mean,
            (0, highest),
        )
        for model, (mean, half_width) in maps.items()
    ]


def shiftability_panels(arrays: Arrays) -> list[Panel]:
    maps = of_kind(arrays, "shiftability")
    lowest = min([0.99, *(float(values.min()) for values in maps.values())])
    return [_heat_map(Panel(model), values, (lowest, 1)) for model, values in maps.items()]


def _heat_map(panel: Panel, values: NDArray[Any], limits: tuple[float, float]) -> Panel:
    edge = len(values) / 2
    with plotting(panel) as axes:
        image = axes.imshow(
            values, "viridis", extent=(-edge, edge, edge, -edge), interpolation="none"
        )
        image.set_clim(*limits)
        axes.figure.colorbar(image)
        axes.set(xlabel="Shift right (pixels)", ylabel="Shift down (pixels)")
        axes.grid(False)
        round_ticks(axes.xaxis, integer=True)
        round_ticks(axes.yaxis, integer=True)
    return panel


def feature_panels(arrays: Arrays) -> dict[str, list[Panel]]:
    """Returns each stage's map of an image, above that of its shifted copy."""
    return {
        model: [
            Panel(name, "", png(tiled(pair[:, None, :, :, None])))
            for name, pair in zip(arrays[f"feature_names/{model}"].tolist(), pairs, strict=True)
        ]
        for model, pairs in of_kind(arrays, "feature_maps").items()
    }


def weight_panels(arrays: Arrays) -> dict[str, list[Panel]]:
    """Returns each unit's weights: red is positive, blue negative, on one scale for a model."""
    panels = {}
    for model, weights in of_kind(arrays, "dense_weights").items():
        scaled = weights / (np.abs(weights).max() or 1) / 2 + 0.5
        coloured = 255 * matplotlib.colormaps["RdBu_r"](scaled)[..., :3]
        names = arrays[f"dense_names/{model}"].tolist()
        panels[model] = [Panel(name, "", png(x)) for name, x in zip(names, coloured, strict=True)]
    return panels


@dataclass(frozen=True)
class Resampling:
    """One image through a transformer. `lines` are its grid, as SVG points in [-1, 1]."""

    degrees: float
    before: str
    after: str
    lines: Sequence[str]


def resamplings(arrays: Arrays) -> dict[str, list[Resampling]]:
    ends = [[(at, end, 1) for end in (-1, 1)] for at in _GRID_LINES]
    lines = np.concatenate([ends, np.array(ends)[..., [1, 0, 2]]])
    return {
        model: [
            Resampling(
                float(degrees),
                png(before),
                png(after),
                [" ".join(f"{x:.3f},{y:.3f}" for x, y in line @ theta.T) for line in lines],
            )
            for theta, degrees, before, after in zip(
                thetas,
                *(
                    arrays[f"transformer_{part}/{model}"]
                    for part in ("degrees", "inputs", "outputs")
                ),
                strict=True,
            )
        ]
        for model, thetas in of_kind(arrays, "transformer_theta").items()
    }


def capsule_panels(arrays: Arrays) -> dict[str, list[Panel]]:
    return {
        model: [
            Panel("Reconstructions", "each image above what the decoder draws", png(tiled(pairs))),
            Panel(
                "What each dimension does",
                "a column for each dimension of the first image's capsule, nudged from -0.25 "
                "at the top to +0.25",
                png(tiled(arrays[f"capsule_dimensions/{model}"])),
            ),
        ]
        for model, pairs in of_kind(arrays, "capsule_reconstructions").items()
    }
