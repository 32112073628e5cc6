"""The arithmetic of capsules (Sabour et al. 2017, "Dynamic Routing Between Capsules")."""

from collections.abc import Callable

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
    votes = ops.transpose(votes, (2, 0, 1, 3))

    def combine(couplings: Tensor) -> Tensor:
        if couplings is None:
            return ops.sum(votes, axis=2) / ops.cast(ops.shape(votes)[0], votes.dtype)
        return ops.matmul(couplings[:, :, None], votes)[:, :, 0]

    return _route(
        combine, lambda outputs: ops.matmul(votes, outputs[..., None])[..., 0], iterations
    )


def route_through(inputs: Tensor, kernel: Tensor, iterations: int) -> Tensor:
    """Routes `(batch, inputs, input_dim)` capsules without ever building their votes.

    The votes are linear in the inputs, so the couplings can weigh the inputs first, and the outputs
    can be carried back through the kernel. Each is then one large matrix product an output.

    Args:
        inputs: The input capsules.
        kernel: Shape `(outputs, input_dim, inputs, dim)`.
        iterations: Number of rounds.
    """
    count, input_dim, sources, dim = kernel.shape
    weights = ops.reshape(kernel, (count, input_dim * sources, dim))
    inputs = ops.expand_dims(ops.swapaxes(inputs, 1, 2), 0)

    def combine(couplings: Tensor) -> Tensor:
        if couplings is None:
            return ops.matmul(ops.reshape(inputs, (1, -1, input_dim * sources)), weights) / count
        coupled = ops.expand_dims(couplings, 2) * inputs
        return ops.matmul(ops.reshape(coupled, (count, -1, input_dim * sources)), weights)

    def agree(outputs: Tensor) -> Tensor:
        carried = ops.matmul(outputs, ops.swapaxes(weights, 1, 2))
        return ops.sum(ops.reshape(carried, (count, -1, input_dim, sources)) * inputs, axis=2)

    return _route(combine, agree, iterations)


def _route(
    combine: Callable[[Tensor], Tensor], agree: Callable[[Tensor], Tensor], iterations: int
) -> Tensor:
    """Runs the rounds, with the output capsules on the first axis.

    Args:
        combine: From `(outputs, batch, inputs)` couplings, or None for equal ones, to the sums of
            the coupled votes, `(outputs, batch, dim)`.
        agree: From the outputs to their dot product with each vote.
        iterations: Number of rounds.
    """
    outputs, logits = squash(combine(None)), None
    for _ in range(iterations - 1):
        logits = agree(outputs) if logits is None else logits + agree(outputs)
        # Written out, because a library's softmax would transpose the axis to the end and back.
        weights = ops.exp(logits - ops.stop_gradient(ops.max(logits, axis=0, keepdims=True)))
        outputs = squash(combine(weights / ops.sum(weights, axis=0, keepdims=True)))
    return ops.swapaxes(outputs, 0, 1)
