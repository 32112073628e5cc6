import numpy as np
import pytest
from support import array, assert_close

from tfinv import InputError
from tfinv.data.arrays import from_arrays
from tfinv.data.canvases import Warping
from tfinv.data.pipeline import batches
from tfinv.data.preprocessing import Preprocessing
from tfinv.transforms.augmentation import draw_for_training
from tfinv.transforms.matrices import affine, compose
from tfinv.transforms.ranges import Ranges


def test_preprocessing_scales_then_resizes_then_pads():
    stripes = np.tile(np.array([0, 255], "uint8"), (1, 8, 8))[..., None]
    canvas = array(Preprocessing((2, 4), channels=1, pad=1)(stripes))[0, :, :, 0]
    assert canvas.shape == (4, 6)
    assert not canvas[[0, -1]].any()
    assert not canvas[:, [0, -1]].any()
    assert_close(canvas[1:3, 2:4], np.full((2, 2), 0.5))


def test_a_warp_and_a_label_stay_with_their_image_in_any_order():
    data = from_arrays(np.full((5, 1, 1), 255, "uint8"), np.arange(5))
    order, matrices = np.array([3, 0, 4, 1, 2]), compose(affine(x=2 - np.arange(5)))
    dataset = batches(data, Warping(Preprocessing((1, 1), 1, pad=2)), 2, order, matrices)
    assert dataset.options().autotune.enabled is False  # it would hold up the end of each epoch
    parts = list(dataset)
    canvases, labels = (np.concatenate(column) for column in zip(*parts, strict=True))
    assert labels.tolist() == canvases[:, 2, :, 0].argmax(axis=1).tolist() == order.tolist()


def test_draws_cover_their_ranges_and_no_more():
    ranges = Ranges.of(translate=2, rotate=45, scale=(0.75, 1.5))
    drawn = draw_for_training(ranges, 20_000, (28, 28), [0])
    for shifts in drawn["translate"].T:
        assert_close(np.bincount(shifts + 2) / 20_000, [0.2] * 5, 0.01)
    assert abs(np.corrcoef(drawn["translate"].T)[0, 1]) < 0.03
    assert_close(np.quantile(drawn["rotate"], [0, 0.5, 1]) / 45, [-1, 0, 1], 0.02)
    assert_close(np.quantile(drawn["upscale"], [0, 0.5, 1]), [0.75, 1.125, 1.5], 0.01)


def test_a_share_is_of_each_side_and_gives_whole_pixels():
    right, down = draw_for_training(Ranges.of(translate="30%"), 5000, (10, 28), [0])["translate"].T
    assert set(right) == set(range(-8, 9))
    assert set(down) == set(range(-3, 4))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"translate": "0.3"}, "such as 30%"),
        ({"translate": "100%"}, "below 100%"),
        ({"translate": -1}, "`translate` must be"),
        ({"rotate": float("nan")}, "`rotate` must be"),
        ({"scale": (2, 1)}, "lower factor first"),
        ({"scale": (0, 1)}, "`scale` must be"),
    ],
)
def test_bad_ranges_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        Ranges.of(arguments)
