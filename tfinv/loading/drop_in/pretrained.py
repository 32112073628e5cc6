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

_CALLS = {
    "timm": 'timm.create_model(f"local-dir:{path}", pretrained=True)',
    "transformers": "transformers.AutoModelForImageClassification.from_pretrained(path)",
}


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
    call = _CALLS["transformers" if "model_type" in config else "timm"]
    if "model_type" in config and drop_in.core.task.name != "classes":
        call = f"transformers.{type(adapter.source).__name__}.from_pretrained(path)"
    return Saved(path, reopened, origin.config.library, [f"Load it with `{call}`."])
