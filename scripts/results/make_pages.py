"""Writes docs/results.md, a page and plots for each study, and the README's figures.

    python scripts/results/make_pages.py [FOLDER]...

All of them come from the records in docs/results/records. A FOLDER holds the `--out` folders of
built-in studies, whose new records are taken in first. Those of `gti`, `dense-weights` and
`pictures` also replace the pictures that they have.
"""

import re
import sys
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import jinja2
import pictures
import plots
import records

from tfinv import Results
from tfinv.files import write_text
from tfinv.progress import duration
from tfinv.report.summary import cell
from tfinv.results.row import select
from tfinv.results.selector import Selector
from tfinv.studies import verdicts
from tfinv.studies.outcome import describe_origins
from tfinv.studies.records.record import total_seconds
from tfinv.studies.records.shelf import Shelf
from tfinv.studies.study_file import builtin_studies

DOCS = records.RESULTS.parent
README = DOCS.parent / "README.md"
FIGURES = records.RESULTS / "figures"
IN_THE_PAPERS_ORDER = [
    *("gti", "subsampling", "antialiasing", "global-pooling", "dense-weights", "learned"),
    *("architectures", "translation", "rotation", "scale", "generalisation", "layers"),
]
MOST_MODELS_A_CLAIM = 4
JUDGED = (verdicts.HOLDS, verdicts.FAILS, verdicts.MISSED, verdicts.OPEN)


def collect(folder, shelf):
    if not any(folder.glob("*/records")):
        raise SystemExit(f"{folder} holds no study's folder with records.")
    records.take_in(folder, shelf)
    for name in {study for study, _ in pictures.PICTURES}:
        if (folder / name / "results.json").exists():
            results = Results.load(folder / name)
            if results.record.study.budget != "quick":
                pictures.save(name, results, FIGURES)


def read_studies(shelf):
    names = dict.fromkeys([*IN_THE_PAPERS_ORDER, *builtin_studies()])
    return {name: records.read(name, shelf) for name in names}


def claims_of(study):
    """Returns each claim as the first budget that has all its runs judges it."""
    stated = [claim for experiment in study.plan.experiments for claim in experiment.claims]
    claims = []
    for index, claim in enumerate(stated):
        shown = {"text": claim.text, "source": claim.source, "note": claim.note}
        shown |= {"study": study.plan.name, "is_judged": False, "verdict": None}
        for budget, results in reversed(study.results.items()):
            if (outcome := asdict(results.record.study.claims[index]))["verdict"] in JUDGED:
                brief = in_brief(claim, outcome)
                shown |= outcome | {"budget": budget, "brief": brief, "is_judged": True}
        claims.append(shown)
    return claims


def in_brief(claim, judged):
    """Returns the models' lines or, of many, those of the first comparison with its verdict."""
    found = [each["verdict"] for each in judged["comparisons"]]
    deciding = claim.comparisons[found.index(judged["verdict"])]
    few = len(claim.terms) <= MOST_MODELS_A_CLAIM
    shown = {
        (t.experiment, t.model) for t in (claim.terms if few else (deciding.low, deciding.high))
    }
    return [
        line | {"model": term.model + "†" * (term.experiment != claim.experiment)}
        for term, line in zip(claim.terms, judged["lines"], strict=True)
        if (term.experiment, term.model) in shown
    ]


def papers_claims(studies):
    return [claim for study in studies.values() for claim in claims_of(study) if claim["source"]]


def tally(claims):
    """Returns how many hold, fail, stay open and have not been judged."""
    count = Counter(claim["verdict"] for claim in claims if claim["is_judged"])
    holds = count[verdicts.HOLDS]
    fails = count[verdicts.FAILS]
    return holds, fails, count.total() - holds - fails, len(claims) - count.total()


def count_of_verdicts(studies):
    claims = papers_claims(studies)
    holds, fails, undecided, waiting = tally(claims)
    return (
        f"The studies state {len(claims)} claims of the papers, and the papers' own models give a "
        f"verdict on {holds + fails} of them: for {holds} and against {fails}. Of the others, "
        f"{undecided} ran and stayed open, and {waiting} wait for their runs."
    )


class Figures:
    """Looks up one figure for a template, by its study, its experiment and its model."""

    def __init__(self, studies):
        self.studies = studies

    def row(self, study, experiment, model, name):
        _, rows = self.studies[study].rows_of(self._experiment(study, experiment))
        return next(iter(Selector.parse(name).pick(select(rows, model=model))), None)

    def ours(self, *where):
        """Returns it with its standard error over seeds."""
        return cell(row).value if (row := self.row(*where)) else "not yet run"

    def mean(self, *where):
        return self.ours(*where).partition(" ±")[0]

    def published(self, study, experiment, model, name):
        shown = Selector.parse(name if "." in name else f"none.{name}")
        points = plots.published_points(self._experiment(study, experiment), shown, model)
        return next(value for reach, value in points if reach is None)

    def _experiment(self, study, name):
        (found,) = (each for each in self.studies[study].plan.experiments if each.name == name)
        return found


def readme(section):
    pattern = r"(?s)(<!-- Written by `make results`[^>]*-->\n).*?(<!-- End of the results\. -->)"
    text, found = re.subn(pattern, lambda at: at[1] + section + at[2], README.read_text("utf-8"))
    if not found:
        raise SystemExit("README.md has lost the two comments that enclose its results.")
    return text


def pages(studies, shelf):
    """Returns the text of each page, by its path."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    headers = list(shelf.headers().values())
    templates.filters["percent"] = "{:.2%}".format
    templates.globals |= {
        "studies": studies,
        "figures": Figures(studies),
        "claims": papers_claims(studies),
        "count": count_of_verdicts(studies),
        "origins": sorted(describe_origins(headers)),  # whichever record came first
        "total_time": duration(total_seconds(headers)),
        "plots": plots.PLOTS,
        "file_of": plots.file_of,
        "claims_of": claims_of,
        "tally": tally,
        "zip": zip,
        "verdicts": verdicts,
    }

    def render(template, **values):
        return templates.get_template(f"{template}.md.jinja").render(values)

    return {README: readme(render("readme")), DOCS / "results.md": render("results")} | {
        records.RESULTS / f"{name}.md": render("study", name=name, study=study)
        for name, study in studies.items()
    }


if __name__ == "__main__":
    shelf = Shelf(records.RECORDS)
    for folder in sys.argv[1:]:
        collect(Path(folder), shelf)
    studies = read_studies(shelf)
    for path, text in pages(studies, shelf).items():
        write_text(path, text)
    for plot in plots.PLOTS:
        plots.save(plot, studies[plot.study], FIGURES)
