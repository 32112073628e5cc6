"""`audit`."""

from numpy.typing import ArrayLike

from tfinv.api.options import AUDIT, FileOptions, Grouping, Thresholds, TimeLimit
from tfinv.api.records import add_advice, leave_with_runs
from tfinv.api.signatures import measuring, takes
from tfinv.data.dataset import Data, GivenLabels, one_source, with_table_options
from tfinv.data.readers.memory import TfDataset
from tfinv.errors import InputError
from tfinv.evaluation import driver
from tfinv.evaluation.audit_protocol import AuditProtocol
from tfinv.evaluation.baseline import Baseline
from tfinv.evaluation.thumbnails import add_thumbnails
from tfinv.files import PathLike
from tfinv.loading.groups import Models, find_groups
from tfinv.loading.input_spec import InputSpec
from tfinv.progress import Progress
from tfinv.results.results import Results, finishing
from tfinv.spelling import spell


@measuring
@takes(AUDIT)
def audit(
    models: Models,
    images: ArrayLike | TfDataset | None = None,
    labels: GivenLabels | None = None,
    *,
    data: Data | None = None,
    baseline: PathLike | Results | None = None,
    verbose: bool = True,
    **options: object,
) -> Results:
    """Says how fragile each model is, in at most 8,000 forward passes, as `tfinv audit` does.

    It judges by `subpixel=True, translate="10%", rotate=30, scale=(0.8, 1.25)`, and shows apart
    `flip=True, turns=True, brightness=0.3, jpeg=50, resizers=True`. A transform that is named
    overrules that one choice and is judged: 0 or False leaves it out. Each model is measured on its
    own, so its figures do not depend on the others. The first arguments are those of `evaluate`.

    Args:
        baseline: An earlier audit, or its folder. Its choices are repeated on the same images.

    Returns:
        The results. `about["passes"]` counts the forward passes, and `about["checks"]` says of each
        requirement, and of each figure of the baseline, whether it `passed`.
    """
    clock = TimeLimit.of(options).start_clock()
    if clock and baseline is not None:
        raise InputError(
            f"A baseline is compared on all its images, and {spell('minutes')} may leave some out. "
            f"Leave that out, or make a quicker baseline with {spell('limit')}."
        )
    protocol = AuditProtocol.choose(options)
    thresholds = Thresholds.of(options)
    requirements = thresholds.requirements
    skip_bad_files = FileOptions.of(options).skip_bad_files
    group_by = Grouping.of(options).group_by
    progress = Progress(verbose)
    groups = find_groups(models, InputSpec.of(options))
    data = with_table_options(one_source(images, labels, data), options)
    earlier = None if baseline is None else Baseline.open(baseline, groups, protocol)

    parts = driver.set_up(
        protocol, groups, data, progress, skip_bad_files, group_by, requirements, earlier
    )
    results = driver.measure(parts, progress, clock)
    with finishing(results):
        results.record.checks = results.checks(thresholds.require)
        if earlier:
            earlier.compare(results)
        add_thumbnails(results, [part.evaluation for part in parts])
        add_advice(results, parts, options)
        leave_with_runs(results, groups)
    return results
