"""What loading a hub's model with timm and with transformers have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tfinv.data.images.preprocessing import Preprocessing
from tfinv.errors import InputError, first_line
from tfinv.files import damaged
from tfinv.loading.class_labels import Labels
from tfinv.loading.hub.client import HubRepository
from tfinv.loading.hub.config import HubConfig
from tfinv.loading.hub.libraries import import_library, quietly
from tfinv.loading.input_spec import InputSpec

Weights = dict[str, Any]


class OwnLibrary(ABC):
    """Loads a model with the library that saved it.

    The library gets the tensors from tfinv and never the model's name, so it neither fetches nor
    unpickles anything.

    Attributes:
        drops_head: Whether a classifier gives the features that its last layer would get.
    """

    def __init__(self, repository: HubRepository, config: HubConfig, drops_head: bool) -> None:
        self.drops_head = drops_head and not config.head.task
        self.repository = repository
        self.folder = repository.folder
        self.config = config
        self.library = import_library(config.library, config.library)

    @abstractmethod
    def preprocessing(self, given: InputSpec) -> Preprocessing:
        """Returns the model's own. What has no equal in tfinv is refused unless it is `given`."""

    @abstractmethod
    def build(self, weights: Weights) -> tuple[Any, Sequence[str]]:
        """Returns the module, and the names of the weights that did not come from these."""

    def labels(self) -> Labels | None:
        return self.config.labels

    def other_files(self) -> list[Path]:
        """Returns all that belongs beside its config and its weights."""
        return []

    def module(self) -> Any:
        weights = self._weights()
        with self.calling():
            module, missing = self.build(weights)
        if missing:
            raise InputError(
                f"{self.repository} lacks {len(missing):,} of its weights, such as {min(missing)}, "
                "which would be random. Choose a model that was trained for its task, or "
                "save all of this one again."
            )
        if self.config.is_multi_label and not self.drops_head:
            module.register_forward_hook(_as_tags)
        return module.eval()

    @contextmanager
    def calling(self) -> Iterator[None]:
        try:
            with quietly():
                yield
        except InputError:
            raise
        except Exception as error:  # they have many kinds
            name = f"{self.config.library} {self.library.__version__}"
            gist = first_line(" ".join(str(error).split()) or error)
            raise InputError(
                f"{name} cannot load {self.repository} ({gist}). Check that its files belong "
                f"together, and that {self.config.library} is no older than the model."
            ) from error

    def _weights(self) -> Weights:
        reader = import_library("safetensors.torch", self.config.library)
        weights: Weights = {}
        for path in self.repository.fetch_weights():
            try:
                weights |= reader.load_file(path)
            except Exception as error:  # it has a kind of its own
                raise damaged(path, error) from error
        return weights


def _as_tags(module: Any, inputs: Any, answer: Any) -> Any:
    return getattr(answer, "logits", answer).sigmoid()
