"""A report as one HTML page, which needs no network. Its one script only sorts and filters."""

from collections.abc import Callable
from dataclasses import dataclass, field

import jinja2
from markupsafe import Markup

from tfinv.report.for_ci import junit_xml, markdown_summary
from tfinv.report.image_lists import ImageLists
from tfinv.report.pictures import arrays as pictures
from tfinv.report.pictures.curves import (
    curve_panels,
    draw_curves,
    gain_against_cost,
    trade_off_panels,
)
from tfinv.report.pictures.drawing import Panel, Pen, pens_for
from tfinv.report.pictures.gallery import galleries
from tfinv.report.pictures.gti_maps import class_maps
from tfinv.report.pictures.masks import change_map_panels, sweep_panels
from tfinv.report.profiles import HOMOGENEITY_TERMS, ROTATION_TERMS, SHIFT_TERMS
from tfinv.report.summary import cell, tabulate
from tfinv.report.view import Chapter, Report
from tfinv.results.folder import JUNIT_FILE, PAGE_FILE, SUMMARY_FILE
from tfinv.results.images import SURE_FROM
from tfinv.results.metrics import metric_named
from tfinv.results.record import AFTER, BEFORE, Advice
from tfinv.results.results import Results
from tfinv.results.row import distinct, overall, select
from tfinv.transforms.table import WORDS

_FILLS = {
    "zeros": "black",
    "replicate": "the nearest pixel of the image",
    "reflect": "a mirror image",
    "circular": "what has left on the other side",
    "crop": "more of an enlarged image",
}


@dataclass
class _TableOfContents:
    """Templates make their headings through it, so it cannot go stale."""

    titles: list[str] = field(default_factory=list)

    def heading(self, title: str, kind: str = "") -> Markup:
        self.titles.append(title)
        return Markup('<h2 id="part-{}" class="{}">{}</h2>').format(len(self.titles), kind, title)


def render_files(results: Results) -> dict[str, str]:
    """Returns the page and, for an audit, the files for CI, by name."""
    files = {PAGE_FILE: render_page(results)}
    if results.record.kind == "audit":
        report = Report(results)
        files |= {JUNIT_FILE: junit_xml(report), SUMMARY_FILE: markdown_summary(report)}
    return files


def render_page(results: Results) -> str:
    report = Report(results)
    contents = _TableOfContents()
    opening = ""
    details = []
    if report.repair:
        opening, tried = _repair(report, contents)
        details.append(tried)
    if study := report.record.study:
        details.append(_render("study.html", study=study, heading=contents.heading))
    for chapter in report.chapters:
        if chapter.name:
            details += [contents.heading(chapter.name, "experiment"), _opening(chapter)]
        else:
            opening += _opening(chapter)
        details.append(_details(chapter, _unlisted_heading if chapter.name else contents.heading))
    details.append(contents.heading("Method"))
    transformed = [row for row in results.figures if row.edge]
    return _render(
        "page.html",
        report=report,
        record=report.record,
        models=distinct(overall(results.figures), "model") or list(results.verdicts),
        opening=opening,
        contents=contents.titles,
        details="\n".join(details),
        edges=distinct(transformed, "edge"),
        interpolations=distinct(transformed, "interpolation"),
        has_listing=any(each.changed for each in ImageLists.all_of(results).values()),
        has_floor=any(row.floor is not None for row in results.figures),
        has_gti=bool(select(results.figures, transform="gti")),
    )


def _render(*names: str, **values: object) -> str:
    """The values are globals, so that imported macros see them too."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tfinv.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(values, metric_named=metric_named, cell=cell)
    return "".join(environment.get_template(name).render() for name in names)


def _unlisted_heading(title: str) -> Markup:
    """For the parts of one experiment among several, of which the contents list only the name."""
    return Markup("<h3 class=part>{}</h3>").format(title)


def _opening(chapter: Chapter) -> str:
    changes = galleries(chapter.results).get(str(chapter.opening.subject))
    return _render(
        "opening.html",
        pens=_pens(chapter),
        opening=chapter.opening,
        example=changes and changes[0],
        findings=chapter.findings,
    )


def _repair(report: Report, contents: _TableOfContents) -> tuple[str, str]:
    """Returns the opening and the details."""
    arrays = report.results.arrays
    changes = galleries(report.results).get(BEFORE)
    shown = {
        "repair": report.repair,
        "changes": changes,
        "example": changes and changes[0],
        "predictions": list(pictures.of_kind(arrays, "gallery_answers").get(AFTER, ())),
        "advice": report.record.advice.get(AFTER, Advice()),
        "examples": pictures.example_panels(arrays),
        "trade_off": report.record.repair and gain_against_cost(report.record.repair),
        "heading": contents.heading,
        **_lists(report.results),
    }
    return _render("repair_opening.html", **shown), _render("repair.html", "images.html", **shown)


def _lists(results: Results) -> dict[str, object]:
    """Returns what images.html shows. Of a repair, only the original can cast doubt on a label."""
    is_repair = results.record.kind == "repair"
    judged = [model for model, verdict in results.verdicts.items() if not verdict.doubt]
    return {
        "lists": ImageLists.all_of(results),
        "disagreements": results.record.disagreements,
        "trusted": [BEFORE] if is_repair else judged,
        "is_repair": is_repair,
        "sure_from": SURE_FROM,
    }


def _pens(chapter: Chapter) -> dict[str, Pen]:
    models = [row.model for row in chapter.rows if row.metric != "local_homogeneity"]
    models += [name.split("/", 1)[1] for name in chapter.results.arrays if "/" in name]
    return pens_for(list(dict.fromkeys(models)))


def _details(chapter: Chapter, heading: Callable[[str], str]) -> str:
    rows = chapter.rows
    arrays = chapter.results.arrays
    main = overall(rows)
    pens = _pens(chapter)
    filter_pens = pens_for(list(chapter.homogeneity))
    filter_lines = [(filter_pens[name], line) for name, line in chapter.homogeneity.items()]
    return _render(
        "production.html",
        "images.html",
        "invariance.html",
        "gti.html",
        "inspection.html",
        **_lists(chapter.results),
        resizers=chapter.resizers,
        chapter=chapter,
        pens=pens,
        heading=heading,
        examples=pictures.example_panels(arrays),
        edges=[_FILLS[edge] for edge in distinct(rows, "edge") if edge],
        trade_offs=trade_off_panels(main, pens),
        curves={
            words.heading: curve_panels(main, transform, pens)
            for transform, words in WORDS.items()
            if words.heading and select(main, transform=transform, apart=None)
        },
        sensitivity=pictures.sensitivity_panels(
            arrays, distinct(select(rows, output="lengths"), "model")
        ),
        sensitivity_images=arrays.get("sensitivity_images"),
        sweeps=sweep_panels(arrays, pens),
        change_maps=change_map_panels(arrays, main),
        galleries=galleries(chapter.results),
        classes={
            model: tabulate(
                select(chapter.class_rows, model=model), lambda row: str(row.class_name)
            )
            for model in distinct(chapter.class_rows, "model")
        },
        gti={model: class_maps(arrays, model) for model in pictures.of_kind(arrays, "gti_labels")},
        features=pictures.feature_panels(arrays),
        shiftability=pictures.shiftability_panels(arrays),
        weights=pictures.weight_panels(arrays),
        resamplings=pictures.resamplings(arrays),
        capsules=pictures.capsule_panels(arrays),
        filter_pens=filter_pens,
        homogeneity=filter_lines
        and draw_curves(Panel("Local homogeneity"), filter_lines, "Window's side (pixels)", (0, 1)),
        shift_terms=SHIFT_TERMS,
        rotation_terms=ROTATION_TERMS,
        homogeneity_terms=HOMOGENEITY_TERMS,
    )
