"""The papers' architectures, for any image size, channel count and class count."""

from tfinv.models.builder import build
from tfinv.models.presets import PRESETS

__all__ = ["PRESETS", "build"]
