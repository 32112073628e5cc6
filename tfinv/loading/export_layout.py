"""Where an export keeps its versions, its signatures and its card."""

from dataclasses import replace
from pathlib import Path

from tfinv.runs.card import Card
from tfinv.storage import CARD_SUFFIX

EXPORT_CARD = Path("assets.extra", "model_card.json")
DEFAULT_SIGNATURE = "serving_default"
CANVAS_SIGNATURE = "serve_canvas"
BYTES_SIGNATURE = "serve_bytes"


def is_version(path: Path) -> bool:
    return path.name.isascii() and path.name.isdecimal()


def export_versions(folder: Path) -> dict[int, Path]:
    return {int(path.name): path for path in folder.iterdir() if is_version(path)}


def card_beside(path: Path) -> Path:
    return path.with_name(path.name + CARD_SUFFIX)


def read_export_card(path: Path) -> Card:
    """Returns an empty card if there is none: tfinv did not write the model."""
    if not path.exists():
        return Card()
    card = Card.read(path)
    return replace(card, score_output=card.score_output or "scores")  # as every export names it
