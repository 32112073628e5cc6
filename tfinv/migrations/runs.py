"""Earlier formats of `run.json` and of the model card."""

from typing import Any

_Record = dict[str, Any]


def _unchanged(record: _Record) -> _Record:
    """Format 2 only added keys that may be left out."""
    return record


RUN_STEPS = (_unchanged,)
CARD_STEPS = (_unchanged,)
