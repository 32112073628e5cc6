"""Loads a model with timm, also one that transformers has wrapped."""

from collections.abc import Sequence
from typing import Any

from tfinv.data.images.preprocessing import Preprocessing
from tfinv.errors import InputError, first_line
from tfinv.loading.class_labels import Labels
from tfinv.loading.hub.feeding import of_timm
from tfinv.loading.hub.own_library import OwnLibrary, Weights
from tfinv.loading.input_spec import InputSpec
from tfinv.spelling import spell

_WRAPPER_PREFIX = "timm_model."


class Timm(OwnLibrary):
    def preprocessing(self, given: InputSpec) -> Preprocessing:
        with self.calling():
            trained, _, _ = self.library.models._hub.load_model_config_from_path(self.folder)
            data = self.library.data.resolve_data_config(pretrained_cfg=trained)
        try:
            return of_timm(data)
        except ValueError as error:
            raise InputError(
                f"{self.repository} cannot be fed as timm feeds it ({first_line(error)}). Give its "
                f"module as FILE.py:FUNCTION, with {spell('mean')} and {spell('std')}."
            ) from error

    def labels(self) -> Labels | None:
        """timm takes a model without names, and with as many classes, for one of ImageNet's."""
        data = self.library.data
        subset = data.infer_imagenet_subset({"num_classes": self.config.class_count})
        if self.config.labels or not subset:
            return self.config.labels
        words = data.ImageNetInfo(subset).label_descriptions(as_dict=True)
        return Labels.parse([f"{wordnet} {text}" for wordnet, text in words.items()])

    def build(self, weights: Weights) -> tuple[Any, Sequence[str]]:
        weights = {name.removeprefix(_WRAPPER_PREFIX): value for name, value in weights.items()}
        module = self._created(weights)
        self._require_stated_pooling(module)
        state = {name: x for name, x in module.state_dict().items() if x.is_floating_point()}
        if state.keys() <= weights.keys():
            return module, []
        # timm renames the weights of older files, and lets some models go without a few. Those
        # that it takes from a file of NaN are the ones that it has found.
        marked = {name: value.float() * float("nan") for name, value in weights.items()}
        found = self._created(marked).state_dict()
        return module, [name for name in state if not found[name].isnan().any()]

    def _created(self, weights: Weights) -> Any:
        count = self.config.class_count
        source = {"source": "", "file": None, "state_dict": weights, "num_classes": count}
        module = self.library.create_model(
            f"local-dir:{self.folder}",
            pretrained=True,
            pretrained_cfg_overlay=source,
            num_classes=0 if self.drops_head else count,
        )
        module.pretrained_cfg.pop("state_dict", None)
        return module

    def _require_stated_pooling(self, module: Any) -> None:
        """timm notes the pooling that a model had, and builds its default all the same."""
        stated = self.config.values.get("global_pool")
        head = getattr(module, "head", None)
        pools = (getattr(head, "global_pool", None), head, getattr(module, "global_pool", None))
        kinds = (getattr(pool, "pool_type", pool) for pool in pools)
        built = next((kind for kind in kinds if isinstance(kind, str)), None)
        if stated and built and stated != built:
            raise InputError(
                f"{self.repository} was saved with global_pool={stated!r}, but timm builds it with "
                f'{built!r}. Add "global_pool": "{stated}" to the model_args of its config.json.'
            )
