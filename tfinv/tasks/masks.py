"""Masks: an output has a class for each pixel, and should move with the image."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import scipy
from numpy.typing import NDArray

from tfinv.errors import InputError
from tfinv.statistics import mean_share_interval
from tfinv.tasks.mask_scores import MOST_CLASSES, UNSEEN, checked_masks, mask_kind, on_canvas
from tfinv.tasks.task import (
    BeforeAndAfter,
    Metric,
    Outputs,
    OutputSample,
    Task,
    Values,
    counted,
    of_part,
)
from tfinv.transforms.frames import inverse, is_resampled, rounding_error, stays_in_frame
from tfinv.transforms.warp import warp

ClassMaps = NDArray[np.int16]
"""`(images, height, width)` on the canvas. `UNSEEN` marks what does not count."""

_SHARE_OF_THE_OBJECTS = 0.05
_SHARE_OF_NEAR_TIES = 1e-3  # of an image's pixels, which another runtime may decide otherwise


@dataclass(frozen=True)
class Masks(Task):
    """The task of a semantic segmenter. Its labels are `ClassMaps`.

    Its outputs are channels last, at the model's own size, and with its own channels. With
    sigmoids or a single logit, class 0 is the background.
    """

    name = "masks"
    counted = "pixels that change class"
    outputs = ("mask_logits", "mask_probabilities", "mask_sigmoids", "mask_classes")
    output_names = ("out", "logits")
    moves_with_image = True
    is_repairable = True
    usual_images = 100
    fewest_images = 8  # each gives a share of many pixels, and not a yes or a no
    has_pixels = True
    metrics: ClassVar[Mapping[str, Metric]] = {
        "true_overlap": Metric(
            "Overlap with the labels",
            "the mean IoU of an image's classes with its true mask",
            interval=mean_share_interval,
            needs_labels=True,
            is_compared=True,
        ),
        "changed": Metric(
            "Changed pixels",
            "the share of the pixels that stay in the frame whose class changes",
            phrase="changes the class of {share} of the pixels in {images}",
            interval=mean_share_interval,
            better="lower",
            unchanged=0,
            fragile_from=_SHARE_OF_THE_OBJECTS,
            is_compared=True,
        ),
        "overlap": Metric(
            "Overlap",
            "the mean IoU of an image's classes before and after",
            interval=mean_share_interval,
            unchanged=1,
        ),
    }

    @classmethod
    def recognise(cls, sample: OutputSample) -> str | None:
        return mask_kind(sample)

    def read(self, returned: object, count: int, model: str) -> Outputs:
        masks = checked_masks(returned, count, self.frame, model).astype(np.float32)
        classes = self.class_count(masks)
        if self.output == "mask_classes" and not 0 <= masks.min() <= masks.max() < classes:
            raise InputError(
                f"The masks of {model} have the classes {masks.min():g} to {masks.max():g}, and "
                f"must stay within 0 to {classes - 1}. Check the model, and any class names."
            )
        return masks

    def class_count(self, outputs: Outputs) -> int:
        if self.output == "mask_classes":
            return len(self.frame.class_names) or MOST_CLASSES
        channels: int = outputs.shape[3]
        return channels + (self.output == "mask_sigmoids" or channels == 1)

    def decode(self, outputs: Outputs) -> ClassMaps:
        return self.map_back(outputs, None)

    def kept(self, outputs: Outputs) -> ClassMaps:
        return self.decode(outputs)

    def map_back(self, outputs: Outputs, matrices: NDArray[Any] | None) -> ClassMaps:
        """Returns the classes where the untransformed image has them. It also takes `ClassMaps`."""
        moves = [None] * len(outputs) if matrices is None else matrices
        return np.stack([self._moved_back(*each) for each in zip(outputs, moves, strict=True)])

    def compare(self, batch: BeforeAndAfter) -> Values:
        """Adds each class's overlaps, and the `line`, which goes by the size of the objects."""
        before, after = batch.before, self.map_back(batch.after, batch.matrices)
        if batch.region is not None:
            after = np.where(stays_in_frame(batch.region, self.frame.canvas), after, UNSEEN)
        if batch.tally is not None:
            counts = (before != UNSEEN) & (after != UNSEEN)
            batch.tally[:] += np.sum([counts & (before != after), counts], axis=1)
        confusion = self._confusion(before, after)
        pixels = confusion.sum(axis=(1, 2))
        kept = np.trace(confusion, axis1=1, axis2=2)
        objects = pixels - confusion.sum(axis=2).max(axis=1)
        values = counted("changed", pixels - kept, pixels) | _overlaps("overlap", confusion)
        values |= counted("line", _SHARE_OF_THE_OBJECTS * objects, pixels)
        if batch.labels is not None:
            values |= _overlaps("true_overlap", self._confusion(batch.labels, after))
        return values

    def floor(self, batch: BeforeAndAfter) -> Values:
        """Scores tell where an edge lies within a pixel. Bare classes add the error of rounding."""
        values = super().floor(batch)
        assert batch.region is not None
        if self.output != "mask_classes" and not np.isin(batch.after, (0, 1)).all():
            return values
        edges = [(np.diff(batch.before, axis=axis) != 0).mean(axis=(1, 2)) for axis in (2, 1)]
        moved = np.transpose(edges) * rounding_error(batch.region, self.frame.canvas)
        return values | {"floor": np.hypot(values["floor"], np.linalg.norm(moved, axis=1))}

    def why_constant(self, kept: Outputs) -> str | None:
        has_objects = [len(np.unique(mask[mask != UNSEEN])) > 1 for mask in kept]
        if not any(has_objects):
            return "gives all the pixels of each image one class"
        return "gives all the images the same mask" if (kept == kept[0]).all() else None

    def quality(self, kept: Outputs, truth: NDArray[Any]) -> Values:
        pairs = zip(truth[:, None], kept[:, None], strict=True)  # all at once would take gigabytes
        return _overlaps("quality", np.concatenate([self._confusion(*each) for each in pairs]))

    def differs(self, outputs: Outputs, promised: Outputs) -> NDArray[np.bool_]:
        changed = (self.decode(outputs) != promised).sum(axis=(1, 2))
        return np.asarray(changed > max(_SHARE_OF_NEAR_TIES * promised[0].size, 1))

    def has_scores(self, outputs: Outputs) -> bool:
        """Tells scores from classes, and from the 0 or 1 of a threshold within the model."""
        return self.output != "mask_classes" and not np.isin(outputs, (0, 1)).all()

    def strides(self, size: tuple[int, ...]) -> NDArray[np.float64]:
        """Returns how many of the canvas's rows and columns a pixel spans, in maps of this size."""
        has_border = np.isnan(on_canvas(np.zeros((*size, 1)), self.frame.canvas, False)).any()
        return np.ones(2) if has_border else np.divide(self.frame.canvas, size)

    def describe(self, kept: Outputs) -> list[str]:
        return self.describe_labels(kept)

    def describe_labels(self, labels: NDArray[Any]) -> list[str]:
        def shares(mask: NDArray[Any]) -> str:
            classes, counts = np.unique(mask[mask != UNSEEN], return_counts=True)
            pairs = zip(map(self.class_name, classes), counts / counts.sum(), strict=True)
            return "; ".join(f"{name} {share:.1%}" for name, share in pairs)

        return list(map(shares, labels))

    def overlays(self, batch: BeforeAndAfter) -> dict[str, NDArray[Any]]:
        """The classes before, after, and after once they are mapped back."""
        maps = batch.before, self.decode(batch.after), self.map_back(batch.after, batch.matrices)
        return {"masks": np.stack(maps, axis=1)}

    def _moved_back(self, output: Outputs, matrix: NDArray[Any] | None) -> NDArray[np.int16]:
        """Resamples scores, since classes would make every edge jagged."""
        classes, scores = self._scores(output)
        if matrix is None:
            return _winners(classes, scores)
        back, canvas = inverse(matrix[None]), self.frame.canvas
        if is_resampled(back, canvas)[0]:
            present = np.unique(np.nan_to_num(scores).argmax(axis=2))  # of many, few are there
            (scores,) = warp([scores[..., present]], back, "bilinear", "replicate")
            found = _winners(classes[present], scores)
        else:
            found = warp([_winners(classes, scores)[..., None]], back)[0, ..., 0].astype(np.int16)
        return np.where(stays_in_frame(matrix[None], canvas)[0], found, np.int16(UNSEEN))

    def _scores(self, output: Outputs) -> tuple[NDArray[Any], NDArray[np.float32]]:
        """Returns some classes, and a score for each at each pixel of the canvas."""
        canvas, threshold = self.frame.canvas, self.frame.threshold
        if output.ndim == 2 or self.output == "mask_classes":
            found = on_canvas(output.reshape(*output.shape[:2], 1), canvas, smooth=False)
            is_unseen = np.isnan(found) | (found == UNSEEN)
            classes = np.union1d(found[~is_unseen], [0]).astype(np.int16)
            return classes, np.where(is_unseen, np.float32("nan"), found == classes)
        scores = on_canvas(output, canvas, smooth=True)
        if scores.shape[2] < self.class_count(output[None]):
            level = threshold if self.output == "mask_sigmoids" else scipy.special.logit(threshold)
            scores = np.dstack([0 * scores[..., 0] + np.float32(level), scores])
        return np.arange(scores.shape[2]), scores

    def _confusion(self, first: ClassMaps, second: ClassMaps) -> NDArray[np.int64]:
        """Returns `(image, first's class, second's class)` counts of the pixels that both have."""
        size = len(self.frame.class_names) or MOST_CLASSES
        pairs = np.where(
            (first == UNSEEN) | (second == UNSEEN), size**2, size * first.astype(int) + second
        )
        counts = [np.bincount(image.ravel(), minlength=size**2)[: size**2] for image in pairs]
        return np.reshape(counts, (-1, size, size))


def _winners(classes: NDArray[Any], scores: NDArray[np.float32]) -> NDArray[np.int16]:
    found = np.where(np.isnan(scores[..., 0]), UNSEEN, classes[scores.argmax(axis=2)])
    return found.astype(np.int16)


def _overlaps(metric: str, confusion: NDArray[np.int64]) -> Values:
    """An image's IoU is the mean over the classes that it has, and a class's is over all images."""
    both = np.diagonal(confusion, axis1=1, axis2=2)
    either = confusion.sum(axis=1) + confusion.sum(axis=2) - both
    present = (either > 0).sum(axis=1)
    mean = (both / np.maximum(either, 1)).sum(axis=1) / np.maximum(present, 1)
    values = counted(metric, mean, present > 0)
    for number in range(both.shape[1]):
        values |= of_part(metric, number, both[:, number], either[:, number])
    return values
