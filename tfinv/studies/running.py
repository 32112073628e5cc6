"""`study`: trains what is missing, measures each experiment, and joins the results."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tfinv.api.evaluate import evaluate
from tfinv.api.gti import gti
from tfinv.api.inspect import inspect
from tfinv.backend import prefer_onednn
from tfinv.errors import InputError
from tfinv.files import PathLike, check_writable_folder
from tfinv.progress import Progress
from tfinv.report.chapters import array_name
from tfinv.results.results import Results
from tfinv.results.row import Row, select
from tfinv.runs.run import Run
from tfinv.studies.cluster import Cluster
from tfinv.studies.jobs import Job, SplitCache, held_out
from tfinv.studies.store import Store, reason_of, train_here
from tfinv.studies.study import Experiment, Study
from tfinv.studies.study_file import read_study
from tfinv.versions import library_versions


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
        budget: `"quick"` or `"paper"`. A built-in study defaults to quick, a file to what it says.
        ray: The address of a Ray cluster to train on.
        cpus: What each run reserves there.
        gpus: Likewise.
        verbose: Show progress on stderr.

    Returns:
        The results, not yet saved. `about["failures"]` lists what failed; the rest is measured.
    """
    plan, progress = read_study(name_or_toml, budget, data), Progress(verbose)
    train = Cluster(ray, cpus, gpus).train if ray else train_here
    check_writable_folder(Path(out))
    prefer_onednn()
    cache, store = SplitCache(progress), Store(Path(out))
    jobs = {
        repr(run): Job(f"{configuration.name}, seed {run.seed}", run, cache.splits_for(run))
        for configuration, run in plan.runs
    }
    distinct = {job.key: job for job in jobs.values()}
    missing = [job for job in distinct.values() if not store.adopt(job)]
    progress.say(f"{plan.name}: {len(distinct)} runs, of which {len(missing)} are still to train")
    ended = train(missing, store, progress) if missing else ()
    failed = {job.key: f"{job.title}: {reason}" for job, reason in ended if reason}
    paths = {name: store.path_of(job) for name, job in jobs.items() if job.key not in failed}

    results, failures = Results([]), list(failed.values())
    for experiment in plan.experiments:
        progress.say(f"Measuring {experiment.name or plan.name}")
        try:
            for part in _measured(experiment, paths, verbose):
                _join(results, part, experiment.name)
        except Exception as error:  # one experiment's fault must not cost the others
            failures.append(f"Measuring {experiment.name or plan.name}: {reason_of(error)}")
    results.about = {
        "title": plan.title,
        "data": ", ".join({job.splits.sets["test"].name: None for job in jobs.values()}),
        "notes": list(dict.fromkeys(results.about.get("notes", ()))),
        "failures": failures,
        "budget": plan.budget,
        "cuts": plan.cuts,
        **beside_the_paper(plan, results.table()),
        "versions": library_versions(),
    }
    return results


def beside_the_paper(plan: Study, rows: Sequence[Row]) -> dict[str, Any]:
    """Returns the verdict on each claim, and each published table with the measured figures."""
    claims, published = [], []
    for experiment in plan.experiments:
        own, where = (
            select(rows, experiment=experiment.name or None),
            {"experiment": experiment.name},
        )
        was_cut = any(configuration.cuts for configuration in experiment.configurations)
        claims += [where | c.judged(own, experiment.published, was_cut) for c in experiment.claims]
        published += [where | table.beside(own) for table in experiment.published]
    return {"claims": claims, "published": published}


def _measured(
    experiment: Experiment, paths: Mapping[str, Path], verbose: bool
) -> Iterator[Results]:
    models = {
        configuration.name: seeds
        for configuration in experiment.configurations
        if (seeds := [paths[name] for name in map(repr, configuration.runs) if name in paths])
    }
    if not models:
        raise InputError("None of its runs finished.")
    # The source is given, because a run that was taken over may record where the data used to be.
    shared: dict[str, Any] = {
        "data": held_out(experiment.configurations[0].runs[0].source),
        "verbose": verbose,
    }
    yield evaluate(models, **experiment.measure, **shared)
    if "gti" in experiment.also:
        has_digits = all(
            set(Run.read(seeds[0]).class_names) <= set("0123456789") for seeds in models.values()
        )
        yield gti(models, verbose=verbose) if has_digits else gti(models, **shared)
    if "inspect" in experiment.also:
        yield inspect(models, **shared)


def _join(results: Results, part: Results, experiment: str) -> None:
    where = {"experiment": experiment} if experiment else {}
    inspected = select(results.table(), transform="inspect", **where)
    profiled = {(row.model, row.metric) for row in inspected}
    results.rows += [
        where | row
        for row in part.rows
        if not (row["transform"] == "inspect" and (row["model"], row["metric"]) in profiled)
    ]
    results.arrays |= {array_name(experiment, name): array for name, array in part.arrays.items()}
    results.about.setdefault("notes", []).extend(part.about["notes"])
