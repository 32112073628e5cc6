# SHIM
from dataclasses import dataclass
from pathlib import Path

from tfinv.files import PathLike
from tfinv.loading.adapters.keras_model import HubAdapter
from tfinv.loading.adapters.table import any_keras_model, any_model
from tfinv.loading.finding import LazyModel, find
from tfinv.runs.card import Card

__all__ = ["ANY_KERAS_MODEL", "ANY_MODEL", "HubModel", "locate"]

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


class HubModel(_Located):
    pass


def locate(model: PathLike) -> _Located:
    lazy = find(model)
    adapter = lazy.adapter
    kind = HubModel if adapter is HubAdapter else _Located
    return kind(lazy, lazy.path or Path(), lazy.card, adapter.words, adapter.gives_keras_model)
