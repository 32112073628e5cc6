"""The committed results of the built-in studies.

`docs/results/BUDGET/NAME.csv` has a study's rows, and `NAME.json` beside it how they were run and
the paired test of each comparison.
"""

import csv
import io
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from tfinv.files import read_as, write_text
from tfinv.results.record import Evidence
from tfinv.results.row import Row, at_curve_ends, overall, select
from tfinv.studies import verdicts
from tfinv.studies.study import Study
from tfinv.studies.study_file import read_study

RESULTS = Path(__file__).parents[2] / "docs" / "results"
BUDGETS = ("cpu", "quick")  # a claim or a plot takes the first that measured all its models
TEXTS = ("experiment", "model", "transform", "metric")
NUMBERS = ("range", "value", "ci_low", "ci_high", "n", "se", "seeds")
PLOTTED = ("ptop1", "mcs")


@dataclass(frozen=True)
class Measured:
    """A study, and for each budget that it was run at its rows and its record with the verdicts."""

    plan: Study
    rows: dict[str, list[Row]]
    records: dict[str, dict]

    def rows_of(self, experiment):
        """Returns the first budget that measured all the experiment's models, and their rows."""
        models = {each.name for each in experiment.configurations}
        for budget, rows in self.rows.items():
            own = select(rows, experiment=experiment.name or None)
            if models <= {row.model for row in own}:
                return budget, own
        raise SystemExit(f"No budget has all the models of {self.plan.name}: {experiment.name}.")


def store(name, results, folder=RESULTS):
    study = results.record.study
    if study.failures or study.budget not in BUDGETS or study.evidence is None:
        raise SystemExit(f"{name} has failed runs, another budget or no paired tests.")
    path = folder / study.budget / name
    path.parent.mkdir(exist_ok=True)
    write_table(path.with_suffix(".csv"), rows_to_keep(results.figures, name))
    record = {
        "cuts": study.cuts,
        "data": results.record.data,
        "processor": study.processor,
        "evidence": asdict(study.evidence),
    }
    write_text(path.with_suffix(".json"), json.dumps(record, indent=1) + "\n")


def read(name, folder=RESULTS):
    # Read at the quick budget, a study has all its models.
    measured = Measured(read_study(name, "quick"), {}, {})
    for budget in BUDGETS:
        if (path := folder / budget / f"{name}.csv").exists():
            record = json.loads(path.with_suffix(".json").read_text())
            rows = read_table(path)
            evidence = read_as(Evidence, record["evidence"], path)
            judged = verdicts.beside_the_paper(read_study(name, budget), rows, evidence)
            measured.rows[budget] = rows
            measured.records[budget] = asdict(judged) | record
    return measured


def rows_to_keep(rows, name):
    """Keeps the whole curves that the papers plot, and of the others the ends and cited steps."""
    for experiment in read_study(name).experiments:
        own = overall(select(rows, experiment=experiment.name or None))
        figures = [item.figure for item in (*experiment.published, *experiment.claims)]
        cited = {(f.transform, f.range) for f in figures}
        ends = at_curve_ends(own)
        for row in own:
            if row.metric in PLOTTED or row in ends or (row.transform, row.range) in cited:
                yield row


def write_table(path, rows):
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(TEXTS + NUMBERS)
    for row in map(dict, rows):
        numbers = ("" if row[key] is None else f"{row[key]:.6g}" for key in NUMBERS)
        writer.writerow([*(row[key] or "" for key in TEXTS), *numbers])
    write_text(path, text.getvalue())


def read_table(path):
    return [
        Row(**{key: row[key] or None for key in TEXTS + NUMBERS})
        for row in csv.DictReader(path.read_text().splitlines())
    ]
