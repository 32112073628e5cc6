"""Compares models from the hub, as tfinv loads them, with timm's and transformers' own.

    python benchmarks/hub_agreement.py PHOTOS [OWNER/NAME ...] [--from-files]

PHOTOS has a `test` folder with one folder for each ImageNet class, named by WordNet id. It needs
the `hub` extra, timm and transformers.

The reference gets the pixels that tfinv decoded and cropped, and normalises them by its own
configuration. With `--from-files` it runs again, and also reads and resizes in its own way.
"""

import argparse
import functools
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

MODELS = ("timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k", "google/vit-base-patch16-224")
BATCH = 10


def ours(name, files):
    """Returns the pixels in [0, 1] that tfinv decodes, its scores, and each WordNet id's output."""
    import tfinv
    from tfinv.data.given_images import read_all
    from tfinv.progress import Progress

    model = tfinv.load(f"hf://{name}")
    batches = read_all(files, model.file_form(), False, Progress(False))
    pixels = np.concatenate([images[:] for _, images in batches])
    outputs = {aliases[0]: index for index, aliases in enumerate(model.card.class_aliases)}
    return pixels, model.predict(pixels), outputs


def timm_model(name):
    import timm
    from torchvision import transforms

    model = timm.create_model(f"hf_hub:{name}", pretrained=True).eval()
    config = timm.data.resolve_model_data_config(model)
    normalise = transforms.Normalize(config["mean"], config["std"])
    to_tensor = transforms.ToTensor()
    return model, lambda image: normalise(to_tensor(image)), timm.data.create_transform(**config)


def transformers_model(name):
    import transformers

    model = transformers.AutoModelForImageClassification.from_pretrained(name).eval()
    processor = transformers.AutoImageProcessor.from_pretrained(name)

    def prepare(image, **steps):
        return processor(image, return_tensors="pt", **steps).pixel_values[0]

    normalise = functools.partial(prepare, do_resize=False, do_rescale=False)
    return lambda x: model(x).logits, normalise, prepare


def reference(name, images):
    """Returns the reference's scores, for an array of pixels or a list of files."""
    import torch

    load = timm_model if name.startswith("timm/") else transformers_model
    model, from_pixels, from_file = load(name)
    if isinstance(images, np.ndarray):
        inputs = [from_pixels(image) for image in images]
    else:
        inputs = [from_file(Image.open(file).convert("RGB")) for file in images]
    with torch.inference_mode():
        return torch.cat([model(batch) for batch in torch.stack(inputs).split(BATCH)]).numpy()


def apart(function, *arguments):
    """Runs it in a process of its own, so that TensorFlow and PyTorch never share one."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def report(what, scores, theirs, labels):
    top, their_top = scores.argmax(axis=1), theirs.argmax(axis=1)
    print(
        f"{what}: the same class for {np.sum(top == their_top)} of {len(labels)}, logits within "
        f"{np.abs(scores - theirs).max():.0e}, accuracy {np.mean(top == labels):.1%} against "
        f"{np.mean(their_top == labels):.1%}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("names", nargs="*", default=MODELS)
    parser.add_argument("--from-files", action="store_true")
    arguments = parser.parse_args()
    files = sorted(arguments.photos.glob("test/*/*"))
    for name in arguments.names:
        pixels, scores, outputs = apart(ours, name, files)
        labels = np.array([outputs[file.parent.name] for file in files])
        report(f"{name}, same pixels", scores, apart(reference, name, pixels), labels)
        if arguments.from_files:
            report(f"{name}, from the files", scores, apart(reference, name, files), labels)


if __name__ == "__main__":
    main()
