"""`study`: makes the records that are missing, and then the results from all that there are."""

import contextlib
import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from tfinv.api.options import TimeLimit
from tfinv.backend import prefer_onednn
from tfinv.clock import Clock, OutOfTimeError
from tfinv.errors import InputError, warn
from tfinv.files import PathLike
from tfinv.progress import Progress
from tfinv.results.folder import stored_record
from tfinv.results.results import Results
from tfinv.spelling import spell
from tfinv.storage import Busy, require_writable
from tfinv.studies.cluster import Cluster
from tfinv.studies.jobs import Job, Measurement, SplitCache, jobs_of
from tfinv.studies.outcome import results_of
from tfinv.studies.records.shelf import Found, Shelf, UnclearDataError
from tfinv.studies.store import Store, protocol_of
from tfinv.studies.study import Study
from tfinv.studies.study_file import read_study
from tfinv.studies.working import work_on
from tfinv.transforms.ranges import ProtocolName

_SECONDS_FOR_THE_RESULTS = 30
_Run = TypeVar("_Run")


def study(
    name_or_toml: PathLike,
    out: PathLike,
    *,
    data: Mapping[str, PathLike] | None = None,
    budget: str | None = None,
    minutes: float | None = None,
    shard: str | None = None,
    from_records: bool = False,
    ray: str | None = None,
    cpus: float = 1,
    gpus: float = 0,
    verbose: bool = True,
) -> Results:
    """Trains and measures a grid of models, as `tfinv study` does.

    Args:
        name_or_toml: A built-in study's name, or a study file.
        out: The runs go into its folder `runs`, and their records into `records`. A run that has
            its record there, or in a study beside `out`, is not trained again.
        data: Where the data that the study names really is, such as `{"mnist": "mnist-idx"}`.
        budget: `"quick"`, `"cpu"` or `"paper"`. A built-in study defaults to quick, and a file to
            what it says.
        minutes: Stop in time, at the end of an epoch. The same call goes on from there.
        shard: Take only a share of the runs: `"2/8"` is the second of eight.
        from_records: Train and measure nothing. This needs neither the weights nor the data.
        ray: The address of a Ray cluster to train and measure on.
        cpus: What each run reserves there.
        gpus: Likewise.
        verbose: Show progress on stderr.

    Returns:
        The results of all the records so far, not yet saved. `about["missing"]` lists the runs
        that have none, and `about["failures"]` what failed.
    """
    clock = TimeLimit.of(minutes=minutes).start_clock()
    progress, out = Progress(verbose), Path(out)
    shelf = Shelf.of_study(out)
    read = functools.partial(read_study, name_or_toml, budget, data)
    if from_records:
        for name, value in (("minutes", minutes), ("shard", shard), ("ray", ray)):
            if value:
                raise InputError(f"{spell('from_records')} runs nothing. Leave out {spell(name)}.")
    if from_records and not data:
        stored = stored_record(out)
        protocol = stored.study.default_protocol if stored and stored.study else None
        plan = read(protocol, shelf.stand_in)
        try:
            found = shelf.find_without_data(plan)
        except UnclearDataError as error:
            try:
                read(protocol)
            except InputError:  # so the data is not here to tell
                raise error from None
        else:
            return _results(plan, protocol, shelf, found, from_records)

    cache = SplitCache(progress)
    protocol = protocol_of(out, read, cache)
    plan = read(protocol)
    own_share = [run.key for _, run in share_of(plan.runs, shard)]
    work = Cluster(ray, cpus, gpus).work if ray else _work_here
    require_writable(out)
    if protocol:
        progress.say(f"{out} was begun by the protocol {protocol}, which stays its default.")
    prefer_onednn()
    jobs = jobs_of(plan, cache)
    failures: list[str] = []
    if not from_records:
        store = Store(out)
        waiting = [job for key in own_share if (job := unrecorded(jobs[key], shelf, store))]
        progress.say(_summary(plan, shard, len(own_share), len(waiting)))
        if unused := shelf.why_unused(plan, _found(list(jobs.values()), shelf)):
            progress.say(unused)
        if clock:
            clock.total -= min(_SECONDS_FOR_THE_RESULTS, clock.total / 10)
        ended = work(waiting, store, shelf, progress, clock) if waiting else ()
        failures = [f"{job.title}: {reason}" for job, reason in ended if reason]
    found = _found(list(jobs.values()), shelf)
    return _results(plan, protocol, shelf, found, from_records, failures)


def share_of(runs: Sequence[_Run], shard: str | None) -> Sequence[_Run]:
    """Deals the runs out in turn, so that the seeds of a costly model go to different shards."""
    if shard is None:
        return runs
    match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", str(shard).strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(
            f"{spell('shard')} takes a number from 1 and how many shards there are, such as 2/8, "
            f"not {shard!r}."
        )
    return runs[int(match[1]) - 1 :: int(match[2])]


def unrecorded(job: Job, shelf: Shelf, store: Store) -> Job | None:
    """Returns it with only the measurements that are still to make, if there are any.

    A record that lacks what a later claim wants is worth measuring again, but not training.
    """

    def is_wanted(each: Measurement) -> bool:
        if (path := shelf.find(each.request, each.data, each.protocol)) is None:
            return True
        return not shelf.headers()[path].has_all_of(each.protocol) and bool(store.find(job))

    wanted = list(filter(is_wanted, job.measurements))
    return job.measuring(wanted) if wanted else None


def _work_here(
    jobs: Sequence[Job], store: Store, shelf: Shelf, progress: Progress, clock: Clock | None
) -> Iterator[tuple[Job, str]]:
    """Yields each job as it ends, with why it failed or an empty text."""
    for number, listed in enumerate(jobs, 1):
        if not (job := unrecorded(listed, shelf, store)):  # another process has done it meanwhile
            continue
        progress.say(f"Run {number} of {len(jobs)}: {job.title}")
        try:
            if clock and not clock.left:
                raise OutOfTimeError
            yield job, work_on(job, store.adopt(job), shelf.add, progress, clock)
        except Busy:
            progress.say("Another process is working on it.")
        except OutOfTimeError as stop:
            progress.say(f"The time is up. {stop}".strip())
            return


def _found(jobs: Sequence[Job], shelf: Shelf) -> Found:
    found = {}
    for each in (measurement for job in jobs for measurement in job.measurements):
        if path := shelf.find(each.request, each.data, each.protocol):
            found[each.data_name, each.request] = path
            with contextlib.suppress(Busy):  # then another shard is copying it
                shelf.adopt(path)
    return found


def _summary(plan: Study, shard: str | None, count: int, waiting: int) -> str:
    share = f", and shard {shard} has {count}" if shard else ""
    runs = f"{len(plan.runs)} run{'s' * (len(plan.runs) > 1)}"
    return f"{plan.name} has {runs}{share}, with {waiting} still to do."


def _results(
    plan: Study,
    protocol: ProtocolName | None,
    shelf: Shelf,
    found: Found,
    from_records: bool,
    failures: Sequence[str] = (),
) -> Results:
    unused = shelf.why_unused(plan, found)
    if from_records and not found:  # empty results would replace whatever the folder has
        raise InputError(
            unused or f"{shelf.folder} holds no record that can be read. Check {spell('out')}."
        )
    results = results_of(plan, found, failures)
    results.record.add_notes([warn(unused)] if unused and from_records else [])
    assert results.record.study
    results.record.study = replace(results.record.study, default_protocol=protocol)
    return results
