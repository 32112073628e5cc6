"""`fix`."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from numpy.typing import ArrayLike

from tfinv.api.evaluate import EvaluateOptions
from tfinv.api.records import described
from tfinv.api.signatures import spelled_out
from tfinv.backend import prefer_onednn
from tfinv.data.dataset import Data, one_source
from tfinv.data.in_memory import TfDataset
from tfinv.errors import InputError, noting_warnings, warn
from tfinv.files import PathLike
from tfinv.interrupts import deferred
from tfinv.loading.groups import ModelLike, find_groups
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
from tfinv.results.requirements import Requirement
from tfinv.storage import locked

if TYPE_CHECKING:
    from tfinv.repair.repairing import Repair


@spelled_out(RepairPlan, InputSpec)
def fix(
    model: ModelLike,
    images: ArrayLike | TfDataset | None = None,
    labels: ArrayLike | None = None,
    *,
    data: Data | None = None,
    out: PathLike | None = None,
    minutes: float = 10,
    remedy: str | Sequence[str] = (),
    max_accuracy_loss: float | str = "1%",
    max_cost: float = 4,
    require: str | Sequence[str] = (),
    learning_rate: float | None = None,
    limit: int | None = None,
    ignore_labels: bool = False,
    edge: str | None = None,
    interpolation: str | None = None,
    joint: tuple[int, int] | None = None,
    seed: int = 0,
    skip_bad_files: bool = False,
    overwrite: bool = False,
    pictures: bool = True,
    verbose: bool = True,
    **options: Unpack[EvaluateOptions],
) -> "Repair":
    """Makes a trained model less fragile, and proves it on unseen images, as `tfinv fix` does.

    It repairs the transforms that are named or, with none named, `subpixel=True,
    translate="10%", rotate=30, scale=(0.8, 1.25)`. The model itself is never changed. Ctrl-C ends
    the search, and the best so far is returned. Arguments not listed here are those of `audit`.

    Args:
        model: Anything that `load` takes. Only a Keras model can be fine-tuned, and only its
            repair can be saved and exported. Any other is repaired by views or centring.
        out: A run folder to write the model and the report to.
        minutes: The time for the whole call.
        remedy: Try only these: `"recenter"`, `"views"`, `"mean-of-views"`, `"fine-tune"` or
            `"antialias"`.
        max_accuracy_loss: In points of accuracy, as in `"2%"`. A bare 2 means the same.
        max_cost: How many times as long inference may take.
        require: Thresholds for the repaired model. `results.about["checks"]` says if they hold.
        learning_rate: The highest rate of fine-tuning. Defaults to one that suits the data's size.
        limit: The number of test images. Defaults to an audit's, if the time allows.
        overwrite: Replace a run in `out`.

    Returns:
        A classifier that `load`, `audit` and `export` take, with `proved`, `remedies` and
        `results`. If the repair is not proved, it warns. If the model needs none, or no remedy
        helps, it is returned as it was, with no remedies.

    Raises:
        OSError: If `out` cannot be written. Its attribute `repair` is what would be returned.
    """
    limits = Limits.of(
        minutes=minutes,
        max_accuracy_loss=max_accuracy_loss,
        max_cost=max_cost,
        learning_rate=learning_rate,
    )
    clock = Clock(limits.minutes)
    named: dict[str, object] = {"edge": edge, "interpolation": interpolation, "joint": joint}
    named |= {"limit": limit, "ignore_labels": ignore_labels, "seed": seed}
    given = {name: value for name, value in {**options, **named}.items() if value is not None}
    planned, allowed = RepairPlan.choose(given).figures(), remedies.named(remedy)
    requirements = Requirement.parse_all(require)
    for requirement in requirements:
        requirement.require_among(planned)
    groups = find_groups(model, InputSpec.of(options))
    (original, *seeds), *others = groups.values()
    if seeds or others:
        raise InputError("`fix` repairs one model at a time.")
    data = one_source(images, labels, data)
    with noting_warnings() as warned, nullcontext() if out is None else locked(Path(out)):
        if out is not None:
            require_room(Path(out), original, overwrite)
        source = choose_source(groups, data, skip_bad_files)
        prefer_onednn()

        from tfinv.repair.preparing import Job
        from tfinv.repair.repairing import Repairer

        job = Job(
            model=original,
            source=source,
            given=given,
            limits=limits,
            remedies=allowed,
            are_remedies_named=bool(remedy),
            requirements=requirements,
            must_be_saved=out is not None,
            clock=clock,
            progress=Progress(verbose),
        )
        repair = Repairer(job).run()
        results = described(repair.results, groups, str(repair.card.data_name))
        results.record.add_notes(warned)
        record = repair.record
        folder = None if out is None else report_folder(repair, Path(out))
        is_stable = record.verdict.get(AFTER) == "stable"
        results.record.advice = {AFTER: after_repair(record, is_stable, folder)}
        if not pictures:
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
