"""The run folder of a repair: the model, its record, the split and the report."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tfinv.classifiers.groups import LazyModel
from tfinv.classifiers.keras_file import save_model
from tfinv.classifiers.sources import StoredModel
from tfinv.errors import InputError
from tfinv.files import check_writable_folder, to_json, write_text
from tfinv.results.attempts import AFTER
from tfinv.results.results import stored_about
from tfinv.results.row import overall, select
from tfinv.runs.measured import record_rows
from tfinv.runs.run import MODEL_FILE, RECORD_FILE, RUN_FORMAT, is_run, remove_training_files

if TYPE_CHECKING:
    from tfinv.repair.repairing import Repair

SPLIT_FILE, SPLIT_FORMAT = "split.json", 1


def require_room(folder: Path, original: LazyModel, overwrite: bool) -> None:
    """Refuses, before any work, a folder that holds anything but what a repair may replace."""
    check_writable_folder(folder)
    stored = original.origin
    if isinstance(stored, StoredModel) and stored.path.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{folder} holds the model to repair. Choose another `out`.")
    if is_run(folder):
        if not overwrite:
            raise InputError(
                f"{folder} holds a run. Choose another `out`, or pass `overwrite=True`."
            )
    elif folder.exists() and any(folder.iterdir()) and "repair" not in stored_about(folder):
        raise InputError(f"{folder} holds files and is no run. Choose a new or empty `out` folder.")


def report_folder(repair: "Repair", folder: Path) -> Path:
    """A repair that failed leaves an earlier run, and its report, as they are."""
    return folder / "failed" if is_run(folder) and not repair.remedies else folder


def save(repair: "Repair", folder: Path) -> Path | None:
    """Returns the run folder. If no remedy helped, it writes the report alone."""
    results, rows = repair.results, select(overall(repair.results.table()), model=AFTER)
    reported = report_folder(repair, folder)
    results.save(reported)
    write_text(reported / SPLIT_FILE, to_json({"format": SPLIT_FORMAT, **repair.splits}))
    if not repair.remedies:
        return None
    accuracy = [row.value for row in select(rows, transform="none", metric="accuracy")]
    card = replace(repair.card, test_accuracy=accuracy[0] if accuracy else None)
    remove_training_files(folder)
    save_model(repair.model, folder / MODEL_FILE, card)
    record_rows(folder, [row.changed(model=folder.name, data=card.data_name) for row in rows])
    about = {key: results.about[key] for key in ("repair", "versions")}
    write_text(folder / RECORD_FILE, to_json({"format": RUN_FORMAT, "finished": True, **about}))
    return folder
