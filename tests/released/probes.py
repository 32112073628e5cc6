"""What `make_files.py` asked of each release, and the tests ask again. Public names only."""

import json
import zipfile
from operator import attrgetter
from pathlib import Path

import keras
import numpy as np

import tfinv

V1 = Path(__file__).parent / "v1"
V2 = Path(__file__).parent / "v2"
STORED_DATA_FOLDER = "/data"
"""Where the runs of `v2` say that their data lies."""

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

_TINY = {"preset": "mlp", "options": {"units": (4,)}, "batch_size": 16, "learning_rate": 0.02}
PHOTO_RUN = {
    **_TINY,
    "options": {"units": (8,)},
    "learning_rate": 0.01,
    "epochs": 6,
    "image_size": (6, 6),
    "resize": "crop",
    "translate": 1,
    "shear": 10,
    "flip": True,
    "edge": "reflect",
    "interpolation": "bilinear",
    "schedule": "cosine",
    "validation": "20%",
    "patience": 6,
    "class_weights": {"red": 2},
    "label_smoothing": 0.1,
}
UNFINISHED_RUN = {**_TINY, "epochs": 3, "pad": 1, "rotate": 10}
_ONLY = {"subpixel": False, "scale": (1, 1), "turns": False}
AUDITS = {
    "default": {},
    "mixed": {**_ONLY, "translate": 2, "rotate": 20, "flip": True, "mixed": True},
}
PHOTO_AUDIT = {**_ONLY, "translate": 1, "rotate": 0, "flip": False}
_WIDE = {"translate": 2, "rotate": 37, "scale": (0.7, 1.3), "shear": 17, "subpixel": True}
WARPS = {
    "zeros nearest": {**_WIDE, "flip": True, "turns": True},
    "zeros bilinear": {"translate": 1, "rotate": 23, "joint": (3, 2)},
    "replicate bilinear": _WIDE,
    "reflect bilinear": _WIDE,
    "circular nearest": _WIDE,
    "crop bilinear": {"translate": 2},
}


def plain(value):
    """Returns a value as it comes back from a JSON file."""
    return json.loads(json.dumps(value, default=repr))


def attributes(item, names):
    return plain({name: attrgetter(name)(item) for name in names})


def write_data(folder):
    """Writes `photos`, a folder with no splits, and `bars.npz`: the same bytes every time."""
    random = np.random.RandomState(0)
    for channel, name in enumerate(("red", "green", "blue")):
        (folder / "photos" / name).mkdir(parents=True)
        for number in range(150):
            pixels = random.randint(0, 100, (8, 10, 3))
            pixels[..., channel] += 150
            content = b"P6 10 8 255\n" + pixels.astype("uint8").tobytes()
            (folder / "photos" / name / f"{number}.ppm").write_bytes(content)
    images, labels = bars()
    np.savez(folder / "bars.npz", images=images, labels=labels)


def move_paths(folder, old, new):
    """Changes the start of each path in the records under `folder`, and in their models' cards."""
    old, new = (json.dumps(f"{path}/")[1:-1].encode() for path in (old, new))
    for record in folder.rglob("*.json"):
        record.write_bytes(record.read_bytes().replace(old, new))
    for model in folder.rglob("model.keras"):
        with zipfile.ZipFile(model) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        members["tfinv.json"] = members["tfinv.json"].replace(old, new)
        with zipfile.ZipFile(model, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)


def bars():
    """Returns images with a bar at the top, on faint noise. Its brightness is the class."""
    labels = np.arange(400) % 2
    images = np.random.RandomState(0).randint(0, 20, (400, 8, 8, 1))
    images[:, 1:3, 1:7] = np.where(labels, 250, 120)[:, None, None, None]
    return images.astype("uint8"), labels


def blobs(count=120):
    """Returns one soft blob an image. Soft, so that rounding a pixel is harmless."""
    dy, dx = np.arange(16) - np.random.RandomState(0).uniform(3, 12, (2, count, 1))
    return np.exp(-(dy[:, :, None] ** 2 + dx[:, None, :] ** 2) / 6).astype("float32")[..., None]


def where_the_ink_is(images):
    """A model with a class for each quarter of the image."""
    return np.asarray(images).reshape(-1, 2, 8, 2, 8).sum(axis=(2, 4)).reshape(-1, 4) / 4


def strided_network(side=16, classes=4):
    layers = [
        keras.Input((side, side, 1)),
        keras.layers.Conv2D(3, 3, 2, "same", activation="relu", name="strided"),
        keras.layers.MaxPool2D(name="pooled"),
        keras.layers.Flatten(name="flat"),
        keras.layers.Dense(classes, use_bias=False, name="scores"),
    ]
    model, random = keras.Sequential(layers, name="network"), np.random.RandomState(3)
    model.set_weights(
        [random.normal(0, 1, w.shape) * (w.ndim > 1) for w in model.get_weights()]  # no bias
    )
    return model


def labelled_blobs(model=where_the_ink_is):
    """The model gets all of them right but one in ten."""
    images = blobs()
    labels = np.asarray(model(images)).argmax(axis=1)
    labels[::10] = (labels[::10] + 1) % 4
    return images, labels


def audit_blobs(model=where_the_ink_is, **arguments):
    return tfinv.audit({"ink": model}, *labelled_blobs(), verbose=False, **arguments)


def is_fixed(transform, metric):
    """Tells the figures that depend on no random draw, if each grid is whole."""
    is_drawn = transform in ("translate", "turns", "rotate", "mixed") or metric == "consistency"
    return metric == "worst_accuracy" or not is_drawn


def measure_hand_built(seed=0):
    """Returns results by name. Only some of their figures are the same for every seed."""
    network = strided_network()
    sampling = {"edge": "zeros", "interpolation": "nearest", "seed": seed, "verbose": False}
    grids = {"translate": 2, "flip": True, "turns": True, "skip": "map gallery layers", **sampling}
    few = blobs(4)  # of more images, the maps and profiles would take a sample
    return {
        "function": tfinv.evaluate(
            {"ink": where_the_ink_is}, *labelled_blobs(), per_class=True, **grids
        ),
        "network": tfinv.evaluate({"network": network}, *labelled_blobs(network), **grids),
        "maps": tfinv.evaluate({"network": network}, few, translate=3, **sampling),
        "gti": tfinv.gti({"network": strided_network(28, 10)}, verbose=False),
        "inspect": tfinv.inspect({"network": network}, data=(few, None), verbose=False),
    }


def sweep():
    return np.asarray(tfinv.measure.shift_sweep(strided_network(), blobs(3), max_shift=3))


def warps_of_one_image(name, seed=0):
    """Returns each image that a model is fed. It is always right, so it sees every whole grid."""
    seen, (edge, interpolation) = [], name.split()

    def model(batch):
        seen.extend(np.array(batch))
        return np.tile([2.0, -2.0], (len(batch), 1))

    image = np.random.RandomState(0).random((1, 9, 9, 1)).astype("float32")
    choices = {"edge": edge, "interpolation": interpolation, "seed": seed, **WARPS[name]}
    skip = "consistency map gallery layers"
    tfinv.evaluate(model, image, [0], skip=skip, verbose=False, **choices)
    return np.array(seen)


def default_steps():
    """Returns what `evaluate` measures when no transform is named."""
    results = tfinv.evaluate(where_the_ink_is, *labelled_blobs(), limit=40, verbose=False)
    return sorted(f"{row['transform']} {row['range']:g} {row['metric']}" for row in results.rows)
