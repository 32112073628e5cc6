"""The results of a measurement: one tidy table and named arrays, and their files."""

import csv
import html
import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from tfinv.errors import InputError
from tfinv.files import PathLike, damaged, read_versioned_json, to_json, write_text
from tfinv.results.requirements import Requirement
from tfinv.results.row import Row, read_rows
from tfinv.storage import locked, read_whole, require_absent, updating

if TYPE_CHECKING:
    import pandas

RESULTS_FORMAT = 1
_ARRAYS_FILE = "arrays.npz"
_FILES = ("results.json", "results.csv", _ARRAYS_FILE, "report.html")
_FILES_FOR_CI = ("junit.xml", "summary.md")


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

        page = html.escape(render_page(self.table(), self.arrays, self.about))
        size = "width: 100%; height: 42rem; border: 0"
        return f'<iframe title="tfinv report" style="{size}" srcdoc="{page}"></iframe>'

    def to_pandas(self) -> "pandas.DataFrame":
        """Returns the rows as a frame. It needs pandas, which tfinv does not install."""
        import pandas

        return pandas.DataFrame(self.rows)

    def misses(self, *requirements: str) -> list[str]:
        """Returns a sentence for each figure that misses a threshold such as `"ptop1<0.05"`."""
        rows = self.table()
        return [miss for text in requirements for miss in Requirement.parse(text).misses(rows)]

    def to_json(self) -> str:
        return to_json({"format": RESULTS_FORMAT, "results": self.rows, "about": self.about})

    def to_csv(self) -> str:
        table = io.StringIO()
        writer = csv.DictWriter(table, list({key: None for row in self.rows for key in row}))
        writer.writeheader()
        writer.writerows({key: _cell(value) for key, value in row.items()} for row in self.rows)
        return table.getvalue()

    def save(self, folder: PathLike) -> Path:
        """Writes `results.json`, `results.csv`, any arrays and `report.html`; returns the last.

        An audit also gets `junit.xml` and `summary.md`.
        """
        with updating(Path(folder), own_files(Path(folder))) as staging:
            write_results(self, staging)
        return Path(folder) / "report.html"

    @classmethod
    def load(cls, folder: PathLike) -> Self:
        """Reads what `save` wrote."""
        return read_whole(cls._read, Path(folder, "results.json"), Path(folder, _ARRAYS_FILE))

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
        return cls(content["results"], arrays, content.get("about", {}))


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a measurement. `results` holds what was finished, marked as partial."""

    def __init__(self, results: Results) -> None:
        self.results = results
        note = "The measurement was interrupted, so these results are partial."
        results.about["partial"] = True
        results.about["notes"] = list(dict.fromkeys([note, *results.about["notes"]]))


def write_results(results: Results, folder: Path) -> None:
    from tfinv.report.page import render_files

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
        require_room(folder, is_audit)
        yield


def _cell(value: object) -> object:
    if isinstance(value, list):
        return "x".join(map(str, value))
    # A spreadsheet would run such text as a formula; the apostrophe marks it as text.
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value
