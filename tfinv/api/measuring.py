"""`evaluate`, `gti` and `inspect`."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from tfinv.backend import prefer_onednn
from tfinv.data.in_memory import is_dataset
from tfinv.data.sources import Source
from tfinv.errors import InputError, warn
from tfinv.loading.matching_data import choose_source, match
from tfinv.loading.measured import record_rows
from tfinv.loading.models import Found, find_groups
from tfinv.measure.homogeneity import homogeneity_rows
from tfinv.measure.plan import Plan
from tfinv.models.conventions import Conventions
from tfinv.progress import Progress
from tfinv.ranges import checked_rotation
from tfinv.report.results import Results
from tfinv.report.table import Row, at_curve_ends, overall, select
from tfinv.versions import library_versions

if TYPE_CHECKING:
    from tfinv.measure.bench import Bench

_IMAGES_TO_INSPECT = 256


def evaluate(
    models: Any,
    images: Any = None,
    labels: ArrayLike | None = None,
    *,
    data: Any = None,
    translate: int | None = None,
    rotate: float | None = None,
    scale: tuple[float, float] | None = None,
    mixed: bool = False,
    edge: str = "zeros",
    interpolation: str = "nearest",
    per_class: bool = False,
    misclassified: bool = False,
    grid: int = 5,
    skip: str | Sequence[str] = (),
    limit: int | None = None,
    seed: int = 0,
    skip_bad_files: bool = False,
    verbose: bool = True,
    **model_options: Any,
) -> Results:
    """Measures how models react to transforms, by Mouton's protocol, as `tfinv evaluate` does.

    Only the transforms that are named are measured. With none named, all are, at Mouton's
    ranges: `translate=10, rotate=70, scale=(0.5, 2)`.

    Args:
        models: Anything that `load` takes or returns; a list of them, in which runs that differ
            only in seed are averaged; or a dict from a name to a model or to a list of seeds.
        images: `(count, height, width[, channels])` in 0 to 1 or 0 to 255, or a
            `tf.data.Dataset`.
        labels: One class an image. Without labels, all that needs none is measured.
        data: What `--data` takes, in place of `images` and `labels`. Defaults to the test split
            of the data that the models were trained on.
        translate: The largest shift, in pixels.
        rotate: The largest angle, in degrees.
        scale: The least and the largest scale factor.
        mixed: Also apply the transforms all at once.
        edge: What fills the space that a transform leaves: `"zeros"`, `"replicate"`, `"reflect"`
            or `"circular"`. `"crop"` shifts a window over an enlarged image instead.
        interpolation: `"nearest"` or `"bilinear"`.
        per_class: Add rows for each class.
        misclassified: Add rows for the images that a model gets wrong untransformed.
        grid: The points along each axis of the worst case's grid.
        skip: What to leave out, to save time: any of `"consistency"`, `"worst"`, `"map"`,
            `"gallery"` and `"layers"`, or `"all"`.
        limit: Use at most this many images.
        seed: Decides the transforms.
        skip_bad_files: Go on without the image files that cannot be read.
        verbose: Show progress on stderr.
        **model_options: Those of `load`, for each model that tfinv did not train.
    """
    call = _call(evaluate, locals())
    plan = Plan.parse(
        translate=translate,
        rotate=rotate,
        scale=scale,
        mixed=mixed,
        edge=edge,
        interpolation=interpolation,
        per_class=per_class,
        misclassified=misclassified,
        grid=grid,
        skip=skip,
        seed=seed,
    )
    if images is not None:
        if data is not None or (is_dataset(images) and labels is not None):
            raise InputError("Pass `images` and `labels`, or a dataset, or `data`, but only one.")
        data = images if is_dataset(images) else (images, labels)
    elif labels is not None:
        raise InputError("`labels` needs `images`.")
    prefer_onednn()
    found, progress = find_groups(models, model_options), Progress(verbose)
    bench = _bench(found, data, plan, limit, skip_bad_files, progress)

    from tfinv.measure.audit import run_audit

    rows, arrays, notes = run_audit(bench, progress)
    _record(found, rows, bench.data.name)
    return Results(rows, arrays, _about(call, bench.data.name, found, notes))


def gti(
    models: Any,
    *,
    data: Any = None,
    limit: int | None = None,
    skip_bad_files: bool = False,
    verbose: bool = True,
    **model_options: Any,
) -> Results:
    """Runs the GTI test, as `tfinv gti` does: one clean image a class, at every position.

    The images are the paper's printed digits or, with `data`, the image of each class that the
    models are surest of. The other arguments are those of `evaluate`. The rows give accuracy, and
    the arrays give the maps of predictions and a CapsNet's reconstructions.
    """
    call = _call(gti, locals())
    prefer_onednn()
    found, progress = find_groups(models, model_options), Progress(verbose)
    bench = None if data is None else _bench(found, data, Plan(), limit, skip_bad_files, progress)

    from tfinv.measure.gti import gti_of_data, gti_of_digits

    if bench is None:
        loaded = {name: [model.load() for model in seeds] for name, seeds in found.items()}
        rows, arrays, notes = gti_of_digits(loaded, progress)
    else:
        rows, arrays, notes = gti_of_data(bench, progress)
    name = "the GTI set" if bench is None else f"one image a class of {bench.data.name}"
    _record(found, rows, name)
    return Results(rows, arrays, _about(call, name, found, notes))


def inspect(
    models: Any = None,
    *,
    data: Any = None,
    rotate: float = 45,
    skip_bad_files: bool = False,
    verbose: bool = True,
    **model_options: Any,
) -> Results:
    """Looks inside Keras models, and at their data, as `tfinv inspect` does.

    The rows give each layer's stride, signal similarity and signal movement, and the data's local
    homogeneity. The arrays give the shiftability map, the first dense layer's weights, and what a
    transformer or a CapsNet does. With no model, only the data is measured. `rotate` is the
    largest angle of a transformer's examples, and the other arguments are those of `evaluate`.
    """
    call = _call(inspect, locals())
    degrees, progress = checked_rotation(rotate), Progress(verbose)
    if not models:
        if data is None:
            raise InputError("Give a model to inspect, or --data, or both.")
        size = Conventions.parse(model_options).image_size
        images = Source.parse(data, skip_bad_files).read(
            "test", progress, limit=_IMAGES_TO_INSPECT, image_size=size, whole=True
        )
        return Results(homogeneity_rows(images), about=_about(call, images.name, {}, []))
    found = find_groups(models, model_options)
    bench = _bench(found, data, Plan(), _IMAGES_TO_INSPECT, skip_bad_files, progress)

    from tfinv.measure.inspection import inspect_models
    from tfinv.models.taps import can_tap

    notes = [
        f"The layers of {group.name} cannot be seen: that takes a Sequential or functional Keras "
        "model. `tfinv evaluate` measures it from outside."
        for group in bench.groups
        if not can_tap(group.seeds[0].model)
    ]
    if len(notes) == len(bench.groups):
        raise InputError(notes[0])
    for note in notes:
        warn(note)
    rows, arrays = inspect_models(bench, degrees)
    return Results(
        rows + homogeneity_rows(bench.data), arrays, _about(call, bench.data.name, found, notes)
    )


def _bench(
    found: Mapping[str, Sequence[Found]],
    data: Any,
    plan: Plan,
    limit: int | None,
    skip_bad_files: bool,
    progress: Progress,
) -> "Bench":
    source = choose_source(
        [model for seeds in found.values() for model in seeds], data, skip_bad_files
    )
    matched = match(found, source, limit, progress, plan.margin)

    from tfinv.measure.bench import Bench

    return Bench(matched.models, matched.images, matched.data, plan)


def _record(found: Mapping[str, Sequence[Found]], rows: Sequence[Row], data: str) -> None:
    """Leaves each run's headline figures with it. A mean over seeds belongs to no one run."""
    for name, (model, *other_seeds) in found.items():
        if not other_seeds:
            own = at_curve_ends(overall(select(rows, model=name)))
            record_rows(model, [{**row, "data": data} for row in own])


def _about(
    call: str, data: str, found: Mapping[str, Sequence[Found]], notes: list[str]
) -> dict[str, Any]:
    trained_on = {model.card.data_name: None for seeds in found.values() for model in seeds}
    return {
        "data": data,
        "trained_on": [name for name in trained_on if name],
        "notes": notes,
        "command": call,
        "versions": library_versions(),
    }


def _call(function: Any, arguments: Mapping[str, Any]) -> str:
    """Writes out the arguments that differ from their defaults, for the report's reader."""
    given = {**arguments, **arguments["model_options"]}
    defaults = {**function.__kwdefaults__, "verbose": given["verbose"]}
    shown = [
        f"{name}={os.fspath(value) if isinstance(value, os.PathLike) else value!r}"
        for name, value in given.items()
        if name in defaults or name in arguments["model_options"]
        if _is_plain(value) and value != defaults.get(name)
    ]
    return f"tfinv.{function.__name__}({', '.join(['...', *shown])})"


def _is_plain(value: Any) -> bool:
    items = value if isinstance(value, tuple | list) and len(value) < 10 else [value]
    return all(isinstance(item, str | int | float | os.PathLike) for item in items)
