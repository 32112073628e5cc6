"""`train`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tfinv.errors import unknown
from tfinv.files import PathLike
from tfinv.progress import Progress
from tfinv.training.run import Run
from tfinv.training.settings import MODEL_OPTIONS
from tfinv.training.start import train_run


def train(
    preset: PathLike | None = None,
    data: Any = None,
    *,
    out: PathLike,
    options: Mapping[str, Any] | None = None,
    seed: int | None = None,
    limit: int | None = None,
    classes: str | Sequence[str | int] | None = None,
    image_size: tuple[int, int] | None = None,
    pad: int | None = None,
    skip_bad_files: bool = False,
    translate: int | str | None = None,
    rotate: float | None = None,
    scale: tuple[float, float] | None = None,
    draw: str | None = None,
    recipe: str | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    decay: float | None = None,
    decay_every: int | None = None,
    validation: int | str | None = None,
    keep: str | None = None,
    extend: int | None = None,
    max_epochs: int | None = None,
    precision: str | None = None,
    devices: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    verbose: bool = True,
    **model_options: Any,
) -> Run:
    """Trains a model into a run folder, as `tfinv train` does.

    An argument left at None takes the value of the preset or the recipe or, on resuming, of the
    run. Training seeds Python's, NumPy's and TensorFlow's global generators.

    Args:
        preset: A preset's name, or a `.keras` file to fine-tune.
        data: What `--data` takes, `(images, labels)` or a `tf.data.Dataset`.
        out: The run folder.
        options: Changes to the preset, as with `--set`.
        seed: Decides the weights, the order of the images and their transforms. Default 0.
        limit: Use at most this many training images, and as many test images.
        classes: Train on these classes only.
        image_size: `(height, width)` to resize the images to.
        pad: Zeros on each side of the image, which make the canvas.
        skip_bad_files: Go on without the image files that cannot be read.
        translate: The largest training shift: pixels, or a share of the side such as `"30%"`.
        rotate: The largest training rotation, in degrees.
        scale: The least and the largest training scale.
        draw: Transform afresh each `"epoch"`, or each image `"once"`.
        recipe: `"gti"` (the default) or `"mouton"`: the defaults of `draw` and of what follows.
        epochs: The number of epochs; with `extend`, the least.
        batch_size: Images a step, over all devices.
        learning_rate: Adam's first rate.
        decay: The rate is multiplied by this every `decay_every` epochs.
        decay_every: See `decay`.
        validation: Images to hold out: a number, a share such as `"10%"`, or `"auto"`. Data
            with a validation split uses that, which is `"own"`.
        keep: The weights of the `"best"` validation epoch, or the `"last"`.
        extend: Epochs to add whenever accuracy set a record in the last ten.
        max_epochs: Where `extend` stops. Default three times `epochs`.
        precision: `"float32"`, `"mixed_float16"` or `"mixed_bfloat16"`.
        devices: The number of GPUs or, where there is none, of logical CPU devices.
        resume: Go on from the last finished epoch, if `out` holds a run.
        overwrite: Replace a run in `out`.
        verbose: Show progress on stderr.
        **model_options: For a file that tfinv did not train: `input_range`, `mean`, `std`, `bgr`,
            `output`, `scores` and `imports`, as for `load`. They become part of the run's model.

    Returns:
        The run. It is a path to `load`, `evaluate`, `gti` and `export`, and has
        `outcome.test_accuracy`.
    """
    given = {name: value for name, value in (locals() | model_options).items() if value is not None}
    for name in model_options.keys() - set(MODEL_OPTIONS):
        raise unknown("argument", name, [*(train.__kwdefaults__ or ()), *MODEL_OPTIONS])
    return train_run(Path(out), given, resume, overwrite, Progress(verbose))
