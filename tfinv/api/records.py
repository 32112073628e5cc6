"""What a measurement leaves beside its rows: where it came from, and figures with each run."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from tfinv.classifiers.groups import Groups, members
from tfinv.data.sources import Source
from tfinv.repair.advice import Adviser
from tfinv.results.results import Results
from tfinv.results.row import at_curve_ends, overall, select
from tfinv.runs.measured import record_rows
from tfinv.transforms.ranges import Ranges
from tfinv.versions import library_versions

if TYPE_CHECKING:
    from tfinv.classifiers.comparison import Comparison


def described(results: Results, groups: Groups, data: str) -> Results:
    trained_on = {model.card.data_name: None for model in members(groups) if model.card.data_name}
    origin = {"data": data, "trained_on": list(trained_on)}
    results.about = {**origin, **results.about, "versions": library_versions()}
    return results


def add_advice(
    results: Results,
    groups: Groups,
    comparison: "Comparison",
    source: Source,
    ranges: Ranges,
    given: Mapping[str, object],
) -> None:
    """Says what to run next for each group's first seed. `given` has the user's own arguments."""
    rows, advice = results.table(), results.about.setdefault("advice", {})
    for group in comparison.groups:
        adviser, images = (
            Adviser(groups[group.name][0], source, given),
            comparison.images[group.index.start],
        )
        own = select(rows, model=group.name)
        advice[group.name] = adviser.after_measuring(own, ranges, group.seeds[0], images)


def leave_with_runs(results: Results, groups: Groups) -> Results:
    """Leaves each run's headline figures with it. A mean over seeds belongs to no one run."""
    rows = select(overall(results.table()), precision=None)  # an export computes in float32
    for name, (model, *other_seeds) in groups.items():
        if model.run_folder and not other_seeds:
            own = at_curve_ends(select(rows, model=name))
            record_rows(model.run_folder, [row.changed(data=results.about["data"]) for row in own])
    return results
