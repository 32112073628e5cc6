"""The functions that `tfinv` exports and the commands call. They join the parts below.

Each checks its arguments before it imports TensorFlow, so that a mistake shows at once.
"""

from tfinv.api.applying import export, load
from tfinv.api.measuring import evaluate, gti, inspect
from tfinv.api.training import train

__all__ = ["evaluate", "export", "gti", "inspect", "load", "train"]
