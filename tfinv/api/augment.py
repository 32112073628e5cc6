"""`augment`."""

from typing import TYPE_CHECKING, Unpack

from tfinv.api.signatures import spelled_out
from tfinv.errors import InputError
from tfinv.options import Seed, checked
from tfinv.transforms.augmentation import require_shifts_if_cropped
from tfinv.transforms.kinds import kinds_in
from tfinv.transforms.ranges import RangeOptions, Ranges

if TYPE_CHECKING:
    import tensorflow as tf


@spelled_out(Ranges)
def augment(
    dataset: "tf.data.Dataset",
    *,
    edge: str = "zeros",
    interpolation: str = "nearest",
    seed: int = 0,
    **transforms: Unpack[RangeOptions],
) -> "tf.data.Dataset":
    """Gives each image of a dataset a random transform, afresh on every pass, as `train` does.

    Args:
        dataset: Batches of `(batch, height, width, channels)` images in any range, alone or first
            in a tuple such as `(images, labels)`.
        edge: What fills the space that a transform leaves: `"zeros"`, `"replicate"`, `"reflect"`
            or `"circular"`. `"crop"` shifts a window over an enlarged image instead.
        interpolation: `"nearest"` or `"bilinear"`.
        seed: Decides the transforms.

    Returns:
        The same batches, with float32 images in the range that they had.
    """
    ranges = Ranges.of(transforms, edge=edge, interpolation=interpolation)
    require_shifts_if_cropped(ranges)
    if not kinds_in(ranges):
        raise InputError("Name a transform to augment with, such as `translate=4`.")

    from tfinv.data.augmenting import augmented

    return augmented(dataset, ranges, checked("seed", seed, Seed))
