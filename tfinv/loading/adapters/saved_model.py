"""TensorFlow's SavedModels."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tfinv.backend import Function, never_alone, require_tensorflow, with_signature
from tfinv.errors import InputError, first_line
from tfinv.files import damaged
from tfinv.loading.adapters.adapter import why_not_traced
from tfinv.loading.adapters.stored_graph import (
    Arrays,
    GraphAdapter,
    Shapes,
    TensorType,
    by_preference,
    cannot_run,
    first_with_images,
)
from tfinv.loading.export_layout import (
    BYTES_SIGNATURE,
    CANVAS_SIGNATURE,
    EXPORT_CARD,
    card_beside,
    export_versions,
    is_version,
    read_export_card,
)
from tfinv.loading.input_spec import InputSpec
from tfinv.runs.card import Card

if TYPE_CHECKING:
    from tfinv.loading.drop_in.interface import DropIn, Saved

_GRAPH_FILE = "saved_model.pb"


class SavedModelAdapter(GraphAdapter):
    """One SavedModel, or a folder of its versions, which stands for the newest.

    Attributes:
        input_specs: Those of each signature, by name.
        signature_key: The signature that is run.
    """

    words = "a SavedModel"
    runtime = "tensorflow"
    why_unsavable = None

    def __init__(self, path: Path) -> None:
        self._loaded = _load(path)  # a signature alone would not keep its variables alive
        signatures = self._loaded.signatures
        inputs = {
            key: signatures[key].structured_input_signature[1] for key in by_preference(signatures)
        }
        shapes = {key: _shapes_of(specs) for key, specs in inputs.items()}
        key = first_with_images(shapes)
        super().__init__(path, shapes[key])
        self.input_specs = inputs
        self.signature_key = key
        self._signature = signatures[key]
        self.input_type = TensorType(np.dtype(inputs[key][self.input_name].dtype.as_numpy_dtype))
        self.graph_format = "tensorflow" if self.takes_float_images else None

    @classmethod
    def recognises_file(cls, path: Path) -> bool:
        return path.is_dir() and (_newest(path) / _GRAPH_FILE).is_file()

    @classmethod
    def locate(cls, path: Path) -> tuple[str, Path]:
        full = path.resolve()
        newest = _newest(path)
        names_a_version = newest == path and is_version(full)
        return f"{full.parent.name}/{full.name}" if names_a_version else full.name, newest

    @classmethod
    def read_card(cls, path: Path, given: InputSpec) -> Card:
        # A repair's lies beside it, where a server does not take it for an export's.
        beside = card_beside(path.resolve())
        return read_export_card(beside if beside.exists() else path / EXPORT_CARD)

    def run(self, batch: NDArray[Any]) -> Arrays:
        run = self._run_signature if self.fixed_batch else never_alone(self._run_signature)
        return run(batch)

    def graph(self, shape: tuple[int | None, ...]) -> Function:
        return with_signature(lambda batch: self._signature(**{self.input_name: batch}), shape)

    @property
    def is_export(self) -> bool:
        """Whether `tfinv export` wrote it, with signatures that decode, resize and pad."""
        return self.signature_key == CANVAS_SIGNATURE and (self.source / EXPORT_CARD).exists()

    @property
    def takes_files(self) -> bool:
        """Whether it has an export's `serve_bytes`. Others' models may use that name too."""
        inputs = list(self.input_specs.get(BYTES_SIGNATURE, ()))
        return self.signature_key == CANVAS_SIGNATURE and inputs == ["image_bytes"]

    def run_file(self, content: bytes) -> Arrays | None:
        """Returns what `serve_bytes` gives for a batch of this file, or None if it refuses it."""
        import tensorflow as tf

        signature = self._loaded.signatures[BYTES_SIGNATURE]
        run = never_alone(lambda files: _arrays(signature(image_bytes=tf.constant(files))))
        try:
            return dict(run(np.array([content], object)))
        except (tf.errors.InvalidArgumentError, UnicodeDecodeError):  # an error may quote the file
            return None

    def why_no_wrappers(self, drop_in: "DropIn") -> str | None:
        from tfinv.loading.adapters.saved_model_loader import load_to_trace

        try:
            load_to_trace(self.source)
        except Exception as error:  # the loader has many kinds
            return f"TensorFlow can only run it, and not build on it ({first_line(error)})"
        return why_not_traced()

    def save(self, drop_in: "DropIn", folder: Path) -> "Saved":
        from tfinv.loading.drop_in.saved_model import save

        return save(drop_in, folder)

    def _run_signature(self, batch: NDArray[Any]) -> Arrays:
        import tensorflow as tf

        return _arrays(self._signature(**{self.input_name: tf.constant(batch)}))


def _arrays(outputs: dict[str, Any]) -> Arrays:
    return {name: outputs[name].numpy() for name in sorted(outputs)}


def _newest(path: Path) -> Path:
    versions = {} if (path / _GRAPH_FILE).is_file() else export_versions(path)
    return versions[max(versions)] if versions else path


def _load(path: Path) -> Any:
    require_tensorflow("A SavedModel")

    from tfinv.loading.adapters.saved_model_loader import load_saved_model

    try:
        loaded = load_saved_model(path)
    except Exception as error:  # protobuf, the checkpoint reader and the loader each have their own
        if "Op type not registered" in str(error):
            raise cannot_run("This TensorFlow", path, error) from error
        if "MetaGraphDef associated with tags" in str(error):
            raise InputError(f"{path} has no graph tagged serve. Export it with one.") from error
        raise damaged(path, error) from error
    if not loaded.signatures:
        raise InputError(f"{path} has no signature. Export it again with one.")
    return loaded


def _shapes_of(specs: dict[str, Any]) -> Shapes:
    return {name: spec.shape.as_list() if spec.shape.rank else [] for name, spec in specs.items()}
