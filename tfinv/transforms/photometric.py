"""The transforms that change the values of pixels, as light, a lens and a sensor do."""

from typing import Annotated

import numpy as np
import scipy
from numpy.typing import NDArray

from tfinv.options import between, option
from tfinv.transforms.transform import Floats, PixelTransform, TransformOption, Words, seeds_from


class Brightness(PixelTransform):
    """More or less light: every value is multiplied by 1 plus the amount."""

    name = "brightness"
    option = TransformOption(
        "brightness",
        Annotated[float, between(0, 1)],
        option(0.0, "The most light to add or take, as a share: 0.3 is 0.7x to 1.3x.", "SHARE"),
    )
    spacing = (6, 0.01)
    words = Words(
        "Brightness to ±{:.0%}",
        "made up to {:.0%} darker or brighter",
        "--brightness {:g}",
        "Brightness",
        "Largest change (share)",
        "{count} levels of brightness",
    )

    def apply(self, images: NDArray[np.float32], amounts: Floats) -> NDArray[np.float32]:
        return images * _factors(amounts)

    def describe(self, amount: Floats) -> str:
        return f"{abs(amount):.0%} {'brighter' if amount > 0 else 'darker'}" if amount else ""


class Contrast(PixelTransform):
    """Each value's distance from the image's mean is multiplied by 1 plus the amount."""

    name = "contrast"
    option = TransformOption(
        "contrast",
        Annotated[float, between(0, 1)],
        option(0.0, "The most contrast to add or take, as a share such as 0.3.", "SHARE"),
    )
    spacing = (6, 0.01)
    words = Words(
        "Contrast to ±{:.0%}",
        "given up to {:.0%} more or less contrast",
        "--contrast {:g}",
        "Contrast",
        "Largest change (share)",
        "{count} levels of contrast",
    )

    def apply(self, images: NDArray[np.float32], amounts: Floats) -> NDArray[np.float32]:
        means = images.mean(axis=(1, 2, 3), keepdims=True)
        return np.asarray(means + (images - means) * _factors(amounts))

    def describe(self, amount: Floats) -> str:
        return f"{abs(amount):.0%} {'more' if amount > 0 else 'less'} contrast" if amount else ""


class Blur(PixelTransform):
    """A Gaussian blur. The amount is its standard deviation, in pixels of the model's input."""

    name = "blur"
    option = TransformOption(
        "blur",
        Annotated[float, between(0, 50)],
        option(0.0, "The widest Gaussian blur, in pixels of the input, such as 1.", "SIGMA"),
    )
    spacing = (5, 0.1)
    words = Words(
        "Blur to {:g} px",
        "blurred by up to {:g} px",
        "--blur {:g}",
        "Blur",
        "Largest sigma (pixels)",
        "{count} levels of blur",
    )

    def sample(self, uniform: Floats, max_magnitude: float) -> Floats:
        return uniform[:, 0] * max_magnitude

    def grid(self, max_magnitude: float, points: int) -> Floats:
        return np.linspace(max_magnitude, 0, points)

    def apply(self, images: NDArray[np.float32], amounts: Floats) -> NDArray[np.float32]:
        pairs = zip(images, amounts, strict=True)
        return np.stack(
            [scipy.ndimage.gaussian_filter(x, sigma, axes=(0, 1)) for x, sigma in pairs]
        )

    def describe(self, amount: Floats) -> str:
        return f"blurred by {amount:.2f} px" if amount else ""


class Noise(PixelTransform):
    """Gaussian noise on every value. The amount is its standard deviation, and its seed."""

    name = "noise"
    option = TransformOption(
        "noise",
        Annotated[float, between(0, 1)],
        option(0.0, "The strongest Gaussian noise, where white is 1, such as 0.03.", "SIGMA"),
    )
    spacing = (5, 0.001)
    ranged_numbers = 1
    words = Words(
        "Noise to {:g}",
        "given noise of up to {:g}",
        "--noise {:g}",
        "Noise",
        "Largest sigma (share of white)",
        "{count} levels of noise",
    )

    def sample(self, uniform: Floats, max_magnitude: float) -> Floats:
        return np.stack([uniform[:, 0] * max_magnitude, seeds_from(uniform[:, 1])], axis=1)

    def grid(self, max_magnitude: float, points: int) -> Floats:
        return np.stack([np.linspace(max_magnitude, 0, points), np.zeros(points)], axis=1)

    def apply(self, images: NDArray[np.float32], amounts: Floats) -> NDArray[np.float32]:
        noisy = images.copy()
        for image, (sigma, seed) in zip(noisy, amounts, strict=True):
            image += sigma * np.random.default_rng(int(seed)).standard_normal(image.shape, "f")
        return noisy

    def as_numbers(self, amounts: Floats) -> Floats:
        return amounts[:, 0]

    def describe(self, amount: Floats) -> str:
        return f"noise of {amount[0]:.3f}" if amount[0] else ""


def _factors(amounts: Floats) -> NDArray[np.float32]:
    return (1 + amounts).astype(np.float32)[:, None, None, None]
