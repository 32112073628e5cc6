"""Checks every pass of an audit in bfloat16 against the same pass in float32.

    python benchmarks/bfloat16.py MODEL PHOTOS [--limit N]

On a processor without bfloat16 units, the graph rounds its weights and its maps to bfloat16 by
arithmetic. That shows the rounding and the rescoring, and says nothing of speed.
"""

import argparse
from collections import Counter

import ml_dtypes
import numpy as np

import tfinv
from tfinv.cli.quiet import hide_library_logs
from tfinv.engines import choosing, open_vino
from tfinv.engines.rescoring import Rescoring

PRODUCTS = ("Convolution", "GroupConvolution", "MatMul")


def rounding_copy(graph):
    """Rounds all that enters a product, a softmax or a sum of two maps, and the result."""
    from openvino import opset13 as ops

    graph, maps = graph.clone(), set()
    for node in graph.get_ordered_ops():
        kind = node.get_type_name()
        are_maps = [value.get_node().get_name() in maps for value in node.input_values()]
        if kind == "Parameter" or (kind != "ShapeOf" and any(are_maps)):
            maps.add(node.get_name())
            if kind in (*PRODUCTS, "Softmax", "Result") or (kind == "Add" and all(are_maps)):
                for port, value in zip(node.inputs(), node.input_values(), strict=True):
                    # Beside a number 2**16 times as large, float32 keeps 8 of its 24 bits.
                    large = ops.multiply(value, np.float32(2**16))
                    port.replace_source_output(ops.subtract(ops.add(value, large), large).output(0))
    return graph


def emulate():
    values = np.random.default_rng(0).normal(size=10_000).astype(np.float32)
    ours = (values + values * 2**16) - values * 2**16
    if np.mean(ours == values.astype(ml_dtypes.bfloat16).astype(np.float32)) < 0.99:
        raise SystemExit("That is not the rounding of bfloat16.")
    open_vino.has_bfloat16 = lambda: True
    open_vino.OpenVino._bfloat16 = lambda own: own._any_batch(rounding_copy(own._graph), "float32")


def take_bfloat16_however_slow():
    beats_the_best = choosing._Race._beats_the_best

    def favoured(race, timed, share_rescored=0):
        if share_rescored:
            timed.pace = 0
        return beats_the_best(race, timed, share_rescored)

    choosing._Race._beats_the_best = favoured


def watched(counts):
    """Returns a `Rescoring` that also scores each pass in float32, and counts the differences."""

    class Watched(Rescoring):
        def __init__(self, fast, exact, task, precision):
            self.is_rounded = precision != "float32"
            super().__init__(fast, exact, task, precision)

        def _fast_scores(self, batch):
            scores = super()._fast_scores(batch)
            self.unaided = None if scores is None else scores.argmax(axis=1)
            return scores

        def __call__(self, batch):
            self.unaided = None
            scores = super().__call__(batch)
            if self.is_rounded:
                exact = self._exact(batch).argmax(axis=1)
                counts["passes in bfloat16"] += len(batch)
                if self.unaided is not None:
                    counts["other class in bfloat16 alone"] += int((self.unaided != exact).sum())
                counts["other class after rescoring"] += int((scores.argmax(axis=1) != exact).sum())
            return scores

    return Watched


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("photos")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--out", help="keep the audit here")
    arguments = parser.parse_args()
    hide_library_logs()
    if is_emulated := not open_vino.has_bfloat16():
        emulate()
    take_bfloat16_however_slow()
    found = Counter()
    choosing.Rescoring = watched(found)
    options = {"data": arguments.photos, "limit": arguments.limit, "engine": "openvino"}
    results = tfinv.audit(arguments.model, **options)
    ((engine,),) = results.about["engines"].values()
    print({"emulated": is_emulated, "passes": results.about["passes"], **engine, **found})
    if arguments.out:
        results.save(arguments.out)
    if engine["precision"] == "float32" or found["other class after rescoring"]:
        raise SystemExit(1)
