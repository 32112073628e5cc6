"""The papers' pictures, drawn from the arrays that `inspect` and `gti` give a study."""

from contextlib import suppress

import numpy as np
from matplotlib.figure import Figure

from tfinv.report.pictures.arrays import of_kind
from tfinv.report.pictures.drawing import tiled
from tfinv.report.view import Report

RIGHT = "#0072B2"
WRONG = "#D55E00"


def sheet(rows, columns, side=1.7):
    figure = Figure(figsize=(side * columns + 0.4, side * rows + 0.4), layout="constrained")
    return figure, figure.subplots(
        rows, columns, squeeze=False, subplot_kw={"xticks": [], "yticks": []}
    )


def feature_maps(arrays):
    pairs = arrays["feature_maps/stride 8"]
    names = arrays["feature_names/stride 8"]
    figure, grid = sheet(2, len(pairs))
    for column, pair, name in zip(grid.T, pairs, ["Input", *names[1:]], strict=True):
        column[0].set_title(name, fontsize=10)
        for axes, image in zip(column, pair, strict=True):
            axes.imshow(image, "gray", vmin=0, vmax=255)
    grid[0, 0].set_ylabel("As it is")
    grid[1, 0].set_ylabel(names[0].partition(", ")[2].capitalize())
    return figure


def shiftability(arrays):
    maps = of_kind(arrays, "shiftability")
    figure, (row,) = sheet(1, len(maps), 2.4)
    for axes, (model, values) in zip(row, maps.items(), strict=True):
        edge = len(values) / 2
        lowest = min(each.min() for each in maps.values())
        image = axes.imshow(values, "gray", vmin=lowest, vmax=1, extent=(-edge, edge, edge, -edge))
        axes.set(title=model, xticks=[-8, 0, 8], yticks=[-8, 0, 8], xlabel="Shift right (pixels)")
    row[0].set_ylabel("Shift down (pixels)")
    figure.colorbar(image, ax=row, label="Signal similarity", shrink=0.8)
    return figure


def dense_weights(arrays):
    models = of_kind(arrays, "dense_weights")
    figure, grid = sheet(len(models), 3)
    for row, (model, weights) in zip(grid, models.items(), strict=True):
        row[0].set_ylabel(f"Trained with {model}")
        reach = np.abs(weights).max()
        for axes, unit, name in zip(row, weights, arrays[f"dense_names/{model}"], strict=True):
            axes.imshow(unit, "RdBu_r", vmin=-reach, vmax=reach)
            axes.set_title(f"Digit {name}", fontsize=10)
    return figure


def answers_of_the_cnn(arrays):
    figure, (row,) = sheet(1, 2, 3.4)
    for axes, model in zip(row, ("CNN 0%", "CNN 30%"), strict=True):
        answers = arrays[f"gti_predictions/{model}"][0, 0]
        for (down, across), answer in np.ndenumerate(answers):
            colour = WRONG if answer else RIGHT
            axes.text(across, down, answer, color=colour, ha="center", va="center", size=10)
        axes.set(title=model, xlim=(-1, answers.shape[1]), ylim=(len(answers), -1))
    return figure


def drawings_of_the_capsnet(arrays):
    figure, (row,) = sheet(1, 2, 3.4)
    for axes, model in zip(row, ("CapsNet 0%", "CapsNet 30%"), strict=True):
        images = arrays[f"gti_reconstructions/{model}"][0, ::2, ::2] / 255
        is_wrong = arrays[f"gti_predictions/{model}"][0, 0, ::2, ::2] != 0
        axes.imshow(tiled(images * np.where(is_wrong[..., None, None, None], (1, 0.55, 0.15), 1)))
        axes.set_title(model)
    return figure


# By study and experiment.
PICTURES = {
    ("pictures", ""): [feature_maps, shiftability],
    ("gti", "The CapsNet beside the CNN"): [answers_of_the_cnn, drawings_of_the_capsnet],
    ("dense-weights", ""): [dense_weights],
}


def save(name, results, folder):
    for chapter in Report(results).chapters:
        for draw in PICTURES.get((name, chapter.name), ()):
            path = folder / f"{draw.__name__.replace('_', '-')}.png"
            with suppress(KeyError):  # a run is missing, or its record was kept without pictures
                draw(chapter.results.arrays).savefig(path, dpi=100, metadata={"Software": None})
