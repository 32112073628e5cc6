"""`train`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from tfinv.api.signatures import spelled_out
from tfinv.data.dataset import Data
from tfinv.files import PathLike
from tfinv.loading.input_spec import FeedingOptions, InputSpec
from tfinv.models.options import OptionValue
from tfinv.progress import Progress
from tfinv.runs.recipe import Recipe
from tfinv.runs.run import Run
from tfinv.runs.settings import DataChoices
from tfinv.training.start import CallOptions, train_run
from tfinv.transforms.ranges import RangeOptions

if TYPE_CHECKING:
    import keras


class TrainOptions(RangeOptions, FeedingOptions, total=False):
    """`DataChoices` and `Recipe` as keyword arguments."""

    seed: int | None
    limit: int | None
    classes: str | Sequence[str | int] | None
    image_size: tuple[int, int] | None
    resize: str | None
    pad: int | None
    pixel_range: tuple[float, float] | None
    epochs: int | None
    batch_size: int | None
    learning_rate: float | None
    schedule: str | None
    decay: float | None
    decay_every: int | None
    validation: int | str | None
    keep: str | None
    extend: int | None
    max_epochs: int | None
    patience: int | None
    class_weights: str | Mapping[str, float] | Mapping[int, float] | None
    label_smoothing: float | None
    freeze: str | None
    draw: str | None
    edge: str | None
    interpolation: str | None
    protocol: str | None
    precision: str | None
    devices: int | None


@spelled_out(DataChoices, Recipe, InputSpec)
def train(
    preset: PathLike | None = None,
    data: Data | None = None,
    *,
    out: PathLike,
    options: Mapping[str, OptionValue] | None = None,
    recipe: str | None = None,
    skip_bad_files: bool = False,
    resume: bool = False,
    overwrite: bool = False,
    verbose: bool = True,
    tensorboard: bool = False,
    deterministic: bool = True,
    callbacks: Sequence["keras.callbacks.Callback"] = (),
    **settings: Unpack[TrainOptions],
) -> Run:
    """Trains a model into a run folder, as `tfinv train` does.

    An argument left at None takes the value of the preset or the recipe or, on resuming, of the
    run. Training seeds Python's, NumPy's and TensorFlow's global generators. The options from
    `input_range` to `imports` are for a file that tfinv did not train, and become part of the
    run's model.

    Args:
        preset: A preset's name, or a model to fine-tune: a Keras file, a run folder or
            `hf://OWNER/NAME`.
        data: What `--data` takes, `(images, labels)` or a `tf.data.Dataset`.
        out: The run folder.
        options: Changes to the preset, as with `--set`.
        recipe: Whose defaults to train with: `"gti"`, `"mouton"` or `"transfer"`. The last is the
            default for a hub's model, and the first for any other.
        skip_bad_files: Go on without the image files that cannot be read.
        resume: Go on from the last finished epoch, if `out` holds a run.
        overwrite: Replace a run in `out`.
        verbose: Show progress on stderr.
        tensorboard: Log each epoch's figures in the run's `tensorboard` folder.
        deterministic: On a GPU with TensorFlow, use only kernels that give one result for one seed.
            Without it, Keras may use XLA, and every operation has a gradient.
        callbacks: Keras callbacks. They are not recorded, so pass them again to resume.

    Returns:
        The run. It is a path to `load`, `evaluate`, `gti` and `export`, and has
        `outcome.test_accuracy`.
    """
    arguments = {"preset": preset, "data": data, "options": options, "recipe": recipe, **settings}
    given = {name: value for name, value in arguments.items() if value is not None}
    given["skip_bad_files"] = skip_bad_files
    call = CallOptions(Progress(verbose), callbacks, tensorboard, deterministic)
    return train_run(Path(out), given, resume, overwrite, call)
