# SHIM, the whole file
from tfinv.evaluation.protocol import Protocol as Plan
from tfinv.transforms.ranges import TRANSFORM_OPTIONS

__all__ = ["TRANSFORM_OPTIONS", "Plan"]
