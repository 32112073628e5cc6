"""A study's results, made from whichever of its records there are."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tfinv.errors import InputError
from tfinv.progress import duration
from tfinv.results.record import Record
from tfinv.results.results import Results
from tfinv.results.row import array_name
from tfinv.studies.evidence import gather
from tfinv.studies.records.joining import joined
from tfinv.studies.records.record import RecordHeader, RunRecord, request_of, total_seconds
from tfinv.studies.records.record_file import read_record
from tfinv.studies.records.shelf import Found
from tfinv.studies.study import Study
from tfinv.studies.verdicts import LEARNED_NOTHING, WAITING, beside_the_paper
from tfinv.versions import library_versions


def results_of(plan: Study, found: Found, failures: Sequence[str] = ()) -> Results:
    """`failures` are those of the runs that were just tried."""
    records = {wanted: read_record(path) for wanted, path in found.items()}
    by_experiment: dict[str, dict[str, list[RunRecord]]] = defaultdict(lambda: defaultdict(list))
    missing = defaultdict(list)
    for experiment, configuration, run in plan.measurements:
        if record := records.get((configuration.data, request_of(run, experiment.protocol))):
            by_experiment[experiment.name][configuration.name].append(record)
        else:
            missing[experiment.name, configuration.name].append(run.seed)

    results, failures = Results([]), list(failures)
    for experiment in plan.experiments:
        if models := by_experiment[experiment.name]:
            try:
                _add(results, joined(models, experiment.protocol), experiment.name)
            except InputError as error:  # one experiment's fault must not cost the others
                failures.append(f"{experiment.name or plan.name}: {error}")
    rows = results.figures
    cases = [case for e in plan.experiments for claim in e.claims for case in claim.cases(rows)]
    # A verdict on some of the seeds would depend on when one looks.
    withheld: dict[tuple[str, str | None], str] = dict.fromkeys(missing, WAITING)
    for name, models in by_experiment.items():
        for model, seeds in models.items():
            if any(map(_learned_nothing, seeds)):
                withheld[name, model] = LEARNED_NOTHING
    headers = [record.header for record in records.values()]
    processors = dict.fromkeys(header.training.outcome.processor for header in headers)
    study = replace(
        beside_the_paper(plan, rows, gather(cases, results), withheld),
        failures=failures,
        missing=[_in_words(*model, seeds) for model, seeds in missing.items()],
        made_by=list(describe_origins(headers)),
        processor=", ".join(filter(None, processors)),
    )
    results.record = Record(
        "study",
        title=plan.title,
        data=", ".join(dict.fromkeys(header.data.title for header in headers)),
        notes=results.record.notes,
        doubts=results.record.doubts,
        study=study,
        versions=library_versions(),
    )
    return results


def describe_origins(headers: Sequence[RecordHeader]) -> Iterator[str]:
    """Yields a sentence for the runs of each machine, precision and version."""
    by_origin = defaultdict(list)
    for header in headers:
        training, outcome = header.training, header.training.outcome
        cores = f"{outcome.cores} core{'s' * (outcome.cores > 1)}" if outcome.cores else ""
        machine = ", ".join(filter(None, [outcome.processor, cores]))
        device = outcome.device.removesuffix(" (no GPU found)") + f" ({machine})" * bool(machine)
        by_origin[device, training.precision, training.versions.get("tfinv")].append(header)
    for (device, precision, version), own in by_origin.items():
        count = len({(header.run, header.data.training) for header in own})
        yield (
            f"{count:,} run{'s' * (count > 1)} took {duration(total_seconds(own))} on the "
            f"{device}, in {precision}, with tfinv {version}."
        )


def _learned_nothing(record: RunRecord) -> bool:
    """Such a run says something of its recipe, and would pass for perfectly invariant."""
    doubt = record.header.doubt
    return doubt is not None and doubt.cause in ("at chance", "constant")


def _add(results: Results, part: Results, experiment: str) -> None:
    where = {"experiment": experiment} if experiment else {}
    results.figures += [row.changed(**where) for row in part.figures]
    results.arrays |= {array_name(experiment, name): array for name, array in part.arrays.items()}
    results.record.add_notes(part.record.notes)
    for model, doubt in part.record.doubts.items():
        results.record.doubts[array_name(experiment, model)] = doubt


def _in_words(experiment: str, model: str, seeds: Sequence[int]) -> str:
    numbers = ", ".join(map(str, seeds))
    return f"{array_name(experiment, model)} (seed{'s' * (len(seeds) > 1)} {numbers})"
