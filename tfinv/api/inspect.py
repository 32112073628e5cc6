"""`inspect`."""

from dataclasses import replace

from tfinv.api.options import INSPECT, InspectOptions
from tfinv.api.signatures import measuring, takes
from tfinv.data.dataset import Data, Dataset, with_table_options
from tfinv.data.image_set import Selection
from tfinv.errors import InputError
from tfinv.evaluation.driver import record_origin
from tfinv.evaluation.inspection.theory import MOST_IMAGES, homogeneity_rows
from tfinv.loading.groups import Models, find_groups
from tfinv.loading.input_spec import InputSpec
from tfinv.matching.test_set import choose_source, match
from tfinv.progress import Progress
from tfinv.repair.advice import Adviser
from tfinv.results.record import Record
from tfinv.results.results import Results
from tfinv.spelling import spell


@measuring
@takes(INSPECT)
def inspect(
    models: Models | None = None,
    *,
    data: Data | None = None,
    verbose: bool = True,
    **options: object,
) -> Results:
    """Looks inside Keras models, and at their data, as `tfinv inspect` does.

    The rows give each layer's stride, signal similarity and signal movement, and the data's local
    homogeneity. The arrays give one image's feature maps, the shiftability map, the first dense
    layer's weights, and what a transformer or a CapsNet does. With no model, only the data is
    measured. The first arguments are those of `evaluate`.
    """
    own = InspectOptions.of(options)
    input_spec = InputSpec.of(options)
    progress = Progress(verbose)
    data = with_table_options(data, options)
    if not models:
        if data is None:
            raise InputError(f"Give a model to inspect, or {spell('data')}, or both.")
        form = replace(input_spec.image_form, keeps_own_size=False)
        selection = Selection(limit=MOST_IMAGES, form=form, whole=True, announce=True)
        images = Dataset.parse(data, own.skip_bad_files).read("test", selection, progress)
        progress.say(f"Measuring {images.describe_as_test_set(whole=True)}.")
        results = Results(homogeneity_rows(images), record=Record("inspection"))
        record_origin(results.record, {}, images.name)
        return results
    groups = find_groups(models, input_spec)
    source = choose_source(groups, data, own.skip_bad_files)
    comparison = match(groups, source, MOST_IMAGES, progress)

    from tfinv.evaluation.inspection.inspecting import inspect_models

    results = inspect_models(comparison, own.rotate)
    record_origin(results.record, groups, comparison.data.name)
    words = "See how often that changes its prediction."
    results.record.advice = {
        name: Adviser(seeds[0], source, InputSpec.own(options)).to_run("audit", words)
        for name, seeds in groups.items()
    }
    return results
