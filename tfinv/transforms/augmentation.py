# SHIM, the whole file
from typing import Any

import numpy as np

from tfinv.transforms.ranges import Ranges
from tfinv.transforms.sampling import sample_together


def draw_for_training(ranges: Ranges, count: int, canvas: Any, key: Any) -> Any:
    return sample_together(ranges.max_magnitudes(canvas), count, np.random.default_rng(key))


def leaves_gaps(ranges: Ranges) -> bool:
    return ranges.leaves_gaps


def moves_whole_pixels(ranges: Ranges) -> bool:
    return not ranges.resamples


crop_margin = Ranges.crop_margin
require_shifts_if_cropped = Ranges.require_shifts_if_cropped
describe = Ranges.describe_ranges
