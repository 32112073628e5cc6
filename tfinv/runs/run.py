"""The run folder: `run.json`, `history.csv`, `model.keras` and the checkpoint."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from tfinv.data.dataset import Dataset
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.errors import InputError
from tfinv.files import damaged, dumped, read_as, read_stored, stored_json, write_text
from tfinv.migrations import StoredRecord
from tfinv.models.presets import resolve_options
from tfinv.runs.card import Card
from tfinv.runs.recipe import History, Recipe
from tfinv.runs.settings import Settings
from tfinv.spelling import spell
from tfinv.storage import read_whole
from tfinv.tasks.class_scores import OutputKind

RECORD_FILE = "run.json"
MODEL_FILE = "model.keras"
# A repair has one of these in its place, by what came in.
ONNX_FILE = "model.onnx"
SAVED_MODEL_FOLDER = "saved_model"
WEIGHTS_FILE = "model.safetensors"
PRETRAINED_FOLDER = "pretrained"
REPAIRED_MODELS = (MODEL_FILE, ONNX_FILE, SAVED_MODEL_FOLDER, WEIGHTS_FILE, PRETRAINED_FOLDER)
ALTERNATIVES_FOLDER = "alternatives"
HISTORY_FILE = "history.csv"
CHECKPOINT_FILE = "checkpoint.npz"
MEASURED_FILE = "measured.json"


@dataclass(frozen=True)
class Outcome:
    """How a training ended. It describes `model.keras`.

    Attributes:
        processor: The name of the CPU that finished it. Empty where that is not known.
        cores: How many of its cores the training could use.
    """

    epochs: int
    kept_epoch: int
    test_accuracy: float
    test_images: int
    parameters: int
    device: str
    processor: str = ""
    cores: int | None = None


@dataclass(frozen=True)
class _DataRecord:
    """The part `data` of `run.json`."""

    name: str
    source: Dataset
    limit: int | None
    classes: tuple[str, ...] | None
    fingerprint: str
    validation_fingerprint: str | None = None
    sample_hashes: Annotated[tuple[str, ...] | None, Field(alias="marks")] = None


@dataclass(frozen=True)
class _RunFile:
    """The layout of `run.json`."""

    finished: bool
    preset: str
    options: dict[str, Any]
    model_options: dict[str, Any]
    recipe: Recipe
    seed: int
    data: _DataRecord
    preprocessing: Preprocessing
    class_names: tuple[str, ...]
    output: OutputKind
    outcome: Outcome | None
    versions: dict[str, str]

    def settings(self) -> Settings:
        """An option of the preset that the record lacks takes its default."""
        model_options = {
            key: tuple(value) if isinstance(value, list) else value
            for key, value in self.model_options.items()
        }
        return Settings.of(
            {**vars(self), **vars(self.data), **vars(self.preprocessing)},
            options=self.options and resolve_options(self.preset, self.options),
            model_options=model_options,
        )


@dataclass(frozen=True)
class Run:
    """A run folder and its record.

    Attributes:
        fingerprint: A digest of the training images, and of the file that is fine-tuned, if any.
        finished: False while there are epochs left to train.
        outcome: None until the first finish. A run that is being trained further keeps its own.
        sample_hashes: Of some of its images. By them its training data is known again.
        validation_fingerprint: A digest of the data's own validation images, if it records one.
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
    sample_hashes: tuple[str, ...] | None = None
    validation_fingerprint: str | None = None

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def card(self) -> Card:
        settings = self.settings
        return Card(
            output=self.output,
            preprocessing=self.preprocessing,
            class_names=self.class_names,
            preset=None if settings.model_file else settings.preset,
            source=settings.source,
            data_name=self.data_name,
            configuration=settings.configuration(self.fingerprint),
            seed=settings.seed,
            test_accuracy=self.outcome.test_accuracy if self.outcome else None,
            sample_hashes=self.sample_hashes,
            revision=settings.revision,
        )

    def write(self, folder: Path) -> None:
        settings = self.settings
        data = _DataRecord(
            name=self.data_name,
            source=settings.source,
            limit=settings.limit,
            classes=settings.classes,
            fingerprint=self.fingerprint,
            validation_fingerprint=self.validation_fingerprint,
            sample_hashes=self.sample_hashes,
        )
        record = _RunFile(
            finished=self.finished,
            preset=settings.preset,
            options=dict(settings.options),
            model_options=dict(settings.model_options),
            recipe=settings.recipe,
            seed=settings.seed,
            data=data,
            preprocessing=self.preprocessing,
            class_names=self.class_names,
            output=self.output,
            outcome=self.outcome,
            versions=self.versions,
        )
        write_text(folder / RECORD_FILE, stored_json("run", dumped(record), keep_paths=True))

    @staticmethod
    def read(path: Path) -> "Run":
        file = path / RECORD_FILE
        stored = read_record(path)
        if "repair" in stored:
            raise InputError(
                f"{path} holds a repaired model, and no training to go on with. Choose another "
                f"{spell('out')}. To train it further, start from {path / MODEL_FILE}."
            )
        record = read_as(_RunFile, stored, file)
        try:
            settings = record.settings()
        except InputError as error:
            raise damaged(file, error) from error
        return Run(
            path=path,
            settings=settings,
            preprocessing=record.preprocessing,
            class_names=record.class_names,
            output=record.output,
            data_name=record.data.name,
            fingerprint=record.data.fingerprint,
            versions=record.versions,
            finished=record.finished,
            outcome=record.outcome,
            sample_hashes=record.data.sample_hashes,
            validation_fingerprint=record.data.validation_fingerprint,
        )


def write_history(folder: Path, history: History) -> None:
    table = io.StringIO()
    columns = dict.fromkeys(key for row in history for key in row)  # callbacks may add some
    writer = csv.DictWriter(table, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: f"{value:.6g}" for key, value in row.items()} for row in history)
    write_text(folder / HISTORY_FILE, table.getvalue())


def training_seconds(folder: Path) -> float:
    rows = csv.DictReader(read_whole(Path.read_text, folder / HISTORY_FILE).splitlines())
    return round(sum(float(row["seconds"]) for row in rows), 1)


def read_record(folder: Path) -> StoredRecord:
    return read_whole(lambda file: read_stored("run", file), folder / RECORD_FILE)


def is_run(path: Path) -> bool:
    return read_whole(Path.is_file, path / RECORD_FILE)


def is_repair(path: Path) -> bool:
    """Tells a run that `fix` made from one that `train` made."""
    return "repair" in read_record(path)


def model_of_repair(record: StoredRecord) -> str:
    """Returns the name of its file. A folder may come from anyone, so it is one of tfinv's."""
    repair = record["repair"]
    name = repair.get("file") if isinstance(repair, dict) else None
    return name if name in REPAIRED_MODELS else MODEL_FILE
