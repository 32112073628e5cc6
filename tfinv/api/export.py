"""`export`."""

from pathlib import Path

from tfinv.api.options import LOAD
from tfinv.api.signatures import takes
from tfinv.backend import full_float32, require_tensorflow
from tfinv.errors import InputError, warn
from tfinv.exporting.formats import checked_format, format_of_file
from tfinv.files import PathLike, not_utf8
from tfinv.loading.adapters.table import any_keras_model
from tfinv.loading.finding import LazyModel, ModelLike
from tfinv.loading.groups import find_groups
from tfinv.loading.input_spec import InputSpec
from tfinv.results.folder import stored_record
from tfinv.runs.folder import measured_rows
from tfinv.spelling import escaped, is_utf8, spell
from tfinv.storage import require_free_name, require_writable


@takes(LOAD)
def export(
    model: ModelLike,
    out: PathLike | None = None,
    *,
    format: str | None = None,
    overwrite: bool = False,
    **options: object,
) -> Path:
    """Writes a model that runs without tfinv, as `tfinv export` does, and returns its path.

    The options of a model that tfinv did not train become part of the export.

    Args:
        model: A run folder, a Keras file or model, a hub's name, or what `load` returns for one.
        out: A folder, which gets the next version; or the name of one `.onnx` or `.tflite` file.
            Defaults to `saved_models/<the model's name>`.
        format: `"saved_model"`, `"onnx"` or `"litert"`. Defaults to what `out` is named like.
        overwrite: Replace the file `out`. A version is never replaced.
    """
    ((lazy,),) = find_groups(model, InputSpec.of(options)).values()
    lazy.adapter.require_keras(lazy.name, lazy.path, "export")
    out = Path("saved_models", escaped(lazy.name)) if out is None else Path(out)
    file_format = checked_format(format, out)
    is_file = format_of_file(out) is not None
    require_free_name(out, overwrite) if is_file else require_writable(out)
    if not (is_file or is_utf8(out)):
        raise not_utf8(out)
    if (out / "saved_model.pb").exists():
        raise InputError(
            f"{out} is itself a SavedModel. Pass the folder above it as {spell('out')}."
        )
    invariance = [row.to_dict() for row in measured_rows(lazy.run_folder)]
    if _is_unproved_repair(lazy):
        warn(f"{lazy.name} is a repair that is not proved. Its report says why.")
    require_tensorflow("Exporting", as_back_end=True)

    import tensorflow as tf

    from tfinv.exporting.export import export_file, export_version
    from tfinv.graph.copying import building_in_float32

    # A GPU's rounding would fail the check, and a model that is already on one may stay there.
    with tf.device("/CPU:0"), full_float32(), building_in_float32():
        loaded = lazy.load()
        if loaded.keras_model is None:
            raise InputError(f"{lazy.name} is no Keras model. Export {any_keras_model()}.")
        write = export_file if is_file else export_version
        return write(loaded, out, file_format, invariance)


def _is_unproved_repair(model: LazyModel) -> bool:
    if (results := getattr(model.instance, "results", None)) is not None:  # what `fix` returned
        record = results.record
    else:
        record = model.run_folder and stored_record(model.run_folder)
    repair = record and record.repair
    return bool(repair and repair.remedies and not repair.proved)
