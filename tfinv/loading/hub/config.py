"""What the config of a timm or a transformers model says, read without those libraries."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tfinv.data.images.arrays import MOST_CLASSES
from tfinv.data.images.preprocessing import Preprocessing
from tfinv.errors import InputError, first_line
from tfinv.loading.class_labels import Labels
from tfinv.loading.hub.architectures import timm_obstacle, transformers_obstacle
from tfinv.loading.hub.client import CONFIG_FILE, HubRepository
from tfinv.loading.hub.feeding import normalising, of_timm, resizings
from tfinv.loading.hub.heads import CLASSIFIER, FEATURES, head_of_config
from tfinv.loading.hub.labels import stated_labels
from tfinv.loading.hub.libraries import Library
from tfinv.tasks.task import Head

PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")

_PRESET_PACKAGES = ("keras_hub", "keras_cv", "keras_nlp")
_VIT_PROCESSORS = ("ViTImageProcessor", "ViTImageProcessorFast", "ViTFeatureExtractor")
# The libraries' own defaults.
_TIMM_CLASSES = 1000
_TRANSFORMERS_CLASSES = 2
_TIMM_DATA = {"crop_pct": 0.875, "crop_mode": "center", "interpolation": "bicubic"}
_VIT_PROCESSOR = {"rescale_factor": 1 / 255, "image_mean": 0.5, "image_std": 0.5}


@dataclass(frozen=True)
class HubConfig:
    """What a model on the hub records of itself.

    Attributes:
        values: Its `config.json`.
        head: What it gives. That of a classifier states no task.
        is_multi_label: Whether each output is a tag of its own, and takes a sigmoid.
        may_be_regressor: Whether it has one output, and does not say what for.
        obstacle: Why keras-hub cannot convert it, in a clause.
        preprocessing: Only if there is no obstacle. Otherwise its own library resolves that.
    """

    library: Library
    values: Mapping[str, Any]
    class_count: int
    labels: Labels | None
    head: Head
    is_multi_label: bool
    may_be_regressor: bool
    obstacle: str | None = None
    preprocessing: Preprocessing | None = None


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
            if repository.fetch("task.weights.h5") is None:
                raise InputError(
                    f"{repository} is only a backbone of keras-hub. Pool its output in a Keras "
                    "model of your own, or choose a preset for a task."
                )
            return None
        return _for_keras(repository, _stated_by(repository, config))
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
        raise InputError(
            f"The {CONFIG_FILE} of {repository} is not understood ({problem}). Save the model "
            "again with timm or transformers, or pass its PyTorch module to tfinv in Python."
        ) from None


def read_processor(repository: HubRepository) -> tuple[str, dict[str, Any]]:
    """Returns the file that says how a transformers model is fed, and the settings in it."""
    for name in PROCESSOR_FILES:
        if (settings := repository.read_json(name)) is not None:
            settings = settings.get("image_processor", settings)
            _require_no_code(repository, settings)
            return name, settings
    raise InputError(
        f"{repository} does not say how it is fed: it has no {PROCESSOR_FILES[0]}. Write that with "
        "`save_pretrained` of the image processor that it was trained with."
    )


def of_timm_config(config: Mapping[str, Any]) -> Preprocessing:
    return of_timm(_TIMM_DATA | _stated(config["pretrained_cfg"]))


def _stated_by(repository: HubRepository, config: dict[str, Any]) -> HubConfig:
    is_timm = config.get("model_type", "timm_wrapper") == "timm_wrapper"
    _require_no_code(repository, config)
    if (head := head_of_config(config) if "model_type" in config else CLASSIFIER) is None:
        raise InputError(
            f"{repository} is a {(config.get('architectures') or [config['model_type']])[0]}, "
            "which tfinv has no task for. Choose an image model for classification, features, "
            "semantic segmentation or detection without text, or wrap this one in a function."
        )
    count = len(config.get("id2label") or ()) or config.get("num_labels", _TRANSFORMERS_CLASSES)
    if is_timm:
        trained = (
            config if "input_size" in config else config["pretrained_cfg"]
        )  # once, it was flat
        stated = (config.get("num_classes"), trained.get("num_classes"))
        default = count if "model_type" in config else _TIMM_CLASSES
        count = next((each for each in stated if each is not None), default)
    if head == FEATURES or not count:
        head, count = FEATURES, 0
    if count > MOST_CLASSES:
        raise ValueError(f"it has over {MOST_CLASSES:,} classes, the limit")
    if (problem := None if head.task else config.get("problem_type")) == "regression":
        raise InputError(
            f"{repository} is no image classifier: its configuration has the problem_type "
            "regression, so it does not choose among classes. Choose a model for classification."
        )
    return HubConfig(
        "timm" if is_timm else "transformers",
        config,
        count,
        stated_labels(config, count, head.task != "boxes") if count else None,
        head,
        is_multi_label=problem == "multi_label_classification" and count > 1,
        may_be_regressor=count == 1 and "model_type" in config and not (problem or head.task),
    )


def _for_keras(repository: HubRepository, config: HubConfig) -> HubConfig:
    """Adds the obstacle, or else the preprocessing."""
    is_timm = config.library == "timm"
    if config.head.task:
        return replace(config, obstacle=f"it gives {config.head.task}")
    if obstacle := (timm_obstacle if is_timm else transformers_obstacle)(config.values):
        return replace(config, obstacle=obstacle)
    settings = {} if is_timm else read_processor(repository)[1]
    own: Preprocessing | None
    try:
        if is_timm:
            own = of_timm_config(config.values)
        else:
            own = _of_vit(_VIT_PROCESSOR | _stated(settings), config.values["image_size"])
    except (LookupError, ValueError):
        own = None
    if own is None or own.form.has_border:
        return replace(config, obstacle=f"only {config.library} knows how it is fed")
    return replace(config, preprocessing=own)


def _of_vit(settings: dict[str, Any], side: int) -> Preprocessing | None:
    """Returns None for any processor but ViT's own, and for one that does not give `side`."""

    def sides(size: Any) -> dict[str, int]:
        return dict(size) if isinstance(size, dict) else {"height": size, "width": size}

    kind = settings.get("image_processor_type", settings.get("feature_extractor_type"))
    size = sides(settings.get("size", side))
    final = sides(settings["crop_size"]) if settings.get("do_center_crop") else size
    is_plain = kind in (None, *_VIT_PROCESSORS) and settings.get("do_resize", True)
    if not is_plain or final != sides(side) or set(size) - {"height", "width", "shortest_edge"}:
        return None
    if (own := next(resizings(settings | {"size": size}, (side, side), 3), None)) is None:
        return None
    white = 255 * (settings["rescale_factor"] if settings.get("do_rescale", True) else 1)
    if not settings.get("do_normalize", True):
        return normalising(own, white, 0, 1)
    return normalising(own, white, settings["image_mean"], settings["image_std"])


def _stated(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}


def _require_no_code(repository: HubRepository, settings: Mapping[str, Any]) -> None:
    if settings.get("auto_map"):
        raise InputError(
            f"{repository} needs code from its repository, which tfinv never runs. If you trust "
            "it, load it yourself, and give the module as FILE.py:FUNCTION or in Python."
        )
