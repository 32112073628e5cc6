"""The run folder: `run.json`, `history.csv`, `model.keras` and the checkpoint."""

import csv
import hashlib
import io
import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from tfinv.data.dataset import Dataset
from tfinv.data.preprocessing import Preprocessing
from tfinv.errors import InputError
from tfinv.files import damaged, read_as, read_stored, to_json, write_text
from tfinv.models.presets import resolve_options
from tfinv.runs.card import Card, OutputKind
from tfinv.runs.recipe import FIRST_OPTIONS, History
from tfinv.runs.settings import Settings
from tfinv.spelling import spell
from tfinv.storage import read_whole

RUN_FORMAT = 2
RECORD_FILE = "run.json"
MODEL_FILE = "model.keras"
HISTORY_FILE = "history.csv"
CHECKPOINT_FILE = "checkpoint.npz"
MEASURED_FILE = "measured.json"


@dataclass(frozen=True)
class Outcome:
    """Describes `model.keras`."""

    epochs: int
    kept_epoch: int
    test_accuracy: float
    test_images: int
    parameters: int
    device: str


@dataclass(frozen=True)
class Run:
    """A run folder and its record.

    Attributes:
        fingerprint: A digest of the training images, and of the file that is fine-tuned, if any.
        finished: False while there are epochs left to train.
        outcome: None until the first finish. A run that is being trained further keeps its own.
        marks: Digests by which its training data is known again.
    """

    path: Path
    settings: Settings
    preprocessing: Preprocessing
    class_names: tuple[str, ...]
    output: OutputKind
    data_name: str
    fingerprint: str
    versions: dict[str, str]
    finished: bool = False
    outcome: Outcome | None = None
    marks: tuple[str, ...] | None = None

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def card(self) -> Card:
        settings = self.settings
        file = settings.model_file
        made_by = [
            None if file else settings.preset,
            {**settings.options, **settings.model_options},
            settings.recipe.to_dict(),
            replace(self.preprocessing, pixel_range=None).to_dict(),  # the fingerprint covers that
            self.fingerprint,
        ]
        digest = hashlib.sha256(json.dumps(made_by, sort_keys=True).encode()).hexdigest()[:16]
        return Card(
            output=self.output,
            preprocessing=self.preprocessing,
            class_names=self.class_names,
            preset=None if file else settings.preset,
            source=settings.source,
            data_name=self.data_name,
            configuration=digest,
            seed=settings.seed,
            test_accuracy=self.outcome.test_accuracy if self.outcome else None,
            marks=self.marks,
        )

    def write(self, folder: Path) -> None:
        settings, recipe = self.settings, self.settings.recipe.to_dict()
        is_first_format = (
            recipe.keys() == FIRST_OPTIONS and not self.preprocessing.needs_second_format
        )
        record = {
            # The oldest format that holds it, so that an earlier release opens what it can.
            "format": 1 if is_first_format else RUN_FORMAT,
            "finished": self.finished,
            "preset": settings.preset,
            "options": settings.options,
            "model_options": settings.model_options,
            "recipe": recipe,
            "seed": settings.seed,
            "data": {
                "name": self.data_name,
                "source": settings.source.to_dict(),
                "limit": settings.limit,
                "classes": settings.classes,
                "fingerprint": self.fingerprint,
                "marks": self.marks,
            },
            "preprocessing": self.preprocessing.to_dict(),
            "class_names": self.class_names,
            "output": self.output,
            "outcome": self.outcome and asdict(self.outcome),
            "versions": self.versions,
        }
        write_text(folder / RECORD_FILE, to_json(record, keep_paths=True))

    @staticmethod
    def read(path: Path) -> "Run":
        file, record = path / RECORD_FILE, read_record(path)
        if "repair" in record:
            raise InputError(
                f"{path} holds a repaired model, and no training to go on with. Choose another "
                f"{spell('out')}. To train it further, start from {path / MODEL_FILE}."
            )
        try:
            data = record["data"]
            settings = {**record, **data, **record["preprocessing"]}
            settings["options"] = record["options"] and resolve_options(
                record["preset"], record["options"]
            )
            settings["model_options"] = {
                key: tuple(value) if isinstance(value, list) else value
                for key, value in record.get("model_options", {}).items()
            }
            settings["source"] = read_as(Dataset, data["source"], file).as_recorded(
                data.get("marks")
            )
            fields = {"path": path, "settings": settings, "data_name": data["name"]}
        except (KeyError, TypeError, AttributeError, InputError) as error:
            raise damaged(file, error) from error
        return read_as(Run, {**record, **data, **fields}, file)


def write_history(folder: Path, history: History) -> None:
    table = io.StringIO()
    columns = dict.fromkeys(key for row in history for key in row)  # callbacks may add some
    writer = csv.DictWriter(table, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: f"{value:.6g}" for key, value in row.items()} for row in history)
    write_text(folder / HISTORY_FILE, table.getvalue())


def read_record(folder: Path) -> dict[str, Any]:
    return read_whole(lambda file: read_stored("run", file), folder / RECORD_FILE)


def is_run(path: Path) -> bool:
    return read_whole(Path.is_file, path / RECORD_FILE)


def is_repair(path: Path) -> bool:
    """Tells a run that `fix` made from one that `train` made."""
    return "repair" in read_record(path)
