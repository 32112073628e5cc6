# SHIM
from dataclasses import dataclass, replace
from pathlib import Path

from tfinv.files import PathLike
from tfinv.loading.adapters.keras_model import HubAdapter
from tfinv.loading.adapters.table import any_keras_model, any_model
from tfinv.loading.finding import LazyModel, StoredModel, find
from tfinv.loading.input_spec import InputSpec
from tfinv.loading.keras_file import CustomObjects
from tfinv.loading.model import Model
from tfinv.runs.card import Card

__all__ = ["ANY_KERAS_MODEL", "ANY_MODEL", "HubModel", "StoredModel", "locate"]

ANY_MODEL = any_model()
ANY_KERAS_MODEL = any_keras_model()


@dataclass
class _Located:
    lazy: LazyModel
    path: Path
    card: Card
    words: str
    gives_keras_model: bool

    @property
    def source(self) -> "_Located":
        return self

    def load(self, _: object, objects: CustomObjects) -> "_Unfed":
        lazy = self.lazy
        return _Unfed(Model.of(lazy.name, lazy.adapter.open(self.path, Card(), objects), Card()))


@dataclass
class _Unfed:
    model: Model

    def fed_as(self, input_spec: InputSpec) -> Model:
        return replace(self.model, input_spec=input_spec)


class HubModel(_Located):
    pass


def locate(model: PathLike) -> _Located:
    lazy = find(model)
    adapter = lazy.adapter
    kind = HubModel if adapter is HubAdapter else _Located
    return kind(lazy, lazy.path or Path(), lazy.card, adapter.words, adapter.gives_keras_model)
