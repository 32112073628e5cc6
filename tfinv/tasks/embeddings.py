"""Embeddings: an output is a vector, by which an image is found among others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from tfinv.errors import InputError
from tfinv.spelling import spell
from tfinv.statistics import cosine_similarity, signed_interval
from tfinv.tasks.class_scores import checked_scores, joined_trials
from tfinv.tasks.task import CLOSE_CALL, BeforeAndAfter, Metric, Outputs, OutputSample, Task, Values

_TIE = 1e-9  # a copy of the original is as near as the original
_FEWEST_FEATURES = 8
_SAME_DIRECTION = 0.9999
_SHARE_OF_NEIGHBOURS = 0.1
_FEWEST_NEIGHBOURS = 5
_ROWS_AT_ONCE = 512


@dataclass(frozen=True)
class Embeddings(Task):
    """The task of a model whose outputs are searched by their cosine.

    Attributes:
        originals: The untransformed images of the whole sample, as vectors of length 1.
    """

    originals: NDArray[np.float64] | None = field(default=None, compare=False, repr=False)

    name = "embeddings"
    counted = "images that miss their original"
    outputs = ("embedding",)
    output_names = ("image_embeds", "pooler_output", "embedding", "embeddings")
    needs_originals = True
    is_repairable = True
    metrics: ClassVar[Mapping[str, Metric]] = {
        "changed": Metric(
            "Missed originals",
            "how often a changed image's nearest neighbour among the originals is another's",
            phrase="finds another image than the original for {share} of {images}",
            better="lower",
            unchanged=0,
            fragile_from=0.02,
            is_compared=True,
        ),
        "similarity": Metric(
            "Similarity",
            "the cosine between a changed image and its original",
            interval=signed_interval,
            unchanged=1,
            is_share=False,
        ),
        "unrelated_similarity": Metric(
            "Similarity to others",
            "the mean cosine between a changed image and the other originals",
            interval=signed_interval,
            better="lower",
            is_share=False,
        ),
    }

    @classmethod
    def recognise(cls, sample: OutputSample) -> str | None:
        """Unnamed, it takes only vectors of length 1, which no class scores of both signs have."""
        (_, first), _ = sample.trials
        shape = tuple(first.shape if hasattr(first, "shape") else np.array(first, object).shape)[1:]
        sides = [side for side in shape if side > 1]
        if not sample.is_named and (sample.stated or len(sides) != 1):
            return None
        if len(sides) > 1:
            raise InputError(
                f"{sample.model} returns {shape} values an image, and an embedding "
                f"is one vector. Pool them in the model, or pick another with {spell('output')}."
            )
        trials = (checked_scores(x, count, sample.model) for count, x in sample.trials)
        vectors = joined_trials(*trials, name=sample.model)
        is_normalised = np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-3)
        is_one_hot = np.allclose(np.abs(vectors).sum(axis=1), 1, atol=0.1)  # a sure softmax
        is_plain = is_normalised and not is_one_hot and sides[0] >= _FEWEST_FEATURES
        return "embedding" if sample.is_named or is_plain else None

    @property
    def as_class_scores(self) -> str:
        return "values"

    def read(self, returned: object, count: int, model: str) -> Outputs:
        return checked_scores(returned, count, model)

    def decode(self, outputs: Outputs) -> NDArray[np.float64]:
        vectors = outputs.astype(np.float64)
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return np.asarray(vectors / np.where(lengths > 0, lengths, 1))

    def among(self, originals: Outputs) -> Self:
        return replace(self, originals=self.decode(originals))

    def compare(self, batch: BeforeAndAfter) -> Values:
        """Adds the nearest `neighbour`'s place among the originals."""
        before, after = self.decode(batch.before), self.decode(batch.after)
        originals = before if self.originals is None else self.originals
        cosines, own = after @ originals.T, np.sum(after * before, axis=1)
        return {
            "changed": (cosines.max(axis=1) > own + _TIE) | ~after.any(axis=1),
            "similarity": cosine_similarity(batch.before, batch.after),
            "unrelated_similarity": (cosines.sum(axis=1) - own) / max(len(originals) - 1, 1),
            "neighbour": cosines.argmax(axis=1),
        }

    def why_constant(self, kept: Outputs) -> str | None:
        vectors = self.decode(kept)
        is_constant = np.linalg.norm(vectors.mean(axis=0)) > _SAME_DIRECTION or not vectors.any()
        return "gives all the images nearly the same embedding" if is_constant else None

    def quality(self, kept: Outputs, truth: NDArray[Any]) -> Values:
        """An image must find its own `truth`, and its nearest neighbour there must stay near.

        Near is within the nearest tenth. Ties count against it, so a collapsed model fails both.
        """
        vectors, count = self.decode(kept), len(kept)
        near = max(int(_SHARE_OF_NEIGHBOURS * count), _FEWEST_NEIGHBOURS)
        is_kept = np.empty(count, bool)
        for rows in np.array_split(np.arange(count), 1 + count // _ROWS_AT_ONCE):
            missed = self.among(truth).compare(BeforeAndAfter(truth[rows], kept[rows], None))
            old, new = truth[rows] @ truth.T, vectors[rows] @ vectors.T
            places = np.arange(len(rows))
            old[places, rows] = new[places, rows] = -np.inf
            ranks = (new >= new[places, old.argmax(axis=1)][:, None] - _TIE).sum(axis=1)
            is_kept[rows] = ~missed["changed"] & (ranks <= near)
        return {"quality": is_kept}

    def differs(self, outputs: Outputs, promised: Outputs) -> NDArray[np.bool_]:
        error, length = np.linalg.norm([outputs - promised, promised], axis=2)
        return np.asarray(error > CLOSE_CALL * length)

    def describe_after(self, kept: Outputs, values: Values, originals: Sequence[str]) -> list[str]:
        pairs = zip(values["changed"], values["neighbour"].astype(int), strict=True)
        return [originals[neighbour] if is_changed else "" for is_changed, neighbour in pairs]
