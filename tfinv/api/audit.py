"""`audit`."""

from collections.abc import Sequence
from typing import Unpack

from numpy.typing import ArrayLike

from tfinv.api.auditing import Audit
from tfinv.api.baseline import Baseline
from tfinv.api.evaluate import EvaluateOptions
from tfinv.api.records import leave_with_runs
from tfinv.api.signatures import recording_its_call, spelled_out
from tfinv.backend import prefer_onednn
from tfinv.data.dataset import Data, Dataset, one_source
from tfinv.data.in_memory import TfDataset
from tfinv.evaluation.audit_plan import AuditPlan
from tfinv.files import PathLike
from tfinv.loading.groups import Models, find_groups
from tfinv.loading.input_spec import InputSpec
from tfinv.matching.test_set import choose_source
from tfinv.progress import Progress
from tfinv.results.requirements import Requirement
from tfinv.results.results import Results, measured, protect_baseline


@recording_its_call
@spelled_out(AuditPlan, InputSpec)
def audit(
    models: Models,
    images: ArrayLike | TfDataset | None = None,
    labels: ArrayLike | None = None,
    *,
    data: Data | None = None,
    limit: int | None = None,
    require: str | Sequence[str] = (),
    baseline: PathLike | Results | None = None,
    ignore_labels: bool | None = None,
    edge: str | None = None,
    interpolation: str | None = None,
    mixed: bool | None = None,
    joint: tuple[int, int] | None = None,
    per_class: bool = False,
    seed: int | None = None,
    precision: str | None = None,
    skip_bad_files: bool = False,
    pictures: bool = True,
    verbose: bool = True,
    **options: Unpack[EvaluateOptions],
) -> Results:
    """Says how fragile each model is, in at most 8,000 forward passes, as `tfinv audit` does.

    It measures `subpixel=True, translate="10%", rotate=30, scale=(0.8, 1.25)` and, apart, flips and
    quarter turns. A transform that is named overrules that one choice: 0 or False leaves it out.
    Each model is measured on its own, so its figures do not depend on the others. The arguments
    that are not listed here are those of `evaluate`.

    Args:
        limit: The number of images, spread over the classes. Default 500; more take more passes.
        require: Thresholds such as `"ptop1<0.05"`.
        baseline: An earlier audit, or its folder. Its choices are repeated on the same images.
        ignore_labels: Measure as if the images had none.
        edge: Defaults to zeros for one object on an empty background, and to reflect for photos.
        interpolation: Defaults to `"bilinear"`.

    Returns:
        The results. `about["passes"]` counts the forward passes, and `about["checks"]` says of each
        requirement, and of each figure of the baseline, whether it `passed`.
    """
    named: dict[str, object] = {
        "edge": edge,
        "interpolation": interpolation,
        "mixed": mixed,
        "joint": joint,
        "precision": precision,
    }
    named |= {"limit": limit, "ignore_labels": ignore_labels, "per_class": per_class, "seed": seed}
    given = {name: value for name, value in {**options, **named}.items() if value is not None}
    AuditPlan.choose(given)  # a mistake in the options shows before any in the files
    requirements = Requirement.parse_all(require)
    prefer_onednn()
    groups, data = find_groups(models, InputSpec.of(options)), one_source(images, labels, data)
    earlier = None if baseline is None else Baseline.open(baseline, groups)
    shared = None if data is None else Dataset.parse(data, skip_bad_files)
    sources = {name: choose_source({name: groups[name]}, shared, skip_bad_files) for name in groups}
    auditing = Audit(groups, given, requirements, earlier, Progress(verbose))
    results = measured(lambda: auditing.run(sources), pictures)
    if earlier:
        protect_baseline(results, earlier.results)
    return leave_with_runs(results, groups)
