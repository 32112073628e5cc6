"""The arithmetic of capsules (Sabour et al. 2017, "Dynamic Routing Between Capsules")."""

from keras import ops

from tfinv.layers._common import Tensor, as_tensor, positive_integer, wide_dtype


def vector_length(vectors: Tensor, axis: int = -1, keepdims: bool = False) -> Tensor:
    """Returns Euclidean lengths in float32 or wider, with a gradient of 0 at a zero vector."""
    vectors = ops.cast(vectors, wide_dtype(vectors))
    squared = ops.sum(ops.square(vectors), axis=axis, keepdims=keepdims)
    # The root never sees a zero: its infinite slope would turn the masked gradient into NaN.
    is_zero = ops.cast(ops.equal(squared, 0), squared.dtype)
    return ops.sqrt(squared + is_zero) * (1 - is_zero)


def squash(vectors: Tensor, axis: int = -1) -> Tensor:
    """Shrinks vectors to a length below 1 and keeps their direction.

    `squash(s) = s * |s| / (1 + |s|^2)`. Value and gradient are finite at a zero vector, in half
    precision too.

    Args:
        vectors: A float tensor.
        axis: The axis along which the vectors lie.

    Returns:
        A tensor of the same shape and type.

    Example:

    >>> keras.ops.convert_to_numpy(squash([[0.0, 1.0], [0.0, 0.0]]))
    array([[0. , 0.5],
           [0. , 0. ]], dtype=float32)
    """
    vectors = as_tensor(vectors)
    length = vector_length(vectors, axis, keepdims=True)
    squashed = ops.cast(vectors, length.dtype) * (length / (1 + ops.square(length)))
    return ops.cast(squashed, vectors.dtype if "float" in ops.dtype(vectors) else length.dtype)


def dynamic_routing(votes: Tensor, iterations: int = 3) -> Tensor:
    """Routes each input capsule's votes to the output capsules that agree with them.

    The logits start at zero for every sample. In each round an input's couplings are the softmax
    of its logits over the outputs, an output is the squashed sum of its coupled votes, and each
    logit grows by `vote . output`.

    Args:
        votes: Shape `(batch, inputs, outputs, dim)`.
        iterations: Number of rounds. With 1, every coupling is `1 / outputs`.

    Returns:
        The output capsules, of shape `(batch, outputs, dim)`.

    Example:

    >>> votes = np.array([[[[1.0], [1.0]], [[1.0], [-1.0]]]], "float32")  # agree on output 0 only
    >>> keras.ops.convert_to_numpy(dynamic_routing(votes)).round(2)
    array([[[0.69],
            [0.  ]]], dtype=float32)
    """
    positive_integer("iterations", iterations)
    votes = as_tensor(votes)
    if len(votes.shape) != 4:
        raise ValueError(
            f"`votes` must have shape (batch, inputs, outputs, dim). Received: {tuple(votes.shape)}"
        )
    return route(ops.transpose(votes, (0, 2, 1, 3)), iterations)


def route(votes: Tensor, iterations: int) -> Tensor:
    """Routes votes laid out `(batch, outputs, inputs, dim)`, which needs no transposes."""
    logits = ops.zeros_like(votes[..., :1])
    for round_number in range(1, iterations + 1):
        couplings = ops.softmax(logits, axis=1)
        outputs = squash(ops.matmul(ops.swapaxes(couplings, 2, 3), votes))
        if round_number < iterations:
            logits = logits + ops.matmul(votes, ops.swapaxes(outputs, 2, 3))
    return outputs[:, :, 0]
