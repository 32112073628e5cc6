"""Sets the records of an experiment's runs side by side. It needs no model and no data."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tfinv.errors import InputError, warn
from tfinv.evaluation.measures.gti_figures import GtiMaps
from tfinv.matching.comparison import warn_of_unlike_canvases
from tfinv.results.per_image import Array
from tfinv.results.results import Results
from tfinv.results.row import Row, select
from tfinv.results.step_values import Cohort, RowGroup, StepValues
from tfinv.statistics import standard_error
from tfinv.studies.records.protocol import RunProtocol
from tfinv.studies.records.record import RunRecord, step_array

_OF_THE_DATA = "local_homogeneity"


def joined(models: Mapping[str, Sequence[RunRecord]], protocol: RunProtocol) -> Results:
    """Returns what `evaluate` would give for these models, from the records of their seeds."""
    records = [record for seeds in models.values() for record in seeds]
    _require_alike(models)
    bounds = itertools.pairwise(itertools.accumulate(map(len, models.values()), initial=0))
    groups = [
        RowGroup(name, slice(*bound), seeds[0].header.canvas, seeds[0].header.output)
        for (name, seeds), bound in zip(models.items(), bounds, strict=True)
    ]
    results = Results([])
    for name, seeds in models.items():
        results.record.add_notes(note for seed in seeds for note in seed.header.notes)
        if doubt := next(filter(None, (seed.header.doubt for seed in seeds)), None):
            results.record.doubts[name] = doubt
    cohort = _cohort(groups, records, [g for g in groups if g.name not in results.record.doubts])
    for step in _steps(cohort, records, protocol):
        step.add_to(results, protocol.per_class, protocol.misclassified)
    for group in groups:
        seeds = models[group.name]
        results.figures += _layer_rows(group.name, seeds)
        results.arrays |= _maps_and_pictures(group.name, seeds)
        if protocol.gti:
            _gti_maps(group, seeds).add_to(results)
    names = list(models)
    results.figures.sort(key=lambda row: names.index(row.model))
    results.figures += select(records[0].header.layer_rows, metric=_OF_THE_DATA)
    results.record.add_notes(warn_of_unlike_canvases(groups))
    if not all(record.header.has_all_of(protocol) for record in records):
        note = (
            "Some records were made before a claim or a metric was added. What they lack is not "
            "measured, or is tested on one draw, unless the study is run again with their weights."
        )
        results.record.add_notes([note])
    if protocol.asked and not cohort.is_shared.any():
        note = (
            "No image is classified correctly by every run, so the figures over such images, "
            "PTop1 among them, are left out. Train for longer, or use more images."
        )
        results.record.add_notes([warn(note)])
    return results


def _require_alike(models: Mapping[str, Sequence[RunRecord]]) -> None:
    def images(record: RunRecord) -> object:
        header = record.header
        steps = [(step.transform, step.range) for step in header.steps]
        return header.data.test, header.class_names, steps

    first, (expected, *_) = next(iter(models.items()))
    for name, seeds in models.items():
        if any(images(seed) != images(expected) for seed in seeds):
            raise InputError(
                f"{first} and {name} were measured on different images, classes or steps, so they "
                "cannot be compared. Give each an experiment of its own."
            )


def _cohort(
    groups: Sequence[RowGroup], records: Sequence[RunRecord], sound: Sequence[RowGroup]
) -> Cohort:
    """A broken model must not pick the images that a sound one is judged on."""
    first = records[0]
    classes = first.arrays["classes"].astype(np.int64)
    is_right, is_shared = None, np.ones(len(classes), bool)
    if "accuracy" in first.header.steps[0].metrics:
        is_right = _stacked(records, step_array(0, "accuracy"))[:, 0]
        is_shared &= np.vstack([is_right[group.index] for group in sound or groups]).all(axis=0)
    class_names, image_groups = first.header.class_names, first.arrays.get("groups")
    return Cohort(groups, is_right, is_shared, classes, class_names, image_groups)


def _steps(
    cohort: Cohort, records: Sequence[RunRecord], protocol: RunProtocol
) -> Iterator[StepValues]:
    """Yields the metrics, the draws and the images that all the records have."""
    everyone = np.ones_like(cohort.is_shared)
    for number, step in enumerate(records[0].header.steps):
        masks = [each.arrays.get(step_array(number, "is_drawn"), everyone) for each in records]
        is_drawn = np.all(masks, axis=0)
        values = {}
        for name in filter(protocol.keeps, step.metrics):
            if all(step_array(number, name) in each.arrays for each in records):
                arrays = [each.arrays[step_array(number, name)] for each in records]
                draws = min(map(len, arrays))
                pairs = zip(arrays, masks, strict=True)
                values[name] = np.stack([own[:draws, is_drawn[mask]] for own, mask in pairs])
        is_whole = is_drawn.all() and step.role != "worst case"
        own = cohort if is_whole else cohort.take(np.flatnonzero(is_drawn))
        yield StepValues(own, step.transform, step.range, values, step.columns, step.role)


def _stacked(records: Sequence[RunRecord], name: str) -> Array:
    return np.stack([record.arrays[name] for record in records])


def _layer_rows(model: str, seeds: Sequence[RunRecord]) -> Iterator[Row]:
    """The mean of the seeds' intervals is no narrower than the interval of their mean."""
    for rows in zip(*(seed.header.layer_rows for seed in seeds), strict=True):
        if rows[0].metric == _OF_THE_DATA:
            continue
        figures = np.array([(row.value, row.ci_low, row.ci_high) for row in rows])
        value, low, high = figures.mean(axis=0).tolist()
        se = standard_error(figures[:, 0]) if len(rows) > 1 else None
        yield rows[0].changed(
            model=model, value=value, ci_low=low, ci_high=high, se=se, seeds=len(rows)
        )


def _maps_and_pictures(model: str, seeds: Sequence[RunRecord]) -> dict[str, Array]:
    """They are the first seed's, but for the sensitivity map, which is the mean."""
    arrays = {}
    for kind, array in seeds[0].arrays.items():
        if kind == "sensitivity":
            arrays[f"{kind}/{model}"] = _stacked(seeds, kind).mean(axis=0)
        elif kind == "sensitivity_images":
            arrays[kind] = array
        elif "/" not in kind and kind not in ("classes", "groups"):
            arrays[f"{kind}/{model}"] = array
    return arrays


def _gti_maps(group: RowGroup, seeds: Sequence[RunRecord]) -> GtiMaps:
    first = seeds[0]
    return GtiMaps(
        group,
        np.concatenate([seed.arrays["gti_predictions"] for seed in seeds]),
        first.arrays["gti_labels"],
        first.arrays["gti_class_names"].tolist(),
        first.header.gti_of_digits,
    )
