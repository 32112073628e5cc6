"""The report: one HTML page that needs no network and no script."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jinja2

from tfinv.report import pictures
from tfinv.report.chapters import chapters
from tfinv.report.contents import Contents, unlisted_heading
from tfinv.report.curves import curve_panels, draw_curves, trade_off_panels
from tfinv.report.drawing import Panel, Pen, pens_for
from tfinv.report.findings import findings
from tfinv.report.for_ci import junit_xml, markdown_summary
from tfinv.report.gti_maps import class_maps
from tfinv.report.opening import Opening, caveats, verdict_on_claims
from tfinv.report.profiles import layer_profiles, turn_profiles
from tfinv.report.repair import RepairSummary
from tfinv.report.summary import cell, summarise, summarise_apart, tabulate
from tfinv.results.attempts import AFTER, BEFORE
from tfinv.results.metrics import metric_named
from tfinv.results.row import Row, distinct, overall, select
from tfinv.transforms.table import WORDS

_FILLS = {
    "zeros": "black",
    "replicate": "the nearest pixel of the image",
    "reflect": "a mirror image",
    "circular": "what has left on the other side",
    "crop": "more of an enlarged image",
}


def render_files(
    rows: Sequence[Row], arrays: pictures.Arrays, about: Mapping[str, Any]
) -> dict[str, str]:
    """Returns the page and, for an audit, the files for CI, by name."""
    files = {"report.html": render_page(rows, arrays, about)}
    if "audit" in about:
        files |= {"junit.xml": junit_xml(rows, about), "summary.md": markdown_summary(rows, about)}
    return files


def render_page(rows: Sequence[Row], arrays: pictures.Arrays, about: Mapping[str, Any]) -> str:
    contents, parts = Contents(), list(chapters(rows, arrays))
    opening, details = "", []
    if "repair" in about:
        opening, tried = _repair(*parts.pop(0)[1:], about, contents)
        details.append(tried)
    if "budget" in about:
        opening = _template("study_opening.html").render(
            about=about, verdict=verdict_on_claims(about)
        )
        details.append(_template("study.html", heading=contents.heading).render(about=about))
    for name, own, maps in parts:
        if name:
            details += [contents.heading(name, "experiment"), _opening(own, maps, about)]
        else:
            opening += _opening(own, maps, about)
        details.append(_chapter(own, maps, about, unlisted_heading if name else contents.heading))
    details.append(contents.heading("Method"))
    return _template("page.html").render(
        about=about,
        notes=caveats(about),
        models=distinct(overall(rows), "model"),
        opening=opening,
        contents=contents.titles,
        details="\n".join(details),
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


def _opening(rows: Sequence[Row], arrays: pictures.Arrays, about: Mapping[str, Any]) -> str:
    opening = Opening.of(rows, about)
    flips = pictures.galleries(arrays).get(str(opening.subject))
    return _template("opening.html", pens=_pens(rows, arrays)).render(
        opening=opening, flip=flips and flips[0], findings=findings(rows, about)
    )


def _repair(
    rows: Sequence[Row], arrays: pictures.Arrays, about: Mapping[str, Any], contents: Contents
) -> tuple[str, str]:
    """Returns the opening and the details."""
    flips = pictures.galleries(arrays).get(BEFORE)
    shown = {
        "about": about,
        "repair": RepairSummary.of(rows, about),
        "flips": flips,
        "flip": flips and flips[0],
        "answers": list(pictures.of_kind(arrays, "gallery_answers").get(AFTER, ())),
        "advice": about.get("advice", {}).get(AFTER, {}),
        "examples": pictures.example_panels(arrays),
        "heading": contents.heading,
    }
    return _template("repair_opening.html").render(shown), _template("repair.html").render(shown)


def _pens(rows: Sequence[Row], arrays: pictures.Arrays) -> dict[str, Pen]:
    models = [row.model for row in rows if row.metric != "local_homogeneity"]
    return pens_for(
        list(dict.fromkeys([*models, *(key.split("/", 1)[1] for key in arrays if "/" in key)]))
    )


def _chapter(
    rows: Sequence[Row],
    arrays: pictures.Arrays,
    about: Mapping[str, Any],
    heading: Callable[[str], str],
) -> str:
    main, pens, is_audit = overall(rows), _pens(rows, arrays), "audit" in about
    homogeneity = select(rows, metric="local_homogeneity")
    filter_pens = pens_for(distinct(homogeneity, "layer"))
    filter_lines = [(pen, select(homogeneity, layer=name)) for name, pen in filter_pens.items()]
    by_class = [row for row in rows if row.class_name is not None]

    shared = {"pens": pens, "metric_named": metric_named, "cell": cell, "heading": heading}
    return _template("chapter.html", **shared).render(
        examples=pictures.example_panels(arrays),
        edges=[_FILLS[edge] for edge in distinct(rows, "edge") if edge],
        summary=summarise(rows, is_audit),
        apart=summarise_apart(rows),
        trade_offs=trade_off_panels(main, pens),
        curves={
            words.heading: curve_panels(main, transform, pens)
            for transform, words in WORDS.items()
            if words.heading and select(main, transform=transform)
        },
        sensitivity=pictures.sensitivity_panels(
            arrays, distinct(select(rows, output="lengths"), "model")
        ),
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
        features=pictures.feature_panels(arrays),
        shiftability=pictures.shiftability_panels(arrays),
        weights=pictures.weight_panels(arrays),
        resamplings=pictures.resamplings(arrays),
        capsules=pictures.capsule_panels(arrays),
        filter_pens=filter_pens,
        homogeneity=filter_lines
        and draw_curves(Panel("Local homogeneity"), filter_lines, "Window (pixels)"),
    )
