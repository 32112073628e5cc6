"""A run's folder: which files are its own, how a run replaces another, and its measured rows."""

import contextlib
import shutil
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tfinv.errors import InputError
from tfinv.files import read_stored, stored_json, write_text
from tfinv.migrations import StoredRecord
from tfinv.results.folder import own_files as files_of_results
from tfinv.results.row import Row, distinct, read_rows, select
from tfinv.runs.card import CARD_MEMBER
from tfinv.runs.run import (
    ALTERNATIVES_FOLDER,
    CHECKPOINT_FILE,
    HISTORY_FILE,
    MEASURED_FILE,
    MODEL_FILE,
    ONNX_FILE,
    PRETRAINED_FOLDER,
    RECORD_FILE,
    SAVED_MODEL_FOLDER,
    Run,
    is_repair,
    is_run,
    model_of_repair,
    read_record,
)
from tfinv.spelling import spell
from tfinv.storage import CARD_SUFFIX, is_empty, link_or_copy, locked, read_whole, updating

SPLIT_FILE = "split.json"
LOG_FOLDER, LOG_SUFFIX = "tensorboard", ".tfinv"
REPLACEMENT_FOLDER = "replacement"
"""Where `overwrite` trains the new run, until that is whole."""

_FILES = (RECORD_FILE, MODEL_FILE, HISTORY_FILE, CHECKPOINT_FILE, MEASURED_FILE)


def own_files(folder: Path) -> set[str]:
    """Returns the names that a run in the folder vouches for. None if tfinv did not write it."""
    if not is_run(folder):
        return set()
    try:
        record = read_record(folder)
    except InputError:  # a run whose record is damaged still has its card
        return set(_FILES) if _has_card(folder / MODEL_FILE) else set()
    if "repair" in record:
        return {RECORD_FILE, MEASURED_FILE, SPLIT_FILE, *_models(record), *files_of_results(folder)}
    return set(_FILES) if record.keys() >= {"finished", "recipe"} else set()


def _models(record: StoredRecord) -> set[str]:
    """Those of a repair. A `.keras` file holds its card, and bare weights have none."""
    model = model_of_repair(record)
    has_card = model in (ONNX_FILE, SAVED_MODEL_FOLDER, PRETRAINED_FOLDER)
    names = {model, *[model + CARD_SUFFIX] * has_card}
    attempts = record["repair"].get("attempts", ()) if isinstance(record["repair"], dict) else ()
    has_others = any(isinstance(each, dict) and each.get("file") for each in attempts)
    return {*names, *[ALTERNATIVES_FOLDER] * has_others}


def require_run_or_nothing(folder: Path) -> None:
    if not own_files(folder) and not is_empty(folder):
        raise InputError(
            f"{folder} holds files and is no run. Choose a new or empty {spell('out')} folder."
        )


def drop_replacement(folder: Path, only_if_untrained: bool = False) -> None:
    """Removes an earlier try at replacing the run. One with no finished epoch is worth nothing."""
    replacement = folder / REPLACEMENT_FOLDER
    is_worth_keeping = only_if_untrained and (replacement / CHECKPOINT_FILE).exists()
    is_ours = own_files(replacement) or (replacement.is_dir() and is_empty(replacement))
    if own_files(folder) and is_ours and not is_worth_keeping:
        with updating(folder, [REPLACEMENT_FOLDER]):
            pass


def take_place(new: Run, folder: Path) -> Run:
    """Puts a finished replacement in the place of the run around it."""
    old_events = event_files(folder)
    has_only_ours = len(old_events) == len(list((folder / LOG_FOLDER).glob("*")))
    ours = {*own_files(folder), REPLACEMENT_FOLDER, *[LOG_FOLDER] * has_only_ours}
    with updating(folder, ours) as staging:
        for name in filter(lambda name: (new.path / name).exists(), _FILES):
            link_or_copy(new.path / name, staging / name)
        if event_files(new.path) and has_only_ours:
            shutil.copytree(new.path / LOG_FOLDER, staging / LOG_FOLDER)
        elif not has_only_ours:  # a user's own logs lie among them, so the folder must stay
            for file in old_events:
                file.unlink()
            for file in event_files(new.path):
                shutil.copy(file, folder / LOG_FOLDER)
    return replace(new, path=folder)


def can_resume(folder: Path) -> bool:
    """Tells whether the folder holds a training that has not ended."""
    is_training = is_run(folder) and not is_repair(folder) and not Run.read(folder).finished
    return is_training or is_run(folder / REPLACEMENT_FOLDER)


def event_files(folder: Path) -> list[Path]:
    return list((folder / LOG_FOLDER).glob(f"events.out.tfevents.*{LOG_SUFFIX}"))


def _has_card(model: Path) -> bool:
    return zipfile.is_zipfile(model) and zipfile.Path(model, CARD_MEMBER).exists()


def measured_rows(run: Path | None) -> list[Row]:
    return [] if run is None else read_whole(_read, run / MEASURED_FILE)


def _read(path: Path) -> list[Row]:
    if not path.exists():
        return []
    return read_rows(read_stored("measured", path).get("results", ()), path)


def write_measured(folder: Path, rows: Sequence[Row]) -> None:
    content = {"results": [row.to_dict() for row in rows]}
    write_text(folder / MEASURED_FILE, stored_json("measured", content))


def record_rows(run: Path, rows: Sequence[Row]) -> None:
    """Keeps, for each transform, the measurement of more images, or else of more metrics.

    Of two equal ones, the newer stays. A run that is read-only, busy or half changed is left as
    it is, and so is a repair, whose figures are its proof.
    """

    def worth(measurement: Sequence[Row]) -> tuple[int, int]:
        return max((row.n for row in measurement), default=0), len(measurement)

    with contextlib.suppress(OSError, InputError):
        if is_repair(run):
            return
        with locked(run, may_recover=False), updating(run, [MEASURED_FILE]) as staging:
            earlier, kept = measured_rows(run), list[Row]()
            for name in distinct([*earlier, *rows], "transform"):
                kept += max(
                    select(rows, transform=name), select(earlier, transform=name), key=worth
                )
            write_measured(staging, kept)
