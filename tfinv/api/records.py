"""What follows a measurement: advice for each model, and its figures left with its run."""

from collections.abc import Mapping, Sequence

from tfinv.evaluation.audit_protocol import Weighting
from tfinv.evaluation.driver import Part
from tfinv.loading.groups import Groups
from tfinv.repair.advice import Adviser, Subject
from tfinv.results.results import Results
from tfinv.results.row import at_curve_ends, overall, select
from tfinv.runs.folder import record_rows
from tfinv.transforms.table import TRANSFORMS


def add_advice(results: Results, parts: Sequence[Part], given: Mapping[str, object]) -> None:
    """Says what to run next for each group's first seed. `given` has the user's own arguments."""
    verdicts, record = results.verdicts, results.record
    verb = "audit" if record.kind == "audit" else "evaluate"
    for part in parts:
        comparison, protocol = part.evaluation.comparison, part.evaluation.protocol
        judged = protocol.without(filter(protocol.is_apart, TRANSFORMS))
        is_uneven = Weighting.of(comparison.data).by_image is not None
        arguments = {**given, "skip_bad_files": part.dataset.skip_bad_files}
        for group in comparison.groups:
            if verdict := verdicts.get(group.name):
                subject = Subject(group.seeds[0], comparison.images[group.index.start])
                if classes := record.classes.get(group.name):
                    subject = Subject(*subject[:2], len(classes.shown), classes.outputs, is_uneven)
                adviser = Adviser(part.groups[group.name][0], part.dataset, arguments)
                record.advice[group.name] = adviser.after_measuring(verb, verdict, judged, subject)


def leave_with_runs(results: Results, groups: Groups) -> None:
    """Leaves each run's headline figures with it. A mean over seeds belongs to no one run."""
    if results.record.out_of_time:  # they would replace figures over more images
        return
    rows = select(overall(results.figures), precision=None)  # an export computes in float32
    doubted = [name for name, verdict in results.verdicts.items() if verdict.doubt]
    for name, (model, *other_seeds) in groups.items():
        if model.run_folder and not other_seeds and name not in doubted:
            own = at_curve_ends(select(rows, model=name))
            record_rows(model.run_folder, [row.changed(data=results.record.data) for row in own])
