import numpy as np
import pytest
from support import array, assert_close

from tfinv import InputError
from tfinv.data.feeding.canvases import Warping
from tfinv.data.feeding.pipeline import batches
from tfinv.data.images.arrays import from_arrays
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.transforms.ranges import Ranges
from tfinv.transforms.sampling import sample_together


def test_preprocessing_scales_then_resizes_then_pads():
    stripes = np.tile(np.array([0, 255], "uint8"), (1, 8, 8))[..., None]
    canvas = array(Preprocessing((2, 4), channels=1, pad=1)(stripes))[0, :, :, 0]
    assert canvas.shape == (4, 6)
    assert not canvas[[0, -1]].any()
    assert not canvas[:, [0, -1]].any()
    assert_close(canvas[1:3, 2:4], np.full((2, 2), 0.5))


def test_a_warp_and_a_label_stay_with_their_image_in_any_order():
    data = from_arrays(np.full((5, 1, 1), 255, "uint8"), np.arange(5))
    order = np.array([3, 0, 4, 1, 2])
    amounts = {"translate": np.stack([order - 2, 0 * order], axis=1)}
    dataset = batches(data, Warping(Preprocessing((1, 1), 1, pad=2)), 2, order, amounts)
    assert dataset.options().autotune.enabled is False  # it would hold up the end of each epoch
    parts = list(dataset)
    canvases, labels = (np.concatenate(column) for column in zip(*parts, strict=True))
    assert labels.tolist() == canvases[:, 2, :, 0].argmax(axis=1).tolist() == order.tolist()


def test_draws_cover_their_ranges_and_no_more(random):
    ranges = Ranges.of(translate=2, rotate=45, scale=(0.75, 1.5))
    drawn = sample_together(ranges.max_magnitudes((28, 28)), 20_000, random)
    for shifts in drawn["translate"].T:
        assert_close(np.bincount(shifts.astype(int) + 2) / 20_000, [0.2] * 5, 0.01)
    assert abs(np.corrcoef(drawn["translate"].T)[0, 1]) < 0.03
    assert_close(np.quantile(drawn["rotate"], [0, 0.5, 1]) / 45, [-1, 0, 1], 0.02)
    assert_close(np.quantile(drawn["upscale"], [0, 0.5, 1]), [0.75, 1.125, 1.5], 0.01)


def test_a_share_is_of_each_side_and_gives_whole_pixels(random):
    max_magnitudes = Ranges.of(translate="30%").max_magnitudes((10, 28))
    right, down = sample_together(max_magnitudes, 5000, random)["translate"].T
    assert set(right) == set(range(-8, 9))
    assert set(down) == set(range(-3, 4))


def test_a_share_of_the_images_goes_to_the_ends_and_another_stays(random):
    max_magnitudes = Ranges.of(rotate=30, scale=(0.5, 2)).max_magnitudes((28, 28))
    drawn = sample_together(
        max_magnitudes, 20_000, random, share_at_the_ends=0.4, share_unmoved=0.25
    )
    stays = drawn["rotate"] == 0
    assert stays.mean() == pytest.approx(0.25, abs=0.01)
    assert (drawn["upscale"][stays] == 1).all()
    assert np.isclose(abs(drawn["rotate"][~stays]), 30).mean() == pytest.approx(0.4, abs=0.015)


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
