"""Writes docs/results.md from the tables beside this file.

    python docs/results/make_page.py [FOLDER]

FOLDER holds the `--out` folders of built-in studies at the quick budget, each under the study's
name. Their results replace the tables first.
"""

import csv
import io
import json
import sys
from collections import Counter
from pathlib import Path

import jinja2

from tfinv import Results
from tfinv.files import write_text
from tfinv.results.row import Row, at_curve_ends, overall, select
from tfinv.results.selector import Selector
from tfinv.studies.running import beside_the_paper
from tfinv.studies.study_file import builtin_studies, read_study

HERE = Path(__file__).parent
CUTS = HERE / "cuts.json"
TEXTS = ("experiment", "model", "transform", "metric")
NUMBERS = ("range", "value", "ci_low", "ci_high", "n", "se", "seeds")


def collect(folder):
    cuts = json.loads(CUTS.read_text()) if CUTS.exists() else {}
    for name in builtin_studies():
        if (folder / name / "results.json").exists():
            results = Results.load(folder / name)
            if results.about["failures"] or results.about["budget"] != "quick":
                raise SystemExit(f"{name} has failed runs or another budget. Run it again.")
            write_table(HERE / f"{name}.csv", rows_to_keep(read_study(name), results.table()))
            cuts[name] = results.about["cuts"]
    write_text(CUTS, json.dumps(cuts, indent=1, sort_keys=True) + "\n")


def rows_to_keep(study, rows):
    """Keeps the end of each curve, and any other step that the study cites."""
    for experiment in study.experiments:
        own = overall(select(rows, experiment=experiment.name or None))
        figures = [item.figure for item in (*experiment.published, *experiment.claims)]
        cited, ends = {(f.transform, f.range) for f in figures}, at_curve_ends(own)
        yield from (r for r in own if r in ends or (r.transform, r.range) in cited)


def write_table(path, rows):
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(TEXTS + NUMBERS)
    for row in map(dict, rows):
        numbers = ("" if row[key] is None else f"{row[key]:.6g}" for key in NUMBERS)
        writer.writerow([*(row[key] or "" for key in TEXTS), *numbers])
    write_text(path, text.getvalue())


def read_table(name):
    return [
        Row(**{key: row[key] or None for key in TEXTS + NUMBERS})
        for row in csv.DictReader((HERE / f"{name}.csv").read_text().splitlines())
    ]


def render():
    cuts, tables, studies = json.loads(CUTS.read_text()), {}, {}
    for name in builtin_studies():
        study, tables[name] = read_study(name), read_table(name)
        if study.cuts != cuts[name]:
            raise SystemExit(f"The budget of {name} has changed since its table. Run it again.")
        studies[name] = {"title": study.title, "cuts": study.cuts}
        studies[name] |= beside_the_paper(study, tables[name])

    def figure(study, model, name, experiment=None):
        rows = select(tables[study], experiment=experiment, model=model)
        (row,) = Selector.parse(name).pick(rows)
        return f"{row.value:.3f}" if row.metric == "mcs" else f"{row.value:.2%}"

    template = jinja2.Template(
        (HERE / "page.md.jinja").read_text("utf-8"),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    verdicts = {name: Counter(c["verdict"] for c in s["claims"]) for name, s in studies.items()}
    return template.render(studies=studies, verdicts=verdicts, figure=figure)


if __name__ == "__main__":
    if sys.argv[1:]:
        collect(Path(sys.argv[1]))
    write_text(HERE.parent / "results.md", render())
