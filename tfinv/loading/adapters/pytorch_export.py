"""Modules from `torch.export`, which take only the shapes that they were exported for."""

import sys
from typing import Any

from tfinv.backend import Tensor
from tfinv.data.images.preprocessing import Layout
from tfinv.loading.adapters.adapter import InputShape, canvas_and_layout
from tfinv.loading.adapters.stored_graph import known_sides

_LARGEST_BATCH = 256  # tfinv gives no more at once
_USUAL_PART = 8


def exported_input(module: Any) -> tuple[int | None, InputShape, Layout] | None:
    """Returns the batch size to keep to, if any, and what an image is. None for other modules."""
    ranges = getattr(module, "range_constraints", None)
    if ranges is None or not isinstance(module, sys.modules["torch"].fx.GraphModule):
        return None
    inputs = [node.meta.get("val") for node in module.graph.find_nodes(op="placeholder")]
    if len(inputs) != 1 or getattr(inputs[0], "ndim", 0) not in (3, 4):
        return None
    batch, *sides = inputs[0].shape
    if not isinstance(batch, int):
        allowed = ranges.get(batch.node.expr)
        # A least size of 2 is how the exporter writes that there is none.
        is_free = not allowed or (allowed.lower <= 2 and allowed.upper >= _LARGEST_BATCH)
        batch = None if is_free else int(max(allowed.lower, min(allowed.upper, _USUAL_PART)))
    sides = known_sides(sides)
    if len(sides) == 3 and (sides[0] in (1, 3) or sides[2] not in (1, 3)):  # as modules usually are
        return batch, (sides[1], sides[2], sides[0]), "channels_first"
    return batch, *canvas_and_layout(sides)


def run_in_parts(module: Any, images: Tensor, size: int) -> object:
    """Fills the last part with repeats, and joins the outputs in whatever holds them."""
    torch = sys.modules["torch"]
    count = len(images)
    filled = images[torch.arange(count + -count % size) % count]

    def joined(*parts: Tensor) -> Tensor:
        has_rows = parts[0].shape[:1] == (size,)
        return (torch.cat if has_rows else torch.stack)(parts)[:count]

    return torch.utils._pytree.tree_map(joined, *map(module, filled.split(size)))
