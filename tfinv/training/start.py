"""Starts or resumes a run: decides what the folder allows, then joins data, model and loop."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tfinv.backend import prefer_onednn
from tfinv.clock import Clock
from tfinv.data.image_set import ImageSet, describe_shape
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.errors import InputError
from tfinv.loading.keras_file import is_whole
from tfinv.progress import Progress
from tfinv.runs.folder import (
    REPLACEMENT_FOLDER,
    drop_replacement,
    require_run_or_nothing,
    take_place,
)
from tfinv.runs.recipe import Recipe
from tfinv.runs.run import CHECKPOINT_FILE, MODEL_FILE, RECORD_FILE, Run, is_run
from tfinv.runs.settings import Settings
from tfinv.spelling import spell
from tfinv.storage import locked, updating
from tfinv.training.arguments import Arguments, new_settings, resumed_settings
from tfinv.training.checkpoint import Checkpoint
from tfinv.training.starting_point import (
    RunData,
    fingerprint_of,
    image_form,
    load_starting_file,
    read_data,
    starting_model,
)
from tfinv.versions import library_versions

if TYPE_CHECKING:
    import keras

    from tfinv.training.fit import Fitting

_MOST_BYTES_A_BATCH = 2**30


@dataclass(frozen=True)
class CallOptions:
    """What holds for one call that trains a run, and is no part of its record."""

    progress: Progress
    callbacks: Sequence["keras.callbacks.Callback"] = ()
    tensorboard: bool = False
    deterministic: bool = True
    clock: Clock | None = None


def train_run(
    folder: Path, given: Arguments, resume: bool, overwrite: bool, call: CallOptions
) -> Run:
    if resume and overwrite:
        raise InputError(
            f"{spell('resume')} keeps a run and {spell('overwrite')} replaces it. Pass only one."
        )
    with locked(folder):
        replacement = folder / REPLACEMENT_FOLDER
        drop_replacement(folder, only_if_untrained=True)
        if resume and is_run(replacement):
            return take_place(_resume(replacement, given, call), folder)
        if resume and is_run(folder):
            return _resume(folder, given, call)
        if resume and "preset" not in given:
            raise InputError(f"There is no run in {folder} to resume. Check {spell('out')}.")
        settings = new_settings(given)
        _require_free(folder, overwrite)
        if settings.model_file == (folder / MODEL_FILE).resolve():
            raise InputError(
                f"Overwriting {folder} would delete the model that training starts from. Choose "
                f"another {spell('out')}, or train it further with {spell('resume', True)} and "
                f"more {spell('epochs')}."
            )
        if not is_run(folder):
            return _train(folder, settings, call)
        require_run_or_nothing(replacement)
        drop_replacement(folder)
        try:
            with locked(replacement):
                run = _train(replacement, settings, call)
        finally:
            drop_replacement(folder, only_if_untrained=True)
        return take_place(run, folder)


def _resume(folder: Path, given: Arguments, call: CallOptions) -> Run:
    earlier = Run.read(folder)
    settings = resumed_settings(earlier.settings, given, folder)
    is_finished = earlier.finished and is_whole(folder / MODEL_FILE)  # else the checkpoint mends it
    if is_finished and settings.recipe == earlier.settings.recipe:
        call.progress.say(f"{folder} is already finished. More epochs would train it further.")
        return earlier
    has_epochs = earlier.outcome or (folder / CHECKPOINT_FILE).exists()
    checkpoint = Checkpoint.load(folder / CHECKPOINT_FILE) if has_epochs else Checkpoint()
    if (done := len(checkpoint.history)) > settings.recipe.planned_epochs(checkpoint.history):
        raise InputError(f"{folder} already has {done} epochs. Ask for at least as many.")
    return _train(folder, settings, call, earlier, checkpoint)


def finish_run(folder: Path, settings: Settings, splits: RunData, call: CallOptions) -> Run:
    """Trains on data that is already read, from wherever an earlier try in `folder` stopped."""
    with locked(folder):
        has_epochs = is_run(folder) and (folder / CHECKPOINT_FILE).exists()
        earlier = Run.read(folder) if has_epochs else None
        checkpoint = Checkpoint.load(folder / CHECKPOINT_FILE) if has_epochs else None
        return _train(folder, settings, call, earlier, checkpoint, splits)


def _require_free(folder: Path, overwrite: bool) -> None:
    require_run_or_nothing(folder)
    if is_run(folder) and not overwrite:
        if Run.read(folder).finished:
            raise InputError(
                f"{folder} holds a finished run. Choose another {spell('out')}, or pass "
                f"{spell('overwrite', True)}."
            )
        raise InputError(
            f"{folder} holds an unfinished run. Pass {spell('resume', True)} to go on, or "
            f"{spell('overwrite', True)} to restart."
        )


def _train(
    folder: Path,
    settings: Settings,
    call: CallOptions,
    earlier: Run | None = None,
    checkpoint: Checkpoint | None = None,
    splits: RunData | None = None,
) -> Run:
    progress = call.progress
    if settings.recipe.batch_size > settings.recipe.devices:
        prefer_onednn()
    if settings.recipe.devices > 1:
        from tfinv.training.loop.devices import choose_devices

        choose_devices(settings.recipe.devices)  # before a reader starts TensorFlow with one CPU
    loaded = load_starting_file(settings)
    splits = splits or read_data(settings, loaded, progress)
    data = splits.train
    fingerprint = fingerprint_of(settings, loaded, splits)
    if earlier and earlier.fingerprint != fingerprint:
        raise _changed_since(earlier)
    height, width, channels = data.image_shape
    size = settings.image_size or (height, width)
    form = replace(image_form(settings, loaded), pixel_range=data.pixel_range)
    preprocessing = Preprocessing.of(form, size, channels, settings.pad)
    _require_small_batches(settings.recipe, len(data), preprocessing)

    from tfinv.training.fine_tuning import with_suitable_rate
    from tfinv.training.fit import Fitting
    from tfinv.training.loop.devices import choose_devices, deterministic_kernels

    devices = choose_devices(settings.recipe.devices)
    start = starting_model(settings, loaded, data, preprocessing)
    settings, choice = settings.fitted_to(data)
    decided = {"resize": preprocessing.resize, "recipe": with_suitable_rate(settings.recipe, start)}
    run = Run(
        path=folder,
        settings=settings.model_copy(update=decided),
        preprocessing=preprocessing,
        class_names=data.class_names,
        output=start.output,
        data_name=data.name,
        fingerprint=fingerprint,
        versions=library_versions(),
        outcome=earlier.outcome if earlier else None,
        sample_hashes=data.sample_hashes,
        validation_fingerprint=splits.validation_fingerprint,
    )
    with deterministic_kernels(call.deterministic):  # Keras decides on XLA as it compiles
        fitting = Fitting(run, start, data, splits.validation, devices, progress, call.callbacks)
        fitting.announce(splits.test, choice)
        return _fit(fitting, checkpoint or Checkpoint(), splits.test, call)


def _require_small_batches(recipe: Recipe, images: int, preprocessing: Preprocessing) -> None:
    """The system ends a process that outgrows the memory, and leaves it no time to say why."""
    image_bytes = 4 * math.prod(preprocessing.canvas_shape)
    most = max(_MOST_BYTES_A_BATCH // image_bytes, 1) * recipe.devices
    if min(recipe.batch_size, images) > most:
        raise InputError(
            f"A batch of {recipe.batch_size} images of {describe_shape(preprocessing.canvas)} is "
            f"over the limit of {_MOST_BYTES_A_BATCH // 2**30} GiB a device. Lower "
            f"{spell('batch_size')} to {most} at most, or lower {spell('image_size')}."
        )


def _changed_since(run: Run) -> InputError:
    release = run.versions.get("tfinv")
    is_other_release = release != library_versions()["tfinv"]
    other_cause = f", or tfinv {release} split the data in another way" if is_other_release else ""
    return InputError(
        f"The data or the starting model has changed since {run.path} was started{other_cause}. "
        f"Restore it, or start again with {spell('overwrite', True)}."
    )


def _fit(fitting: "Fitting", checkpoint: Checkpoint, test: ImageSet, call: CallOptions) -> Run:
    from tfinv.training.callbacks import TensorBoardLog

    run, folder = fitting.run, fitting.run.path
    if checkpoint.history:
        call.progress.say(f"Resuming after epoch {len(checkpoint.history)}")
    is_new = not is_run(folder)
    with updating(folder, [RECORD_FILE]) as staging:
        run.write(staging)
    try:
        with TensorBoardLog(folder, call.tensorboard) as log:
            fitting.train(checkpoint, test, after_save=log.catch_up, clock=call.clock)
    except Exception:
        if is_new and not checkpoint.history:
            (folder / RECORD_FILE).unlink()
        raise
    return fitting.finish(checkpoint, test)
