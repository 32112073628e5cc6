"""`train`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tfinv.api.options import TRAIN, TrainOptions
from tfinv.api.signatures import takes
from tfinv.data.dataset import Data
from tfinv.files import PathLike
from tfinv.models.options import OptionValue
from tfinv.progress import Progress
from tfinv.runs.run import Run
from tfinv.training.start import CallOptions, train_run

if TYPE_CHECKING:
    import keras


@takes(TRAIN)
def train(
    preset: PathLike | None = None,
    data: Data | None = None,
    *,
    out: PathLike,
    options: Mapping[str, OptionValue] | None = None,
    verbose: bool = True,
    callbacks: Sequence["keras.callbacks.Callback"] = (),
    **settings: object,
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
        verbose: Show progress on stderr.
        callbacks: Keras callbacks. They are not recorded, so pass them again to resume.

    Returns:
        The run. It is a path to `load`, `evaluate`, `gti` and `export`, and has
        `outcome.test_accuracy`.
    """
    own = TrainOptions.of(settings)
    arguments = {"preset": preset, "data": data, "options": options, **settings}
    arguments |= dict.fromkeys(TrainOptions.model_fields) | {"recipe": own.recipe}
    given = {name: value for name, value in arguments.items() if value is not None}
    given["skip_bad_files"] = own.skip_bad_files
    if own.group_by is not None:
        given["group_by"] = own.group_by
    call = CallOptions(Progress(verbose), callbacks, own.tensorboard, own.deterministic)
    return train_run(Path(out), given, own.resume, own.overwrite, call)
