"""`fix`."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from tfinv.api.options import FIX, FixOptions
from tfinv.api.signatures import takes
from tfinv.backend import prefer_onednn
from tfinv.data.dataset import Data, one_source
from tfinv.data.readers.memory import TfDataset
from tfinv.errors import InputError, noting_warnings, warn
from tfinv.evaluation.driver import record_origin
from tfinv.files import PathLike
from tfinv.interrupts import deferred
from tfinv.loading.finding import ModelLike
from tfinv.loading.groups import find_groups
from tfinv.loading.input_spec import InputSpec
from tfinv.matching.test_set import choose_source
from tfinv.progress import Progress
from tfinv.repair import remedies
from tfinv.repair.advice import after_repair
from tfinv.repair.clock import Clock
from tfinv.repair.folder import report_folder, require_room, save
from tfinv.repair.request import Limits, RepairPlan
from tfinv.report.repair import verdict_on
from tfinv.results.record import AFTER
from tfinv.storage import locked

if TYPE_CHECKING:
    from tfinv.repair.repairing import Repair


@takes(FIX)
def fix(
    model: ModelLike,
    images: ArrayLike | TfDataset | None = None,
    labels: ArrayLike | None = None,
    *,
    data: Data | None = None,
    out: PathLike | None = None,
    verbose: bool = True,
    **options: object,
) -> "Repair":
    """Makes a trained model less fragile, and proves it on unseen images, as `tfinv fix` does.

    It repairs the transforms that are named or, with none named, `subpixel=True,
    translate="10%", rotate=30, scale=(0.8, 1.25)`. The model itself is never changed. Ctrl-C ends
    the search, and the best so far is returned. The first arguments are as in `audit`.

    Args:
        model: Anything that `load` takes. Only a Keras model can be fine-tuned, and only its
            repair can be saved and exported. Any other is repaired by views or centring.
        out: A run folder to write the model and the report to.

    Returns:
        A classifier that `load`, `audit` and `export` take, with `proved`, `remedies` and
        `results`. If the repair is not proved, it warns. If the model needs none, or no remedy
        helps, it is returned as it was, with no remedies.

    Raises:
        OSError: If `out` cannot be written. Its attribute `repair` is what would be returned.
    """
    own = FixOptions.of(options)
    limits = Limits.of(options)
    clock = Clock(limits.minutes)
    given = RepairPlan.own(options)
    planned, allowed = RepairPlan.choose(given).figures(), remedies.named(own.remedy)
    requirements = own.requirements
    for requirement in requirements:
        requirement.require_among(planned)
    groups = find_groups(model, InputSpec.of(options))
    (original, *seeds), *others = groups.values()
    if seeds or others:
        raise InputError("`fix` repairs one model at a time.")
    data = one_source(images, labels, data)
    with noting_warnings() as warned, nullcontext() if out is None else locked(Path(out)):
        if out is not None:
            require_room(Path(out), original, own.overwrite)
        source = choose_source(groups, data, own.skip_bad_files)
        prefer_onednn()

        from tfinv.repair.preparing import Job
        from tfinv.repair.repairing import Repairer

        job = Job(
            model=original,
            source=source,
            given=given,
            limits=limits,
            remedies=allowed,
            are_remedies_named=bool(own.remedy),
            requirements=requirements,
            must_be_saved=out is not None,
            clock=clock,
            progress=Progress(verbose),
        )
        repair = Repairer(job).run()
        results = repair.results
        record_origin(results.record, groups, str(repair.card.data_name))
        results.record.add_notes(warned)
        record = repair.record
        folder = None if out is None else report_folder(repair, Path(out))
        is_stable = record.verdict.get(AFTER) == "stable"
        results.record.advice = {AFTER: after_repair(record, is_stable, folder)}
        if not own.pictures:
            repair = replace(repair, results=results.without_pictures())
        if out is not None:
            repair = _saved(repair, Path(out))
    if not (record.proved or record.needless):
        warn(verdict_on(record))
    return repair


def _saved(repair: "Repair", out: Path) -> "Repair":
    """Ctrl-C waits for the saving. An error of the disk carries the repair, which is not lost."""
    try:
        with deferred():
            repair = replace(repair, path=save(repair, out))
    except KeyboardInterrupt:
        repair.results.record.repair = replace(repair.record, was_interrupted=True)
    except OSError as error:
        error.repair = repair  # type: ignore[attr-defined]
        raise
    return repair
