"""Two measures for your own experiments. They run on any Keras back end."""

from tfinv.evaluation.gti_set import gti_images
from tfinv.evaluation.sweep import shift_sweep

__all__ = ["gti_images", "shift_sweep"]
