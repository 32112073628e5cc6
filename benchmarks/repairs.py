"""The repairs that docs/fix.md reports, each by the command.

    python benchmarks/repairs.py DATA FOLDER [ROW]...

DATA holds `imagenette`, `flowers` and `coco/images/val` as photos, and BCCD as `cells`. The models
and the repairs stay in FOLDER. It needs the `hub` and `torch` extras, and PyTorch.

The PyTorch module and the cells' CNN count as stable, so their rows name a remedy.
"""

import argparse
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import repair_models as models
from commands import TFINV, run
from PIL import Image, ImageOps

HUB = "hf://timm/resnet18.a1_in1k"
AS_IN_TIMM = ["--mean", ",".join(map(str, models.MEAN)), "--std", ",".join(map(str, models.STD))]
IMAGENET = [*AS_IN_TIMM, "--resize", "crop", "--class-names", "imagenet"]
CHEAP = ["--turns", "--max-cost", "2", "--max-accuracy-loss", "2%"]
ALL_VIEWS = ["--turns", "--flip", "--remedy", "views"]
CAMERAS = {
    "flowers-usual-camera": ["--brightness", "0.3", "--jpeg", "50"],
    "flowers-poor-camera": ["--brightness", "0.5", "--jpeg", "20"],
}
HEADER = """\
| Row | Kept | Images | Changes before | After | Accuracy before | After | Cost | Worst | Seconds | Proved |
|---|---|--:|--:|--:|--:|--:|--:|--:|--:|---|"""  # noqa: E501


def made(path, function, *arguments):
    """Makes a model once, in a process of its own."""
    if not path.exists():
        call = f"import sys, pathlib, repair_models as m; m.{function}"
        call += "(*map(pathlib.Path, sys.argv[1:]))"
        run(sys.executable, "-c", call, *arguments, path, PYTHONPATH=str(Path(__file__).parent))
    return path


def trained(path, *arguments):
    if not path.exists():
        run(*TFINV, "train", *arguments, "--out", path)
    return path


def arguments_of(row, data, folder):
    photos, flowers = (["--data", data / name] for name in ("imagenette", "flowers"))
    size = ["--image-size", *[str(models.FLOWER_SIDE)] * 2]
    kind, _, request = row.partition("-")
    if kind in ("hub", "onnx"):
        model = (
            [HUB] if kind == "hub" else [made(folder / "resnet18.onnx", "write_onnx"), *IMAGENET]
        )
        return [*model, *photos, *{"": [], "turns": ["--turns"], "cheap": CHEAP}[request]]
    if row == "flowers-keras":
        return [trained(folder / "flowers", HUB, *flowers, *size, "--epochs", "2")]
    if row in CAMERAS:
        model = made(folder / "flowers-cnn.keras", "write_flower_cnn", data / "flowers")
        return [model, *flowers, *CAMERAS[row]]
    if row == "flowers-pytorch":
        made(folder / "flowers.pt", "train_flowers", data / "flowers")
        return [f"{models.__file__}:flowers", *flowers, *size, *AS_IN_TIMM, "--remedy", "fine-tune"]
    if row == "cells":
        model = made(folder / "cells.keras", "write_cells", data / "cells", folder / "crops")
        slides = ["--group-by", r"Image_\d+", "--limit", "1040"]  # as a run on 500 images advises
        return [model, "--data", folder / "crops", *ALL_VIEWS, *slides]
    cnn = trained(folder / "cnn", "cnn", "--data", "mnist", "--epochs", "1", "--batch-size", "64")
    return [cnn, "--translate", "3", "--rotate", "30", "--joint", "5", "31"]


def confident_answers_kept(original, repair, photos):
    """Of the photos on which the original is more than half sure. They show other classes."""
    import tfinv

    files = sorted(photos.iterdir())
    images = np.stack([ImageOps.fit(Image.open(file).convert("RGB"), (224, 224)) for file in files])
    before, after = (model.predict(images) for model in (original, tfinv.load(repair)))
    is_sure = 1 / np.exp(before - before.max(axis=1, keepdims=True)).sum(axis=1) > 0.5
    return f"{(before.argmax(1) == after.argmax(1))[is_sure].sum()} of {is_sure.sum()}"


def report(row, data, folder):
    import tfinv

    arguments = arguments_of(row, data, folder)
    out = folder / f"{row}-fixed"
    weights = {"FLOWER_WEIGHTS": str(folder / "flowers.pt")}
    shutil.rmtree(out, ignore_errors=True)  # a repair that is not proved would not replace it
    said = run(*TFINV, "fix", *arguments, "--out", out, check=False, **weights)
    (folder / f"{row}.txt").write_text(said)
    results = json.loads((out / "results.json").read_text())
    repair = results["about"]["repair"]
    kept = next((each for each in repair["attempts"] if not each["lost_because"]), None)
    if kept is None:
        print(f"| {row} | {' '.join(repair['reasons'])} |", flush=True)
        return

    def both(metric, *transforms):
        rows = [each for each in results["results"] if each["metric"] == metric]
        name = next(name for name in transforms if any(each["transform"] == name for each in rows))
        return [f"{each['value']:.1%}" for each in rows if each["transform"] == name][:2]

    cells = [row, kept["words"], repair["images"]["test"], *both("ptop1", "mixed", "turns")]
    cells += [*both("accuracy", "none"), *(f"{kept[key]:.1f}x" for key in ("cost", "worst_cost"))]
    cells += [round(repair["seconds"]), repair["proved"]]
    print(f"| {' | '.join(map(str, cells))} |", flush=True)
    if row in ("hub", "onnx"):
        options = {} if row == "hub" else {"mean": models.MEAN, "std": models.STD}
        stay = confident_answers_kept(
            tfinv.load(arguments[0], **options), out, data / "coco/images/val"
        )
        print(f"| | {stay} confident answers on COCO stay |", flush=True)


ROWS = [
    *(kind + request for kind in ("hub", "onnx") for request in ("", "-turns", "-cheap")),
    *("flowers-keras", "flowers-pytorch", *CAMERAS, "cells", "digits"),
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("rows", nargs="*", default=ROWS)
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    print(HEADER)
    for name in given.rows:
        report(name, given.data, given.folder)
