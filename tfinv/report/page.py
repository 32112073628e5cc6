"""The report: one HTML page that needs no network and no script."""

from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from tfinv.report import pictures
from tfinv.report.chapters import chapters
from tfinv.report.curves import curve_panels, draw_curves, trade_off_panels
from tfinv.report.drawing import Panel, pens_for
from tfinv.report.findings import findings
from tfinv.report.for_ci import junit_xml, markdown_summary
from tfinv.report.gti_maps import class_maps
from tfinv.report.profiles import layer_profiles, turn_profiles
from tfinv.report.repair import RepairSummary
from tfinv.report.summary import cell, summarise, summarise_apart, tabulate
from tfinv.results.attempts import AFTER, BEFORE
from tfinv.results.metrics import metric_named
from tfinv.results.row import Row, distinct, overall, select
from tfinv.transforms.kinds import WORDS


def render_files(
    rows: Sequence[Row], arrays: pictures.Arrays, about: Mapping[str, Any]
) -> dict[str, str]:
    """Returns the page and, for an audit, the files for CI, by name."""
    files = {"report.html": _page(rows, arrays, about)}
    if "audit" in about:
        files |= {"junit.xml": junit_xml(rows, about), "summary.md": markdown_summary(rows, about)}
    return files


def _page(rows: Sequence[Row], arrays: pictures.Arrays, about: Mapping[str, Any]) -> str:
    is_repair = "repair" in about
    return _template("page.html").render(
        repair=_repair(rows, arrays, about) if is_repair else "",
        about=about,
        models=distinct(overall(rows), "model"),
        chapters={
            name: _chapter(own, maps, "audit" in about)
            for name, own, maps in chapters(rows, arrays)
            if not is_repair
        },
        edges=distinct([row for row in rows if row.edge], "edge"),
        interpolations=distinct([row for row in rows if row.edge], "interpolation"),
        has_gti=bool(select(rows, transform="gti")),
    )


def _template(name: str, **shared: object) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tfinv.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(shared)
    return environment.get_template(name)


def _repair(rows: Sequence[Row], arrays: pictures.Arrays, about: Mapping[str, Any]) -> str:
    return _template("repair.html").render(
        about=about,
        repair=RepairSummary.of(rows, about),
        flips=pictures.galleries(arrays).get(BEFORE),
        answers=list(pictures.of_kind(arrays, "gallery_answers").get(AFTER, ())),
    )


def _chapter(rows: Sequence[Row], arrays: pictures.Arrays, is_audit: bool) -> str:
    main = overall(rows)
    homogeneity = select(rows, metric="local_homogeneity")
    models = [row.model for row in rows if row.metric != "local_homogeneity"]
    pens = pens_for(
        list(dict.fromkeys([*models, *(key.split("/", 1)[1] for key in arrays if "/" in key)]))
    )
    filter_pens = pens_for(distinct(homogeneity, "layer"))
    filter_lines = [(pen, select(homogeneity, layer=name)) for name, pen in filter_pens.items()]
    by_class = [row for row in rows if row.class_name is not None]

    shared = {"pens": pens, "metric_named": metric_named, "cell": cell}
    return _template("chapter.html", **shared).render(
        findings=findings(rows),
        summary=summarise(rows, is_audit),
        apart=summarise_apart(rows),
        trade_offs=trade_off_panels(main, pens),
        curves={
            words.heading: curve_panels(main, transform, pens)
            for transform, words in WORDS.items()
            if words.heading and select(main, transform=transform)
        },
        sensitivity=pictures.sensitivity_panels(arrays),
        sensitivity_images=arrays.get("sensitivity_images"),
        galleries=pictures.galleries(arrays),
        differences=[row for row in rows if row.against is not None],
        classes={
            model: tabulate(select(by_class, model=model), lambda row: str(row.class_name))
            for model in distinct(by_class, "model")
        },
        misclassified=tabulate(select(rows, subset="misclassified"), lambda row: row.model),
        gti={model: class_maps(arrays, model) for model in pictures.of_kind(arrays, "gti_labels")},
        profiles=layer_profiles(rows),
        turn_profiles=turn_profiles(rows),
        shiftability=pictures.shiftability_panels(arrays),
        weights=pictures.weight_panels(arrays),
        resamplings=pictures.resamplings(arrays),
        capsules=pictures.capsule_panels(arrays),
        filter_pens=filter_pens,
        homogeneity=filter_lines
        and draw_curves(Panel("Local homogeneity"), filter_lines, "Window (pixels)"),
    )
