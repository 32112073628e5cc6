"""The plain mean over views or moves, which is how tags, embeddings and masks are averaged."""

import functools
from typing import Any

from tfinv.loading.adapters.wrapped import Wrapper
from tfinv.repair.remedies.context import RepairContext
from tfinv.tasks.embeddings import Embeddings
from tfinv.tasks.masks import Masks


def mean_over(context: RepairContext, suffix: str, passes: int, **arguments: Any) -> Wrapper:
    """`arguments` are the views or the moves, as `AveragedViews` takes them."""
    from tfinv.layers import AveragedViews

    task, maps = context.original.task, context.original.map_layout
    combine = "direction" if isinstance(task, Embeddings) else "mean"
    if maps and isinstance(task, Masks):
        arguments["stride"] = float(task.strides(maps.shape[:2]).mean())
    around = functools.partial(
        AveragedViews,
        **arguments,
        combine=combine if context.traits.has_scores else "vote",
        padding_mode=context.protocol.edge,
        data_format="channels_last",
    )
    return Wrapper(suffix, around=around, most_passes=passes)
