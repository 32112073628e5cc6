"""Two measures for your own experiments. They run on any Keras back end."""

from tfinv.evaluation.measures.gti_set import gti_images
from tfinv.evaluation.scoring.sweep import shift_sweep

__all__ = ["gti_images", "shift_sweep"]
