"""The committed records of the built-in studies, and the results that they give."""

from dataclasses import dataclass
from pathlib import Path

from tfinv.results.results import Results
from tfinv.results.row import overall, select
from tfinv.studies.outcome import results_of
from tfinv.studies.records.record import request_of
from tfinv.studies.records.record_file import read_record, to_bytes
from tfinv.studies.records.shelf import Shelf
from tfinv.studies.study import Study
from tfinv.studies.study_file import builtin_studies, read_study

RESULTS = Path(__file__).parents[2] / "docs" / "results"
RECORDS = RESULTS / "records"
BUDGETS = ("paper", "cpu")  # a claim or a plot takes the first that has all its runs


@dataclass(frozen=True)
class Measured:
    """A study's full protocol, and its results at each budget that has any record."""

    plan: Study
    results: dict[str, Results]

    def rows_of(self, experiment):
        """Returns the budget with the most models that have all their seeds, and their rows."""
        seeds = {each.name: len(each.runs) for each in experiment.configurations}
        by_budget = {
            budget: [
                row
                for row in overall(select(results.figures, experiment=experiment.name or None))
                if row.seeds == seeds[row.model]
            ]
            for budget, results in self.results.items()
        }
        return max(
            by_budget.items(),
            key=lambda item: len({row.model for row in item[1]}),
            default=("", []),
        )


def plans_of(name, shelf):
    return {budget: read_study(name, budget, stand_in=shelf.stand_in) for budget in BUDGETS}


def read(name, shelf):
    plans = plans_of(name, shelf)
    found = {budget: shelf.find_without_data(plan) for budget, plan in plans.items()}
    results = {budget: results_of(plans[budget], own) for budget, own in found.items() if own}
    return Measured(plans["paper"], results)


def requests(shelf):
    """Returns all that the built-in studies ask of records."""
    return {
        request_of(run, experiment.protocol)
        for name in builtin_studies()
        for plan in plans_of(name, shelf).values()
        for experiment, _, run in plan.measurements
    }


def take_in(folder, shelf):
    """Adds the records of the studies in a folder. None replaces one that is there already."""
    headers = shelf.headers().values()
    wanted = requests(shelf) - {header.request for header in headers}
    for own in sorted(folder.glob("*/records")):
        for path, header in Shelf(own).headers().items():
            if header.request in wanted:
                wanted.remove(header.request)
                shelf.add(header.key, to_bytes(read_record(path).without_pictures()))
