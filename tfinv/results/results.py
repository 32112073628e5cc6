"""The results of a measurement: a table of figures, named arrays, and a record."""

import csv
import html
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from tfinv.errors import InputError
from tfinv.files import PathLike, stored_json, write_text
from tfinv.interrupts import deferred
from tfinv.paths import shareable
from tfinv.results import folder as folders
from tfinv.results.images import ModelImages
from tfinv.results.per_image import DETAILS_PREFIX, Array, CurvePoint, ImageColumns
from tfinv.results.record import Check, Record, VerdictWord
from tfinv.results.requirements import Requirement
from tfinv.results.row import Row, read_rows, select
from tfinv.results.verdicts import Verdict, judge
from tfinv.storage import locked, updating

if TYPE_CHECKING:
    import pandas

_PICTURES = re.compile(
    r"(.*: )?((gallery|change|(gti_)?example|feature|transformer|capsule)_\w+|gti_reconstructions"
    r"|thumbnails)/"
)


@dataclass
class Results:
    """What `tfinv.audit`, `tfinv.evaluate`, `tfinv.gti`, `tfinv.inspect` and `tfinv.study` return.

    Attributes:
        figures: One row a figure. `rows` has the same as dicts.
        arrays: Pictures, maps and the figures of single images, named `kind/model`.
        record: How they were made, with the checks and the advice. `about` has the same as a dict.
    """

    figures: list[Row]
    arrays: dict[str, Array] = field(default_factory=dict)
    record: Record = field(default_factory=lambda: Record("evaluation"))

    def __post_init__(self) -> None:
        # The identities of two folders. Neither is ever stored.
        self._loaded_from: object = None
        self._baseline_folder: object = None

    @property
    def rows(self) -> list[dict[str, object]]:
        """A copy of the figures, as one dict each.

        Each has the keys `model`, `transform`, `range`, `metric`, `value`, `ci_low`, `ci_high`,
        `n`, `se`, `seeds`, `canvas` and `output`. A row that is about a part has one more:
        `class`, `subset`, `layer` or `against`.
        """
        return [row.to_dict() for row in self.figures]

    @property
    def about(self) -> dict[str, object]:
        """A copy of the record as a dict, with each model's `verdict`."""
        if self.record.study:  # its experiments may call different models alike
            return self.record.to_dict()
        if self.record.repair:
            words: dict[str, VerdictWord] = dict(self.record.repair.verdict)
        else:
            words = {model: verdict.word for model, verdict in self.verdicts.items()}
        return self.record.to_dict() | {"verdict": words}

    @property
    def verdicts(self) -> dict[str, Verdict]:
        """Whether each model is fragile or stable by these figures, or why it gets no verdict."""
        return judge(self.figures, self.record)

    def per_image(self, point: CurvePoint) -> ImageColumns:
        """Returns the figures of single images at the end of a curve. Elsewhere there are none."""
        return ImageColumns.from_arrays(self.arrays, point)

    @property
    def model_images(self) -> list[ModelImages]:
        """What each model answered for each image, if the results have that."""
        return ModelImages.all_of(self.figures, self.arrays)

    @property
    def images(self) -> "pandas.DataFrame":
        """`images.csv` as a frame: a row for each model, image and transform. It needs pandas."""
        import pandas

        if not (rows := _image_rows(self)):
            raise InputError(
                "These results do not list their images. Those of a new audit, evaluation or "
                "repair do."
            )
        return pandas.DataFrame(rows)

    def add_per_image(self, point: CurvePoint, columns: ImageColumns) -> None:
        """Adds these columns to those that the point has."""
        self.arrays |= columns.to_arrays(point)

    def of_model(self, model: str) -> Self:
        """Returns one model's figures, with the same arrays and record."""
        return type(self)(select(self.figures, model=model), self.arrays, self.record)

    def __repr__(self) -> str:
        return f"Results({len(self.figures)} rows, {len(self.arrays)} arrays)"

    def _repr_html_(self) -> str:
        """A notebook shows the report, in a frame that keeps its styles to itself."""
        from tfinv.report.page import render_page

        page = html.escape(render_page(self._for_sharing()))
        size = "width: 100%; height: 42rem; border: 0"
        return f'<iframe title="tfinv report" style="{size}" srcdoc="{page}"></iframe>'

    def to_pandas(self) -> "pandas.DataFrame":
        """Returns the rows as a frame. It needs pandas, which tfinv does not install."""
        import pandas

        return pandas.DataFrame(self.rows)

    def misses(self, *requirements: str) -> list[str]:
        """Returns a sentence for each figure that misses a threshold such as `"ptop1<0.05"`."""
        return [check.detail for check in self.checks(requirements) if not check.passed]

    def checks(self, requirements: Sequence[str]) -> list[Check]:
        """Holds every model to these thresholds. One with no verdict meets none."""
        parsed = Requirement.parse_all(requirements)
        judged = (self.figures, self.verdicts, self.record.out_of_time)
        return [check for each in parsed for check in each.checks(*judged)]

    def without_pictures(self) -> Self:
        """Returns a copy whose arrays and report have no pixel of the measured images."""
        bare = copy(self)
        bare.arrays = {key: array for key, array in self.arrays.items() if not is_picture(key)}
        return bare

    def to_json(self) -> str:
        return _as_json(self._for_sharing())

    def to_csv(self) -> str:
        return _as_csv(self._for_sharing().rows)

    def save(self, folder: PathLike) -> Path:
        """Writes `results.json`, `results.csv`, any arrays and `report.html`; returns the last.

        An audit, an evaluation and a repair also get `images.csv`, and an audit `junit.xml` and
        `summary.md`. No file holds an absolute path. The folder of a repair, or of this audit's
        baseline, is refused.
        """
        with locked(folder := Path(folder)):
            folders.require_no_repair(folder)
            if self._baseline_folder and self._baseline_folder == folders.identity(folder):
                raise folders.replaces_baseline(folder)
            return replace_results(self, folder)

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """Reads what `save` wrote."""
        results = cls(*folders.read_results(Path(folder)))
        results._loaded_from = folders.identity(Path(folder))
        return results

    def _for_sharing(self) -> "Results":
        """Returns a copy with no absolute path."""
        models = {row.model for row in self.figures}
        searching = {row.model for row in self.figures if row.task.needs_originals}
        arrays = {}
        for key, array in self.arrays.items():
            kind, slash, model = key.partition("/")
            if model in searching and kind.partition("@")[0].endswith("_text"):
                array = np.array(shareable(array.tolist()))  # it answers with images' names
            if kind.endswith("gallery_text") and array.size:  # a line starts with an image's name
                array = np.array([[shareable(name), *rest] for name, *rest in array.tolist()])
            if f"{DETAILS_PREFIX}none.name@" in kind and array.dtype.kind == "U":
                array = np.array(shareable(array.tolist()))
            arrays[kind + slash + shareable(model, models)] = array
        rows = shareable(self.rows, models)
        record = replace(self.record, lists_images=bool(self.model_images)).to_dict()
        record = shareable(record, models)
        path = Path(folders.JSON_FILE)
        return Results(read_rows(rows, path), arrays, Record.from_dict(record, path))


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a measurement. `results` holds what was finished, marked as partial."""

    def __init__(self, results: Results) -> None:
        self.results = results
        record = results.record
        note = "The measurement was interrupted, so these results are partial."
        record.partial = True
        record.notes = list(dict.fromkeys([note, *record.notes]))


@contextmanager
def finishing(results: Results) -> Iterator[None]:
    """Holds Ctrl-C back during the last steps on some results, and then hands them out with it."""
    try:
        with deferred():
            yield
    except KeyboardInterrupt:
        raise Interrupted(results) from None


def is_picture(array: str) -> bool:
    """Tells by its name whether an array is drawn from the measured images, or captions one."""
    return bool(_PICTURES.match(array))


def protect_baseline(results: Results, baseline: Results) -> None:
    """Makes `results.save` refuse the folder that `baseline` was loaded from."""
    results._baseline_folder = baseline._loaded_from


def replace_results(results: Results, folder: Path) -> Path:
    """Saves without asking whose results are there, as `fix` does into its own folder."""
    with deferred(), updating(folder, folders.own_files(folder)) as staging:
        write_results(results, staging)
    return folder / folders.PAGE_FILE


def write_results(results: Results, folder: Path) -> None:
    """Writes every file of the results into a folder that is being staged."""
    from tfinv.report.page import render_files

    shared = results._for_sharing()
    texts = {folders.JSON_FILE: _as_json(shared), folders.CSV_FILE: _as_csv(shared.rows)}
    if shared.record.lists_images:
        texts[folders.IMAGES_FILE] = _as_csv(_image_rows(shared))
    for name, text in (texts | render_files(shared)).items():
        write_text(folder / name, text)
    if shared.arrays:
        np.savez_compressed(folder / folders.ARRAYS_FILE, allow_pickle=False, **shared.arrays)


def _as_json(shared: Results) -> str:
    return stored_json("results", {"results": shared.rows, "about": shared.about})


def _image_rows(results: Results) -> list[dict[str, object]]:
    disagreements = results.record.disagreements
    return [row for images in results.model_images for row in images.table(disagreements)]


def _as_csv(rows: Sequence[dict[str, object]]) -> str:
    table = io.StringIO()
    writer = csv.DictWriter(table, list({key: None for row in rows for key in row}))
    writer.writeheader()
    writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)
    return table.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, list):
        return "x".join(map(str, value))
    # A spreadsheet would run such text as a formula; the apostrophe marks it as text.
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value
