"""`tfinv study`."""

import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import tfinv
from tfinv.backend import prefer_onednn
from tfinv.cli.options import AsJson
from tfinv.cli.output import THRESHOLD_MISSED, deliver
from tfinv.errors import InputError
from tfinv.progress import Progress, duration
from tfinv.report.terminal import console, plain_table
from tfinv.results.folder import reserving
from tfinv.storage import locked
from tfinv.terminal import show
from tfinv.transforms.ranges import ProtocolName

if TYPE_CHECKING:
    from tfinv.studies.study import Study

_SECONDS_FOR_OTHER_SHARDS = 600
_cluster = functools.partial(typer.Option, rich_help_panel="On a Ray cluster")


def study(
    name: Annotated[
        str | None, typer.Argument(metavar="NAME_OR_TOML", help="A built-in study, or a file.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the runs and the report go.")
    ] = None,
    data: Annotated[
        list[str] | None, typer.Option(metavar="NAME=SRC", help="Where the study's data really is.")
    ] = None,
    budget: Annotated[
        str | None,
        typer.Option(
            metavar="quick|cpu|paper", help="Default: quick if built in, else as written."
        ),
    ] = None,
    minutes: Annotated[
        float | None,
        typer.Option(metavar="N", help="Stop in time, at a checkpoint. Run it again to go on."),
    ] = None,
    shard: Annotated[
        str | None, typer.Option(metavar="2/8", help="Take only this share of the runs.")
    ] = None,
    from_records: Annotated[
        bool, typer.Option("--from-records", help="Only make the results, from the records so far.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the runs and estimate their time.")
    ] = False,
    list_studies: Annotated[
        bool, typer.Option("--list", help="List the built-in studies.")
    ] = False,
    as_json: AsJson = False,
    ray: Annotated[
        str | None, _cluster(help="Its head, as HOST:PORT or auto.", metavar="ADDRESS")
    ] = None,
    cpus: Annotated[float, _cluster(help="CPUs for each run.", metavar="N")] = 1,
    gpus: Annotated[float, _cluster(help="GPUs for each run.", metavar="N")] = 0,
) -> None:
    """Train and measure a grid of models: the papers' experiments, or your own."""
    if list_studies:
        return _list_studies()
    if name is None:
        raise InputError("Name a study: a TOML file, or one from `tfinv study --list`.")
    sources = dict(map(_name_and_source, data or ()))
    if dry_run:
        return _list_runs(name, out, budget, sources, shard)
    if out is None:
        raise InputError("A study needs --out DIR for its runs and its report.")
    with _in_turn(out):  # which refuses the folder now, if it would at the end
        pass
    results = tfinv.study(
        name,
        out,
        data=sources,
        budget=budget,
        minutes=minutes,
        shard=shard,
        from_records=from_records,
        ray=ray,
        cpus=cpus,
        gpus=gpus,
    )
    with _in_turn(out):
        deliver(results, out, as_json)
    if results.record.study and (failures := results.record.study.failures):
        show(*(f"Failed: {failure}" for failure in failures), file=sys.stderr)
        raise typer.Exit(THRESHOLD_MISSED)
    return None


@contextmanager
def _in_turn(out: Path) -> Iterator[None]:
    """Shards share a folder, so each locks it only for its results, and waits for the others."""
    with locked(out, only="study", patience=_SECONDS_FOR_OTHER_SHARDS), reserving(out, "study"):
        yield


def _name_and_source(text: str) -> tuple[str, str]:
    name, equals, source = text.partition("=")
    if not equals:
        raise InputError(f"--data takes NAME=SRC here, such as mnist=mnist-idx, not {text!r}.")
    return name, source


def _list_studies() -> None:
    from tfinv.studies.study_file import builtin_studies, read_study

    table = plain_table()
    table.add_column("Study", style="bold", no_wrap=True)
    table.add_column("Runs", justify="right")
    table.add_column("What it asks")
    for name in builtin_studies():
        plan = read_study(name, "paper")
        table.add_row(name, str(len(plan.runs)), plan.title)
    console().print(table)


def _as_it_would_run(
    name: str, out: Path | None, budget: str | None, sources: dict[str, str]
) -> "Study":
    """Reads the study by the protocol that `out` was begun with, and downloads nothing."""
    from tfinv.studies.jobs import SplitCache
    from tfinv.studies.store import protocol_of
    from tfinv.studies.study_file import read_study

    read = functools.partial(read_study, name, budget, sources)

    def read_if_local(protocol: ProtocolName | None) -> "Study":
        plan = read(protocol)
        if not all(run.source.is_on_this_machine() for _, run in plan.runs):
            raise InputError("Without its data, no stored run can be recognised.")
        return plan

    return read(protocol_of(out, read_if_local, SplitCache(Progress())) if out else None)


def _list_runs(
    name: str, out: Path | None, budget: str | None, sources: dict[str, str], shard: str | None
) -> None:
    prefer_onednn()  # so that the timed steps use the kernels of the real run
    plan = _as_it_would_run(name, out, budget, sources)

    from tfinv.studies.estimate import estimate

    estimates = estimate(plan, out, shard, Progress())
    of_text = ["Model", "Data", "Trained on", "Seed"]
    table = plain_table([*of_text, "Images", "Epochs", "Time"], of_text)
    for run in estimates:
        recipe = run.settings.recipe
        table.add_row(
            *(run.name, run.data, recipe.describe_ranges(), str(run.settings.seed)),
            *(f"{run.images:,}", f"{recipe.epochs}{'+' if recipe.extend else ''}"),
            duration(run.seconds) if run.seconds else "trained",
        )
    terminal, total = console(), duration(sum(run.seconds for run in estimates))
    terminal.print(table, *plan.cuts, sep="\n")
    terminal.print(
        f"{len(estimates)} runs: roughly {total} to train on this machine, then measuring."
    )
