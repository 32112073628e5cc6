"""The table of engines, and the options that choose among them."""

from typing import Annotated

from pydantic import AfterValidator

from tfinv.engines.engine import Engine, Precision
from tfinv.engines.frozen import FrozenTensorFlow
from tfinv.engines.onnx_runtime import OnnxRuntime
from tfinv.engines.open_vino import OpenVino
from tfinv.errors import unknown
from tfinv.options import Options, option
from tfinv.spelling import spell

ENGINES: dict[str, type[Engine]] = {
    engine.name: engine for engine in (OpenVino, FrozenTensorFlow, OnnxRuntime)
}
"""In the order in which they are tried: the one that wins most often is first."""

AUTO = "auto"
PLAIN = "plain"
"""The model in its own framework, as its adapter runs it."""


def _known(name: str) -> str:
    if name not in (AUTO, PLAIN, *ENGINES):
        raise unknown(spell("engine"), name, (AUTO, PLAIN, *ENGINES))
    return name


class EngineOptions(Options):
    """What runs a model while it is measured. Neither changes a prediction."""

    engine: Annotated[str, AfterValidator(_known)] = option(
        AUTO,
        f"What runs the model: {', '.join(ENGINES)}, or {PLAIN} for its own framework. Default: "
        "the fastest that gives the same scores.",
        "NAME",
    )
    precision: Precision = option(
        "mixed_bfloat16",
        "By default, mixed_bfloat16, a processor with bfloat16 units scores with them, and again "
        "in float32 wherever the prediction could differ. float32 never uses them.",
        "POLICY",
    )
