"""Writes `v1/`: what tfinv 0.1.0 stored, and what it answered.

Run it only at the released commit, 3b46050. Files from later code would prove nothing, so when a
test here fails, mend the code. `v1/study.toml` is its one input. From the repository's root:

    ORT_DISABLE_TELEMETRY=1 PYTHONPATH=.:tests python -m released.make_files
"""

import contextlib
import json
import shutil
import tempfile
from operator import attrgetter
from pathlib import Path

import keras
import numpy as np
from released import probes
from released.probes import EXPORTS, MODELS, RUNS, V1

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


def write_models():
    random = np.random.RandomState(0)
    arrays = {"images": tfinv.measure.gti_images()[:, 6, 8]}
    expected = {"resumed": {}, "models": {}}
    for name, arguments in RUNS.items():
        tfinv.train(out=f"runs/{name}", **arguments)
        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copytree(f"runs/{name}", f"{folder}/run")
            run = tfinv.train(out=copy, resume=True, epochs=3)
            assert run.outcome.kept_epoch == 3
            arrays[f"resumed/{name}"] = probes.flat_weights(run)
            expected["resumed"][name] = {
                "history": probes.history(run),
                "configuration": run.card.configuration,
            }
    run = tfinv.train(out="runs/cnn", resume=True)
    expected["run"] = {name: attrgetter(name)(run) for name in OF_A_RUN}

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
        expected["models"][path] = {name: attrgetter(name)(classifier) for name in OF_A_CLASSIFIER}

    model = every_layer()
    model.save("layers.keras")
    arrays["layer_inputs"] = random.random((2, 12, 12, 2)).astype("float32") ** 6
    outputs = model.predict_on_batch(arrays["layer_inputs"])
    arrays |= {f"layers/{name}": output for name, output in outputs.items()}
    expected["loss"] = model.loss["lengths"].get_config()
    np.savez_compressed("expected.npz", **arrays)
    write_json("expected.json", expected)


def write_draws():
    kept = ("transform", "range", "metric", "value")
    draws = {
        seed: [
            {key: row[key] for key in kept}
            for row in probes.evaluate_blobs(seed=seed, skip="worst", **probes.ALL_TRANSFORMS)
        ]
        for seed in (0, 7)
    }
    default = [" ".join(str(row[key]) for key in kept[:3]) for row in probes.evaluate_blobs()]
    write_json("draws.json", {"seeds": draws, "default": default})


def write_interface():
    errors = (tfinv.InputError, tfinv.TfinvWarning)
    names = {
        name: probes.arguments_of(item) if callable(item) and item not in errors else None
        for name, item in probes.public_names().items()
    }
    presets = {name: preset.options for name, preset in tfinv.models.PRESETS.items()}
    write_json(
        "interface.json", {"names": names, "presets": presets, "commands": probes.commands()}
    )


def write_json(name, content):
    Path(name).write_text(json.dumps(content, indent=1) + "\n")


if __name__ == "__main__":
    assert tfinv.__version__ == "0.1.0"
    with contextlib.chdir(V1):  # so that no file records where it was written
        for folder in ("runs", "results", "study", "exports"):
            shutil.rmtree(folder, ignore_errors=True)
        write_models()
        write_draws()
        write_interface()
        for page in Path().glob("*/report.html"):  # large, and never read back
            page.unlink()
