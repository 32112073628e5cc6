"""Fine-tuning on moved images, with a schedule that follows the clock and not the epochs."""

import itertools
import math
from collections.abc import Iterator

import keras
import numpy as np
from keras import ops
from numpy.typing import NDArray

from tfinv.backend import Tensor, as_fused, fastest_precision
from tfinv.data.canvases import Warping
from tfinv.errors import InputError
from tfinv.graph.copying import copy_at_precision, copy_weights, sublayers
from tfinv.graph.winograd import tiled_convolutions
from tfinv.interrupts import deferred
from tfinv.layers import MarginLoss
from tfinv.repair.clock import now
from tfinv.repair.remedy import Case
from tfinv.spelling import spell
from tfinv.training.fine_tuning import typical_weight
from tfinv.transforms.matrices import affine
from tfinv.transforms.steps import draw_together
from tfinv.transforms.table import Transform, interpolation_for, matrices_of, transforms_in

_MOST_EPOCHS = 60  # a small set has no more to teach
_WARM_UP = 0.05
_SHARE_AT_THE_ENDS, _SHARE_UNMOVED = 1 / 3, 1 / 8
_PIXELS_A_BATCH, _BATCH_SIZES = 2**18, (32, 128)
# A step, as a share of a typical weight, that suits a few thousand images. More allow a longer one.
_GENTLE_STEP, _IMAGES_AT_THE_GENTLE_STEP, _LONGEST_STEP = 0.002, 2000, 0.01


def tuned(model: keras.Model, case: Case, seconds: float) -> keras.Model:
    """Returns a tuned copy. Ctrl-C stops the case's clock, and keeps what was learned."""
    end, result = now() + seconds, copy_at_precision(model, "float32")
    student = _student(model, case)
    size = int(np.clip(_PIXELS_A_BATCH // math.prod(case.canvas), *_BATCH_SIZES))
    batches = _moved_batches(case, size)
    most_steps = math.ceil(_MOST_EPOCHS * len(case.training) / size)
    highest_rate = case.limits.learning_rate or _rate_for(student, len(case.training))
    # TensorFlow swallows a KeyboardInterrupt that comes while it traces.
    with deferred(), tiled_convolutions(student):
        student.train_on_batch(*next(batches))  # at rate 0: it only traces the step

    started, done = now(), 0.0
    try:
        with case.progress.task("Fine-tuning", 1000) as advance:
            for step in itertools.count(1):
                student.optimizer.learning_rate = highest_rate * _share_of_the_rate(done)
                with deferred():
                    loss = float(student.train_on_batch(*next(batches)))
                if not math.isfinite(loss):
                    raise InputError(f"it diverged, and needs a lower {spell('learning_rate')}")
                before = done
                done = max((now() - started) / max(end - started, 1e-9), step / most_steps)
                advance(int(1000 * done) - int(1000 * before), f"step {step:,}  loss {loss:.3f}")
                if done >= 1:
                    break
    except KeyboardInterrupt:
        case.clock.stop()
    copy_weights(student, result)
    return result


def blended(start: keras.Model, end: keras.Model, share: float) -> keras.Model:
    """Returns a model whose weights lie that share of the way from `start` to `end`."""
    model = copy_at_precision(end, "float32")
    for weight, earlier in zip(model.weights, start.weights, strict=True):
        if keras.backend.is_float_dtype(weight.dtype):
            weight.assign(earlier + share * (weight - earlier))
    return model


def _student(model: keras.Model, case: Case) -> keras.Model:
    """Every layer trains but batch norm: moved images would spoil its statistics of plain ones."""
    student = copy_at_precision(model, fastest_precision())
    for layer in sublayers(student):  # a layer comes before those within it
        layer.trainable = not isinstance(layer, keras.layers.BatchNormalization)
    output = case.original.card.output
    entropy = keras.losses.CategoricalCrossentropy(from_logits=output == "logits")
    student.compile(keras.optimizers.Adam(0.0), MarginLoss() if output == "lengths" else entropy)
    return student


def _rate_for(student: keras.Model, images: int) -> float:
    """Adam moves a weight by about the rate, and models differ tenfold in their weights' size."""
    step = _GENTLE_STEP * math.sqrt(images / _IMAGES_AT_THE_GENTLE_STEP)
    return min(max(step, _GENTLE_STEP), _LONGEST_STEP) * typical_weight([student])


def _share_of_the_rate(done: float) -> float:
    return min(done / _WARM_UP, 1) * (1 + math.cos(math.pi * done)) / 2


def _moved_batches(case: Case, size: int) -> Iterator[tuple[Tensor, NDArray[np.float32]]]:
    """Yields moved canvases for ever, each with the probabilities that it should get."""
    plan, data, targets = case.plan, case.training, case.targets.probabilities
    parts = dict(kind.on_canvas(plan, case.canvas) for kind in transforms_in(plan))
    interpolation = interpolation_for(list(parts), plan.interpolation)
    warping = Warping(case.original.preprocessing, interpolation, plan.edge)
    canvases = as_fused(lambda images, matrices: warping.canvases(images, matrices))
    random = np.random.default_rng(plan.seed)
    while True:
        # Every batch is whole, so that the step is traced once.
        order = np.resize(random.permutation(len(data)), math.ceil(len(data) / size) * size)
        for batch in order.reshape(-1, size):
            inputs = (data.images[batch], _drawn(parts, size, random))
            yield canvases(*map(ops.convert_to_tensor, inputs)), targets[batch]


def _drawn(parts: dict[Transform, float], count: int, random: np.random.Generator) -> Tensor:
    """Favours the ends of each range, where a model fails most and uniform draws rarely go."""
    stretched = (random.random((count, 4)) - _SHARE_AT_THE_ENDS / 2) / (1 - _SHARE_AT_THE_ENDS)
    uniform = stretched.clip(0, np.nextafter(1, 0))
    matrices = matrices_of(draw_together(parts, uniform, [int(random.integers(2**31))]))
    matrices[random.random(count) < _SHARE_UNMOVED] = affine()
    return matrices
