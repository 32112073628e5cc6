"""Starts or resumes a run: decides what the folder allows, then joins data, model and loop."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tfinv.data.image_set import ImageSet, describe_shape
from tfinv.data.preprocessing import Preprocessing, require_fit
from tfinv.errors import InputError, warn
from tfinv.files import PARTIAL_PREFIX, check_writable_folder
from tfinv.models import build
from tfinv.models.card import OutputKind
from tfinv.models.keras_file import load_model, read_card
from tfinv.progress import Progress
from tfinv.training.checkpoint import Checkpoint
from tfinv.training.run import (
    CHECKPOINT_FILE,
    RECORD_FILE,
    Run,
    is_run,
    remove_leftovers,
    remove_training_files,
)
from tfinv.training.settings import Settings, new_settings, resumed_settings
from tfinv.versions import library_versions

if TYPE_CHECKING:
    import keras


def train_run(
    folder: Path, given: Mapping[str, Any], resume: bool, overwrite: bool, progress: Progress
) -> Run:
    """Trains into `folder`. `given` holds the arguments of `tfinv.train` that are not None."""
    if resume and overwrite:
        raise InputError("--resume keeps a run and --overwrite replaces it. Pass only one.")
    check_writable_folder(folder)
    if not (resume and is_run(folder)):
        if resume and "preset" not in given:
            raise InputError(f"There is no run in {folder} to resume. Check --out.")
        settings = new_settings(given)
        _require_free(folder, overwrite)
        return _train(folder, settings, None, Checkpoint(), progress)

    earlier = Run.read(folder)
    settings = resumed_settings(earlier.settings, given, folder)
    if earlier.finished and settings.recipe == earlier.settings.recipe:
        progress.say(f"{folder} is already finished. A higher --epochs would train it further.")
        return earlier
    has_epochs = earlier.outcome or (folder / CHECKPOINT_FILE).exists()
    checkpoint = Checkpoint.load(folder / CHECKPOINT_FILE) if has_epochs else Checkpoint()
    if (done := len(checkpoint.history)) > settings.recipe.planned_epochs(checkpoint.history):
        raise InputError(f"{folder} already has {done} epochs. Ask for at least as many.")
    return _train(folder, settings, earlier, checkpoint, progress)


def _require_free(folder: Path, overwrite: bool) -> None:
    if is_run(folder) and not overwrite:
        if Run.read(folder).finished:
            raise InputError(
                f"{folder} holds a finished run. Choose another --out, or pass --overwrite."
            )
        raise InputError(
            f"{folder} holds an unfinished run. Pass --resume to go on, or --overwrite to restart."
        )
    names = [path.name for path in folder.iterdir()] if folder.exists() else []
    if not is_run(folder) and any(not name.startswith((PARTIAL_PREFIX, ".DS_")) for name in names):
        raise InputError(f"{folder} holds files and is no run. Choose a new or empty --out folder.")


def _train(
    folder: Path,
    settings: Settings,
    earlier: Run | None,
    checkpoint: Checkpoint,
    progress: Progress,
) -> Run:
    if settings.recipe.devices > 1:
        from tfinv.training.devices import choose_devices

        choose_devices(settings.recipe.devices)  # before a reader starts TensorFlow with one CPU
    data, test = _read_data(settings, progress)
    fingerprint = _fingerprint(settings, data)
    if earlier and earlier.fingerprint != fingerprint:
        raise InputError(
            f"The data or the starting model has changed since {folder} was started. Restore it, "
            "or start again with --overwrite."
        )
    height, width, channels = data.image_shape
    preprocessing = Preprocessing(settings.image_size or (height, width), channels, settings.pad)

    from tfinv.training.devices import choose_devices
    from tfinv.training.fit import Fitting

    devices = choose_devices(settings.recipe.devices)
    model, output = _starting_model(settings, data, preprocessing)
    run = Run(
        path=folder,
        settings=replace(settings, image_size=preprocessing.image_size),
        preprocessing=preprocessing,
        class_names=data.class_names,
        output=output,
        data_name=data.name,
        fingerprint=fingerprint,
        versions=library_versions(),
        outcome=earlier.outcome if earlier else None,
    )
    fitting = Fitting(run, model, data, devices, progress)
    progress.say(
        f"Training {Path(settings.preset).name} ({model.count_params():,} parameters) on "
        f"{len(fitting.training):,} images of {data.name}, canvas "
        f"{describe_shape(preprocessing.canvas)}, on the {devices.description}"
    )
    if checkpoint.history:
        progress.say(f"Resuming after epoch {len(checkpoint.history)}")

    def replace_old_run() -> None:
        remove_training_files(folder)
        run.write()

    is_new, existed = not is_run(folder), folder.exists()
    remove_leftovers(folder)
    if is_new or earlier:  # a run that is overwritten stays whole until the first epoch succeeds
        run.write()
    try:
        fitting.train(checkpoint, before_first_save=replace_old_run)
    except InputError:
        if is_new and not checkpoint.history:
            (folder / RECORD_FILE).unlink()
            if not existed:
                folder.rmdir()
        raise
    return fitting.finish(checkpoint, test)


def _read_data(settings: Settings, progress: Progress) -> tuple[ImageSet, ImageSet]:
    """Reads the test split too, so that a fault in it shows before training and not after."""
    data, test = (
        settings.source.read(
            split,
            limit=settings.limit,
            classes=settings.classes,
            image_size=settings.image_size,
            progress=progress,
        )
        for split in ("train", "test")
    )
    if len(np.unique(data.labels)) < 2:
        raise InputError(
            f"The training images of {data.name} are all of one class. Use two or more classes, "
            "or raise --limit."
        )
    compared = slice(2 if settings.image_size else 0, None)
    if data.image_shape[compared] != test.image_shape[compared]:
        raise InputError(
            f"{data.name} has training images of {describe_shape(data.image_shape)} and test "
            f"images of {describe_shape(test.image_shape)}. Give both one shape."
        )
    return data, test


def _fingerprint(settings: Settings, data: ImageSet) -> str:
    if settings.model_file is None:
        return data.fingerprint()
    read_card(settings.model_file)  # names a missing or cut-off file
    with settings.model_file.open("rb") as file:
        return f"{data.fingerprint()}-{hashlib.file_digest(file, 'sha256').hexdigest()[:16]}"


def _starting_model(
    settings: Settings, data: ImageSet, preprocessing: Preprocessing
) -> tuple["keras.Model", OutputKind]:
    import keras

    from tfinv.models.interface import checked_scores, input_shape_of, output_kind

    keras.utils.set_random_seed(settings.seed)
    num_classes = len(data.class_names)
    name = Path(settings.preset).name
    if settings.model_file is None:
        model = build(settings.preset, preprocessing.canvas_shape, num_classes, **settings.options)
    else:
        model = load_model(settings.model_file)
        require_fit(name, input_shape_of(model, name), data.images, data.name, preprocessing)
        if read_card(settings.model_file).class_names not in (None, data.class_names):
            warn(f"{name} was trained on other classes than {data.name} has; it will relearn them.")

    sample = preprocessing(data.images[:2])
    outputs = keras.tree.map_structure(keras.ops.convert_to_numpy, model(sample))
    scores = checked_scores(outputs, len(sample), name)
    if scores.shape[1] != num_classes:
        raise InputError(
            f"{name} has {scores.shape[1]} outputs, but {data.name} has {num_classes} classes. "
            "Replace its last layer, or pick classes with --classes."
        )
    return model, output_kind(scores, model)
