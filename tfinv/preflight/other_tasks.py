"""The checks of a model that gives tags, embeddings, masks or boxes."""

from collections.abc import Iterator

import numpy as np
import scipy
from numpy.typing import NDArray

from tfinv.data.splits import sample_positions
from tfinv.preflight import conventions
from tfinv.preflight.conventions import Convention, Rival
from tfinv.preflight.sample import Sample
from tfinv.results.paired import paired_gap
from tfinv.statistics import sign_test
from tfinv.tasks.tags import Tags
from tfinv.tasks.task import BeforeAndAfter, Outputs

_IMAGES_TO_TRY = 12
_IMAGES_OF_TAGS = 96  # each says only right or wrong
_LEAST_GAIN = 0.05
_CHANCE_OF_A_FALSE_ALARM = 0.005  # for each convention
_FAR_FROM_THE_LABELS = 0.05
_LEAST_CORRELATION = 0.25


def if_constant(sample: Sample) -> Rival | None:
    """Returns the first usual convention under which the model tells the images apart."""
    for options, kept in _fed_otherwise(sample, _positions(sample)):
        if not sample.model.task.why_constant(kept):
            return Rival(options, "tells the images apart")
    return None


def by_labels(sample: Sample) -> Rival | None:
    """Returns the usual convention that fits the labels best, if it is clearly the better one."""
    positions = _positions(sample)
    own, counts = _quality(sample, sample.scores[positions], positions)
    ours = float(np.average(own, weights=counts)) if counts.any() else 1
    best: tuple[float, Rival | None] = (ours + _LEAST_GAIN, None)
    for options, kept in _fed_otherwise(sample, positions) if best[0] < 1 else ():
        other, _ = _quality(sample, kept, positions)
        theirs = float(np.average(other, weights=counts))
        gap = paired_gap(other[None, counts > 0], own[None, counts > 0], is_share=False)
        if theirs >= best[0] and gap.p_above() < _CHANCE_OF_A_FALSE_ALARM:
            title = sample.model.task.metrics[_quality_metric(sample)].title.lower()
            found = (
                f"reaches {theirs:.0%} in {title} on {len(positions)} images, and not {ours:.0%}"
            )
            best = (theirs, Rival(options, found))
    return best[1]


def tags_in_another_order(sample: Sample) -> list[int] | None:
    """Returns the tag that each output seems to be, if that order is clearly the better one.

    It pairs them on half the images, and tries that order on the other half.
    """
    if not isinstance(task := sample.model.task, Tags) or sample.labels is None:
        return None
    found, truth = task.decode(sample.scores), sample.labels
    half = np.random.default_rng(0).permutation(len(truth)) % 2 == 0
    _, order = scipy.optimize.linear_sum_assignment(-_correlations(found[half], truth[half]))
    found, truth = found[~half], truth[~half]
    # Without it, a blind model would fit whichever order has the commonest tags where it says yes.
    if np.diag(_correlations(found, truth[:, order])).mean() < _LEAST_CORRELATION:
        return None
    own, reordered = ((found == each).sum(axis=1) for each in (truth, truth[:, order]))
    is_better = sign_test(reordered > own, own > reordered) < _CHANCE_OF_A_FALSE_ALARM
    return order.tolist() if is_better else None


def _correlations(found: NDArray[np.bool_], truth: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Returns `(output, tag)`. One that never varies has 0."""
    ours, theirs = ((x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-9) for x in (found, truth))
    return np.asarray(ours.T @ theirs / len(found))


def misses_the_labels(sample: Sample) -> str | None:
    """Says so if next to no true box is found, as when the classes are counted in another way."""
    if (metric := _quality_metric(sample)) == "accuracy":  # many tags are seldom all right
        return None
    values, counts = _quality(sample, sample.scores, np.arange(len(sample)))
    if not counts.any() or (mean := np.average(values, weights=counts)) >= _FAR_FROM_THE_LABELS:
        return None
    title = sample.model.task.metrics[metric].title.lower()
    return f"The {title} of {sample.model.name} is only {mean:.1%}."


def _positions(sample: Sample) -> NDArray[np.int64]:
    is_costly = sample.model.task.moves_with_image
    return sample_positions(len(sample), _IMAGES_TO_TRY if is_costly else _IMAGES_OF_TAGS)


def _fed_otherwise(
    sample: Sample, positions: NDArray[np.int64]
) -> Iterator[tuple[Convention, Outputs]]:
    for options in conventions.others(sample):
        if (outputs := conventions.tried(sample, positions, options)) is not None:
            yield options, sample.model.task.kept(outputs)


def _quality_metric(sample: Sample) -> str:
    return next(name for name, each in sample.model.task.metrics.items() if each.needs_labels)


def _quality(
    sample: Sample, kept: Outputs, positions: NDArray[np.int64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Returns how well each image's output fits its label, and how much that image counts."""
    assert sample.labels is not None
    metric = _quality_metric(sample)
    values = sample.model.task.compare(BeforeAndAfter(kept, kept, sample.labels[positions]))
    counts = values.get(f"{metric} count", np.ones(len(kept)))
    return values[metric].astype(np.float64), counts.astype(np.float64)
