"""`study`: trains what is missing, measures each experiment, and joins the results."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from tfinv.api.evaluate import evaluate
from tfinv.api.gti import gti
from tfinv.api.inspect import inspect
from tfinv.backend import prefer_onednn, processor
from tfinv.data.dataset import Dataset
from tfinv.errors import InputError, TfinvWarning
from tfinv.evaluation import schedule
from tfinv.evaluation.driver import set_up
from tfinv.evaluation.protocol import Extra, Protocol
from tfinv.files import PathLike
from tfinv.loading.groups import find_groups
from tfinv.loading.input_spec import InputSpec
from tfinv.progress import Progress
from tfinv.results.per_image import DETAILS_PREFIX, CurvePoint, ImageColumns
from tfinv.results.record import Record
from tfinv.results.results import Results
from tfinv.results.row import Row, array_name, select
from tfinv.runs.run import Run
from tfinv.storage import locked
from tfinv.studies.cluster import Cluster
from tfinv.studies.evidence import gather, is_drawn, stored_metric
from tfinv.studies.jobs import Job, SplitCache, held_out, jobs_of
from tfinv.studies.store import Store, protocol_of, reason_of, train_here
from tfinv.studies.study import Experiment, Study
from tfinv.studies.study_file import read_study
from tfinv.studies.verdicts import beside_the_paper
from tfinv.transforms.ranges import ProtocolName
from tfinv.transforms.steps import Step
from tfinv.versions import library_versions

_DRAWS = 4  # of each transform that a claim is about
_IN_FLOAT32: dict[str, Any] = {"precision": "float32"}  # claims compare small differences in MCS


class _ClaimsProtocol(Protocol):
    """Only the steps that claims are about, each drawn several times."""

    forecasts = False

    steps: frozenset[tuple[str, float]]

    def curves(self, canvas: tuple[int, int]) -> dict[str, list[Step]]:
        return {
            name: cited
            for name, steps in super().curves(canvas).items()
            if (cited := [step for step in steps if (name, step.range) in self.steps])
        }

    def further_seeds(self, is_end: bool) -> range:
        return range(self.seed + 1, self.seed + _DRAWS)

    def includes(self, extra: Extra) -> bool:
        return False


def study(
    name_or_toml: PathLike,
    out: PathLike,
    *,
    data: Mapping[str, PathLike] | None = None,
    budget: str | None = None,
    ray: str | None = None,
    cpus: float = 1,
    gpus: float = 0,
    verbose: bool = True,
) -> Results:
    """Trains and measures a grid of models, as `tfinv study` does.

    Args:
        name_or_toml: A built-in study's name, or a study file.
        out: The runs go into its folder `runs`. Finished ones there, or in a study beside `out`,
            are not trained again.
        data: Where the data that the study names really is, such as `{"mnist": "mnist-idx"}`.
        budget: `"quick"`, `"cpu"` or `"paper"`. A built-in study defaults to quick, and a file to
            what it says.
        ray: The address of a Ray cluster to train on.
        cpus: What each run reserves there.
        gpus: Likewise.
        verbose: Show progress on stderr.

    Returns:
        The results, not yet saved. `about["failures"]` lists what failed; the rest is measured.
    """
    progress = Progress(verbose)
    cache, read = SplitCache(progress), functools.partial(read_study, name_or_toml, budget, data)
    protocol = protocol_of(Path(out), read, cache)
    plan = read(protocol)
    train = Cluster(ray, cpus, gpus).train if ray else train_here
    if protocol:
        progress.say(f"{out} was begun by the protocol {protocol}, which stays its default.")
    prefer_onednn()
    with locked(Path(out)):
        return _run(plan, protocol, Store(Path(out)), cache, train, progress)


def _run(
    plan: Study,
    protocol: ProtocolName | None,
    store: Store,
    cache: SplitCache,
    train: Callable[[Sequence[Job], Store, Progress], Iterator[tuple[Job, str]]],
    progress: Progress,
) -> Results:
    jobs = jobs_of(plan, cache)
    distinct = {job.key: job for job in jobs.values()}
    missing = [job for job in distinct.values() if not store.adopt(job)]
    progress.say(f"{plan.name}: {len(distinct)} runs, of which {len(missing)} are still to train")
    ended = train(missing, store, progress) if missing else ()
    failed = {job.key: f"{job.title}: {reason}" for job, reason in ended if reason}
    paths = {name: store.path_of(job) for name, job in jobs.items() if job.key not in failed}

    results, failures = Results([]), list(failed.values())

    @contextlib.contextmanager
    def measuring(what: str) -> Iterator[None]:
        progress.say(f"Measuring {what}")
        try:
            yield
        except Exception as error:  # one experiment's fault must not cost the others
            failures.append(f"Measuring {what}: {reason_of(error)}")

    for experiment in plan.experiments:
        if experiment.configurations:
            with measuring(experiment.name or plan.name):
                for part in _measured(experiment, paths, progress.is_shown):
                    _join(results, part, experiment.name)
    rows = results.figures
    cases = [case for e in plan.experiments for claim in e.claims for case in claim.cases(rows)]
    cited = [row for case in cases if case.is_measured for row in case.rows if is_drawn(row)]
    for experiment in plan.experiments:
        if own := select(cited, experiment=experiment.name or None):
            with measuring(f"the claims of {experiment.name or plan.name}"):
                results.arrays |= _drawn(experiment, paths, own, progress)
    outcome = beside_the_paper(plan, rows, gather(cases, results))
    results.record = Record(
        "study",
        title=plan.title,
        data=", ".join({job.splits.test.name: None for job in jobs.values()}),
        notes=results.record.notes,
        doubts=results.record.doubts,
        study=replace(
            outcome, failures=failures, processor=processor("model name"), default_protocol=protocol
        ),
        versions=library_versions(),
    )
    return results


def _models(experiment: Experiment, paths: Mapping[str, Path]) -> dict[str, list[Path]]:
    models = {
        configuration.name: seeds
        for configuration in experiment.configurations
        if (seeds := [paths[run.key] for run in configuration.runs if run.key in paths])
    }
    if not models:
        raise InputError("None of its runs finished.")
    return models


def _test_data(experiment: Experiment) -> Dataset:
    """It is named, because a run that was taken over may record where the data used to be."""
    return held_out(experiment.configurations[0].runs[0].source)


def _drawn(
    experiment: Experiment, paths: Mapping[str, Path], rows: Sequence[Row], progress: Progress
) -> dict[str, NDArray[Any]]:
    """Returns the figure of each of these rows for every seed, draw and image."""
    steps = {(row.transform, row.range) for row in rows}
    protocol = _ClaimsProtocol.of(_IN_FLOAT32 | dict(experiment.measure), steps=steps)
    protocol = protocol.model_copy(update={"joint": None, "misclassified": False})
    groups = find_groups(_models(experiment, paths), InputSpec())
    with warnings.catch_warnings(action="ignore", category=TfinvWarning):  # given with the curves
        (part,) = set_up(protocol, groups, _test_data(experiment), progress)
        drawn = schedule.run(part.evaluation, progress, on_doubt="unchecked")
    arrays: dict[str, NDArray[Any]] = {}
    for row in rows:
        metric, point = stored_metric(row), CurvePoint.of(row)
        draws = drawn.per_image(point._replace(experiment=None)).draws[metric]
        arrays |= ImageColumns(draws={metric: draws}).to_arrays(point)
    return arrays


def _measured(
    experiment: Experiment, paths: Mapping[str, Path], verbose: bool
) -> Iterator[Results]:
    models = _models(experiment, paths)
    shared: dict[str, Any] = {"data": _test_data(experiment), "verbose": verbose}
    yield evaluate(models, **_IN_FLOAT32 | dict(experiment.measure), **shared)
    if "gti" in experiment.also:
        has_digits = all(
            set(Run.read(seeds[0]).class_names) <= set("0123456789") for seeds in models.values()
        )
        yield gti(models, verbose=verbose) if has_digits else gti(models, **shared)
    if "inspect" in experiment.also:
        yield inspect(models, **shared)


def _join(results: Results, part: Results, experiment: str) -> None:
    where = {"experiment": experiment} if experiment else {}
    inspected = select(results.figures, transform="inspect", **where)
    profiled = {(row.model, row.metric) for row in inspected}
    results.figures += [
        row.changed(**where)
        for row in part.figures
        if not (row.transform == "inspect" and (row.model, row.metric) in profiled)
    ]
    results.arrays |= {
        array_name(experiment, name): array
        for name, array in part.arrays.items()
        if not name.startswith((DETAILS_PREFIX, "thumbnails/"))  # of every run, they are too many
    }
    results.record.add_notes(part.record.notes)
    for model, doubt in part.record.doubts.items():
        results.record.doubts[array_name(experiment, model)] = doubt
