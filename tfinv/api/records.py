"""What a measurement leaves beside its rows: where it came from, and figures with each run."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from tfinv.data.dataset import Dataset
from tfinv.evaluation.plan import Plan
from tfinv.evaluation.weighting import Weighting
from tfinv.loading.groups import Groups, members
from tfinv.repair.advice import Adviser, Subject
from tfinv.results.results import Results
from tfinv.results.row import at_curve_ends, overall, select
from tfinv.runs.measured import record_rows
from tfinv.versions import library_versions

if TYPE_CHECKING:
    from tfinv.matching.comparison import Comparison


def described(results: Results, groups: Groups, data: str) -> Results:
    trained_on = {model.card.data_name: None for model in members(groups) if model.card.data_name}
    results.record.data = data
    results.record.trained_on = list(trained_on)
    results.record.versions = library_versions()
    return results


def add_advice(
    results: Results,
    groups: Groups,
    comparison: "Comparison",
    source: Dataset,
    plan: Plan,
    given: Mapping[str, object],
) -> None:
    """Says what to run next for each group's first seed. `given` has the user's own arguments."""
    found = results.verdicts
    advice = results.record.advice
    verb = "audit" if results.record.kind == "audit" else "evaluate"
    is_uneven = Weighting.of(comparison.data).by_image is not None
    for group in comparison.groups:
        if verdict := found.get(group.name):
            classes, images = results.record.classes[group.name], comparison.images
            counts = len(classes.shown), classes.outputs
            subject = Subject(group.seeds[0], images[group.index.start], *counts, is_uneven)
            adviser = Adviser(groups[group.name][0], source, given)
            advice[group.name] = adviser.after_measuring(verb, verdict, plan, subject)


def leave_with_runs(results: Results, groups: Groups) -> Results:
    """Leaves each run's headline figures with it. A mean over seeds belongs to no one run."""
    rows = select(overall(results.figures), precision=None)  # an export computes in float32
    doubted = [name for name, verdict in results.verdicts.items() if verdict.doubt]
    for name, (model, *other_seeds) in groups.items():
        if model.run_folder and not other_seeds and name not in doubted:
            own = at_curve_ends(select(rows, model=name))
            record_rows(model.run_folder, [row.changed(data=results.record.data) for row in own])
    return results
