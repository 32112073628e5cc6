import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import array, assert_close, assert_gradient_matches, gradient

from tfinv.layers import (
    CapsuleLength,
    CapsuleMask,
    DenseCapsules,
    MarginLoss,
    PrimaryCapsules,
    dynamic_routing,
    squash,
)


def numpy_squash(vectors):
    length = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return length**2 / (1 + length**2) * vectors / length


def numpy_routing(votes, iterations):
    """Procedure 1 of Sabour et al., for one sample."""
    logits = np.zeros(votes.shape[:2])
    for _ in range(iterations):
        couplings = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
        outputs = numpy_squash((couplings[..., None] * votes).sum(axis=0))
        logits += (votes * outputs).sum(axis=-1)
    return outputs


def test_squash_equals_numpy(random):
    vectors = (random.normal(size=(4, 5)) * [[1e-3], [0.1], [1], [100]]).astype("float32")
    np.testing.assert_allclose(array(squash(vectors)), numpy_squash(vectors), rtol=1e-5)
    assert_close(squash(vectors.T, axis=0), numpy_squash(vectors).T)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("function", ["squash", "length"])
def test_a_zero_vector_has_a_finite_value_and_gradient(function, dtype):
    apply = squash if function == "squash" else CapsuleLength(dtype=dtype)
    zeros = np.zeros((1, 2, 4), dtype)
    assert not array(apply(zeros)).any()
    assert not gradient(lambda x: keras.ops.sum(apply(x)), zeros).any()


def test_squash_does_not_overflow_in_half_precision():
    assert_close(squash(np.array([[3000, 4000]], "float16")), [[0.6, 0.8]], 1e-3)


@pytest.mark.parametrize("iterations", [1, 2, 3])
def test_routing_equals_numpy(iterations, random):
    votes = random.normal(size=(2, 6, 3, 4)).astype("float32")
    expected = [numpy_routing(sample, iterations) for sample in votes]
    assert_close(dynamic_routing(votes, iterations), expected)


def test_the_first_couplings_share_each_input_among_the_outputs(random):
    votes = random.normal(size=(1, 6, 3, 4)).astype("float32")
    assert_close(dynamic_routing(votes, 1), numpy_squash(votes.sum(axis=1) / 3))


def test_a_sample_routes_alike_alone_and_among_others(random):
    votes = random.normal(size=(8, 6, 3, 4)).astype("float32")
    assert_close(dynamic_routing(votes[5:6]), array(dynamic_routing(votes))[5:6])


@given(st.permutations(range(6)), st.permutations(range(3)))
def test_routing_ignores_the_order_of_inputs_and_follows_that_of_outputs(inputs, outputs):
    votes = np.random.default_rng(0).normal(size=(1, 6, 3, 4)).astype("float32")
    expected = array(dynamic_routing(votes))[:, outputs]
    assert_close(dynamic_routing(votes[:, inputs][:, :, outputs]), expected)


def test_dense_capsules_equal_numpy(random):
    capsules = random.normal(size=(2, 5, 3)).astype("float32")
    layer = DenseCapsules(4, 2)
    outputs = layer(capsules)
    votes = np.einsum("bik,jkid->bijd", capsules, array(layer.kernel))
    assert_close(outputs, [numpy_routing(sample, 3) for sample in votes])


def test_primary_capsules_equal_numpy(random):
    images = random.normal(size=(2, 7, 5, 2)).astype("float32")
    layer = PrimaryCapsules(3, 4, kernel_size=3)
    outputs = layer(images)
    windows = np.lib.stride_tricks.sliding_window_view(images, (3, 3), (1, 2))[:, ::2, ::2]
    features = np.einsum("byxcij,ijcf->byxf", windows, array(layer.convolution.kernel))
    assert_close(outputs, numpy_squash(features.reshape(2, 18, 4)))


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: squash, (3, 4)),
        (lambda: dynamic_routing, (2, 5, 3, 4)),
        (lambda: DenseCapsules(3, 4), (2, 5, 3)),
        (lambda: PrimaryCapsules(2, 3, kernel_size=3), (1, 5, 5, 2)),
        (CapsuleLength, (2, 3, 4)),
        (CapsuleMask, (2, 3, 4)),
        (lambda: lambda x: MarginLoss(reduction=None)(np.array([0, 2]), x), (2, 3)),
    ],
)
def test_gradients(make, shape, random):
    assert_gradient_matches(make(), random.normal(size=shape).astype("float32"))


@pytest.mark.parametrize("labels", [[1, 0], [[1], [0]], [[0.0, 1.0], [1.0, 0.0]]])
def test_the_mask_keeps_the_labelled_capsule(labels):
    capsules = np.array([[[9, 9], [1, 2]], [[3, 4], [9, 9]]], "float32")
    expected = [[0, 0, 1, 2], [3, 4, 0, 0]]
    assert_close(CapsuleMask()(capsules, np.array(labels)), expected)
    assert_close(CapsuleMask()([capsules, np.array(labels)]), expected)
    assert_close(CapsuleMask()(capsules), [[9, 9, 0, 0], [0, 0, 9, 9]])


def test_the_mask_takes_labels_in_a_functional_model():
    capsules, labels = keras.Input((2, 2)), keras.Input((), dtype="int32")
    outputs = [CapsuleMask()(capsules, labels), CapsuleMask()([capsules, labels])]
    model = keras.Model([capsules, labels], outputs)
    model = keras.Model.from_config(model.get_config())
    for masked in model([np.array([[[1, 2], [3, 4]]], "float32"), np.array([0])]):
        assert_close(masked, [[1, 2, 0, 0]])


@pytest.mark.parametrize("labels", [[0, 2], [[0], [2]], [[1, 0, 0], [0, 0, 1]]])
def test_margin_loss_sums_over_classes_and_averages_over_samples(labels):
    lengths = np.array([[0.6, 0.3, 0.05], [0.5, 0.1, 0.95]], "float32")
    expected = ((0.3**2 + 0.5 * 0.2**2) + 0.5 * 0.4**2) / 2
    assert float(MarginLoss()(np.array(labels), lengths)) == pytest.approx(expected)


def test_margin_loss_round_trips_its_config():
    loss = keras.losses.deserialize(keras.losses.serialize(MarginLoss(0.8, 0.2, 0.25)))
    assert float(loss(np.array([0]), np.array([[0.3, 0.6]]))) == pytest.approx(0.25 + 0.04)


def test_stacked_capsules_train_with_compile_and_fit_and_predict_any_batch(random):
    labels = np.arange(96) % 3
    images = random.random((96, 6, 6, 1), "float32") / 4
    images[np.arange(96), 2 * labels] += 1
    model = keras.Sequential(
        [
            keras.Input((6, 6, 1)),
            PrimaryCapsules(2, 4, kernel_size=3, strides=1),
            DenseCapsules(6, 4),
            DenseCapsules(3, 4),
            CapsuleLength(),
        ]
    )
    model.compile(keras.optimizers.Adam(1e-2), MarginLoss(), metrics=["accuracy"])
    history = model.fit(images, labels, batch_size=32, epochs=10, verbose=0).history
    assert history["accuracy"][-1] == 1
    for count in (1, 7):
        assert model.predict(images[:count], verbose=0).argmax(1).tolist() == list(labels[:count])


def test_inputs_that_cannot_work_are_named():
    with pytest.raises(ValueError, match="at least as large as `kernel_size`"):
        PrimaryCapsules()(keras.Input((8, 8, 1)))
    with pytest.raises(ValueError, match="fixed size"):
        DenseCapsules(3)(keras.Input((None, 4)))
    with pytest.raises(ValueError, match="one-hot rows of 3 classes"):
        MarginLoss()(np.zeros((2, 4)), np.zeros((2, 3)))
