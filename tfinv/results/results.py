"""The results of a measurement: one tidy table and named arrays, and their files."""

import csv
import html
import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from tfinv.errors import InputError
from tfinv.files import PathLike, damaged, read_versioned_json, to_json, write_text
from tfinv.interrupts import deferred
from tfinv.paths import shareable
from tfinv.results.checks import Check, of_requirement
from tfinv.results.requirements import Requirement
from tfinv.results.row import Row, read_rows
from tfinv.results.smoke_tests import without_quick_verdicts
from tfinv.results.verdicts import verdicts, with_stored_doubts
from tfinv.spelling import spell
from tfinv.storage import current, locked, read_whole, require_absent, updating

if TYPE_CHECKING:
    import pandas

RESULTS_FORMAT = 1
_ARRAYS_FILE = "arrays.npz"
_FILES = ("results.json", "results.csv", _ARRAYS_FILE, "report.html")
_FILES_FOR_CI = ("junit.xml", "summary.md")
# The kinds of arrays that are drawn from the measured images, and those that only caption them.
_PICTURES = re.compile(
    r"(.*: )?((gallery|example|feature|transformer|capsule)_\w+|gti_reconstructions)/"
)


@dataclass
class Results:
    """What `tfinv.audit`, `tfinv.evaluate`, `tfinv.gti` and `tfinv.inspect` return.

    Attributes:
        rows: One dict a figure, with the keys `model`, `transform`, `range`, `metric`, `value`,
            `ci_low`, `ci_high`, `n`, `se`, `seeds`, `canvas` and `output`. A row that is about
            a part has one more: `class`, `subset`, `layer` or `against`.
        arrays: Maps and reconstructions, named `kind/model`.
        about: The data, the seed, caveats and library versions.
    """

    rows: list[dict[str, Any]]
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    about: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Folders, as `_identity` gives them. Neither is ever stored.
        self._loaded_from: object = None
        self._baseline_folder: object = None

    @classmethod
    def of(
        cls,
        rows: Iterable[Row],
        arrays: dict[str, NDArray[Any]] | None = None,
        notes: Iterable[str] = (),
    ) -> Self:
        return cls([row.to_dict() for row in rows], arrays or {}, {"notes": list(notes)})

    def table(self) -> list[Row]:
        """Returns the rows with an attribute for each column."""
        return [Row.model_validate(row) for row in self.rows]

    def __repr__(self) -> str:
        return f"Results({len(self.rows)} rows, {len(self.arrays)} arrays)"

    def _repr_html_(self) -> str:
        """A notebook shows the report, in a frame that keeps its styles to itself."""
        from tfinv.report.page import render_page

        shared = _for_sharing(self)
        page = html.escape(render_page(shared.table(), shared.arrays, shared.about))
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
        rows, parsed = self.table(), Requirement.parse_all(requirements)
        judged = verdicts(rows, self.about)
        return [check for each in parsed for check in of_requirement(rows, each, judged)]

    def without_pictures(self) -> Self:
        """Returns a copy whose arrays and report have no pixel of the measured images."""
        bare = copy(self)
        bare.arrays = {key: array for key, array in self.arrays.items() if not _PICTURES.match(key)}
        return bare

    def to_json(self) -> str:
        shared = _for_sharing(self)
        return to_json({"format": RESULTS_FORMAT, "results": shared.rows, "about": shared.about})

    def to_csv(self) -> str:
        table, rows = io.StringIO(), _for_sharing(self).rows
        writer = csv.DictWriter(table, list({key: None for row in rows for key in row}))
        writer.writeheader()
        writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)
        return table.getvalue()

    def save(self, folder: PathLike) -> Path:
        """Writes `results.json`, `results.csv`, any arrays and `report.html`; returns the last.

        An audit also gets `junit.xml` and `summary.md`. No file holds an absolute path. The
        folder of a repair, or of this audit's baseline, is refused.
        """
        with locked(folder := Path(folder)):
            _require_no_repair(folder)
            if self._baseline_folder and self._baseline_folder == _identity(folder):
                raise replaces_baseline(folder)
            return replace_results(self, folder)

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """Reads what `save` wrote."""
        results = read_whole(cls._read, Path(folder, "results.json"), Path(folder, _ARRAYS_FILE))
        results._loaded_from = _identity(Path(folder))
        return results

    @classmethod
    def _read(cls, table: Path, arrays_path: Path) -> Self:
        content = read_versioned_json(table, RESULTS_FORMAT)
        if "results" not in content:
            raise InputError(f"{table} has no results table. Check the path.")
        read_rows(content["results"], table)
        arrays = {}
        if arrays_path.exists():
            try:
                with arrays_path.open("rb") as file, np.load(file) as archive:
                    arrays = dict(archive)
            except Exception as error:  # zipfile, zlib and NumPy each have their own kinds
                raise damaged(arrays_path, error) from error
        about = with_stored_doubts(without_quick_verdicts(content.get("about", {})))
        return cls(content["results"], arrays, about)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a measurement. `results` holds what was finished, marked as partial."""

    def __init__(self, results: Results) -> None:
        self.results = results
        note = "The measurement was interrupted, so these results are partial."
        results.about["partial"] = True
        results.about["notes"] = list(dict.fromkeys([note, *results.about["notes"]]))


def measured(measure: Callable[[], Results], pictures: bool) -> Results:
    """Leaves out the pictures unless they are wanted, of an interrupted measurement too."""
    if pictures:
        return measure()
    try:
        return measure().without_pictures()
    except Interrupted as interrupt:
        interrupt.results = interrupt.results.without_pictures()
        raise


def protect_baseline(results: Results, baseline: Results) -> None:
    """Makes `results.save` refuse the folder that `baseline` was loaded from."""
    results._baseline_folder = baseline._loaded_from


def replaces_baseline(folder: Path) -> InputError:
    return InputError(
        f"{folder} is the baseline, and an audit that replaced it would pass the next time. "
        f"Choose another {spell('out')}."
    )


def replace_results(results: Results, folder: Path) -> Path:
    """Saves without asking whose results are there, as `fix` does into its own folder."""
    with deferred(), updating(folder, own_files(folder)) as staging:
        write_results(results, staging)
    return folder / "report.html"


def write_results(results: Results, folder: Path) -> None:
    from tfinv.report.page import render_files

    results = _for_sharing(results)
    texts = {"results.json": results.to_json(), "results.csv": results.to_csv()}
    for name, text in (
        texts | render_files(results.table(), results.arrays, results.about)
    ).items():
        write_text(folder / name, text)
    if results.arrays:
        np.savez_compressed(folder / _ARRAYS_FILE, allow_pickle=False, **results.arrays)


def stored_about(folder: Path) -> dict[str, Any] | None:
    """Returns the `about` of the results in a folder, or None if it has none that tfinv wrote."""
    try:
        content = read_whole(
            lambda file: read_versioned_json(file, RESULTS_FORMAT), folder / "results.json"
        )
        read_rows(content["results"], folder)
        return dict(content.get("about", {}))
    except (InputError, KeyError):
        return None


def own_files(folder: Path) -> set[str]:
    """Returns the names that the results in a folder vouch for, which newer ones may replace."""
    if (about := stored_about(folder)) is None:
        return set()
    return {*_FILES, *(_FILES_FOR_CI if "audit" in about else ())}


def require_room(folder: Path, is_audit: bool = False) -> None:
    require_absent(folder, {*_FILES, *(_FILES_FOR_CI if is_audit else ())} - own_files(folder))


@contextmanager
def reserving(folder: Path, is_audit: bool = False) -> Iterator[None]:
    """Keeps a folder for results that are still to be measured, or refuses it before that work."""
    with locked(folder):
        _require_no_repair(folder)
        require_room(folder, is_audit)
        yield


def _require_no_repair(folder: Path) -> None:
    """A repair that made no model has its split. A mere copy of a repair's results has neither."""
    is_repair = current(folder / "split.json").exists() and "repair" in (stored_about(folder) or ())
    with suppress(InputError):
        is_repair |= "repair" in read_versioned_json(current(folder / "run.json"), sys.maxsize)
    if is_repair:
        raise InputError(
            f"{folder} holds a repair, and other results would replace its proof. Choose another "
            f"{spell('out')}, such as {folder / 'audit'}."
        )


def _identity(folder: Path) -> object:
    """Tells the results in a folder under any of its names, and from a copy of them."""
    with suppress(OSError):
        status, table = folder.stat(), current(folder / "results.json").stat()
        return status.st_dev, status.st_ino, table.st_mtime_ns
    return None


def _for_sharing(results: Results) -> Results:
    """Returns them with no absolute path."""
    models = {row["model"] for row in results.rows if isinstance(row.get("model"), str)}
    arrays = {}
    for key, array in results.arrays.items():
        kind, slash, model = key.partition("/")
        if kind.endswith("gallery_text") and array.size:  # each line starts with an image's name
            array = np.array([[shareable(name), *rest] for name, *rest in array.tolist()])
        arrays[kind + slash + shareable(model, models)] = array
    return Results(shareable(results.rows, models), arrays, shareable(results.about, models))


def _cell(value: object) -> object:
    if isinstance(value, list):
        return "x".join(map(str, value))
    # A spreadsheet would run such text as a formula; the apostrophe marks it as text.
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value
