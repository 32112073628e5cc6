"""`tfinv audit`, `tfinv evaluate`, `tfinv gti`, `tfinv inspect` and `tfinv demo`."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import tfinv
from tfinv.api.options import AUDIT, EVALUATE, GTI, INSPECT, OptionSet, Thresholds
from tfinv.cli.options import AsJson, Data, Models, ReportFolder, with_options
from tfinv.cli.output import THRESHOLD_MISSED, deliver
from tfinv.evaluation.protocol import Protocol
from tfinv.results.folder import replaces_baseline, reserving, stored_record
from tfinv.results.record import ResultsKind
from tfinv.results.requirements import Requirement
from tfinv.results.results import Interrupted, Results
from tfinv.results.selector import Planned
from tfinv.terminal import show


def _with_thresholds(options: OptionSet) -> OptionSet:
    """Adds --require, for which a Python caller has `Results.misses`."""
    return replace(options, general=[Thresholds, *options.general])


@with_options(AUDIT)
def audit(
    models: Models,
    data: Data = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write the results, a report, junit.xml and summary.md."),
    ] = None,
    as_json: AsJson = False,
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="An earlier audit. Exit with 1 if a figure got worse."),
    ] = None,
    **options: Any,
) -> None:
    """Say in minutes how fragile a model is, with settings that fit its images.

    It judges by `--subpixel --translate 10% --rotate 30 --scale 0.8 1.25`, and shows apart `--flip
    --turns --brightness 0.3 --jpeg 50 --resizers`, in at most 8,000 forward passes a model. An
    option overrules that one choice, and a transform that you name is judged.
    """
    if out and baseline and _is_same_folder(out, baseline):
        raise replaces_baseline(out)
    _report(
        "audit", lambda: tfinv.audit(models, data=data, baseline=baseline, **options), out, as_json
    )


@with_options(_with_thresholds(EVALUATE))
def evaluate(
    models: Models,
    data: Data = None,
    out: ReportFolder = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Measure how models react to shifts, rotations and other transforms.

    Only the transforms that you name are measured. With none named, Mouton's are:
    `--translate 10 --rotate 70 --scale 0.5 2`.
    """
    require = options.pop("require", ())
    protocol = Protocol.of(options)
    planned = protocol.figures()
    if (precise := protocol.for_requirements(Requirement.parse_all(require))) is not protocol:
        options["precision"] = precise.precision
    _report(
        "evaluation",
        lambda: tfinv.evaluate(models, data=data, **options),
        out,
        as_json,
        require,
        planned,
    )


@with_options(_with_thresholds(GTI))
def gti(
    models: Models,
    data: Annotated[
        str | None, typer.Option(metavar="SRC", help="Use one image a class of this data instead.")
    ] = None,
    out: ReportFolder = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Show models ten printed digits at every position: the GTI test."""
    require = options.pop("require", ())
    planned = [Planned("gti", "accuracy", 0)]
    _report("gti", lambda: tfinv.gti(models, data=data, **options), out, as_json, require, planned)


@with_options(INSPECT)
def inspect(
    models: Annotated[
        list[Path] | None, typer.Argument(metavar="[MODEL]...", help="Runs or Keras files.")
    ] = None,
    data: Data = None,
    out: ReportFolder = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Show why a model fails: layer by layer, and in pictures. With no model, look at the data."""
    _report("inspection", lambda: tfinv.inspect(models, data=data, **options), out, as_json)


def demo(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where the runs and the report go.")
    ] = Path("tfinv-demo"),
    limit: Annotated[int, typer.Option(metavar="N", help="Training images.")] = 6000,
    epochs: Annotated[int, typer.Option(metavar="N", help="Epochs for each model.")] = 3,
    minutes: Annotated[float, typer.Option(metavar="N", help="The time for the repair.")] = 1,
) -> None:
    """Train, audit, repair and export a small model on synthetic digits, with no download."""
    from tfinv.demo import run_demo

    _report("repair", lambda: run_demo(out, limit, epochs, minutes), out, as_json=False)


def _report(
    kind: ResultsKind,
    measure: Callable[[], Results],
    out: Path | None,
    as_json: bool,
    require: Sequence[str] = (),
    planned: Sequence[Planned] = (),
) -> None:
    for text in require:  # a mistake in one must not cost a whole measurement
        Requirement.parse(text).require_among(planned)
    with reserving(out, kind) if out else nullcontext():
        try:
            results = measure()
        except Interrupted as interrupt:
            if interrupt.results.figures:
                deliver(interrupt.results, out and _folder_for(interrupt.results, out), as_json)
            else:
                interrupt.add_note("No image was finished, so there are no results.")
            raise
        deliver(results, out and _folder_for(results, out), as_json)
    failed = [check.detail for check in results.record.failed_checks]
    if misses := failed + results.misses(*require):
        show(*misses, file=sys.stderr)
        raise typer.Exit(THRESHOLD_MISSED)


def _is_same_folder(one: Path, other: Path) -> bool:
    one, other = Path(os.path.realpath(one)), Path(os.path.realpath(other))
    return one.exists() and other.exists() and one.samefile(other)


def _folder_for(results: Results, out: Path) -> Path:
    """Whole results outrank those that ran out of minutes, and both outrank interrupted ones."""
    own, earlier = results.record, stored_record(out)
    if earlier is None or earlier.partial:
        return out
    is_lesser = own.partial or (own.out_of_time and not earlier.out_of_time)
    return out / "partial" if is_lesser else out
