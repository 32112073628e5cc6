"""Writes docs/results.md, a page and plots for each study, and the README's count of verdicts.

    python scripts/results/make_pages.py [FOLDER]...

A FOLDER holds the `--out` folders of built-in studies, each under the study's name. Those that have
finished replace their tables first. One named `pictures`, of pictures.toml, replaces the pictures.
"""

import re
import sys
from collections import Counter
from pathlib import Path

import jinja2
import pictures
import plots
import tables

from tfinv import Results
from tfinv.files import write_text
from tfinv.results.row import select
from tfinv.results.selector import Selector
from tfinv.studies import verdicts
from tfinv.studies.study_file import builtin_studies

DOCS = tables.RESULTS.parent
README = DOCS.parent / "README.md"
FIGURES = tables.RESULTS / "figures"
IN_THE_PAPERS_ORDER = [
    *("gti", "subsampling", "antialiasing", "global-pooling", "dense-weights", "learned"),
    *("architectures", "translation", "rotation", "scale", "generalisation"),
]
MOST_MODELS_A_CLAIM = 4


def collect(folder, into=tables.RESULTS):
    names = [*builtin_studies(), "pictures"]
    if not (finished := [name for name in names if (folder / name / "results.json").exists()]):
        raise SystemExit(f"{folder} holds no finished study under a built-in study's name.")
    (into / FIGURES.name).mkdir(exist_ok=True)
    for name in finished:
        results = Results.load(folder / name)
        if name != "pictures":
            tables.store(name, results, into)
        # A quick study leaves the pictures of the cpu budget in place.
        if results.record.study.budget == "cpu" or not (into / "cpu" / f"{name}.csv").exists():
            pictures.save(name, results, into / FIGURES.name)


def read_studies(folder=tables.RESULTS):
    names = dict.fromkeys([*IN_THE_PAPERS_ORDER, *builtin_studies()])
    return {name: tables.read(name, folder) for name in names}


def claims_of(study):
    """Returns each claim as the first budget that measured all its models judges it."""
    stated = [claim for experiment in study.plan.experiments for claim in experiment.claims]
    claims = []
    for index, claim in enumerate(stated):
        judged = [run["claims"][index] | {"budget": b} for b, run in study.records.items()]
        chosen = next(filter(is_measured, judged), judged[-1])
        is_judged = chosen["verdict"] not in (verdicts.SMOKE_TEST, verdicts.OTHER_ARCHITECTURE)
        brief = in_brief(claim, chosen) if claim.source and is_judged else []
        claims.append(chosen | {"study": study.plan.name, "brief": brief, "is_judged": is_judged})
    return claims


def is_measured(claim):
    return all(each["verdict"] != verdicts.ABSENT for each in claim["comparisons"])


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
        f"The studies state {len(claims)} claims of the papers: of the {len(claims) - waiting} "
        f"judged with the papers' own models, {holds} hold, {fails} fail and {undecided} stay "
        f"open, and the other {waiting} have not been judged."
    )


def gaps_to_gtis_cnn(gti):
    """Returns by how many points each CNN errs more on MNIST than the paper's."""
    (experiment,) = gti.plan.experiments
    error = Selector.parse("none.error")
    return {
        row.model: 100 * (row.value - printed)
        for row in error.pick(gti.rows.get("cpu") or gti.rows["quick"])
        if row.model.startswith("CNN")
        for _, printed in plots.published_points(experiment, error, row.model)
    }


def readme(studies):
    text = README.read_text("utf-8")
    pattern = r"The studies state \d+ claims of the papers: [^.]*\."
    text, found = re.subn(pattern, count_of_verdicts(studies), text)
    if not found:
        raise SystemExit(f"README.md has lost this sentence: {count_of_verdicts(studies)}")
    return text


def pages(studies):
    """Returns the text of each page, by its path."""

    def figure(study, model, name, experiment=None, budget="quick"):
        rows = select(studies[study].rows[budget], experiment=experiment, model=model)
        (row,) = Selector.parse(name).pick(rows)
        return f"{row.value:.3f}" if row.metric == "mcs" else f"{row.value:.2%}"

    def published(study, model, name):
        (experiment,) = studies[study].plan.experiments
        ((_, value),) = plots.published_points(experiment, Selector.parse(name), model)
        return f"{value:.2%}"

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.globals |= {"studies": studies, "plots": plots.PLOTS, "file_of": plots.file_of}
    templates.globals |= {"claims_of": claims_of, "tally": tally, "verdicts": verdicts}
    front = templates.get_template("results.md.jinja").render(
        claims=papers_claims(studies),
        count=count_of_verdicts(studies),
        gaps=gaps_to_gtis_cnn(studies["gti"]),
        figure=figure,
        published=published,
    )
    of_a_study = templates.get_template("study.md.jinja")
    return {README: readme(studies), DOCS / "results.md": front} | {
        tables.RESULTS / f"{name}.md": of_a_study.render(name=name, study=study)
        for name, study in studies.items()
    }


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        collect(Path(folder))
    studies = read_studies()
    for path, text in pages(studies).items():
        write_text(path, text)
    for plot in plots.PLOTS:
        plots.save(plot, studies[plot.study], FIGURES)
