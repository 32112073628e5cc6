"""What `fix` does around the fit loop: which layers train, on which batches, and how fast."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import keras
import numpy as np

from tfinv.backend import fastest_precision, least_batch
from tfinv.data.feeding.canvases import Warping
from tfinv.data.feeding.pipeline import Batches, batches
from tfinv.errors import InputError
from tfinv.graph.copying import sublayers
from tfinv.interrupts import deferred
from tfinv.loading.model import Model
from tfinv.progress import Advance
from tfinv.repair.remedies.context import RepairContext
from tfinv.spelling import spell
from tfinv.training.fine_tuning import typical_weight
from tfinv.training.loop.distillation import Distillation
from tfinv.training.loop.fit_loop import DivergenceError, FitLoop, Logs, Observer
from tfinv.training.loop.stopping import ByClock
from tfinv.training.loop.trainer import Objective, make_trainer
from tfinv.transforms.sampling import sample_together

_MOST_VISITS = 60  # to each image; a small set has no more to teach
_LEAST_STEPS_AN_EPOCH = 500  # starting an epoch takes as long as many steps of a small model
_WARM_UP = 0.05
_SHARE_AT_THE_ENDS = 1 / 3  # a model fails most there, and uniform draws rarely get there
_SHARE_UNMOVED = 1 / 8
_PIXELS_A_BATCH = 2**18
_BATCH_SIZES = (32, 128)
_BATCH_SIZES_OF_MASKS = (2, 4)  # each pixel is an example
_MOST_PIXELS_A_BATCH = 2**22  # a step keeps the maps of every layer
# A step, as a share of a typical weight, that suits a few thousand images. More allow a longer one.
_GENTLE_STEP = 0.002
_IMAGES_AT_THE_GENTLE_STEP = 2000
_LONGEST_STEP = 0.01
_PROGRESS_UNITS = 1000


def tuned(model: Model, context: RepairContext, seconds: float) -> Model:
    """Returns a fine-tuned copy. Ctrl-C stops the repair's clock, and keeps what was learned."""
    images = len(context.training)
    sizes = _BATCH_SIZES_OF_MASKS if model.task.moves_with_image else _BATCH_SIZES
    size = _batch_size(math.prod(context.canvas), sizes)
    rule = ByClock(seconds, most_steps=math.ceil(_MOST_VISITS * images / size))
    student = student_of(model)
    objective: Objective | Distillation = Distillation(model.task)
    if context.traits.classifies:
        output = model.classification.output or "logits"
        objective = Objective(output, label_smoothing=context.targets.label_smoothing)
    highest_rate = context.limits.learning_rate or _rate_for(student, images)
    loop = FitLoop(
        student,
        make_trainer(student, objective),
        lambda position: highest_rate * _share_of_the_rate(position),
    )
    try:
        with context.progress.task("Fine-tuning", _PROGRESS_UNITS) as advance:
            observer = _WholeSteps(rule, advance)
            for _ in loop.epochs(lambda epoch: _batches(context, size, epoch), rule, observer):
                pass
    except DivergenceError as error:
        raise InputError(f"it diverged, and needs a lower {spell('learning_rate')}") from error
    except KeyboardInterrupt:
        context.clock.stop()
    return model.with_weights(student.get_weights())


def _batch_size(pixels: int, sizes: tuple[int, int] = _BATCH_SIZES) -> int:
    usual = int(np.clip(_PIXELS_A_BATCH // pixels, *sizes))
    return min(usual, max(_MOST_PIXELS_A_BATCH // pixels, least_batch()))


class _WholeSteps(Observer):
    """Shows the progress, and lets Ctrl-C through only between two steps.

    TensorFlow swallows a KeyboardInterrupt that comes while it traces.
    """

    def __init__(self, rule: ByClock, advance: Advance) -> None:
        self._rule = rule
        self._advance = advance
        self._shown = 0
        self._steps = 0
        self._holding = ExitStack()

    @contextmanager
    def epoch(self, number: int) -> Iterator[None]:
        with self._holding:
            self._holding.enter_context(deferred())
            yield

    def after_step(self, step: int, logs: Logs) -> None:
        self._steps += 1
        done = int(_PROGRESS_UNITS * self._rule.position)
        self._advance(done - self._shown, f"step {self._steps:,}  loss {logs['loss']:.3f}")
        self._shown = done
        self._holding.close()  # raises any interrupt that it has held
        self._holding.enter_context(deferred())


def student_of(model: Model) -> keras.Model:
    """Every layer trains but batch norm: moved images would spoil its statistics of plain ones."""
    student = model.trainable_copy(fastest_precision())
    for layer in sublayers(student):  # a layer comes before those within it
        layer.trainable = not isinstance(layer, keras.layers.BatchNormalization)
    return student


def _rate_for(student: keras.Model, images: int) -> float:
    """Adam moves a weight by about the rate, and models differ tenfold in their weights' size."""
    step = _GENTLE_STEP * math.sqrt(images / _IMAGES_AT_THE_GENTLE_STEP)
    return min(max(step, _GENTLE_STEP), _LONGEST_STEP) * typical_weight([student])


def _share_of_the_rate(position: float) -> float:
    return min(position / _WARM_UP, 1) * (1 + math.cos(math.pi * position)) / 2


def _batches(context: RepairContext, size: int, epoch: int) -> Batches:
    """Returns an epoch of transformed canvases, which goes through a small set several times."""
    data = context.training
    random = np.random.default_rng([context.protocol.seed, epoch])
    steps = math.ceil(len(data) / size)
    rounds = min(math.ceil(_LEAST_STEPS_AN_EPOCH / steps), _MOST_VISITS + 1)
    # Every batch is whole, so that the step is compiled once.
    order = np.concatenate(
        [np.resize(random.permutation(len(data)), steps * size) for _ in range(rounds)]
    )
    amounts = sample_together(
        context.to_learn, len(order), random, _SHARE_AT_THE_ENDS, _SHARE_UNMOVED
    )
    warping = Warping.of(context.original.preprocessing, context.protocol)
    targets = context.targets.values
    if context.traits.classifies:
        return batches(data, warping, size, order, amounts, targets)
    moved = Distillation(context.original.task).targets
    return batches(data, warping, size, order, amounts, targets, moved)
