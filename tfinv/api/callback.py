"""`PTop1Logger`."""

import math

import keras
from numpy.typing import ArrayLike

from tfinv.api.options import LOGGER
from tfinv.api.signatures import takes
from tfinv.data.dataset import Data, Dataset, one_source
from tfinv.data.readers.memory import TfDataset
from tfinv.errors import InputError
from tfinv.evaluation.driver import set_up
from tfinv.evaluation.measures.draws import Draw
from tfinv.evaluation.protocol import Protocol
from tfinv.evaluation.scoring.evaluator import Evaluator, Trial
from tfinv.evaluation.scoring.scorer import Scorer
from tfinv.loading.groups import find_groups
from tfinv.loading.input_spec import InputSpec
from tfinv.progress import SILENT, Progress
from tfinv.spelling import spell


class PTop1Logger(keras.callbacks.Callback):
    """Adds PTop1 to the logs of each epoch: `translate_ptop1`, `rotate_ptop1` and so on.

    Each is what `evaluate` reports at the end of that transform's curve, and NaN while the model
    gets no image right. List it before the callbacks that read the logs.
    """

    @takes(LOGGER)
    def __init__(
        self,
        images: ArrayLike | TfDataset | None = None,
        labels: ArrayLike | None = None,
        *,
        data: Data | None = None,
        limit: int | None = 1000,
        seed: int = 0,
        **options: object,
    ) -> None:
        """Takes the arguments of `evaluate` of the same names.

        Args:
            images: Validation images, or a `tf.data.Dataset` of them. They are read once.
            labels: With them, PTop1 counts the images that are right untransformed; without, all.
            data: What `--data` takes, in place of `images` and `labels`.
            limit: Use at most this many images.
            seed: Decides the transforms, which are the same in every epoch.
        """
        super().__init__()
        self._protocol = Protocol.of(options, limit=limit, seed=seed)
        self._input_spec = InputSpec.of(options)
        if not self._protocol.asked:
            raise InputError(f"Name a transform to log, such as {spell('translate', 4)}.")
        if (given := one_source(images, labels, data)) is None:
            raise InputError(f"Pass `images` or {spell('data')} to measure on.")
        self._source = Dataset.parse(given)
        self._scorer: Scorer | None = None

    def on_train_begin(self, logs: dict[str, float] | None = None) -> None:
        self._scorer = self._read_images()  # now, so that a fault shows before the first epoch

    def on_epoch_end(self, epoch: int, logs: dict[str, float] | None = None) -> None:
        if logs is None:
            return
        evaluator = Evaluator(self._scorer or self._read_images())
        for name, steps in self._protocol.curves(evaluator.comparison.canvas).items():
            trial = Trial.sampled(steps[-1], len(evaluator.data), self._protocol.seed)
            rows = Draw.at(evaluator, steps[-1], trial).step_values().rows()
            values = (row.value for row in rows if row.metric == "ptop1")
            logs[f"{name}_ptop1"] = next(values, math.nan)

    def _read_images(self) -> Scorer:
        groups = find_groups(self.model, self._input_spec)
        (part,) = set_up(self._protocol, groups, self._source, SILENT)
        Progress(bool((self.params or {}).get("verbose"))).say(f"PTop1Logger: {part.choices}")
        return Scorer(part.evaluation.comparison, part.evaluation.protocol)
