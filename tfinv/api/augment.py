"""`augment`."""

from typing import TYPE_CHECKING, Unpack

from tfinv.api.signatures import spelled_out
from tfinv.errors import InputError
from tfinv.options import Seed, checked
from tfinv.progress import Progress
from tfinv.spelling import spell
from tfinv.transforms.augmentation import require_shifts_if_cropped
from tfinv.transforms.ranges import ProtocolRanges, RangeOptions
from tfinv.transforms.table import transforms_in

if TYPE_CHECKING:
    import tensorflow as tf


@spelled_out(ProtocolRanges)
def augment(
    dataset: "tf.data.Dataset",
    *,
    edge: str | None = None,
    interpolation: str | None = None,
    protocol: str | None = None,
    seed: int = 0,
    verbose: bool = True,
    **transforms: Unpack[RangeOptions],
) -> "tf.data.Dataset":
    """Gives each image of a dataset a random transform, afresh on every pass, as `train` does.

    Args:
        dataset: Batches of `(batch, height, width, channels)` images in any range, alone or first
            in a tuple such as `(images, labels)`.
        edge: What fills the space that a transform leaves: `"zeros"`, `"replicate"`, `"reflect"`
            or `"circular"`. `"crop"` shifts a window over an enlarged image instead. Defaults to
            what fits the first 64 images, which this call then reads.
        interpolation: `"nearest"`, or by default `"bilinear"`.
        protocol: `"mouton"` makes the defaults of those two the papers': zeros and nearest.
        seed: Decides the transforms.
        verbose: Say on stderr which edge was chosen.

    Returns:
        The same batches, with float32 images in the range that they had.
    """
    ranges = ProtocolRanges.of(
        transforms, edge=edge, interpolation=interpolation, protocol=protocol
    )
    require_shifts_if_cropped(ranges)
    if not transforms_in(ranges):
        raise InputError(f"Name a transform to augment with, such as {spell('translate', 4)}.")

    from tfinv.data.augmenting import augmented

    return augmented(dataset, ranges, checked("seed", seed, Seed), Progress(verbose))
