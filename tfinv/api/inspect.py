"""`inspect`."""

from dataclasses import replace
from typing import Unpack

from tfinv.api.records import described
from tfinv.api.signatures import recording_its_call, spelled_out
from tfinv.data.dataset import Data, Dataset
from tfinv.errors import InputError
from tfinv.evaluation.homogeneity import MOST_IMAGES, homogeneity_rows
from tfinv.loading.groups import Models, find_groups
from tfinv.loading.input_spec import InputSpec, ModelOptions
from tfinv.matching.test_set import choose_source, match
from tfinv.progress import Progress
from tfinv.repair.advice import Adviser
from tfinv.results.record import Record
from tfinv.results.results import Results
from tfinv.spelling import spell
from tfinv.transforms.ranges import Ranges


@recording_its_call
@spelled_out(InputSpec)
def inspect(
    models: Models | None = None,
    *,
    data: Data | None = None,
    rotate: float = 45,
    skip_bad_files: bool = False,
    pictures: bool = True,
    verbose: bool = True,
    **options: Unpack[ModelOptions],
) -> Results:
    """Looks inside Keras models, and at their data, as `tfinv inspect` does.

    The rows give each layer's stride, signal similarity and signal movement, and the data's local
    homogeneity. The arrays give one image's feature maps, the shiftability map, the first dense
    layer's weights, and what a transformer or a CapsNet does. With no model, only the data is
    measured. `rotate` is the largest angle of a transformer's examples, and the other arguments
    are those of `evaluate`.
    """
    degrees, input_spec = Ranges.of(rotate=rotate).rotate, InputSpec.of(options)
    progress = Progress(verbose)
    if not models:
        if data is None:
            raise InputError(f"Give a model to inspect, or {spell('data')}, or both.")
        form = replace(input_spec.image_form, keeps_own_size=False)
        images = Dataset.parse(data, skip_bad_files).read(
            "test", progress, announce=True, limit=MOST_IMAGES, form=form, whole=True
        )
        progress.say(f"Measuring {images.contents.describe_test_set(len(images), whole=True)}.")
        results = Results(homogeneity_rows(images), record=Record("inspection"))
        return described(results, {}, images.name)
    groups = find_groups(models, input_spec)
    source = choose_source(groups, data, skip_bad_files)
    comparison = match(groups, source, MOST_IMAGES, progress)

    from tfinv.evaluation.inspection import inspect_models

    results, words = inspect_models(comparison, degrees), "See how often that changes its answer."
    results = results if pictures else results.without_pictures()
    results.record.advice = {
        name: Adviser(seeds[0], source, options).to_run("audit", words)
        for name, seeds in groups.items()
    }
    return described(results, groups, comparison.data.name)
