"""The models that repairs.py repairs, each made in its framework's usual way.

PyTorch's function `flowers` is what `tfinv fix repair_models.py:flowers` calls.
"""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from PIL import Image
from training_steps import torch_resnet18

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
FLOWER_SIDE, CELL_SIDE = 128, 48
_PARTS = {
    "conv1": "first.0",
    "bn1": "first.1",
    "conv2": "second.0",
    "bn2": "second.1",
    "downsample": "shortcut",
}


def resnet18():
    """timm's weights, in a module of our own."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    def renamed(name):
        if block := re.fullmatch(r"layer(\d)\.(\d)\.(\w+)(\..*)", name):
            return f"{1 + 2 * int(block[1]) + int(block[2])}.{_PARTS[block[3]]}{block[4]}"
        part, rest = name.split(".")
        return {"conv1": "0.0", "bn1": "0.1", "fc": "13"}[part] + f".{rest}"

    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    model = torch_resnet18()
    model.load_state_dict({renamed(name): value for name, value in weights.items()})
    return model.eval()


def write_onnx(path):
    import torch

    options = {"input_names": ["pixels"], "output_names": ["logits"], "verbose": False}
    batch = ({0: torch.export.Dim("batch")},)
    torch.onnx.export(
        resnet18(), (torch.zeros(2, 3, 224, 224),), path, dynamic_shapes=batch, **options
    )


def _with_flower_head():
    import torch

    model = resnet18()
    model[-1] = torch.nn.Linear(512, 5)
    return model


def train_flowers(data, path):
    """Two epochs on all layers, with no augmentation."""
    import torch

    torch.manual_seed(0)
    files = sorted(Path(data, "train").glob("*/*"))
    names = sorted({file.parent.name for file in files})
    labels = torch.tensor([names.index(file.parent.name) for file in files])
    size = (FLOWER_SIDE, FLOWER_SIDE)
    pixels = np.stack(
        [Image.open(file).convert("RGB").resize(size, Image.BILINEAR) for file in files]
    )
    images = torch.tensor((pixels / 255 - MEAN) / STD, dtype=torch.float32).permute(0, 3, 1, 2)
    model = _with_flower_head().train()
    optimizer = torch.optim.Adam(model.parameters(), 3e-4)
    for _ in range(2):
        for batch in torch.randperm(len(images)).split(32):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
    torch.save(model.state_dict(), path)


def flowers():
    import torch

    model = _with_flower_head()
    model.load_state_dict(torch.load(os.environ["FLOWER_WEIGHTS"]))
    return model.eval()


def write_flower_cnn(data, path):
    """A small CNN at 64 pixels, trained from scratch on Keras' own reading of the files."""
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    blocks = [(layers.Conv2D(n, 3, activation="relu"), layers.MaxPooling2D()) for n in (32, 64, 64)]
    model = keras.Sequential(
        [
            keras.Input((64, 64, 3)),
            layers.Rescaling(1 / 255),
            *(layer for block in blocks for layer in block),
            layers.Flatten(),
            layers.Dense(64, activation="relu"),
            layers.Dense(5, activation="softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy")
    batches = keras.utils.image_dataset_from_directory(Path(data, "train"), image_size=(64, 64))
    model.fit(batches, epochs=10)
    model.save(path)


def write_cells(data, crops, path):
    """Cuts BCCD's boxes into class folders, and trains a small CNN on its training slides."""
    import keras
    from keras import layers

    trained_on = set(Path(data, "ImageSets/Main/train.txt").read_text().split())
    for file in sorted(Path(data, "Annotations").glob("*.xml")):
        slide = Image.open(Path(data, "JPEGImages", f"{file.stem}.jpg"))
        for number, cell in enumerate(ElementTree.parse(file).findall("object")):
            box = [int(cell.findtext(f"bndbox/{end}")) for end in ("xmin", "ymin", "xmax", "ymax")]
            if min(box[2] - box[0], box[3] - box[1]) >= 4:
                folder = (
                    crops / ("train" if file.stem in trained_on else "test") / cell.findtext("name")
                )
                folder.mkdir(parents=True, exist_ok=True)
                crop = slide.crop(box).resize((CELL_SIDE, CELL_SIDE), Image.BILINEAR)
                crop.save(folder / f"{file.stem}_{number}.png")

    keras.utils.set_random_seed(0)
    blocks = [(layers.Conv2D(n, 3, activation="relu"), layers.MaxPooling2D()) for n in (16, 32, 64)]
    model = keras.Sequential(
        [
            keras.Input((CELL_SIDE, CELL_SIDE, 3)),
            layers.Rescaling(1 / 255),
            *(layer for block in blocks for layer in block),
            layers.Flatten(),
            layers.Dense(64, activation="relu"),
            layers.Dense(3, activation="softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy")
    size = (CELL_SIDE, CELL_SIDE)
    model.fit(keras.utils.image_dataset_from_directory(crops / "train", image_size=size), epochs=8)
    model.save(path)
