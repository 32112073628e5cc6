"""The folder of a study's runs, each under its key."""

import contextlib
import gc
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tfinv.errors import InputError, first_line
from tfinv.loading.keras_file import read_card
from tfinv.progress import Progress
from tfinv.runs.run import CHECKPOINT_FILE, HISTORY_FILE, MODEL_FILE, RECORD_FILE, Run
from tfinv.runs.settings import Settings
from tfinv.storage import link_or_copy, updating
from tfinv.studies.jobs import Job, Splits, with_splits
from tfinv.training.start import finish_run

RUN_FILES = (MODEL_FILE, HISTORY_FILE, RECORD_FILE)


class Store:
    """Keeps runs in `out/runs`, and takes over finished ones from the studies beside `out`."""

    def __init__(self, out: Path) -> None:
        self._folder = out / "runs"

    def path_of(self, job: Job) -> Path:
        return self._folder / job.key

    def find(self, job: Job) -> Path | None:
        """Returns a finished run with the job's key, here or beside."""
        beside = sorted(self._folder.resolve().parents[1].glob(f"*/runs/{job.key}"))
        return next(filter(_is_finished, [self.path_of(job), *beside]), None)

    def adopt(self, job: Job) -> bool:
        """Tells whether the run is now here. Its model is linked if it can be, to save space."""
        if (found := self.find(job)) and found != self.path_of(job):
            with self._replacing(job) as staging:
                for name in RUN_FILES:
                    link_or_copy(found / name, staging / name)
        return found is not None

    def receive(self, job: Job, files: Mapping[str, bytes]) -> None:
        with self._replacing(job) as staging:
            for name in RUN_FILES:
                (staging / name).write_bytes(files[name])

    @contextlib.contextmanager
    def _replacing(self, job: Job) -> Iterator[Path]:
        """What it replaces is an unfinished try."""
        with updating(self._folder, ours=[job.key]) as staging:
            (staging / job.key).mkdir()
            yield staging / job.key


def train_here(jobs: Sequence[Job], store: Store, progress: Progress) -> Iterator[tuple[Job, str]]:
    """Yields each job as it ends, with why it failed or an empty text."""
    for number, job in enumerate(jobs, 1):
        progress.say(f"Run {number} of {len(jobs)}: {job.title}")
        yield job, try_to_train(store.path_of(job), job.settings, job.splits, progress)


def try_to_train(folder: Path, settings: Settings, splits: Splits, progress: Progress) -> str:
    try:
        finish_run(folder, with_splits(settings, splits), progress)
    except Exception as error:  # one run's fault, of any kind, must not stop the others
        return reason_of(error)
    finally:
        gc.collect()
    (folder / CHECKPOINT_FILE).unlink()  # more epochs would be another key
    return ""


def reason_of(error: Exception) -> str:
    is_ours = isinstance(error, InputError)
    return str(error) if is_ours else f"{type(error).__name__}: {first_line(error)}."


def _is_finished(folder: Path) -> bool:
    try:
        return Run.read(folder).finished and read_card(folder / MODEL_FILE).seed is not None
    except InputError:
        return False
