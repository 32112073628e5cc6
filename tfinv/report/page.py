"""The report: one HTML page that needs no network and no script."""

from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any

import jinja2
from numpy.typing import NDArray

from tfinv.report.curves import curve_panels, pens_for
from tfinv.report.gti_maps import digit_maps
from tfinv.report.summary import METRIC_NAMES, Row, distinct, summarise

_HEADINGS = {
    "translate": "Translation",
    "rotate": "Rotation",
    "upscale": "Up-scaling",
    "downscale": "Down-scaling",
}


def render_page(
    rows: Sequence[Row], arrays: Mapping[str, NDArray[Any]], about: Mapping[str, Any]
) -> str:
    pens = pens_for(distinct(rows, "model"))
    transforms = distinct(rows, "transform")
    template = resources.files("tfinv.report").joinpath("page.html.jinja").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(template).render(
        about=about,
        pens=pens,
        summary=summarise(rows),
        metric_names=METRIC_NAMES,
        curves={
            heading: curve_panels(rows, transform, pens)
            for transform, heading in _HEADINGS.items()
            if transform in transforms
        },
        gti={model: maps for model in pens if (maps := digit_maps(arrays, model))},
    )
