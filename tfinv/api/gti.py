"""`gti`."""

from tfinv.api.options import GTI, GtiOptions
from tfinv.api.records import leave_with_runs
from tfinv.api.signatures import measuring, takes
from tfinv.backend import prefer_onednn
from tfinv.data.dataset import Data, with_table_options
from tfinv.evaluation.driver import record_origin
from tfinv.loading.groups import Models, find_groups
from tfinv.loading.input_spec import InputSpec
from tfinv.matching.test_set import choose_source, match
from tfinv.progress import Progress
from tfinv.repair.advice import Adviser
from tfinv.results.results import Results


@measuring
@takes(GTI)
def gti(
    models: Models,
    *,
    data: Data | None = None,
    verbose: bool = True,
    **options: object,
) -> Results:
    """Runs the GTI test, as `tfinv gti` does: one clean image a class, at every position.

    The images are the paper's printed digits or, with `data`, the image of each class that the
    models are surest of. The other arguments are those of `evaluate`. The rows give accuracy, and
    the arrays give the maps of predictions and a CapsNet's reconstructions.
    """
    own = GtiOptions.of(options)
    prefer_onednn()
    groups = find_groups(models, InputSpec.of(options))
    progress = Progress(verbose)
    data = with_table_options(data, options)
    source = None if data is None else choose_source(groups, data, own.skip_bad_files)
    comparison = match(groups, source, own.limit, progress) if source else None

    from tfinv.evaluation.measures.gti import gti_of_data, gti_of_digits

    if comparison is None:
        results, name = gti_of_digits(groups, progress), "the GTI set"
    else:
        results = gti_of_data(comparison, progress)
        name = f"one image a class of {comparison.data.name}"
    record_origin(results.record, groups, name)
    words = "Repair it for shifts as large as these."
    results.record.advice = {
        name: Adviser(seeds[0], source, InputSpec.own(options)).to_run(
            "fix", words, translate="30%"
        )
        for name, seeds in groups.items()
        if seeds[0].run_folder and (source or seeds[0].card.source)
    }
    leave_with_runs(results, groups)
    return results
