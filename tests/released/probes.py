"""What `make_files.py` asked of the release, and the tests ask again. Public names only."""

import csv
import inspect
import json
from pathlib import Path

import numpy as np
import typer

import tfinv
import tfinv.cli

V1 = Path(__file__).parent / "v1"

_SMALL = {"data": "digits", "classes": "0,1,2", "limit": 200, "epochs": 2, "batch_size": 20}
RUNS = {
    "cnn": {
        **_SMALL,
        "preset": "cnn",
        "options": {"filters": (4, 4, 8), "units": (16,), "dropout": 0.2},
        "pad": 2,
        "learning_rate": 1e-2,
        "decay": 0.9,
        "translate": "10%",
        "rotate": 15,
        "scale": (0.9, 1.2),
        "validation": "20%",
        "keep": "last",
    },
    # Shifts in pixels, and transforms drawn once, take other paths.
    "mlp": {
        **_SMALL,
        "preset": "mlp",
        "options": {"units": (6,)},
        "pad": 0,
        "learning_rate": 3e-3,
        "translate": 2,
        "draw": "once",
        "validation": 30,
    },
}
EXPORTS = ("exports/cnn/1", "exports/cnn.onnx", "exports/cnn.tflite")
MODELS = ("runs/cnn", "runs/cnn/model.keras", "runs/mlp", *EXPORTS)
ALL_TRANSFORMS = {"translate": 6, "rotate": 40, "scale": (0.6, 1.6), "mixed": True}


def plain(value):
    """Returns a value as it comes back from a JSON file."""
    return json.loads(json.dumps(value, default=repr))


def history(folder):
    with (Path(folder) / "history.csv").open(newline="") as file:
        return [
            {key: float(row[key]) for key in ("loss", "val_loss")} for row in csv.DictReader(file)
        ]


def flat_weights(run):
    return np.concatenate([weight.ravel() for weight in tfinv.load(run).model.get_weights()])


def where_the_ink_is(images):
    """A model with a class for each of 4x4 cells, so that any warp shows in its scores."""
    return images.reshape(-1, 4, 8, 4, 8).sum(axis=(2, 4)).reshape(-1, 16) / 4


def evaluate_blobs(**arguments):
    """Measures that model on one soft blob an image. Soft, so that rounding a pixel is harmless."""
    dy, dx = np.arange(32) - np.random.RandomState(0).uniform(6, 26, (2, 64, 1))
    images = np.exp(-(dy[:, :, None] ** 2 + dx[:, None, :] ** 2) / 12).astype("float32")
    labels = where_the_ink_is(images).argmax(axis=1)
    arguments |= {"edge": "zeros", "interpolation": "nearest", "verbose": False}
    return tfinv.evaluate(where_the_ink_is, images, labels, **arguments).rows


def public_names():
    """Returns each name in an `__all__`, and each documented method, with its object."""
    modules = (tfinv, tfinv.layers, tfinv.models, tfinv.measure)
    names = {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in m.__all__}
    results = tfinv.Results([])
    for method in ("load", "misses", "save", "to_csv", "to_json"):
        names[f"Results.{method}"] = getattr(results, method)
    classifier = tfinv.load(where_the_ink_is)
    return names | {
        "classifier.predict": classifier.predict,
        "SpatialTransformer.compute_theta": tfinv.layers.SpatialTransformer().compute_theta,
        "CapsuleMask.call": tfinv.layers.CapsuleMask().call,
    }


def arguments_of(function):
    """Returns each named argument's position and default, where it has them."""
    arguments = {}
    for position, item in enumerate(inspect.signature(function).parameters.values()):
        if item.kind in (item.POSITIONAL_OR_KEYWORD, item.KEYWORD_ONLY):
            arguments[item.name] = {}
            if item.kind == item.POSITIONAL_OR_KEYWORD:
                arguments[item.name]["position"] = position
            if item.default is not item.empty:
                arguments[item.name]["default"] = plain(item.default)
    return arguments


def commands():
    """Returns how many values each flag and each positional argument of each command takes."""
    root, found = typer.main.get_command(tfinv.cli.app), {}
    for name, command in {"": root, **root.commands}.items():
        options = [item for item in command.params if item.param_type_name == "option"]
        positional = [item for item in command.params if item not in options]
        found[name] = {f"argument {i}": {"values": item.nargs} for i, item in enumerate(positional)}
        for item in options:
            takes = {"values": 0 if item.is_flag else item.nargs}
            takes |= {"repeats": True} if item.multiple else {}
            found[name] |= dict.fromkeys([*item.opts, *item.secondary_opts], takes)
    return found
