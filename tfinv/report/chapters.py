"""A study's results hold several experiments, and each is reported like one measurement."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tfinv.results.row import Row, array_name, distinct, select


def chapters(
    rows: Sequence[Row], arrays: Mapping[str, Any]
) -> Iterator[tuple[str, list[Row], dict[str, Any]]]:
    """Yields each experiment's name, rows and arrays. Other results are one, with no name."""
    for name in distinct(rows, "experiment"):
        prefix = array_name(name or "", "")
        own = {
            key.removeprefix(prefix): value
            for key, value in arrays.items()
            if key.startswith(prefix)
        }
        yield name or "", select(rows, experiment=name), own
