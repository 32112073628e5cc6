"""The work of `tfinv antialias`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tfinv.errors import InputError
from tfinv.files import PathLike
from tfinv.loading.adapters.table import any_keras_model
from tfinv.loading.finding import find
from tfinv.loading.input_spec import InputSpec
from tfinv.loading.keras_file import save_model
from tfinv.options import between, checked
from tfinv.spelling import spell
from tfinv.storage import require_free_name, updating

if TYPE_CHECKING:
    from tfinv.graph.antialiasing import Change


def antialias_file(
    model: PathLike, out: Path, kernel_size: int, overwrite: bool, imports: Sequence[str] = ()
) -> "list[Change]":
    """The new file keeps the model's preprocessing."""
    checked("kernel_size", kernel_size, Annotated[int, between(1, 15)])
    if out.suffix != ".keras":
        raise InputError(f"{spell('out')} must end in .keras, as in {out.stem}.keras.")
    require_free_name(out, overwrite)
    stored = find(model, InputSpec.of(imports=imports))
    stored.adapter.require_keras(stored.name, stored.path, "antialias")
    if not stored.adapter.gives_keras_model:
        raise InputError(f"{stored.name} is no Keras model. Give {any_keras_model()}.")

    from tfinv.graph.antialiasing import antialias

    loaded = stored.load()
    if loaded.head.task == "boxes":
        raise InputError(
            f"{stored.name} is a detector of keras-hub, and a copy would lack the decoding of its "
            "boxes. Pass its image encoder to `tfinv.antialias`, and build the detector on that."
        )
    original = loaded.model
    converted, changes = antialias(original, kernel_size, verbose=False, return_report=True)
    configuration = stored.card.configuration and f"{stored.card.configuration}+blur{kernel_size}"
    card = replace(stored.card, preset=None, configuration=configuration, test_accuracy=None)
    with updating(out.parent, [out.name] * overwrite, only=out.name) as staging:
        save_model(converted, staging / out.name, card)
    return list(changes)
