"""Compares each architecture that keras-hub can convert, as tfinv loads it, with its own library.

    python benchmarks/hub_architectures.py [NAME ...]

The weights are random, so nothing is downloaded. Its last line lists the architectures for
`TIMM_ARCHITECTURES`. It needs the `hub` extra, timm and transformers.
"""

import argparse
import contextlib
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

TOLERANCE = 1e-3
MOST_PARAMETERS = 150e6
SIZES = ((64, 64), (71, 57))  # a stride pads an even and an odd side differently
VGG_SIZES = ((224, 224), (231, 257))  # its head takes no less
VIT = {"image_size": 32, "patch_size": 8, "hidden_size": 32, "intermediate_size": 48}
VIT |= {"num_hidden_layers": 2, "num_attention_heads": 4, "num_labels": 10}
VIT_CHANGES = {
    "vit": {},
    "vit, layer_norm_eps": {"layer_norm_eps": 0.1},
    "vit, patch_size": {"patch_size": 5},
    "vit, dropout": {"hidden_dropout_prob": 0.5, "attention_probs_dropout_prob": 0.5},
    "vit, pooler": {"pooler_act": "relu", "pooler_output_size": 8, "encoder_stride": 4},
}


def pixels(count, size):
    return np.random.default_rng(count).random((count, *size, 3), "float32")


def timm_names():
    import timm

    return timm.list_models()


def convertible(names):
    from keras_hub.src.utils.timm.preset_loader import TimmPresetLoader

    found = []
    for name in names:
        config = {"architecture": name}
        with contextlib.suppress(ValueError, KeyError):
            TimmPresetLoader(name, config).converter.convert_backbone_config(config)
            found.append(name)
    return found


def randomise(model):
    """Leaves no bias or norm neutral, and makes variances so small that epsilon counts."""
    import torch

    norms = [each for each in model.modules() if isinstance(each, torch.nn.BatchNorm2d)]
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.normal_(0.3 if norms else 0, 0.3 if norms else 0.05)
        elif parameter.ndim == 1:
            parameter.log_normal_(-0.5, 0.6)
        elif parameter.ndim == 4 and norms:
            parameter.mul_(0.3)
    if norms:
        for norm in norms:
            norm.momentum = 1.0
        model.train()(torch.from_numpy(pixels(8, SIZES[0])).permute(0, 3, 1, 2))


def write_timm(name, folder):
    import timm
    import torch
    from timm.models._hub import save_for_hf

    with torch.device("meta"):
        if sum(p.numel() for p in timm.create_model(name).parameters()) > MOST_PARAMETERS:
            return None, []
    model = timm.create_model(name, num_classes=10)
    model.pretrained_cfg |= {"mean": (0, 0, 0), "std": (1, 1, 1)}
    randomise(model)
    save_for_hf(model, folder, safe_serialization=True)
    return model.eval(), [pixels(2, size) for size in (VGG_SIZES if "vgg" in name else SIZES)]


def write_vit(name, folder):
    import transformers

    transformers.logging.disable_progress_bar()
    config = transformers.ViTConfig(**VIT | VIT_CHANGES[name], initializer_range=0.3)
    model = transformers.ViTForImageClassification(config).eval()
    randomise(model)
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text('{"do_normalize": false}')
    return lambda x: model(x).logits, [pixels(2, (32, 32))]


def reference(name, folder):
    """Writes a model into the folder, and returns batches of images, each with its logits."""
    import torch

    torch.manual_seed(0)
    with torch.no_grad():
        model, batches = (write_vit if name in VIT_CHANGES else write_timm)(name, folder)
        return [(x, model(torch.from_numpy(x).permute(0, 3, 1, 2)).numpy()) for x in batches]


def compare(name, folder, batches):
    """Returns the largest error of a logit, as a share of how far two images' logits are apart."""
    import keras

    import tfinv

    keras.backend.clear_session()
    with mock.patch("tfinv.loading.hub.architectures.TIMM_ARCHITECTURES", {name}):
        model = tfinv.load(folder).model
    return max(
        np.abs(keras.ops.convert_to_numpy(model(x)) - theirs).max() / np.ptp(theirs, axis=0).max()
        for x, theirs in batches
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    names, agreeing = parser.parse_args().names, []
    # TensorFlow and PyTorch never share a process.
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as theirs, ProcessPoolExecutor(1, spawn) as ours:
        if not names:
            every = theirs.submit(timm_names).result()
            names = [*VIT_CHANGES, *ours.submit(convertible, every).result()]
        for name in names:
            with tempfile.TemporaryDirectory() as folder:
                if not (batches := theirs.submit(reference, name, Path(folder)).result()):
                    print(f"{name}: too large to compare", flush=True)
                    continue
                outcome = ours.submit(compare, name, Path(folder), batches)
                if error := outcome.exception():
                    print(f"{name}: does not load or run: {str(error)[:200]!r}", flush=True)
                    continue
            agrees = outcome.result() < TOLERANCE
            print(
                f"{name}: {'agrees' if agrees else 'DIFFERS'}, {outcome.result():.0e}", flush=True
            )
            if agrees and name not in VIT_CHANGES:
                agreeing.append(name)
    print(" ".join(agreeing))


if __name__ == "__main__":
    main()
