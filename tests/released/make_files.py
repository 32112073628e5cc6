"""Writes `v1/` or `v2/`: what a release stored, and what it answered.

`v1` is of commit 3b46050 and `v2` of commit ed06a97. Files from later code would prove nothing, so
when a test here fails, mend the code. Each folder's `study.toml` is its one input. With the commit
checked out in the folder RELEASE, from this repository's `tests`:

    ORT_DISABLE_TELEMETRY=1 PYTHONPATH=RELEASE python -m released.make_files v2
"""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
from released import probes
from released.probes import EXPORTS, MODELS, RUNS, V1, V2, is_fixed

import tfinv
from tfinv import layers

CARD = "output class_names preset data_name configuration seed test_accuracy"
SHARED = [
    *("class_names", "output", "preprocessing.image_size", "preprocessing.channels"),
    *("preprocessing.pad", *(f"card.{name}" for name in CARD.split())),
]
OF_A_CLASSIFIER = [*SHARED, "name", "input_shape"]
OUTCOME = "epochs kept_epoch test_accuracy test_images parameters device"
OF_A_RUN = [*SHARED, "finished", "data_name", "fingerprint", "versions"]
OF_A_RUN += [f"outcome.{name}" for name in OUTCOME.split()]


def every_layer():
    """Returns a model with no layer at its defaults, so that a lost setting shows."""
    images = keras.Input((12, 12, 2))
    own = keras.Sequential([keras.layers.Conv2D(2, 3, 2)])
    moved = layers.SpatialTransformer(own, (10, 10), "similarity", padding_mode="reflect")(images)
    x = layers.CircularPadding2D(((1, 2), (0, 3)))(moved)
    x = layers.PrimaryCapsules(2, 4, 3, 4)(layers.MaxBlurPool2D(3, 2, 1, "same")(x))
    capsules = layers.DenseCapsules(3, 4, 2)(x)
    outputs = {
        "moved": moved,
        "default_localiser": layers.SpatialTransformer(transform="translation")(images),
        "recentred": layers.Recenter()(images),
        "polyphase": layers.PolyphasePool2D((2, 3), 2)(images),
        "blur1": layers.BlurPool1D(4, 3, "zeros")(keras.layers.Reshape((36, 8))(images)),
        "blur2": layers.BlurPool2D(5, (2, 3), same_window=3)(images),
        "blur3": layers.BlurPool3D(2, 2, "replicate")(keras.layers.Reshape((4, 6, 6, 2))(images)),
        "masked": layers.CapsuleMask()(capsules),
        "lengths": layers.CapsuleLength()(capsules),
    }
    sizes = {"filters": 2, "kernel_size": 3, "capsule_types": 1, "primary_dim": 2, "class_dim": 2}
    capsnet = tfinv.models.build("capsnet", (12, 12, 2), 3, decoder_units=4, **sizes)
    model = keras.Model(images, outputs | {"capsnet": capsnet(images)})
    random = np.random.RandomState(0)
    for weight in model.weights:  # small in large kernels, or a transformer leaves the image
        weight.assign(random.normal(0, 0.3 if np.prod(weight.shape) < 1000 else 0.02, weight.shape))
    model.compile("sgd", {"lengths": layers.MarginLoss(0.8, 0.2, 0.4)})
    model.optimizer.build(model.trainable_variables)
    return model


def write_v1():
    random = np.random.RandomState(0)
    arrays = {"images": tfinv.measure.gti_images()[:, 6, 8]}
    expected = {"models": {}}
    for name, arguments in RUNS.items():
        tfinv.train(out=f"runs/{name}", **arguments)
    run = tfinv.train(out="runs/cnn", resume=True)
    expected["run"] = probes.attributes(run, OF_A_RUN)

    extras = {"mixed": True, "per_class": True, "misclassified": True}
    runs = [f"runs/{name}" for name in RUNS]
    tfinv.evaluate(runs, translate=2, limit=90, **extras).save("results")
    study = tfinv.study("study.toml", "study")
    assert not study.about["failures"]
    study.save("study")
    for out in ("exports/cnn", *EXPORTS[1:]):
        tfinv.export(run, out)
    for path in MODELS:
        classifier = tfinv.load(path)
        arrays[f"scores/{path}"] = classifier.predict(arrays["images"])
        expected["models"][path] = probes.attributes(classifier, OF_A_CLASSIFIER)

    model = every_layer()
    model.save("layers.keras")
    arrays["layer_inputs"] = random.random((2, 12, 12, 2)).astype("float32") ** 6
    outputs = model.predict_on_batch(arrays["layer_inputs"])
    arrays |= {f"layers/{name}": output for name, output in outputs.items()}
    expected["loss"] = model.loss["lengths"].get_config()
    np.savez_compressed("expected.npz", **arrays)
    write_json("expected.json", expected)


class InterruptSecondEpoch(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        if epoch == 1:
            raise KeyboardInterrupt


def bar_watcher():
    """Returns a model that tells the classes of `probes.bars`, but only upright."""
    flat = [keras.Input((8, 8, 1)), keras.layers.Flatten(), keras.layers.Dense(2)]
    model, kernel = keras.Sequential(flat), np.zeros((8, 8, 2))
    kernel[1:3, 1:7, 1] = 1
    model.set_weights([kernel.reshape(64, 2), np.array([8.7, 0])])
    return model


def write_v2():
    arrays, expected = {}, {}
    with tempfile.TemporaryDirectory() as data:
        write_v2_folders(Path(data), arrays, expected)
        probes.move_paths(V2, data, probes.STORED_DATA_FOLDER)
    probes.move_paths(V2, V2, "/stored")
    write_fixed_figures(arrays, expected)
    np.savez_compressed("expected.npz", **arrays)
    write_json("expected.json", expected)


def write_v2_folders(data, arrays, expected):
    probes.write_data(data)
    run = tfinv.train(data=data / "photos", out="runs/photos", **probes.PHOTO_RUN)
    expected["run"] = probes.attributes(run, [*OF_A_RUN, "preprocessing.resize"])
    with contextlib.suppress(KeyboardInterrupt):
        stopping = {"callbacks": [InterruptSecondEpoch()], **probes.UNFINISHED_RUN}
        tfinv.train(data=data / "bars.npz", out="runs/unfinished", **stopping)
    tfinv.audit(run, **probes.PHOTO_AUDIT).save("audits/photos")
    for name, arguments in probes.AUDITS.items():
        probes.audit_blobs(**arguments).save(f"audits/{name}")
    tfinv.export(run, "photos.tflite")
    tfinv.fix(bar_watcher(), *probes.bars(), turns=True, remedy="views", out="repair")
    study = tfinv.study("study.toml", "study", data={"bars": data / "bars.npz"})
    assert not study.about["failures"]
    study.save("study")

    photos = np.random.RandomState(0).randint(0, 256, (4, 6, 6, 3), "uint8")
    rotated = np.rot90(probes.bars()[0][:4], axes=(1, 2))
    expected["models"] = {}
    for path in ("runs/photos", "runs/photos/model.keras", "photos.tflite", "repair"):
        model, images = tfinv.load(path), rotated if path == "repair" else photos
        arrays |= {f"images/{path}": images, f"scores/{path}": model.predict(images)}
        expected["models"][path] = probes.attributes(model, OF_A_CLASSIFIER)


def write_fixed_figures(arrays, expected):
    """Each figure is checked against other seeds."""
    first, other = probes.measure_hand_built(0), probes.measure_hand_built(1)
    expected["rows"] = {}
    for name, results in first.items():
        rows = [row for row in results.rows if is_fixed(row["transform"], row["metric"])]
        again = [row for row in other[name].rows if is_fixed(row["transform"], row["metric"])]
        assert np.allclose(*([row["value"] for row in each] for each in (rows, again)), atol=1e-6)
        expected["rows"][name] = rows
        for key, array in results.arrays.items():
            transform, _, metric = key.split("@")[0].partition(".")
            is_picture = key.startswith(("gallery", "example", "feature", "dense"))
            if is_fixed(transform, metric) and not is_picture:
                assert array.dtype.kind == "U" or np.allclose(
                    array, other[name].arrays[key], atol=1e-6
                )
                arrays[f"{name}/{key}"] = array
    arrays["sweep"] = probes.sweep()
    for name in probes.WARPS:
        fed = [probes.warps_of_one_image(name, seed) for seed in range(3)]
        as_bytes = [{np.round(255 * i).astype("uint8").tobytes() for i in each} for each in fed]
        always = b"".join(sorted(set.intersection(*as_bytes)))
        arrays[f"warps/{name}"] = np.frombuffer(always, "uint8").reshape(-1, 9, 9, 1)
    expected["default_steps"] = probes.default_steps()


def write_json(name, content):
    Path(name).write_text(json.dumps(content, indent=1) + "\n")


if __name__ == "__main__":
    assert tfinv.__version__ == "0.1.0"
    folder, write = {"v1": (V1, write_v1), "v2": (V2, write_v2)}[sys.argv[1]]
    with contextlib.chdir(folder):  # so that no file records where it was written
        for earlier in filter(Path.is_dir, Path().iterdir()):
            shutil.rmtree(earlier)
        for earlier in Path().glob("*.tflite*"):
            earlier.unlink()
        write()
        for page in Path().rglob("report.html"):  # large, and never read back
            page.unlink()
