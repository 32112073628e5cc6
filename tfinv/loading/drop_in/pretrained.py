"""The repair of a hub's module whose weights alone changed: a folder that its library loads."""

import json
import shutil
from pathlib import Path

from tfinv.files import write_text
from tfinv.loading.drop_in.interface import DropIn, Saved
from tfinv.loading.drop_in.pytorch import write_weights
from tfinv.loading.export_layout import card_beside
from tfinv.loading.hub.client import CONFIG_FILE, WEIGHTS_FILE
from tfinv.loading.hub.own_library import OwnLibrary
from tfinv.runs.run import PRETRAINED_FOLDER


def save(drop_in: DropIn, origin: OwnLibrary, folder: Path) -> Saved:
    path = folder / PRETRAINED_FOLDER
    path.mkdir()
    adapter = drop_in.core.adapter
    write_weights(adapter.source, path / WEIGHTS_FILE)
    config = dict(origin.config.values)
    config |= {key: "float32" for key in ("dtype", "torch_dtype") if key in config}
    write_text(path / CONFIG_FILE, json.dumps(config, indent=2))
    for file in origin.other_files():
        shutil.copyfile(file, path / file.name)
    card_beside(path).write_bytes(drop_in.card.to_bytes(keep_paths=True))
    reopened = drop_in.run_by(adapter.open(path, drop_in.card, {}))
    remark = _how_to_load(adapter.source, "model_type" not in config, drop_in.core.task.name)
    return Saved(path, reopened, origin.config.library, [remark])


def _how_to_load(module: object, is_of_timm: bool, task: str) -> str:
    """A classifier gives embeddings without its last layer, which the folder then lacks."""
    if is_of_timm:
        headless = ", num_classes=0" * (task == "embeddings")
        return (
            f'Load it with `timm.create_model(f"local-dir:{{path}}", pretrained=True{headless})`.'
        )
    kind = "AutoModelForImageClassification" if task == "classes" else type(module).__name__
    is_cut = task == "embeddings" and hasattr(module, "classifier")
    cut = ", and take off its `classifier`" * is_cut
    return f"Load it with `transformers.{kind}.from_pretrained(path)`{cut}."
