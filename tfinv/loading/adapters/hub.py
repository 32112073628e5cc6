"""Models from the Hugging Face hub: converted into Keras, or else run by their own library."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Self

from numpy.typing import NDArray

from tfinv.errors import InputError
from tfinv.loading.adapters.adapter import Adapter
from tfinv.loading.adapters.keras_model import KerasAdapter
from tfinv.loading.adapters.pytorch import PyTorchAdapter
from tfinv.loading.class_labels import IMAGENET_CLASSES, Labels, imagenet_lines, with_labels
from tfinv.loading.export_layout import card_beside
from tfinv.loading.hub.client import HubRepository, is_hub_model, is_hub_name
from tfinv.loading.hub.config import HubConfig, read_hub_config
from tfinv.loading.hub.heads import FEATURES
from tfinv.loading.hub.libraries import install_command, is_installed, why_no_keras_hub
from tfinv.loading.hub.own_library import OwnLibrary
from tfinv.loading.hub.with_timm import Timm
from tfinv.loading.hub.with_transformers import Transformers
from tfinv.loading.input_spec import InputSpec
from tfinv.loading.keras_file import CustomObjects
from tfinv.runs.card import Card
from tfinv.spelling import spell
from tfinv.tasks.embeddings import Embeddings
from tfinv.tasks.task import Head

if TYPE_CHECKING:
    from tfinv.loading.drop_in.interface import DropIn, Saved
    from tfinv.loading.model import Model

_ADJUSTABLE = ("image_size", "resize", "pad", "class_names", "task")


class HubAdapter(KerasAdapter):
    """A model of keras-hub, or one that it converts: by its name on the hub, or as a folder."""

    words = "hf://OWNER/NAME"
    adjustable = _ADJUSTABLE

    @classmethod
    def recognises_file(cls, path: Path) -> bool:
        return is_hub_model(path)

    @classmethod
    def locate(cls, path: Path) -> tuple[str, Path]:
        return HubRepository(path).name, path

    @classmethod
    def read_card(cls, path: Path, given: InputSpec) -> Card:
        repository = HubRepository(path)
        card = Card(revision=repository.revision)
        if (config := read_hub_config(repository)) is None or config.preprocessing is None:
            return _for_task(card, given)
        _require_task(repository, config, given)
        labels = given.labels or config.labels
        if not labels and config.library == "timm" and config.class_count == IMAGENET_CLASSES:
            labels = Labels.parse(imagenet_lines())  # timm assumes the same
        own = config.preprocessing.unnormalised  # the model that is built normalises inside
        card = _adjusted(with_labels(replace(card, preprocessing=own), labels), given)
        return _for_task(card, given)

    @classmethod
    def open(cls, path: Path, card: Card, custom_objects: CustomObjects) -> Self:
        from tfinv.loading.hub.building import load_from_hub, without_head

        model = load_from_hub(_pinned(path, card))
        return cls(without_head(model) if card.output in Embeddings.outputs else model)


class HubModuleAdapter(PyTorchAdapter):
    """A hub's model that runs in timm or transformers, as keras-hub cannot convert it."""

    words = ""
    adjustable = _ADJUSTABLE

    def __init__(self, module: Any, origin: OwnLibrary) -> None:
        super().__init__(module)
        self.origin = origin

    @classmethod
    def recognises_object(cls, model: object) -> bool:
        return False

    @classmethod
    def recognises_file(cls, path: Path) -> bool:
        return is_hub_model(path) and _why_not_keras(HubRepository(path)) is not None

    @classmethod
    def locate(cls, path: Path) -> tuple[str, Path]:
        return HubRepository(path).name, path

    @classmethod
    def read_card(cls, path: Path, given: InputSpec) -> Card:
        if _is_repair(path):
            return _adjusted(Card.read(card_beside(path.resolve())), given)
        repository = HubRepository(path)
        _require_task(repository, _config(repository), given)
        origin = _own_library(repository, Card())
        own = replace(origin.preprocessing(given), layout="channels_first")
        card = Card(preprocessing=own, revision=repository.revision)
        return _for_task(_adjusted(with_labels(card, origin.labels()), given), given)

    @classmethod
    def open(cls, path: Path, card: Card, custom_objects: CustomObjects) -> Self:
        origin = _own_library(_pinned(path, card), card)
        return cls(origin.module(), origin)

    @classmethod
    def require_keras(cls, name: str, path: Path | None, command: str) -> NoReturn:
        if path and (task := _config(HubRepository(path)).head.task):
            raise InputError(
                f"`{command}` takes a classifier in Keras, and {name} gives {task} in PyTorch. "
                "`audit` and `evaluate` take it as it is."
            )
        reason = path and _why_not_keras(HubRepository(path))
        can_convert = path and not _is_repair(path) and not _config(HubRepository(path)).obstacle
        remedy = "Choose a model that keras-hub converts, such as hf://timm/resnet50.a1_in1k."
        raise InputError(
            f"`{command}` takes a Keras model, and {name} runs in PyTorch"
            f"{f', as {reason}' if reason else ''}. "
            f"{install_command('hub') if can_convert else remedy} "
            "`audit`, `evaluate`, `predict` and `fix` take this one as it is."
        )

    @property
    def head(self) -> Head:
        if self.origin.drops_head:
            return FEATURES
        return Head("sigmoid") if self.origin.config.is_multi_label else self.origin.config.head

    def copy(self, model: "Model") -> Adapter:
        return self._of(super().copy(model))

    def with_weights(self, weights: Sequence[NDArray[Any]]) -> Adapter:
        return self._of(super().with_weights(weights))

    def save(self, drop_in: "DropIn", folder: Path) -> "Saved":
        from tfinv.loading.drop_in.pretrained import save

        if drop_in.wrappers:
            return super().save(drop_in, folder)
        return save(drop_in, self.origin, folder)

    def _of(self, other: Adapter) -> Self:
        same = type(self)(other.source, self.origin)
        same.why_untrainable = other.why_untrainable
        return same


def _why_not_keras(repository: HubRepository) -> str | None:
    """Returns a clause if it is for its own library to run the model."""
    if (config := read_hub_config(repository)) is None:
        return None
    if _is_repair(repository.path):
        return "it was repaired there"
    return config.obstacle or (why_no_keras_hub() if is_installed(config.library) else None)


def _is_repair(path: Path) -> bool:
    return not is_hub_name(path) and card_beside(path.resolve()).is_file()


def _config(repository: HubRepository) -> HubConfig:
    if (config := read_hub_config(repository)) is None:
        raise InputError(f"{repository} is no model of timm or transformers. Check the path.")
    return config


def _own_library(repository: HubRepository, card: Card) -> OwnLibrary:
    config = _config(repository)
    if not is_installed(config.library):
        raise InputError(
            f"{repository} needs {config.library} and PyTorch, as {_why_not_keras(repository)}. "
            f"{install_command(config.library)}"
        )
    library = Timm if config.library == "timm" else Transformers
    return library(repository, config, drops_head=card.output in Embeddings.outputs)


def _pinned(path: Path, card: Card) -> HubRepository:
    """The branch may have moved since the card was read."""
    return HubRepository(Path(card.revision) if card.revision and is_hub_name(path) else path)


def _require_task(repository: HubRepository, config: HubConfig, given: InputSpec) -> None:
    if (own := config.head.task) and given.task not in (None, own):
        raise InputError(f"{repository} gives {own}. Leave out {spell('task', given.task)}.")
    if config.may_be_regressor and not given.labels and given.task != Embeddings.name:
        raise InputError(
            f"{repository} has a single label and no problem_type, so transformers trains it as a "
            f"regressor. If it is a binary classifier, name both classes with "
            f"{spell('class_names')}, that of a high output last."
        )


def _for_task(card: Card, given: InputSpec) -> Card:
    """By this card, `open` takes off a classifier's last layer."""
    if given.task != Embeddings.name:
        return card
    return replace(card, output=Embeddings.outputs[0], class_names=None, class_aliases=None)


def _adjusted(card: Card, given: InputSpec) -> Card:
    if own := card.preprocessing:
        own = replace(own, image_size=given.image_size or own.image_size, pad=given.pad or own.pad)
        if given.resize:  # of the whole image
            own = replace(own, resize=given.resize, crop_fraction=1.0, rounding="torchvision")
    return with_labels(replace(card, preprocessing=own), given.labels)
