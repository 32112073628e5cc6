"""The run folder of a repair: the model, its record, the split and the report."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tfinv.errors import InputError
from tfinv.files import stored_json, write_text
from tfinv.interrupts import deferred
from tfinv.loading.adapters.keras_model import KerasAdapter
from tfinv.loading.finding import LazyModel
from tfinv.repair.job import RepairJob
from tfinv.results import folder as results
from tfinv.results.record import AFTER
from tfinv.results.results import write_results
from tfinv.results.row import overall, select
from tfinv.runs.folder import (
    REPLACEMENT_FOLDER,
    SPLIT_FILE,
    own_files,
    require_run_or_nothing,
    write_measured,
)
from tfinv.runs.run import ALTERNATIVES_FOLDER, RECORD_FILE, REPAIRED_MODELS, is_run
from tfinv.spelling import spell
from tfinv.storage import locked, require_absent, updating

if TYPE_CHECKING:
    from tfinv.repair.repairing import Repair


@contextmanager
def reserved(job: RepairJob) -> Iterator[None]:
    """Keeps other commands out of the job's folder, if it has one."""
    if job.out is None:
        yield
        return
    with locked(job.out):
        _require_room(job.out, job.model, job.overwrite)
        yield


def _require_room(folder: Path, original: LazyModel, overwrite: bool) -> None:
    """Refuses, before any work, a folder that holds anything but what a repair may replace."""
    if original.path and original.path.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{folder} holds the model to repair. Choose another {spell('out')}.")
    if own_files(folder) and not overwrite:
        raise InputError(
            f"{folder} holds a run. Choose another {spell('out')}, or pass "
            f"{spell('overwrite', True)}."
        )
    if not _files_of_a_repair(folder):
        require_run_or_nothing(folder)
    results.require_room(folder, "repair")
    others = () if issubclass(original.adapter, KerasAdapter) else REPAIRED_MODELS
    require_absent(folder, {ALTERNATIVES_FOLDER, *others} - own_files(folder))


def report_folder(repair: "Repair", folder: Path) -> Path:
    """A repair that is not proved leaves an earlier run, and its report, as they are."""
    return folder / "failed" if is_run(folder) and not repair.proved else folder


def saved(repair: "Repair", folder: Path, files: Path, failure: OSError | None) -> "Repair":
    """Returns the repair with its path, once it is written. Ctrl-C waits for that.

    An error of the disk carries the repair, which is thus not lost.

    Args:
        files: A folder with the model's files.
        failure: What kept those from being written.
    """
    try:
        if failure:
            raise failure
        with deferred():
            repair = replace(repair, path=save(repair, folder, files))
    except KeyboardInterrupt:
        repair.results.record.repair = replace(repair.record, was_interrupted=True)
    except OSError as error:
        error.repair = repair  # type: ignore[attr-defined]
        raise
    return repair


def save(repair: "Repair", folder: Path, files: Path) -> Path | None:
    """Returns the run folder. If there is no model, it writes the report alone."""
    folder = report_folder(repair, folder)
    ours = own_files(folder) | results.own_files(folder) | _files_of_a_repair(folder)
    ours |= {REPLACEMENT_FOLDER} if is_run(folder / REPLACEMENT_FOLDER) else set()
    with updating(folder, ours) as staging:
        write_results(repair.results, staging)
        write_text(staging / SPLIT_FILE, stored_json("split", dict(repair.splits)))
        if repair.record.file:
            shutil.copytree(files, staging, dirs_exist_ok=True)
            _write_record(repair, staging, folder.resolve().name)
    return folder if repair.record.file else None


def _write_record(repair: "Repair", folder: Path, name: str) -> None:
    rows = select(overall(repair.results.figures), model=AFTER)
    write_measured(folder, [row.changed(model=name, data=repair.card.data_name) for row in rows])
    about: dict[str, object] = {
        "repair": asdict(repair.record),
        "versions": repair.results.record.versions,
    }
    about |= {"revision": repair.card.revision} if repair.card.revision else {}
    write_text(folder / RECORD_FILE, stored_json("run", {"finished": True, **about}))


def _files_of_a_repair(folder: Path) -> set[str]:
    """Even one that found no remedy has left its split."""
    return {SPLIT_FILE} if results.holds_repair_results(folder) else set()
