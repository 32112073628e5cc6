"""The functions that `tfinv` exports and the commands call.

Each checks its arguments before it imports TensorFlow, so that a mistake shows at once.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from tfinv.data.preprocessing import checked_image_size, checked_pad
from tfinv.errors import InputError, whole_number
from tfinv.files import PathLike, check_writable_folder
from tfinv.loading.matching_data import matching_test_set
from tfinv.loading.models import Found, find, find_groups
from tfinv.measure.steps import plan_steps
from tfinv.models.keras_file import load_model, save_model
from tfinv.progress import Progress
from tfinv.ranges import checked_seed
from tfinv.report.results import Results
from tfinv.training.run import Run
from tfinv.training.start import train_run
from tfinv.versions import library_versions

if TYPE_CHECKING:
    from tfinv.models.antialiasing import Change
    from tfinv.models.classifier import Classifier


def train(
    preset: PathLike | None = None,
    data: PathLike | None = None,
    *,
    out: PathLike,
    options: Mapping[str, Any] | None = None,
    seed: int | None = None,
    limit: int | None = None,
    classes: str | Sequence[str | int] | None = None,
    image_size: tuple[int, int] | None = None,
    pad: int | None = None,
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
) -> Run:
    """Trains a model into a run folder, as `tfinv train` does.

    An argument left at None takes the value of the preset or the recipe or, on resuming, of the
    run. Training seeds Python's, NumPy's and TensorFlow's global generators.

    Args:
        preset: A preset's name, or a `.keras` file to fine-tune.
        data: A tensorflow-datasets name, an IDX folder, an `.npz` file or `"digits"`.
        out: The run folder.
        options: Changes to the preset, as with `--set`.
        seed: Decides the weights, the order of the images and their transforms. Default 0.
        limit: Use at most this many training images, and as many test images.
        classes: Train on these classes only.
        image_size: `(height, width)` to resize the images to.
        pad: Zeros on each side of the image, which make the canvas.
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
        validation: Images to hold out: a number, a share such as `"10%"`, or `"auto"`.
        keep: The weights of the `"best"` validation epoch, or the `"last"`.
        extend: Epochs to add whenever accuracy set a record in the last ten.
        max_epochs: Where `extend` stops. Default three times `epochs`.
        precision: `"float32"`, `"mixed_float16"` or `"mixed_bfloat16"`.
        devices: The number of GPUs or, where there is none, of logical CPU devices.
        resume: Go on from the last finished epoch, if `out` holds a run.
        overwrite: Replace a run in `out`.
        verbose: Show progress on stderr.

    Returns:
        The run. It is a path to `load`, `evaluate`, `gti` and `export`, and has
        `outcome.test_accuracy`.
    """
    given = {name: value for name, value in locals().items() if value is not None}
    return train_run(Path(out), given, resume, overwrite, Progress(verbose))


def load(model: PathLike) -> "Classifier":
    """Loads a run folder, a `.keras` file or a SavedModel.

    Returns:
        A classifier with `predict(images)`, `class_names`, `preprocessing`, and as `model` the
        Keras model if there is one.
    """
    return find(model).load()


def evaluate(
    models: Any,
    images: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    *,
    data: PathLike | None = None,
    translate: int | None = None,
    rotate: float | None = None,
    scale: tuple[float, float] | None = None,
    limit: int | None = None,
    seed: int = 0,
    image_size: tuple[int, int] | None = None,
    pad: int | None = None,
    verbose: bool = True,
) -> Results:
    """Measures accuracy, PTop1 and MCS by Mouton's protocol, as `tfinv evaluate` does.

    Only the transforms that are named are measured. With none named, all are, at Mouton's
    ranges: `translate=10, rotate=70, scale=(0.5, 2)`.

    Args:
        models: A path, a Keras model, or a function from a batch in [0, 1] to scores; a list of
            them, in which runs that differ only in seed are averaged; or a dict from a name to a
            model or to a list of seeds.
        images: `(count, height, width[, channels])`, in 0 to 1 or 0 to 255.
        labels: One class an image.
        data: A source whose test split serves in place of `images` and `labels`. Defaults to the
            one that the models were trained on.
        translate: The largest shift, in pixels.
        rotate: The largest angle, in degrees.
        scale: The least and the largest scale factor.
        limit: Use at most this many images.
        seed: Decides the transforms.
        image_size: For a model that records no preprocessing: the size to resize to.
        pad: For such a model: the zeros to add on each side.
        verbose: Show progress on stderr.
    """
    steps, seed = plan_steps(translate, rotate, scale), checked_seed(seed)
    image_size, pad = checked_image_size(image_size), checked_pad(pad)
    found, progress = find_groups(models), Progress(verbose)
    everyone = [model for seeds in found.values() for model in seeds]
    test_set = matching_test_set(everyone, images, labels, data, limit, image_size, progress)

    from tfinv.measure.comparison import caveats, make_group
    from tfinv.measure.protocol import run_protocol

    groups = [
        make_group(
            name,
            [
                model.load().fitted_to(test_set.images, test_set.name, image_size, pad)
                for model in seeds
            ],
        )
        for name, seeds in found.items()
    ]
    notes = caveats(groups)
    rows = run_protocol(groups, test_set, steps, seed, progress)
    return Results(rows, about={**_about(test_set.name, found, notes), "seed": seed})


def gti(
    models: Any,
    *,
    image_size: tuple[int, int] | None = None,
    pad: int | None = None,
    verbose: bool = True,
) -> Results:
    """Runs the GTI test on digit models, as `tfinv gti` does.

    The arguments are those of `evaluate`. The rows give accuracy, and the arrays give each
    digit's map of predictions and a CapsNet's reconstructions.
    """
    image_size, pad = checked_image_size(image_size), checked_pad(pad)
    found = find_groups(models)

    from tfinv.measure.gti import run_gti

    loaded = {name: [model.load() for model in seeds] for name, seeds in found.items()}
    rows, arrays, notes = run_gti(loaded, image_size, pad, Progress(verbose))
    return Results(rows, arrays, _about("the GTI set", found, notes))


def export(
    model: Any,
    out: PathLike | None = None,
    *,
    image_size: tuple[int, int] | None = None,
    pad: int | None = None,
) -> Path:
    """Writes a SavedModel to `out/<next version>/`, as `tfinv export` does, and returns that path.

    Args:
        model: A run folder, a `.keras` file or a Keras model.
        out: Defaults to `saved_models/<the model's name>`.
        image_size: For a model that records no preprocessing: the size that clients send.
        pad: For such a model: the zeros that the export adds on each side.
    """
    image_size, pad = checked_image_size(image_size), checked_pad(pad)
    found = find(model)
    folder = Path("saved_models", found.name) if out is None else Path(out)
    check_writable_folder(folder)
    if (folder / "saved_model.pb").exists():
        raise InputError(f"{folder} is itself a SavedModel. Pass the folder above it as --out.")
    classifier = found.load()
    if classifier.model is None:
        raise InputError(f"{found.name} is no Keras model. Export a run folder or a .keras file.")

    from tfinv.serving.export import export_saved_model

    return export_saved_model(classifier, folder, image_size, pad)


def antialias_file(model: PathLike, out: Path, kernel_size: int, overwrite: bool) -> "list[Change]":
    """Does the work of `tfinv antialias`. The new file keeps the model's preprocessing."""
    whole_number("--kernel-size", kernel_size, 1, 15)
    if out.suffix != ".keras":
        raise InputError(f"--out must end in .keras, as in {out.stem}.keras.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another --out, or pass --overwrite.")
    check_writable_folder(out.parent)
    found = find(model)
    if found.origin.kind != "keras":
        raise InputError(f"{found.name} is no Keras model. Give a run folder or a .keras file.")

    from tfinv.models.antialiasing import antialias

    original = load_model(found.origin.path)
    converted, changes = antialias(original, kernel_size, verbose=False, return_report=True)
    configuration = found.card.configuration and f"{found.card.configuration}+blur{kernel_size}"
    card = replace(found.card, preset=None, configuration=configuration, test_accuracy=None)
    out.parent.mkdir(parents=True, exist_ok=True)
    save_model(converted, out, card)
    return list(changes)


def _about(data: str, found: Mapping[str, Sequence[Found]], notes: list[str]) -> dict[str, Any]:
    trained_on = {model.card.data_name: None for seeds in found.values() for model in seeds}
    return {
        "data": data,
        "trained_on": [name for name in trained_on if name],
        "notes": notes,
        "versions": library_versions(),
    }
