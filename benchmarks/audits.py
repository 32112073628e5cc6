"""Whole audits of real models, beside Keras' bare rate and the fastest engine's.

    python benchmarks/audits.py PHOTOS [MODEL]... [--out FOLDER]

PHOTOS has `train` and `test` folders of ImageNet's classes. It needs the `hub` extra. An audit's
time is that of the whole command, with the model in the cache. Each bare rate is the mean of one
timing before the audit and one after it.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

import numpy as np
from commands import TFINV, run
from timing import seconds

import tfinv
from tfinv.backend import prefer_onednn
from tfinv.cli.quiet import hide_library_logs
from tfinv.data.dataset import Dataset
from tfinv.data.image_set import Selection
from tfinv.data.images.image_form import ImageForm
from tfinv.engines.engine import Probe
from tfinv.engines.table import ENGINES
from tfinv.loading.model import batch_size

FROM_THE_HUB = {"resnet18": "hf://timm/resnet18.a1_in1k", "resnet50": "hf://timm/resnet50.a1_in1k"}
SIDES_IN_KERAS = {"MobileNetV2": 224, "ResNet50V2": 128}
SECONDS_A_TIMING = 3
HEADER = """\
| Model | Passes | Seconds | Engine | Audit | Keras | Ratio | Fastest engine | Ratio | Each engine |
|---|--:|--:|---|--:|--:|--:|--:|--:|---|"""


def write_application(name, photos, path):
    """Keras' own network. Its weights are random, but its batch norms and head fit the test photos.

    Fitted to other photos, it would be too near chance to pass the check.
    """
    import keras

    from tfinv.graph.copying import sublayers

    side = SIDES_IN_KERAS[name]
    data = Dataset.parse(photos).read("test", Selection(500, form=ImageForm((side, side), 3)))
    pixels = data.images[:] * 2 - 1
    keras.utils.set_random_seed(0)
    options = {"include_top": False, "weights": None, "pooling": "avg"}
    body = getattr(keras.applications, name)(input_shape=(side, side, 3), **options)
    for layer in sublayers(body):
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0
    body(pixels[::16], training=True)
    features = body.predict(pixels, verbose=0).astype(np.float64)
    centred = features - features.mean(axis=0)
    gram = centred @ centred.T
    targets = 10 * np.eye(len(data.class_names))[data.labels]
    kernel = centred.T @ np.linalg.solve(gram + np.eye(len(gram)) * gram.diagonal().mean(), targets)
    head = keras.layers.Dense(len(data.class_names))
    model = keras.Model(body.input, head(body.output))
    head.set_weights([kernel, -features.mean(axis=0) @ kernel])
    model.save(path)


def bare_ways(source, photos, **options):
    """Returns, by name, each way to score in float32, with a batch that suits it."""
    model = tfinv.load(source, **options)
    images = Dataset.parse(photos).read("test", Selection(32, form=model.file_form())).images[:]
    model = model.fitted_to(images, "photos")
    fed = model.feed(model.preprocessing(images))
    batch = fed[: batch_size(model.preprocessing.canvas)]
    probe = Probe(model, batch, model.score(model.preprocessing(images[: len(batch)])))
    ways = {"Keras": (model.model.predict_on_batch, fed)}
    for engine in (each for each in ENGINES.values() if not each.obstacle(model)):
        variants = (each for each in engine(probe).variants() if each.precision == "float32")
        for variant, suffix in zip(variants, ("", ", tiled"), strict=False):
            ways[engine.name + suffix] = (variant.build(), batch)
    for forward, batch in ways.values():
        forward(batch)
    return ways


def rate(forward, batch):
    times = []
    while sum(times) < SECONDS_A_TIMING:
        times.append(seconds(lambda: forward(batch)))
    return len(batch) / statistics.mean(times)


def audit_row(name, photos, out):
    source, options, flags = FROM_THE_HUB.get(name), {}, []
    if source is None:
        source = out / f"{name}.keras"
        options, flags = {"input_range": (-1, 1)}, ["--input-range", "-1", "1"]
        write_application(name, photos, source)
    ways = bare_ways(source, photos, **options)
    before = {way: rate(*ways[way]) for way in ways}
    command = [*TFINV, "audit", source, "--data", photos, "--out", out / name, *flags]
    taken = seconds(lambda: run(*command))
    rates = {way: (before[way] + rate(*ways[way])) / 2 for way in ways}

    about = json.loads((out / name / "results.json").read_text())["about"]
    if about["doubts"]:  # it would then make other passes than an audit of a working model
        raise SystemExit(f"{name} failed the check: {about['doubts']}")
    ((engine,),) = about["engines"].values()
    ours, keras_rate = about["passes"] / taken, rates.pop("Keras")
    fastest = max(rates.values())
    cells = [
        f"{name}, {ways['Keras'][1].shape[1]} px",
        f"{about['passes']:,}",
        f"{taken:.0f}",
        f"{engine['engine']}, {engine['precision']}",
        f"{ours:.1f} | {keras_rate:.1f} | {ours / keras_rate:.2f}x",
        f"{fastest:.1f} | {ours / fastest:.2f}x",
        "; ".join(f"{way} {each:.1f}" for way, each in rates.items()),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos")
    parser.add_argument("models", nargs="*", default=[*FROM_THE_HUB, *SIDES_IN_KERAS])
    parser.add_argument("--out", type=Path, help="keep the models and the audits here")
    arguments = parser.parse_args()
    hide_library_logs()
    prefer_onednn()
    print(HEADER)
    with tempfile.TemporaryDirectory() as scratch:
        for model_name in arguments.models:
            audit_row(model_name, arguments.photos, arguments.out or Path(scratch))
