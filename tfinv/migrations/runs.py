"""Earlier formats of `run.json` and of the model card."""

from typing import Any

_Record = dict[str, Any]


def _unchanged(record: _Record) -> _Record:
    """Format 2 only added keys that could be left out."""
    return record


def _run_to_format_3(run: _Record) -> _Record:
    """Format 3 has every option. Before, a recipe left out the papers' sampling."""
    if "repair" in run:
        return run
    data = run["data"]
    return {
        "model_options": {},
        **run,
        "recipe": {"edge": "zeros", "interpolation": "nearest", **run["recipe"]},
        "preprocessing": _with_pixel_range(run["preprocessing"], data["source"], data.get("marks")),
    }


def _card_to_format_3(card: _Record) -> _Record:
    if not (card.get("preprocessing") and card.get("source")):
        return card
    preprocessing = _with_pixel_range(card["preprocessing"], card["source"], card.get("marks"))
    return {**card, "preprocessing": preprocessing}


def _with_pixel_range(preprocessing: _Record, source: _Record, marks: list[str] | None) -> _Record:
    """Before there were sample hashes, 16-bit files were scaled by their type, not their values."""
    if source["kind"] in ("folder", "csv") and marks is None:
        return {**preprocessing, "pixel_range": preprocessing.get("pixel_range") or [0, 65535]}
    return preprocessing


RUN_STEPS = (_unchanged, _run_to_format_3)
CARD_STEPS = (_unchanged, _card_to_format_3)
