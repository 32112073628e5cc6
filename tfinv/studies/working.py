"""Takes a run from wherever it stands to its records, on this machine."""

import gc
from collections.abc import Callable
from pathlib import Path

from tfinv.clock import Clock, OutOfTimeError
from tfinv.errors import InputError, first_line
from tfinv.progress import Progress
from tfinv.runs.run import CHECKPOINT_FILE
from tfinv.storage import Busy, locked
from tfinv.studies.jobs import Job
from tfinv.studies.records.measuring import measure
from tfinv.studies.records.record_file import to_bytes
from tfinv.studies.store import is_finished
from tfinv.training.start import CallOptions, finish_run


def work_on(
    job: Job,
    folder: Path,
    keep: Callable[[str, bytes], object],
    progress: Progress,
    clock: Clock | None,
) -> str:
    """Trains it in `folder` and measures it. Returns why it failed, or an empty text.

    Args:
        keep: Gets the key and the file of each record, as soon as that is made.

    Raises:
        OutOfTimeError: If the clock ran out. The finished epochs stay in `folder`.
        Busy: If another process is working on it.
    """
    try:
        with locked(folder):
            if not is_finished(folder):
                finish_run(folder, job.settings, job.splits, CallOptions(progress, clock=clock))
                (folder / CHECKPOINT_FILE).unlink()  # more epochs would be another run
            for measurement in job.measurements:
                record = measure(folder, job.title, measurement, progress, clock)
                keep(measurement.key, to_bytes(record))
    except (OutOfTimeError, Busy):
        raise
    except Exception as error:  # one run's fault, of any kind, must not stop the others
        return reason_of(error)
    finally:
        gc.collect()
    return ""


def reason_of(error: Exception) -> str:
    is_ours = isinstance(error, InputError)
    return str(error) if is_ours else f"{type(error).__name__}: {first_line(error)}."
