"""Writes docs/results.md, and the README's count of verdicts, from the tables beside this file.

    python docs/results/make_page.py [FOLDER]

FOLDER holds the `--out` folders of built-in studies, each under the study's name. Those that have
finished replace their tables first: `BUDGET/NAME.csv` has the rows, and `BUDGET/NAME.json` how they
were run and the paired test of each comparison.
"""

import csv
import io
import json
import re
import sys
from collections import Counter
from pathlib import Path

import jinja2

from tfinv import Results
from tfinv.files import write_text
from tfinv.results.row import Row, at_curve_ends, overall, select
from tfinv.results.selector import Selector
from tfinv.studies import verdicts
from tfinv.studies.evidence import Evidence
from tfinv.studies.study_file import builtin_studies, read_study

HERE = Path(__file__).parent
README = HERE.parents[1] / "README.md"
BUDGETS = ("cpu", "quick")  # a claim is judged at the first that measured all its models
TEXTS = ("experiment", "model", "transform", "metric")
NUMBERS = ("range", "value", "ci_low", "ci_high", "n", "se", "seeds")
RECORDED = ("cuts", "data", "processor", "evidence")


def collect(folder, tables=HERE):
    finished = [name for name in builtin_studies() if (folder / name / "results.json").exists()]
    if not finished:
        raise SystemExit(f"{folder} holds no finished study under a built-in study's name.")
    for name in finished:
        results = Results.load(folder / name)
        about = results.about
        if about["failures"] or about["budget"] not in BUDGETS or "evidence" not in about:
            raise SystemExit(f"{name} has failed runs, another budget or no paired tests.")
        path = tables / about["budget"] / name
        path.parent.mkdir(exist_ok=True)
        write_table(path.with_suffix(".csv"), rows_to_keep(results.table(), about["budget"], name))
        record = {key: about[key] for key in RECORDED}
        write_text(path.with_suffix(".json"), json.dumps(record, indent=1) + "\n")


def rows_to_keep(rows, budget, name):
    """Keeps whole curves of the cpu budget. Of the quick one, their ends and any cited step."""
    for experiment in read_study(name).experiments:
        own = overall(select(rows, experiment=experiment.name or None))
        figures = [item.figure for item in (*experiment.published, *experiment.claims)]
        cited, ends = {(f.transform, f.range) for f in figures}, at_curve_ends(own)
        for row in own:
            if budget == "cpu" or row in ends or (row.transform, row.range) in cited:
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


def read_runs(name, tables=HERE):
    """Returns, for each budget that the study was run at, its record with the verdicts."""
    # Read at the quick budget, a study has all its models, and each counts as cut.
    study, runs = read_study(name, "quick"), {}
    for budget in BUDGETS:
        if (path := tables / budget / f"{name}.csv").exists():
            record, rows = json.loads(path.with_suffix(".json").read_text()), read_table(path)
            evidence = Evidence.from_dict(record["evidence"])
            runs[budget] = record | verdicts.beside_the_paper(study, rows, evidence)
    return study.title, runs


def read_studies(tables=HERE):
    studies = {}
    for name in builtin_studies():
        title, runs = read_runs(name, tables)
        claims = []
        for versions in zip(*(run["claims"] for run in runs.values()), strict=True):
            judged = [c | {"budget": budget} for budget, c in zip(runs, versions, strict=True)]
            claims.append(next(filter(is_measured, judged), judged[-1]))
        studies[name] = {"title": title, "runs": runs, "claims": claims, "tally": tally(claims)}
    return studies


def is_measured(claim):
    return all(each["verdict"] != verdicts.ABSENT for each in claim["comparisons"])


def tally(claims):
    """Returns how many hold, fail and stay open."""
    count = Counter(claim["verdict"] for claim in claims)
    holds, fails = count[verdicts.HOLDS], count[verdicts.FAILS]
    return holds, fails, len(claims) - holds - fails


def count_of_verdicts(studies):
    claims = [claim for study in studies.values() for claim in study["claims"] if claim["source"]]
    parts = []
    for budget, models in zip(BUDGETS, ("the papers' own models", "toy models"), strict=True):
        if own := [claim for claim in claims if claim["budget"] == budget]:
            counts = "{} hold, {} fail and {} stay open".format(*tally(own))
            parts.append(
                f"of the {len(own)} judged at the {budget} budget, with {models}, {counts}"
            )
    if not any("cpu" in study["runs"] for study in studies.values()):
        parts.append("the cpu budget, with the papers' own models, is defined but has not been run")
    return f"We test {len(claims)} claims of the papers: {'; '.join(parts)}."


def readme(studies):
    text = README.read_text("utf-8")
    pattern = r"We test \d+ claims of the papers: [^.]*\."
    text, found = re.subn(pattern, count_of_verdicts(studies), text)
    if not found:
        raise SystemExit(f"README.md has lost this sentence: {count_of_verdicts(studies)}")
    return text


def render(studies):
    def figure(study, model, name, experiment=None):
        rows = read_table(HERE / "quick" / f"{study}.csv")
        (row,) = Selector.parse(name).pick(select(rows, experiment=experiment, model=model))
        return f"{row.value:.3f}" if row.metric == "mcs" else f"{row.value:.2%}"

    template = jinja2.Template(
        (HERE / "page.md.jinja").read_text("utf-8"),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    runs = ((name, run) for name, study in studies.items() for run in study["runs"].values())
    unpaired = [name for name, run in runs if not any(run["evidence"].values())]
    count = count_of_verdicts(studies)
    return template.render(studies=studies, count=count, figure=figure, unpaired=unpaired)


if __name__ == "__main__":
    if sys.argv[1:]:
        collect(Path(sys.argv[1]))
    studies = read_studies()
    write_text(HERE.parent / "results.md", render(studies))
    write_text(README, readme(studies))
