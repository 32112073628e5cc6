"""What a measurement leaves beside its rows: where it came from, and figures with each run."""

from tfinv.classifiers.groups import Groups, members
from tfinv.results.results import Results
from tfinv.results.row import at_curve_ends, overall, select
from tfinv.runs.measured import record_rows
from tfinv.versions import library_versions


def described(results: Results, groups: Groups, data: str) -> Results:
    trained_on = {model.card.data_name: None for model in members(groups) if model.card.data_name}
    origin = {"data": data, "trained_on": list(trained_on)}
    results.about = {**origin, **results.about, "versions": library_versions()}
    return results


def leave_with_runs(results: Results, groups: Groups) -> Results:
    """Leaves each run's headline figures with it. A mean over seeds belongs to no one run."""
    rows = overall(results.table())
    for name, (model, *other_seeds) in groups.items():
        if model.run_folder and not other_seeds:
            own = at_curve_ends(select(rows, model=name))
            record_rows(model.run_folder, [row.changed(data=results.about["data"]) for row in own])
    return results
