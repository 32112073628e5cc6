"""What a timm or a transformers model records of its input and its classes."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tfinv.data.images.preprocessing import Preprocessing
from tfinv.errors import InputError, first_line
from tfinv.loading.class_labels import IMAGENET_CLASSES, Labels, imagenet_lines, lines_of_map
from tfinv.loading.hub.architectures import timm_obstacle, transformers_obstacle
from tfinv.loading.hub.client import CONFIG_FILE, HubRepository

_PRESET_PACKAGES = ("keras_hub", "keras_cv", "keras_nlp")
_PROCESSOR_FILE = "preprocessor_config.json"
_TIMM_CROP_FRACTION = 0.875  # its default
_VIT_EPSILON = 1e-12  # transformers' default
_PILLOW_BICUBIC = 3  # a processor names its filter by this number


@dataclass(frozen=True)
class HubConfig:
    """What a model on the hub records of itself.

    Attributes:
        backbone_arguments: What the model records, and keras-hub's converter does not read.
        is_multi_label: Whether each output is a tag of its own, and takes a sigmoid.
    """

    preprocessing: Preprocessing
    labels: Labels | None
    backbone_arguments: dict[str, float] = field(default_factory=dict)
    is_multi_label: bool = False


def read_hub_config(repository: HubRepository) -> HubConfig | None:
    """Returns None for one of keras-hub's own presets, whose model holds its preprocessor."""
    config = repository.read_json(CONFIG_FILE)
    if config is None:
        raise InputError(
            f"{repository} has no {CONFIG_FILE}, so it is no model of timm, transformers or "
            "keras-hub. If it holds a Keras, ONNX or LiteRT file, download that and give its path."
        )
    try:
        if "class_name" in config and not config.get("module", "").startswith(_PRESET_PACKAGES):
            raise InputError(
                f"{repository} is an unpacked .keras file. Open it with `keras.saving.load_model`, "
                "and pass that model or save it as one file."
            )
        if "registered_name" in config:
            _require_head(repository, repository.fetch("task.weights.h5") is not None)
            return None
        own = (_transformers if "model_type" in config else _timm)(repository, config)
        return replace(own, is_multi_label=_is_multi_label(repository, config))
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise unconvertible(repository, f"its configuration is not understood: {problem}") from None


def unconvertible(repository: HubRepository, reason: str) -> InputError:
    return InputError(
        f"{repository} cannot be loaded into Keras ({reason}). Export it to ONNX with its own "
        "library and give that file, or pass its PyTorch module to tfinv in Python."
    )


def _timm(repository: HubRepository, config: dict[str, Any]) -> HubConfig:
    trained = config["pretrained_cfg"]
    _require_head(repository, config["num_classes"] > 0)
    if obstacle := timm_obstacle(config):
        raise unconvertible(repository, obstacle)
    channels, height, width = trained["input_size"]
    preprocessing = Preprocessing(
        (height, width),
        channels,
        resize="stretch" if trained.get("crop_mode") == "squash" else "crop",
        crop_fraction=min(trained.get("crop_pct", _TIMM_CROP_FRACTION), 1.0),
        resampling="bilinear" if trained.get("interpolation") == "bilinear" else "bicubic",
    )
    lines = config.get("label_names")
    if lines and (words := config.get("label_descriptions")) and isinstance(words, dict):
        lines = [f"{name} {words[name]}" for name in lines]
    if not lines and config["num_classes"] == IMAGENET_CLASSES:  # timm assumes the same
        lines = imagenet_lines()
    labels = Labels.parse(list(map(str, lines))) if lines else None
    return HubConfig(_normalising(preprocessing, 1, trained["mean"], trained["std"]), labels)


def _transformers(repository: HubRepository, config: dict[str, Any]) -> HubConfig:
    kinds = config.get("architectures") or [""]
    _require_head(repository, kinds[0].endswith("ForImageClassification"))
    if obstacle := transformers_obstacle(config):
        raise unconvertible(repository, obstacle)
    processor = repository.read_json(_PROCESSOR_FILE)
    if processor is None:
        raise unconvertible(repository, f"it has no {_PROCESSOR_FILE} to say how it is fed")
    preprocessing = _processing(processor, config["image_size"])
    factor = processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 1
    mean = processor.get("image_mean", 0.5)
    std = processor.get("image_std", 0.5)
    if not processor.get("do_normalize", True):
        mean = 0
        std = 1
    preprocessing = _normalising(preprocessing, 255 * factor, mean, std)
    labels = _with_imagenet_ids(Labels.parse(lines_of_map(config["id2label"])))
    epsilon = config.get("layer_norm_eps", _VIT_EPSILON)
    return HubConfig(preprocessing, labels, {"layer_norm_epsilon": epsilon})


def _is_multi_label(repository: HubRepository, config: dict[str, Any]) -> bool:
    """Refuses a regressor, which to transformers is also any model with a single label."""
    problem = config.get("problem_type")
    if problem == "regression" or len(config.get("id2label") or ()) == 1:
        cause = "the problem_type regression" if problem == "regression" else "a single label"
        raise InputError(
            f"{repository} is no image classifier: its configuration has {cause}, so it does not "
            "choose among classes. Choose a model for image classification."
        )
    return problem == "multi_label_classification"


def _processing(processor: dict[str, Any], side: int) -> Preprocessing:
    """The processor stretches to a square, or scales the shorter side and takes the centre."""
    size = processor.get("size", side)
    is_cropped = isinstance(size, dict) and "shortest_edge" in size
    scaled = size.get("shortest_edge") or size["height"] if isinstance(size, dict) else size
    return Preprocessing(
        (side, side),
        3,
        resize="crop" if is_cropped else "stretch",
        crop_fraction=min(side / scaled, 1.0),
        resampling="bicubic" if processor.get("resample") == _PILLOW_BICUBIC else "bilinear",
    )


def _with_imagenet_ids(labels: Labels) -> Labels:
    """transformers lists ImageNet's words without their ids, by which its folders are named."""
    if len(labels.names) != IMAGENET_CLASSES:
        return labels
    lines = imagenet_lines()
    pairs = list(zip(lines, labels.names, strict=True))
    if not all(words.lower().startswith(line[10:].lower()) for line, words in pairs):
        return labels
    return Labels.parse(lines)


def _normalising(preprocessing: Preprocessing, white: float, mean: Any, std: Any) -> Preprocessing:
    def for_each_channel(values: Any) -> tuple[float, ...]:
        return tuple(map(float, np.broadcast_to(values, preprocessing.channels)))

    return replace(
        preprocessing,
        input_range=(0.0, float(white)),
        mean=for_each_channel(mean),
        std=for_each_channel(std),
    )


def _require_head(repository: HubRepository, has_head: bool) -> None:
    if not has_head:
        raise InputError(
            f"{repository} is no image classifier: it has no trained layer that gives class "
            "scores. Choose a model for image classification."
        )
