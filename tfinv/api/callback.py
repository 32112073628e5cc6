"""`PTop1Logger`."""

import math
from typing import Unpack

import keras
from numpy.typing import ArrayLike

from tfinv.api.signatures import spelled_out
from tfinv.data.dataset import Data, Dataset, one_source
from tfinv.data.in_memory import TfDataset
from tfinv.errors import InputError
from tfinv.evaluation.evaluator import Evaluator
from tfinv.evaluation.plan import Plan
from tfinv.evaluation.protocol import Draw
from tfinv.evaluation.scorer import Scorer
from tfinv.loading.groups import find_groups
from tfinv.loading.input_spec import InputSpec, ModelOptions
from tfinv.matching.test_set import match
from tfinv.progress import SILENT, Progress
from tfinv.spelling import spell
from tfinv.transforms.ranges import RangeOptions
from tfinv.transforms.table import transforms_in


class LoggerOptions(RangeOptions, ModelOptions): ...


class PTop1Logger(keras.callbacks.Callback):
    """Adds PTop1 to the logs of each epoch: `translate_ptop1`, `rotate_ptop1` and so on.

    Each is what `evaluate` reports at the end of that transform's curve, and NaN while the model
    gets no image right. List it before the callbacks that read the logs.
    """

    @spelled_out(Plan, InputSpec)
    def __init__(
        self,
        images: ArrayLike | TfDataset | None = None,
        labels: ArrayLike | None = None,
        *,
        data: Data | None = None,
        edge: str | None = None,
        interpolation: str | None = None,
        protocol: str | None = None,
        limit: int | None = 1000,
        seed: int = 0,
        **options: Unpack[LoggerOptions],
    ) -> None:
        """Takes the arguments of `evaluate` of the same names.

        Args:
            images: Validation images, or a `tf.data.Dataset` of them. They are read once.
            labels: With them, PTop1 counts the images that are right untransformed; without, all.
            data: What `--data` takes, in place of `images` and `labels`.
            edge: What fills the space that a transform leaves. Defaults to what fits the images.
            interpolation: `"nearest"`, or by default `"bilinear"`.
            protocol: `"mouton"` makes the defaults of those two the papers': zeros and nearest.
            limit: Use at most this many images.
            seed: Decides the transforms, which are the same in every epoch.
        """
        super().__init__()
        self._plan = Plan.of(
            options, edge=edge, interpolation=interpolation, protocol=protocol, seed=seed
        )
        self._input_spec, self._limit = InputSpec.of(options), limit
        if not transforms_in(self._plan):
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
        for name, steps in self._plan.curves(evaluator.comparison.canvas).items():
            rows = Draw.at(evaluator, steps[-1], self._plan.seed).rows()
            values = (row.value for row in rows if row.metric == "ptop1")
            logs[f"{name}_ptop1"] = next(values, math.nan)

    def _read_images(self) -> Scorer:
        groups = find_groups(self.model, self._input_spec)
        comparison = match(groups, self._source, self._limit, SILENT, self._plan.margin)
        plan, choice = self._plan.fitted_to(comparison)
        Progress(bool((self.params or {}).get("verbose"))).say(f"PTop1Logger: {choice}")
        return Scorer(comparison, plan)
