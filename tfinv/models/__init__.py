"""The papers' architectures, for any image size, channel count and class count."""

from tfinv.models.presets import PRESETS, build

__all__ = ["PRESETS", "build"]
