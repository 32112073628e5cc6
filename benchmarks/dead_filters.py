"""How many of cnn-gap's filters still react to a digit after one short epoch, by learning rate.

python benchmarks/dead_filters.py
"""

import tempfile

import keras
import numpy as np

import tfinv
from tfinv.data.dataset import Dataset
from tfinv.data.image_set import Selection

SHORT = {"data": "mnist", "recipe": "mouton", "limit": 6000, "epochs": 1, "extend": 0}


def living_filters(model, images):
    layers = [each for each in model.model.layers if isinstance(each, keras.layers.Conv2D)]
    maps = keras.Model(model.model.input, [each.output for each in layers])
    return [np.count_nonzero(np.ptp(x, axis=(0, 1, 2))) for x in maps(model.preprocessing(images))]


def main():
    images = Dataset.parse("mnist").read("train", Selection(64)).images[:]
    print("| Rate | Seed | Living, of 16 in the first layer | Of 32 in the second |")
    for rate in (1e-2, 3e-3):
        for seed in range(3):
            with tempfile.TemporaryDirectory() as folder:
                options = {"learning_rate": rate, "seed": seed, "verbose": False}
                run = tfinv.train("cnn-gap", out=folder, **SHORT, **options)
                first, second = living_filters(tfinv.load(run), images)
            print(f"| {rate:g} | {seed} | {first} | {second} |", flush=True)


if __name__ == "__main__":
    main()
