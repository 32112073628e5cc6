"""Writes a rotated MNIST: 12,000 training images and 10,000 to test, each at a random angle.

python benchmarks/rotated_mnist.py MNIST_FOLDER OUT.npz [--validation]

It is made from MNIST's gzipped IDX files. It is not the file of Larochelle et al. (2007) on which
the published errors were measured.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
from scipy import ndimage

TRAINING_IMAGES = 12_000
VALIDATION_IMAGES = 10_000


def read_split(folder, split):
    def read(kind, header_bytes):
        content = gzip.decompress((folder / f"{split}-{kind}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_bytes)

    return read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)


def rotated(images, seed):
    """Rotates bilinearly, with SciPy, so that the data owes nothing to tfinv's own warp."""
    angles = np.random.default_rng(seed).uniform(0, 360, len(images))
    pairs = zip(images, angles, strict=True)
    return np.stack([ndimage.rotate(*pair, reshape=False, order=1) for pair in pairs])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument(
        "--validation",
        action="store_true",
        help="test on other images of MNIST's training split, for choosing settings",
    )
    arguments = parser.parse_args()

    images, labels = read_split(arguments.mnist, "train")
    order = np.random.default_rng(0).permutation(len(images))
    training, validation = order[:TRAINING_IMAGES], order[-VALIDATION_IMAGES:]
    if arguments.validation:
        test_images, test_labels = images[validation], labels[validation]
    else:
        test_images, test_labels = read_split(arguments.mnist, "t10k")
    np.savez_compressed(
        arguments.out,
        x_train=rotated(images[training], seed=1),
        y_train=labels[training],
        x_test=rotated(test_images, seed=2),
        y_test=test_labels,
    )


if __name__ == "__main__":
    main()
