"""The folder of a study's runs."""

import contextlib
import functools
import gc
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from tfinv.errors import InputError, first_line
from tfinv.loading.keras_file import read_card
from tfinv.progress import Progress
from tfinv.results.folder import stored_record
from tfinv.runs.run import CHECKPOINT_FILE, HISTORY_FILE, MODEL_FILE, RECORD_FILE, Run
from tfinv.runs.settings import Settings
from tfinv.storage import link_or_copy, updating
from tfinv.studies.jobs import Job, SplitCache, identity_of, jobs_of
from tfinv.studies.study import Study
from tfinv.training.start import finish_run
from tfinv.training.starting_point import RunData
from tfinv.transforms.ranges import ProtocolName

RUN_FILES = (MODEL_FILE, HISTORY_FILE, RECORD_FILE)
_RUN_FOLDER = "*-" + 16 * "[0-9a-f]"


class _RunIndex:
    """Stored runs, found by what their records say. Their folders' names do not count."""

    def __init__(self, folders: Iterable[Path]) -> None:
        self._runs: defaultdict[str, list[Run]] = defaultdict(list)
        for folder in sorted(folders):
            with contextlib.suppress(InputError):  # a damaged run serves no job
                run = Run.read(folder)
                self._runs[identity_of(run)].append(run)

    def folders_for(self, job: Job) -> list[Path]:
        """Returns those of the runs that were begun for it, the finished ones first."""
        validation = job.splits.validation_fingerprint
        runs = [run for run in self._runs[job.identity] if run.validation_fingerprint == validation]
        return [run.path for run in sorted(runs, key=lambda run: not run.finished)]


class Store:
    """Keeps runs in `out/runs`, and takes over finished ones from the studies beside `out`."""

    def __init__(self, out: Path) -> None:
        self._folder = out / "runs"

    @functools.cached_property
    def _here(self) -> _RunIndex:
        return _RunIndex(self._folder.glob(_RUN_FOLDER))

    @functools.cached_property
    def _beside(self) -> _RunIndex:
        return _RunIndex(self._folder.resolve().parents[1].glob(f"*/runs/{_RUN_FOLDER}"))

    def path_of(self, job: Job) -> Path:
        """Returns where the job's run is, or is to go."""
        return next(iter(self._here.folders_for(job)), self._folder / job.key)

    def find(self, job: Job) -> Path | None:
        """Returns a finished run of the job, here or beside."""
        if _is_finished(own := self.path_of(job)):
            return own
        return next(filter(_is_finished, self._beside.folders_for(job)), None)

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
        name = self.path_of(job).name
        with updating(self._folder, ours=[name]) as staging:
            (staging / name).mkdir()
            yield staging / name


def protocol_of(
    out: Path, read: Callable[[ProtocolName | None], Study], cache: SplitCache
) -> ProtocolName | None:
    """Returns the protocol that a folder was begun by, which holds if its file names none.

    Its results tell or, if it never came to any, a run that only that protocol asks for.
    """
    if (record := stored_record(out)) and record.study:
        return record.study.default_protocol
    store = Store(out)

    def stored_runs(protocol: ProtocolName | None) -> set[Path]:
        try:
            jobs = jobs_of(read(protocol), cache).values()
        except InputError:  # a claim may compare experiments under only one of the two
            return set()
        return set(filter(Path.exists, map(store.path_of, jobs)))

    is_begun = any(out.glob("runs/*"))
    return "mouton" if is_begun and stored_runs("mouton") - stored_runs(None) else None


def train_here(jobs: Sequence[Job], store: Store, progress: Progress) -> Iterator[tuple[Job, str]]:
    """Yields each job as it ends, with why it failed or an empty text."""
    for number, job in enumerate(jobs, 1):
        progress.say(f"Run {number} of {len(jobs)}: {job.title}")
        yield job, try_to_train(store.path_of(job), job.settings, job.splits, progress)


def try_to_train(folder: Path, settings: Settings, splits: RunData, progress: Progress) -> str:
    try:
        finish_run(folder, settings, splits, progress)
    except Exception as error:  # one run's fault, of any kind, must not stop the others
        return reason_of(error)
    finally:
        gc.collect()
    (folder / CHECKPOINT_FILE).unlink()  # more epochs would be another run
    return ""


def reason_of(error: Exception) -> str:
    is_ours = isinstance(error, InputError)
    return str(error) if is_ours else f"{type(error).__name__}: {first_line(error)}."


def _is_finished(folder: Path) -> bool:
    try:
        return Run.read(folder).finished and read_card(folder / MODEL_FILE).seed is not None
    except InputError:
        return False
