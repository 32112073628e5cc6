"""The best figures measured on a run. Its folder keeps them for the card of its export."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from tfinv.errors import InputError
from tfinv.files import read_stored, stored_json, write_text
from tfinv.results.row import Row, distinct, read_rows, select
from tfinv.runs.run import MEASURED_FILE, is_repair
from tfinv.storage import locked, read_whole, updating


def measured_rows(run: Path | None) -> list[Row]:
    return [] if run is None else read_whole(_read, run / MEASURED_FILE)


def _read(path: Path) -> list[Row]:
    if not path.exists():
        return []
    return read_rows(read_stored("measured", path).get("results", ()), path)


def write_measured(folder: Path, rows: Sequence[Row]) -> None:
    content = {"results": [row.to_dict() for row in rows]}
    write_text(folder / MEASURED_FILE, stored_json("measured", content))


def record_rows(run: Path, rows: Sequence[Row]) -> None:
    """Keeps, for each transform, the measurement of more images, or else of more metrics.

    Of two equal ones, the newer stays. A run that is read-only, busy or half changed is left as
    it is, and so is a repair, whose figures are its proof.
    """

    def worth(measurement: Sequence[Row]) -> tuple[int, int]:
        return max((row.n for row in measurement), default=0), len(measurement)

    with contextlib.suppress(OSError, InputError):
        if is_repair(run):
            return
        with locked(run, may_recover=False), updating(run, [MEASURED_FILE]) as staging:
            earlier, kept = measured_rows(run), list[Row]()
            for name in distinct([*earlier, *rows], "transform"):
                kept += max(
                    select(rows, transform=name), select(earlier, transform=name), key=worth
                )
            write_measured(staging, kept)
