"""Tells what a MODEL path is and reads its card, all without TensorFlow."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tfinv.errors import InputError
from tfinv.files import PathLike, damaged, read_versioned_json
from tfinv.models.card import CARD_FORMAT, Card
from tfinv.models.keras_file import read_card
from tfinv.models.presets import PRESETS
from tfinv.training.run import MODEL_FILE, Run, is_run

EXPORT_CARD = Path("assets.extra", "model_card.json")


@dataclass(frozen=True)
class Located:
    kind: Literal["keras", "saved_model", "onnx"]
    path: Path
    name: str
    card: Card


def locate(model: PathLike) -> Located:
    """Accepts a run folder, a model file, a SavedModel, or a folder of its versions."""
    path = Path(model).expanduser()
    full = path.resolve()
    if is_run(path):
        run = Run.read(path)
        if run.outcome is None:
            raise InputError(
                f"{path} has not finished training. Finish it: tfinv train --out {path} --resume"
            )
        read_card(path / MODEL_FILE)  # names a missing or cut-off file
        return Located("keras", path / MODEL_FILE, full.name, run.card)
    if path.is_file() and path.suffix == ".keras":
        name = full.parent.name if path.name == MODEL_FILE and is_run(full.parent) else path.stem
        return Located("keras", path, name, read_card(path))
    if path.is_file() and path.suffix in (".h5", ".hdf5", ".onnx"):
        return Located("onnx" if path.suffix == ".onnx" else "keras", path, path.stem, Card())
    if (path / "saved_model.pb").is_file():
        return _saved_model(
            path, f"{full.parent.name}/{full.name}" if _is_version(full) else full.name
        )
    if path.is_dir() and (versions := export_versions(path)):
        newest = versions[max(versions)]
        if (newest / "saved_model.pb").is_file():
            return _saved_model(newest, full.name)

    if str(model) in PRESETS and not path.exists():
        raise InputError(f"{model} is a preset, not a trained model. Run `tfinv train` first.")
    problem = "is no model" if path.exists() else "does not exist"
    raise InputError(
        f"{path} {problem}. Give a run folder, a SavedModel, or a .keras, .h5 or .onnx file."
    )


def export_versions(folder: Path) -> dict[int, Path]:
    return {int(path.name): path for path in folder.iterdir() if _is_version(path)}


def _is_version(path: Path) -> bool:
    return path.name.isascii() and path.name.isdecimal()


def _saved_model(path: Path, name: str) -> Located:
    card_path = path / EXPORT_CARD
    if not card_path.exists():
        return Located("saved_model", path, name, Card())
    try:
        card = Card.from_dict(read_versioned_json(card_path, CARD_FORMAT))
    except TypeError as error:
        raise damaged(card_path, error) from error
    return Located("saved_model", path, name, card)
