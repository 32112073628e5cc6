"""`evaluate`."""

from collections.abc import Sequence
from typing import Unpack

from numpy.typing import ArrayLike

from tfinv.api.records import add_advice, described, leave_with_runs
from tfinv.api.signatures import recording_its_call, spelled_out
from tfinv.backend import prefer_onednn
from tfinv.data.dataset import Data, one_source
from tfinv.data.in_memory import TfDataset
from tfinv.evaluation.plan import Plan
from tfinv.loading.groups import Models, find_groups
from tfinv.loading.input_spec import InputSpec, ModelOptions
from tfinv.matching.test_set import choose_source, match
from tfinv.progress import Progress
from tfinv.results.results import Interrupted, Results, measured
from tfinv.transforms.ranges import RangeOptions
from tfinv.transforms.table import transforms_in


class EvaluateOptions(RangeOptions, ModelOptions): ...


@recording_its_call
@spelled_out(Plan, InputSpec)
def evaluate(
    models: Models,
    images: ArrayLike | TfDataset | None = None,
    labels: ArrayLike | None = None,
    *,
    data: Data | None = None,
    edge: str | None = None,
    interpolation: str | None = None,
    protocol: str | None = None,
    mixed: bool = False,
    joint: tuple[int, int] | None = None,
    per_class: bool = False,
    misclassified: bool = False,
    grid: int = 5,
    skip: str | Sequence[str] = (),
    limit: int | None = None,
    seed: int = 0,
    precision: str = "float32",
    skip_bad_files: bool = False,
    pictures: bool = True,
    verbose: bool = True,
    **options: Unpack[EvaluateOptions],
) -> Results:
    """Measures how models react to transforms, as `tfinv evaluate` does.

    Only the transforms that are named are measured. With none named, Mouton's are:
    `translate=10, rotate=70, scale=(0.5, 2)`. The options from `input_range` on are those of
    `load`, for each model that tfinv did not train.

    Args:
        models: Anything that `load` takes or returns; a list of them, in which runs that differ
            only in seed are averaged; or a dict from a name to a model or to a list of seeds.
        images: `(count, height, width[, channels])` in 0 to 1 or 0 to 255, or a
            `tf.data.Dataset`.
        labels: One class an image. Without labels, all that needs none is measured.
        data: What `--data` takes, in place of `images` and `labels`. Defaults to the test split
            of the data that the models were trained on.
        edge: What fills the space that a transform leaves: `"zeros"`, `"replicate"`, `"reflect"`
            or `"circular"`. `"crop"` shifts a window over an enlarged image instead. Defaults to
            what fits the images, as in `audit`.
        interpolation: `"nearest"`, or by default `"bilinear"`.
        protocol: `"mouton"` makes the defaults of those two the papers': zeros and nearest.
        mixed: Also apply the transforms all at once.
        joint: `(5, 31)` adds the worst case over 5x5 shifts at each of 31 angles. Unless they are
            named, its ranges are Engstrom's: `translate="10%", rotate=30`.
        per_class: Add rows for each class.
        misclassified: Add rows for the images that a model gets wrong untransformed.
        grid: The points along each axis of the worst case's grid.
        skip: What to leave out, to save time: any of `"consistency"`, `"worst"`, `"map"`,
            `"gallery"` and `"layers"`, or `"all"`.
        limit: Use at most this many images.
        seed: Decides the transforms.
        precision: `"mixed_bfloat16"` runs a Keras model faster on hardware that has that type, but
            its rounding changes some answers too.
        skip_bad_files: Go on without the image files that cannot be read.
        pictures: False keeps every pixel of the images out of the arrays and the report.
        verbose: Show progress on stderr.
    """
    plan = Plan.of(
        options,
        edge=edge,
        interpolation=interpolation,
        protocol=protocol,
        mixed=mixed,
        joint=joint,
        per_class=per_class,
        misclassified=misclassified,
        grid=grid,
        skip=skip,
        seed=seed,
        precision=precision,
    )
    given = one_source(images, labels, data)
    prefer_onednn()
    groups, progress = find_groups(models, InputSpec.of(options)), Progress(verbose)
    source = choose_source(groups, given, skip_bad_files)
    comparison = match(groups, source, limit, progress, plan.margin)
    plan, choice = plan.fitted_to(comparison)
    choices = [choice] if transforms_in(plan) else []
    for line in choices:
        progress.say(line)

    from tfinv.evaluation.evaluation import Evaluation

    try:
        results = measured(lambda: Evaluation(comparison, plan).run(progress), pictures)
    except Interrupted as interrupt:
        described(interrupt.results, groups, comparison.data.name).record.choices = choices
        raise
    results.record.choices = choices
    named = {"edge": edge, "interpolation": interpolation, "protocol": protocol, "limit": limit}
    named_too = {**options, **named, "skip_bad_files": skip_bad_files}
    add_advice(results, groups, comparison, source, plan, named_too)
    return leave_with_runs(described(results, groups, comparison.data.name), groups)
