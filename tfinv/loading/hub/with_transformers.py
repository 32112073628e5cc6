"""Loads a model with transformers."""

import functools
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tfinv.data.images.preprocessing import Preprocessing
from tfinv.errors import InputError
from tfinv.loading.hub.config import read_processor
from tfinv.loading.hub.own_library import OwnLibrary, Weights
from tfinv.loading.hub.processors import equal_of
from tfinv.loading.input_spec import InputSpec
from tfinv.spelling import spell

# A config can also say how to run the model: with kernels from the hub, from another file of
# weights, or with more outputs. None of that changes what it computes.
_RUNNING = (
    *("implementation", "kernel_config", "use_kernels", "fusion_config", "distributed_config"),
    *("transformers_weights", "return_dict", "output_attentions", "output_hidden_states"),
)


class Transformers(OwnLibrary):
    def preprocessing(self, given: InputSpec) -> Preprocessing:
        read_processor(self.repository)  # which fetches it, and refuses one with code
        with self.calling():
            processor = self.library.AutoImageProcessor.from_pretrained(
                self.folder, config=self._config, trust_remote_code=False, local_files_only=True
            )

        def process(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
            image = Image.fromarray(pixels.squeeze())
            with self.calling():
                (values,) = processor(image, return_tensors="pt")["pixel_values"]
            return np.asarray(values, np.float32)

        channels = getattr(self._config, "num_channels", 3)
        is_spatial = self.config.head.task in ("masks", "boxes")
        try:
            return equal_of(process, processor.to_dict(), channels, given, is_spatial)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(
                f"{self.repository} cannot be fed as its {type(processor).__name__} feeds it "
                f"({error}). Give its module as FILE.py:FUNCTION, with {spell('mean')} and "
                f"{spell('std')}."
            ) from error

    def other_files(self) -> list[Path]:
        return [self.folder / read_processor(self.repository)[0]]

    def build(self, weights: Weights) -> tuple[Any, Sequence[str]]:
        with self._without_progress_bar():
            module, found = self._class.from_pretrained(
                None,
                config=self._config,
                state_dict=weights,
                dtype="float32",
                attn_implementation="eager",
                use_kernels=False,
                output_loading_info=True,
            )
        missing = list(found["missing_keys"])
        if self.config.head.task == "embeddings" and hasattr(module, "get_image_features"):
            module.forward = module.get_image_features  # CLIP's own also needs a text
        if not self.drops_head:
            return module, missing
        if not hasattr(module, "classifier"):
            raise InputError(
                f"{self.repository} has no single last layer that tfinv could take off. Give a "
                "module that returns its features as FILE.py:FUNCTION."
            )
        module.classifier = sys.modules["torch"].nn.Flatten()
        module.register_forward_hook(lambda _, __, answer: answer.logits)
        return module, [name for name in missing if not name.startswith("classifier.")]

    @functools.cached_property
    def _class(self) -> Any:
        """The class that saved it, which is one of the library's own."""
        name = self.config.values["architectures"][0]
        if not hasattr(self.library, name):
            raise ValueError(f"it has no {name}")
        return getattr(self.library, name)

    @functools.cached_property
    def _config(self) -> Any:
        if self.config.values.get("quantization_config"):
            raise InputError(
                f"{self.repository} is quantised, which takes code from other packages. Give the "
                "model that it was made from, or its module as FILE.py:FUNCTION."
            )
        values = self._with_local_backbone(_architecture(dict(self.config.values)))
        return self._class.config_class.from_dict(values)

    def _with_local_backbone(self, values: dict[str, Any]) -> dict[str, Any]:
        """transformers would look up a backbone's bare name on the hub, and timm one with a `:`."""
        described = values.get("backbone_config")
        if not isinstance(name := (described or values).get("backbone"), str):
            return values
        if set(name) & set(":/") or not (described or values.get("use_timm_backbone", True)):
            raise InputError(
                f"{self.repository} leaves its backbone to another repository, {name}, which tfinv "
                "does not follow. Load it yourself, and give the module as FILE.py:FUNCTION."
            )
        if described or not (arguments := values.get("backbone_kwargs")):
            return values
        described = {"model_type": "timm_backbone", "backbone": name, **arguments}
        return values | {"backbone": None, "backbone_kwargs": None, "backbone_config": described}

    @contextmanager
    def _without_progress_bar(self) -> Iterator[None]:
        logging = self.library.utils.logging
        earlier = logging.set_tqdm_hook(lambda bar, args, kw: bar(*args, **kw | {"disable": True}))
        try:
            yield
        finally:
            logging.set_tqdm_hook(earlier)


def _architecture(values: Any) -> Any:
    """Returns a config without the keys that say how to run the model, at any depth."""
    if not isinstance(values, dict):
        return values
    kept = (key for key in values if not any(word in key for word in _RUNNING))
    return {key: _architecture(values[key]) for key in kept}
