"""What is done with one trained model: load, predict, convert, export."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfinv.data.image_set import describe_shape
from tfinv.data.spool import Spool
from tfinv.errors import InputError, warn, whole_number
from tfinv.files import PathLike, check_writable_folder
from tfinv.loading.given_images import expand, read_all
from tfinv.loading.measured import measured_rows
from tfinv.loading.models import find, find_groups
from tfinv.measure.statistics import probabilities
from tfinv.models.keras_file import load_model, save_model
from tfinv.models.user_code import custom_objects
from tfinv.progress import Progress
from tfinv.serving.formats import checked_format, format_of_file

if TYPE_CHECKING:
    from tfinv.models.antialiasing import Change
    from tfinv.models.classifier import Classifier


def load(
    model: Any,
    *,
    input_range: tuple[float, float] | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    bgr: bool | None = None,
    class_names: PathLike | Sequence[str] | None = None,
    output: str | int | None = None,
    scores: str | None = None,
    image_size: tuple[int, int] | None = None,
    pad: int | None = None,
    imports: Sequence[str] | None = None,
) -> "Classifier":
    """Makes any model ready to score and measure.

    A model that tfinv trained records how to feed it. The options say that of any other.

    Args:
        model: A run folder, a SavedModel, or a `.keras`, `.h5`, `.onnx` or `.tflite` file; a Keras
            model; or a function from a NumPy batch `(count, height, width, channels)` to scores.
        input_range: The values that it takes for black and for white. Default `(0, 1)`.
        mean: Subtracted after that, from all channels or from each in the model's order.
        std: Then divided by.
        bgr: Whether it takes the blue channel first.
        class_names: The name of each output, or a file with one on each line.
        output: The name or position of the output to use, if it has several.
        scores: `"logits"` or `"probabilities"`, in place of what is detected.
        image_size: `(height, width)` to resize images to. Image files default to the model's.
        pad: Zeros to add on each side after that.
        imports: Modules or `.py` files that define its custom layers. They are run.

    Returns:
        A classifier with `predict(images)`, `class_names`, `preprocessing`, and as `model` the
        Keras model if there is one.
    """
    options = {name: value for name, value in locals().items() if name != "model"}
    return find(model, options).load()


def predict_files(
    model: PathLike, paths: Sequence[Path], skip_bad_files: bool, options: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """Does the work of `tfinv predict`."""
    found, files = find(model, options), expand(paths)
    classifier, predictions = found.load(), []
    for names, images in read_all(files, classifier.file_form(), skip_bad_files, Progress()):
        fitted = classifier.fitted_to(images, names[0])
        if isinstance(images, Spool) and classifier.file_form()["image_size"] is None:
            size = describe_shape(fitted.preprocessing.image_size)
            warn(f"The model takes any size, and gets {size}. --image-size sets it.")
        shares = probabilities(fitted.score_all(images), fitted.output)
        class_names = fitted.class_names or tuple(map(str, range(shares.shape[1])))
        predictions += [
            {
                "image": name,
                "class_id": int(row.argmax()),
                "class_name": class_names[row.argmax()],
                "probability": float(row.max()),
                "probabilities": row.tolist(),
            }
            for name, row in zip(names, shares, strict=True)
        ]
    return predictions


def export(
    model: Any,
    out: PathLike | None = None,
    *,
    format: str | None = None,
    overwrite: bool = False,
    **model_options: Any,
) -> Path:
    """Writes a model that runs without tfinv, as `tfinv export` does, and returns its path.

    Args:
        model: A run folder, a `.keras` file, a Keras model, or what `load` returns for one.
        out: A folder, which gets the next version; or the name of one `.onnx` or `.tflite` file.
            Defaults to `saved_models/<the model's name>`.
        format: `"saved_model"`, `"onnx"` or `"litert"`. Defaults to what `out` is named like.
        overwrite: Replace the file `out`. A version is never replaced.
        **model_options: Those of `load`, for a model that tfinv did not train. They become part
            of the export.
    """
    ((found,),) = find_groups(model, model_options).values()
    out = Path("saved_models", found.name) if out is None else Path(out)
    file_format, is_file = checked_format(format, out), format_of_file(out) is not None
    check_writable_folder(out.parent if is_file else out)
    if is_file and out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another --out, or pass --overwrite.")
    if (out / "saved_model.pb").exists():
        raise InputError(f"{out} is itself a SavedModel. Pass the folder above it as --out.")
    invariance, classifier = measured_rows(found), found.load()
    if classifier.model is None:
        raise InputError(f"{found.name} is no Keras model. Export a run folder or a .keras file.")

    from tfinv.serving.export import export_file, export_version

    return (export_file if is_file else export_version)(classifier, out, file_format, invariance)


def antialias_file(
    model: PathLike, out: Path, kernel_size: int, overwrite: bool, imports: Sequence[str] | None
) -> "list[Change]":
    """Does the work of `tfinv antialias`. The new file keeps the model's preprocessing."""
    whole_number("--kernel-size", kernel_size, 1, 15)
    if out.suffix != ".keras":
        raise InputError(f"--out must end in .keras, as in {out.stem}.keras.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists. Choose another --out, or pass --overwrite.")
    check_writable_folder(out.parent)
    found = find(model, {})
    if found.origin.kind != "keras":
        raise InputError(f"{found.name} is no Keras model. Give a run folder or a .keras file.")

    from tfinv.models.antialiasing import antialias

    original = load_model(found.origin.path, custom_objects(imports or ()))
    converted, changes = antialias(original, kernel_size, verbose=False, return_report=True)
    configuration = found.card.configuration and f"{found.card.configuration}+blur{kernel_size}"
    card = replace(found.card, preset=None, configuration=configuration, test_accuracy=None)
    out.parent.mkdir(parents=True, exist_ok=True)
    save_model(converted, out, card)
    return list(changes)
