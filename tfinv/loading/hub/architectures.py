"""Which of timm's and transformers' models are known to compute the same in Keras.

keras-hub builds a model from a few fields of its config and ignores the others, and weights of the
right shapes load into a model that computes something else.
"""

from collections.abc import Mapping
from typing import Any

TIMM_ARCHITECTURES = frozenset(
    {
        *("cspdarknet53", "cspresnet50", "cspresnext50", "darknet53"),
        *(f"densenet{depth}" for depth in (121, 169, 201)),
        *(f"efficientnet_b{size}" for size in range(6)),
        *(f"efficientnet_{size}" for size in ("es", "em", "el", "lite0")),
        *(f"efficientnetv2_rw_{size}" for size in "tsm"),
        *(f"resnet{depth}" for depth in (18, 26, 34, 50, 101, 152)),
        *(f"resnetv2_{depth}" for depth in (50, 101, 152)),
        *(f"vgg{depth}" for depth in (11, 13, 16, 19)),
    }
)
"""Those that agree with timm in `benchmarks/hub_architectures.py`."""

# What keras-hub builds, whatever the config says. These are also the libraries' defaults.
_TIMM_BUILT = {"in_chans": 3, "global_pool": "avg"}
_VIT_BUILT = {
    "hidden_act": "gelu",
    "qkv_bias": True,
    "num_channels": 3,
    "quantization_config": None,
}
_ONLY_IN_TRAINING = ("drop_rate", "drop_path_rate", "drop_block_rate", "drop_connect_rate")


def timm_obstacle(config: Mapping[str, Any]) -> str | None:
    """Says why the model would not be timm's own, if it would not."""
    if "model_type" in config or not {"pretrained_cfg", "num_classes"} <= config.keys():
        return "keras-hub does not read this form of timm's configuration"
    if (architecture := config["architecture"]) not in TIMM_ARCHITECTURES:
        return f"keras-hub has no converter for {architecture} that is known to agree with timm"
    trained = config["pretrained_cfg"]
    stated = [
        ("in_chans", trained["input_size"][0]),
        *(("global_pool", table.get("global_pool")) for table in (config, trained)),
        *dict(config.get("model_args") or {}).items(),
    ]
    built = _TIMM_BUILT | {"num_classes": config["num_classes"]}
    for key, value in stated:
        if value not in (None, built.get(key)) and key not in _ONLY_IN_TRAINING:
            return _ignored(key, value)
    return None


def transformers_obstacle(config: Mapping[str, Any]) -> str | None:
    """Says why the model would not be transformers' own, if it would not."""
    if config["model_type"] != "vit":
        return f"keras-hub has no converter for this {config['architectures'][0]}"
    if missing := [key for key in ("id2label", "image_size") if not config.get(key)]:
        return f"its configuration leaves {missing[0]} at the default, which keras-hub cannot read"
    width = config.get("hidden_size", 0) // (config.get("num_attention_heads") or 1)
    for key, built in (_VIT_BUILT | {"head_dim": width}).items():
        if config.get(key, built) != built:
            return _ignored(key, config[key])
    return None


def _ignored(key: str, value: Any) -> str:
    return f"its configuration has {key}={value!r}, which keras-hub cannot build"
