"""The table of adapters: all that a MODEL may be. The first that recognises a model gets it."""

from collections.abc import Iterable

from tfinv.errors import InputError
from tfinv.loading.adapters.adapter import Adapter, FunctionAdapter
from tfinv.loading.adapters.hub import HubAdapter, HubModuleAdapter
from tfinv.loading.adapters.keras_model import KerasAdapter
from tfinv.loading.adapters.litert import LiteRtAdapter
from tfinv.loading.adapters.onnx_file import OnnxAdapter
from tfinv.loading.adapters.pytorch import PyTorchAdapter
from tfinv.loading.adapters.saved_model import SavedModelAdapter

ADAPTERS: list[type[Adapter]] = [
    SavedModelAdapter,
    KerasAdapter,
    LiteRtAdapter,
    OnnxAdapter,
    HubModuleAdapter,
    HubAdapter,
    PyTorchAdapter,
    FunctionAdapter,
]


def adapter_of_object(model: object) -> type[Adapter]:
    for adapter in ADAPTERS:
        if adapter.recognises_object(model):
            return adapter
    raise InputError(
        "Expected a Keras model, a PyTorch module, a function or a path, not "
        f"{type(model).__name__}."
    )


def any_model() -> str:
    """Lists the stored models that tfinv reads, for `--help` and errors."""
    return _one_of(ADAPTERS)


def any_keras_model() -> str:
    return _one_of(adapter for adapter in ADAPTERS if adapter.gives_keras_model)


def any_savable_model() -> str:
    """Lists the stored models whose repair can be written."""
    return _one_of(adapter for adapter in ADAPTERS if not adapter.why_unsavable)


def _one_of(adapters: Iterable[type[Adapter]]) -> str:
    *others, last = ["a run folder", *(adapter.words for adapter in adapters if adapter.words)]
    return f"{', '.join(others)} or {last}"
