"""The folder of a study's runs."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from tfinv.errors import InputError
from tfinv.loading.keras_file import read_card
from tfinv.results.folder import stored_record
from tfinv.runs.run import CHECKPOINT_FILE, HISTORY_FILE, MODEL_FILE, RECORD_FILE, Run
from tfinv.storage import current, link_or_copy, updating
from tfinv.studies.jobs import Job, SplitCache, identity_of, jobs_of
from tfinv.studies.study import Study
from tfinv.transforms.ranges import ProtocolName

RUN_FILES = (MODEL_FILE, HISTORY_FILE, RECORD_FILE, CHECKPOINT_FILE)
_RUN_FOLDER = "*-" + 16 * "[0-9a-f]"


class _RunIndex:
    """Stored runs, found by what their records say. Their folders' names do not count."""

    def __init__(self, folders: Iterable[Path]) -> None:
        self._runs: defaultdict[str, list[Run]] = defaultdict(list)
        for folder in sorted(folders):
            with contextlib.suppress(InputError):  # a damaged run serves no job
                run = Run.read(folder)
                self._runs[identity_of(run)].append(run)

    def runs_for(self, job: Job) -> list[Run]:
        """Returns the finished ones that serve it, and then those that it would go on with."""
        own, *others = (
            [
                run
                for run in self._runs[identity]
                if run.validation_fingerprint == job.splits.validation_fingerprint
            ]
            for identity in job.identities
        )
        finished = [run for runs in (own, *others) for run in runs if is_finished(run.path)]
        return finished + own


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
        return next((run.path for run in self._here.runs_for(job)), self._folder / job.key)

    def find(self, job: Job) -> Path | None:
        """Returns a finished run of the job, here or beside."""
        paths = (self.path_of(job), *(run.path for run in self._beside.runs_for(job)))
        return next(filter(is_finished, paths), None)

    def adopt(self, job: Job) -> Path:
        """Returns `path_of` it, with any finished run from beside. Its model is only linked."""
        folder = self.path_of(job)
        if (found := self.find(job)) and found != folder:
            with updating(folder, RUN_FILES) as staging:
                for name in (MODEL_FILE, HISTORY_FILE, RECORD_FILE):
                    link_or_copy(found / name, staging / name)
        return folder


def read_run_files(folder: Path) -> dict[str, bytes]:
    """Returns all that another machine needs to go on with a run."""
    paths = {name: current(folder / name) for name in RUN_FILES}
    return {name: path.read_bytes() for name, path in paths.items() if path.exists()}


def write_run_files(folder: Path, files: Mapping[str, bytes]) -> None:
    if files:
        with updating(folder, RUN_FILES) as staging:
            for name in files.keys() & set(RUN_FILES):
                (staging / name).write_bytes(files[name])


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


def is_finished(folder: Path) -> bool:
    try:
        return Run.read(folder).finished and read_card(folder / MODEL_FILE).seed is not None
    except InputError:
        return False
