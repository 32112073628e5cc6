"""Tells what a MODEL path is and reads its card, all without TensorFlow."""

from dataclasses import dataclass, replace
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
    kind: Literal["keras", "saved_model", "onnx", "litert"]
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
    if path.is_file() and path.suffix in (".h5", ".hdf5"):
        return Located("keras", path, path.stem, Card())
    if path.is_file() and path.suffix in (".onnx", ".tflite"):
        return _converted_file(path)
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
        f"{path} {problem}. Give a run, a SavedModel, or a .keras, .h5, .onnx or .tflite file."
    )


def export_versions(folder: Path) -> dict[int, Path]:
    return {int(path.name): path for path in folder.iterdir() if _is_version(path)}


def _is_version(path: Path) -> bool:
    return path.name.isascii() and path.name.isdecimal()


def card_beside(path: Path) -> Path:
    return path.with_name(f"{path.name}.card.json")


def read_export_card(path: Path) -> Card:
    """Returns an empty card if there is none: tfinv did not export the model."""
    if not path.exists():
        return Card()
    try:
        return Card.from_dict(read_versioned_json(path, CARD_FORMAT))
    except TypeError as error:
        raise damaged(path, error) from error


def _saved_model(path: Path, name: str) -> Located:
    return Located("saved_model", path, name, read_export_card(path / EXPORT_CARD))


def _converted_file(path: Path) -> Located:
    in_version = path.stem == "model" and not card_beside(path).exists()
    card = read_export_card(path.parent / EXPORT_CARD if in_version else card_beside(path))
    if card.preprocessing:  # the file pads inside, so its canvas is out of reach
        card = replace(card, preprocessing=replace(card.preprocessing, pad=0), configuration=None)
    return Located("onnx" if path.suffix == ".onnx" else "litert", path, path.stem, card)
