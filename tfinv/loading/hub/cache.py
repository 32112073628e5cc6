"""Keeps each converted model of the hub, since loading it is quicker than converting it again."""

import hashlib
import tempfile
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import keras
import numpy as np

import tfinv
from tfinv.loading.hub.client import HubRepository
from tfinv.loading.keras_file import is_whole
from tfinv.loading.outputs import scores_agree

_TOLERANCE = 1e-5
_TRIAL_SIDE = 64  # for a model of any size


def converted(repository: HubRepository, convert: Callable[[], keras.Model]) -> keras.Model:
    """Returns the kept model, or else converts and keeps it. No fault of the cache is an error."""
    if (folder := repository.cache_folder()) is None:
        return convert()
    path = folder / f"{_key(repository)}.keras"
    if is_whole(path):
        with suppress(Exception):  # Keras and h5py each have their own kinds
            return _load(path)
    model = convert()
    with suppress(Exception):
        _keep(model, path)
    return model


def _key(repository: HubRepository) -> str:
    origin = [str(repository.revision), tfinv.__version__, keras.__version__, version("keras-hub")]
    return hashlib.sha256(" ".join(origin).encode()).hexdigest()[:32]


def _load(path: Path) -> keras.Model:
    return keras.saving.load_model(path, compile=False, safe_mode=True)


def _keep(model: keras.Model, path: Path) -> None:
    """It replaces what other commits and releases have left, if it loads as the same model."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        staged = Path(scratch, path.name)
        model.save(staged)
        shape = [side or _TRIAL_SIDE for side in model.input.shape[1:]]
        noise = np.random.default_rng(0).random((2, *shape), np.float32)
        found, expected = (keras.ops.convert_to_numpy(x(noise)) for x in (_load(staged), model))
        if scores_agree(found, expected, _TOLERANCE):
            for earlier in path.parent.glob("*.keras"):
                earlier.unlink(missing_ok=True)
            staged.replace(path)
