"""How often a model is right at every quarter turn of an image, alone and inside `Canonicalize`.

python benchmarks/views.py MODEL.keras DATA.npz [--rotations 4] [--any-angle]

The model takes images in [0, 1] and returns logits. The file holds bytes: `x_train`, on which the
scorer is fitted without labels, `x_test`, and `y_test`, which counts in the model's outputs.
"""

import argparse

import numpy as np
from rotated_mnist import rotated

from tfinv.backend import prefer_onednn


def arguments_given():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--rotations", type=int, nargs="+", default=[4])
    parser.add_argument("--any-angle", action="store_true", help="also rotate by random angles")
    parser.add_argument("--limit", type=int, default=1000, help="images to fit on, and to test")
    return parser.parse_args()


def main():
    arguments = arguments_given()
    prefer_onednn()

    import keras

    from tfinv.layers import Canonicalize

    model, data = keras.saving.load_model(arguments.model), np.load(arguments.data)
    fitting, test, labels = (data[k][: arguments.limit] for k in ("x_train", "x_test", "y_test"))
    margin = (model.input_shape[1] - test.shape[1]) // 2  # a preset's canvas

    def as_input(images):
        images = images.reshape(*images.shape[:3], -1).astype("float32") / 255
        return np.pad(images, [(0,), (margin,), (margin,), (0,)])

    def print_row(name, layer):
        network = keras.Sequential([keras.Input(model.input_shape[1:]), layer])

        def is_right(images):
            return network.predict(as_input(images), 8, verbose=0).argmax(axis=1) == labels

        quarters = np.array([is_right(np.rot90(test, k, axes=(1, 2))) for k in range(4)])
        shares = [quarters[0], quarters.all(axis=0)]
        if arguments.any_angle:
            shares.append(is_right(rotated(test, seed=0)))
        print(
            "|", " | ".join([name, *(f"{share.mean():.1%}" for share in shares)]), "|", flush=True
        )

    print(
        "| | Upright | Right at all four quarter turns |"
        + " At a random angle |" * arguments.any_angle
    )
    print_row("The model", model)
    for rotations in arguments.rotations:
        layer = Canonicalize(model, rotations)
        layer.adapt(as_input(fitting))
        print_row(f"{rotations} rotations, adapted", layer)


if __name__ == "__main__":
    main()
