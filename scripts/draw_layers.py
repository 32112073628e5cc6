"""Draws the pictures of the rotation and size layers in docs/layers.md.

python scripts/draw_layers.py
"""

from pathlib import Path

import keras
import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont

from tfinv.layers import BlurPool2D, Canonicalize, Recenter, RotationConv2D, RotationPooling

FOLDER = Path(__file__).parents[1] / "docs" / "images"
LETTERS = "FGJPR"


def letter(text="R", size=24, side=32, shift=(0, 0)):
    image = Image.new("L", (side, side))
    centre = np.add(shift, side / 2).tolist()
    ImageDraw.Draw(image).text(centre, text, 255, ImageFont.load_default(size), anchor="mm")
    return np.asarray(image, "float32")[..., None] / 255


def run(layer, images):
    return keras.ops.convert_to_numpy(layer(np.array(images)))


def sheet(rows, row_titles, column_titles):
    """Returns a figure of grey pictures, and its axes. A column shares one scale."""
    size = (0.95 * len(column_titles) + 0.5, 0.95 * len(rows) + 0.4)
    figure = Figure(size, layout="constrained")
    axes = figure.subplots(len(rows), len(column_titles), subplot_kw={"xticks": [], "yticks": []})
    for column, title in enumerate(column_titles):
        axes[0, column].set_title(title, fontsize=8)
        brightest = max(row[column].max() for row in rows)
        for row, cell in zip(rows, axes[:, column], strict=True):
            cell.imshow(row[column], "gray", vmin=0, vmax=brightest or 1)
    for title, cell in zip(row_titles, axes[:, 0], strict=True):
        cell.set_ylabel(title, fontsize=8)
    return figure, axes


def rotation_convolution():
    images = [letter(), np.rot90(letter())]
    layer = RotationConv2D(1, padding="same", activation="relu")
    layer.build((None, 32, 32, 1))
    edge_detector = np.eye(11)[7].reshape(11, 1, 1, 1)  # one wave around the outer ring
    layer.set_weights([edge_detector, np.zeros(1)])
    maps = run(layer, images)
    pooled = run(RotationPooling(), maps)
    rows = [[images[n], *np.moveaxis(maps[n], 2, 0), pooled[n]] for n in range(2)]
    columns = ["input", *(f"filter at {angle}°" for angle in range(0, 360, 45)), "pooled"]
    return sheet(rows, ["upright", "rotated 90°"], columns)[0]


def centered_blur():
    image = letter(size=16, side=16)
    rows = []
    for layer in (BlurPool2D(), BlurPool2D(centered=True)):
        upright, of_turned = run(layer, [image, np.rot90(image, 2)])
        turned_back = np.rot90(of_turned, 2)
        rows.append([image, upright, turned_back, np.abs(upright - turned_back).round(5)])
    columns = ["input", "pooled", "rotated, pooled,\nrotated back", "difference"]
    return sheet(rows, ["usual grid", "centered"], columns)[0]


def recenter():
    places = {14: (-14, 12), 20: (10, -10), 28: (-8, -4), 40: (6, 4), 52: (0, 0)}
    images = [letter(size=size, side=48, shift=shift) for size, shift in places.items()]
    rows = [images, run(Recenter(), images), run(Recenter(radius=10), images)]
    return sheet(rows, ["input", "Recenter()", "radius=10"], [""] * len(images))[0]


def canonicalize():
    random = np.random.default_rng(0)
    labels = random.integers(len(LETTERS), size=600)
    images = np.stack(
        [
            letter(LETTERS[n], random.integers(20, 28), shift=random.integers(-2, 3, 2))
            for n in labels
        ]
    )
    hidden = keras.layers.Dense(64, "relu")
    model = keras.Sequential([keras.layers.Flatten(), hidden, keras.layers.Dense(len(LETTERS))])
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(images, labels, epochs=20, verbose=0)
    layer = Canonicalize(model)
    layer.adapt(images)

    inputs = [np.rot90(letter(text), turns) for turns, text in enumerate("RGF", start=1)]
    rows = [[np.rot90(image, turns) for turns in range(4)] for image in inputs]
    figure, axes = sheet(rows, [""] * 3, ["input", "rotated 90°", "rotated 180°", "rotated 270°"])
    for views, answer, cells in zip(rows, run(layer, inputs), axes, strict=True):
        for scores, cell in zip(run(model, views), cells, strict=True):
            is_chosen = np.allclose(scores, answer, atol=1e-4)
            cell.set_xlabel(f"reads {LETTERS[scores.argmax()]}", fontsize=8)
            if is_chosen:
                cell.spines[:].set(color="tab:orange", linewidth=3)
    return figure


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    for draw in (rotation_convolution, centered_blur, recenter, canonicalize):
        draw().savefig(FOLDER / f"{draw.__name__.replace('_', '-')}.png", dpi=110)
