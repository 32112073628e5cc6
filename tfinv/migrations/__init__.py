"""Brings stored records of any earlier format to the current one.

No other code knows of earlier formats. To change a format, add a step to its kind: that raises
the number that new files get. A step takes and returns plain JSON, and is never changed again.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

from tfinv.migrations import results, runs

RecordKind: TypeAlias = Literal[
    "run", "card", "checkpoint", "split", "results", "measured", "record"
]
StoredRecord: TypeAlias = dict[str, Any]
"""A stored JSON object, without its `format`."""

_STEPS: Mapping[RecordKind, Sequence[Callable[[StoredRecord], StoredRecord]]] = {
    "run": runs.RUN_STEPS,
    "card": runs.CARD_STEPS,
    "checkpoint": (),
    "split": (),
    "results": results.RESULTS_STEPS,
    "measured": results.MEASURED_STEPS,
    "record": (),
}
"""The first step takes format 1 to 2, the second 2 to 3, and so on."""


def current_format(kind: RecordKind) -> int:
    return len(_STEPS[kind]) + 1


def migrate(kind: RecordKind, record: StoredRecord, format: int) -> StoredRecord:
    """Returns a record that was stored in `format` as this release would have stored it."""
    for step in _STEPS[kind][format - 1 :]:
        record = step(record)
    return record
