"""The images whose prediction flips under the smallest of the transforms that were drawn."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from keras import ops
from numpy.typing import NDArray

from tfinv.measure.bench import Bench
from tfinv.measure.protocol import Outcome
from tfinv.measure.statistics import probabilities
from tfinv.transforms import warp_matrices

_IMAGES_A_MODEL = 6


@dataclass(frozen=True)
class _Flip:
    pixels_moved: float
    confidence: float
    position: int
    amounts: dict[str, float]
    after: int

    @property
    def rank(self) -> tuple[float, float]:
        """Moves within a pixel count alike, and among those a confident answer surprises most."""
        return max(round(self.pixels_moved), 1), -self.confidence


class Gallery:
    """Keeps the best few flips of each group's first seed, as the steps go by."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.flips: dict[int, list[_Flip]] = {seeds.start: [] for _, seeds in bench.by_group()}

    def consider(self, outcome: Outcome) -> None:
        bench = self.bench
        for index, earlier in self.flips.items():
            classifier = bench.classifiers[index]
            flipped = np.flatnonzero(outcome.metrics["ptop1"][index] & bench.is_shared)
            amounts = {name: values[flipped] for name, values in outcome.amounts.items()}
            moved = _pixels_moved(warp_matrices(**amounts), classifier.preprocessing.image_size)
            confidence = probabilities(bench.clean[index][flipped], classifier.output).max(axis=1)
            new = [
                _Flip(
                    float(moved[n]),
                    float(confidence[n]),
                    int(flipped[n]),
                    {name: float(values[n]) for name, values in amounts.items()},
                    int(outcome.top[index, flipped[n]]),
                )
                for n in np.lexsort((-confidence, np.maximum(moved.round(), 1)))[:_IMAGES_A_MODEL]
            ]
            best: dict[int, _Flip] = {}
            for flip in sorted(earlier + new, key=lambda flip: flip.rank):
                best.setdefault(flip.position, flip)
            self.flips[index] = list(best.values())[:_IMAGES_A_MODEL]

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Returns `(flip, before | after)` images, and `(flip, name | change | from | to)` text."""
        bench, arrays = self.bench, {}
        for group, seeds in bench.by_group():
            if not (flips := self.flips[seeds.start]):
                continue
            positions = np.array([flip.position for flip in flips])
            matrices = np.concatenate([warp_matrices(**flip.amounts) for flip in flips])
            pairs = [bench.canvases(seeds.start, positions, warps) for warps in (None, matrices)]
            arrays[f"gallery_images/{group.name}"] = as_bytes(ops.stack(pairs, axis=1))
            captions = [self._caption(flip, seeds.start) for flip in flips]
            arrays[f"gallery_text/{group.name}"] = np.array(captions, str)
        return arrays

    def _caption(self, flip: _Flip, index: int) -> list[str]:
        bench, files = self.bench, self.bench.data.files
        name = f"image {flip.position}" if files is None else files[flip.position]
        before = bench.class_name(int(bench.clean_top[index, flip.position]))
        shown = name.encode(errors="replace").decode()
        return [shown, _describe(flip.amounts), before, bench.class_name(flip.after)]


def as_bytes(images: Any) -> NDArray[np.uint8]:
    return np.asarray(np.round(255 * np.clip(ops.convert_to_numpy(images), 0, 1)), np.uint8)


def _pixels_moved(matrices: NDArray[np.float32], size: tuple[int, int]) -> NDArray[Any]:
    """Returns how far a warp moves the points halfway to the corners, at most, along an axis."""
    points = np.array([[-1, -1, 1, 1], [-1, 1, -1, 1]]) * np.array(size[::-1])[:, None] / 4
    moved = matrices[..., :2] @ points + matrices[..., 2:] - points
    return np.asarray(np.abs(moved).max(axis=(1, 2), initial=0))


def _describe(amounts: dict[str, float]) -> str:
    directions = {"dx": ("left", "right"), "dy": ("up", "down")}
    parts = [
        f"{abs(amounts[axis]):.0f} px {words[amounts[axis] > 0]}"
        for axis, words in directions.items()
        if amounts.get(axis)
    ]
    if amounts.get("degrees"):
        parts.append(f"turned {amounts['degrees']:.1f}°")
    if amounts.get("scale", 1) != 1:
        parts.append(f"scaled {amounts['scale']:.2f}x")
    return ", ".join(parts)
