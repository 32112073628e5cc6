"""`augment`."""

from typing import TYPE_CHECKING

from tfinv.api.options import AUGMENT
from tfinv.api.signatures import takes
from tfinv.errors import InputError
from tfinv.options import Seed, checked
from tfinv.progress import Progress
from tfinv.spelling import spell
from tfinv.transforms.ranges import ProtocolRanges

if TYPE_CHECKING:
    import tensorflow as tf


@takes(AUGMENT)
def augment(
    dataset: "tf.data.Dataset",
    *,
    seed: int = 0,
    verbose: bool = True,
    **transforms: object,
) -> "tf.data.Dataset":
    """Gives each image of a dataset a random transform, afresh on every pass, as `train` does.

    Unless `edge` is named, this call reads the first 64 images to choose one.

    Args:
        dataset: Batches of `(batch, height, width, channels)` images in any range, alone or first
            in a tuple such as `(images, labels)`.
        seed: Decides the transforms.
        verbose: Say on stderr which edge was chosen.

    Returns:
        The same batches, with float32 images in the range that they had.
    """
    ranges = ProtocolRanges.of(transforms)
    ranges.require_shifts_if_cropped()
    if not ranges.asked:
        raise InputError(f"Name a transform to augment with, such as {spell('translate', 4)}.")

    from tfinv.data.feeding.augmenting import augmented

    return augmented(dataset, ranges, checked("seed", seed, Seed), Progress(verbose))
