import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import array, assert_close, assert_gradient_matches

from tfinv.layers import BlurPool2D, PolyphasePool2D


def numpy_polyphase(images, down, across):
    def strongest(image):
        phases = [image[y::down, x::across] for y in range(down) for x in range(across)]
        return max(phases, key=np.linalg.norm)

    return np.stack([strongest(image) for image in images])


def is_a_roll(first, second):
    rolls = np.ndindex(first.shape[:2])
    return any(np.array_equal(np.roll(first, roll, (0, 1)), second) for roll in rolls)


@pytest.mark.parametrize("strides", [(1, 1), (2, 2), (3, 2), (1, 4)])
def test_values_equal_numpy(strides, random):
    images = random.normal(size=(8, 6, 8, 3)).astype("float32")
    assert_close(PolyphasePool2D(strides)(images), numpy_polyphase(images, *strides), 0)


@pytest.mark.parametrize(("mode", "numpy_mode"), [("circular", "wrap"), ("zeros", "constant")])
def test_a_size_that_the_stride_does_not_divide_is_filled_up(mode, numpy_mode, random):
    images = random.normal(size=(8, 5, 7, 2)).astype("float32")
    padded = np.pad(images, ((0, 0), (0, 1), (0, 2), (0, 0)), numpy_mode)
    assert_close(PolyphasePool2D(3, padding_mode=mode)(images), numpy_polyphase(padded, 3, 3), 0)


def test_the_blur_comes_before_the_choice(random):
    images = random.normal(size=(8, 6, 6, 2)).astype("float32")
    blurred = array(BlurPool2D(3, 1, "circular")(images))
    assert_close(PolyphasePool2D(kernel_size=3)(images), numpy_polyphase(blurred, 2, 2))


def test_all_nine_rolls_give_the_same_global_pool(random):
    image = random.normal(size=(9, 9, 4)).astype("float32")
    rolls = np.stack([np.roll(image, roll, (0, 1)) for roll in np.ndindex(3, 3)])
    pooled = array(PolyphasePool2D(3)(rolls)).mean(axis=(1, 2))
    assert_close(pooled, pooled[:1].repeat(9, axis=0))


@given(arrays("float32", (6, 8, 2), elements=st.sampled_from([-1, 0, 1])))
def test_ties_are_broken_by_content_and_not_by_position(image):
    rolls = np.stack([np.roll(image, roll, (0, 1)) for roll in np.ndindex(3, 4)])
    outputs = array(PolyphasePool2D()(rolls))
    assert all(is_a_roll(outputs[0], output) for output in outputs)


def test_mirrored_phases_are_told_apart():
    image = np.zeros((2, 14, 1), "float32")
    image[0, [0, 2, 6]] = image[1, [1, 5, 7]] = 1
    rolls = np.stack([np.roll(image, roll, (0, 1)) for roll in np.ndindex(2, 14)])
    outputs = array(PolyphasePool2D()(rolls))
    assert all(is_a_roll(outputs[0], output) for output in outputs)


def test_a_shortcut_takes_the_phase_of_the_main_branch():
    main = np.zeros((1, 4, 4, 1), "float32")
    main[0, 1, 0] = 1
    shortcut = np.arange(48, dtype="float32").reshape(1, 4, 4, 3)
    assert_close(PolyphasePool2D()([main, shortcut])[1], shortcut[:, 1::2, 0::2])


def test_a_residual_block_is_invariant_to_circular_shifts(random):
    images = keras.Input((6, 6, 2))
    branches = PolyphasePool2D()([keras.layers.Dense(2, "relu")(images), images])
    merged = keras.layers.ReLU()(keras.layers.Add()(branches))
    model = keras.Model(images, keras.layers.GlobalAveragePooling2D()(merged))
    model = keras.Model.from_config(model.get_config())
    batch = random.normal(size=(4, 6, 6, 2)).astype("float32")
    assert_close(model(np.roll(batch, (1, 3), (1, 2))), model(batch))


def test_gradient(random):
    images = random.normal(size=(2, 4, 6, 2)).astype("float32")
    assert_gradient_matches(PolyphasePool2D(kernel_size=2), images)


def test_branches_of_different_sizes_are_refused():
    with pytest.raises(ValueError, match="one height and width"):
        PolyphasePool2D()([keras.Input((4, 4, 1)), keras.Input((6, 4, 1))])
