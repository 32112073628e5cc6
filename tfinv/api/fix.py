"""`fix`."""

from pathlib import Path

from numpy.typing import ArrayLike

from tfinv.api.options import FIX, FixOptions
from tfinv.api.signatures import takes
from tfinv.clock import Clock
from tfinv.data.dataset import Data, GivenLabels, one_source, with_table_options
from tfinv.data.readers.memory import TfDataset
from tfinv.errors import InputError, warn
from tfinv.files import PathLike
from tfinv.loading.finding import ModelLike
from tfinv.loading.groups import find_groups
from tfinv.loading.input_spec import InputSpec
from tfinv.progress import Progress
from tfinv.repair import remedies
from tfinv.repair.job import RepairJob
from tfinv.repair.repairing import Repair, repair
from tfinv.repair.request import ProofProtocol, RepairLimits
from tfinv.report.repair import verdict_on


@takes(FIX)
def fix(
    model: ModelLike,
    images: ArrayLike | TfDataset | None = None,
    labels: GivenLabels | None = None,
    *,
    data: Data | None = None,
    out: PathLike | None = None,
    verbose: bool = True,
    **options: object,
) -> Repair:
    """Makes a trained model less fragile, and proves it on unseen images, as `tfinv fix` does.

    It repairs the transforms that are named or, with none named, `subpixel=True,
    translate="10%", rotate=30, scale=(0.8, 1.25)`. The model itself is never changed. Ctrl-C ends
    the search, and the best so far is returned. The first arguments are as in `audit`.

    Args:
        model: Anything that `load` takes. A Keras model or a PyTorch module can be fine-tuned
            too. The repair of a function or a LiteRT file cannot be saved. It may give classes,
            tags, an embedding or masks. Boxes are only measured.
        out: A run folder for the report, and for the model in the original's format.

    Returns:
        A model that is taken wherever the original is, with `proved`, `remedies` and
        `results`. If the repair is not proved, it warns. If the model needs none, or no remedy
        helps, it is returned as it was, with no remedies.

    Raises:
        OSError: If `out` cannot be written. Its attribute `repair` is what would be returned.
    """
    own = FixOptions.of(options)
    limits = RepairLimits.of(options)
    clock = Clock(limits.minutes)
    protocol = ProofProtocol.choose(options)
    allowed = remedies.named(own.remedy)
    requirements = own.requirements
    for requirement in requirements:
        requirement.require_among(protocol.figures())
    groups = find_groups(model, InputSpec.of(options))
    (original, *seeds), *others = groups.values()
    if seeds or others:
        raise InputError("`fix` repairs one model at a time.")
    job = RepairJob(
        model=original,
        data=with_table_options(one_source(images, labels, data), options),
        skip_bad_files=own.skip_bad_files,
        group_by=own.group_by,
        protocol=protocol,
        limits=limits,
        remedies=allowed,
        are_remedies_named=bool(own.remedy),
        requirements=requirements,
        out=None if out is None else Path(out),
        overwrite=own.overwrite,
        pictures=own.pictures,
        clock=clock,
        progress=Progress(verbose),
    )
    repaired = repair(job)
    if not (repaired.proved or repaired.record.needless):
        warn(verdict_on(repaired.record))
    return repaired
