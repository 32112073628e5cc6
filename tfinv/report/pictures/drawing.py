"""What the figures share: colours, style, and their form inside the page.

No text of the user's goes into a figure. The page sets names beside it, as text in any script.
"""

import base64
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from PIL import Image

_INK = "#1b1f24"
_GRID = "#e8e8e8"
_DARK_MODE = (
    f"<style>:root {{ --ink: {_INK}; --grid: {_GRID} }} @media (prefers-color-scheme: dark) "
    "{ :root { --ink: #e6e9ed; --grid: #30363d } }</style>"
)
_LARGEST_PIXELATED_SIDE = 96
LARGEST_PHOTO_SIDE = 320
# Okabe and Ito's colours, which colour-blind readers can tell apart. Seven colours and five
# markers repeat as a pair only after 35 models.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", _INK)
_MARKERS = (("o", "●"), ("s", "■"), ("^", "▲"), ("D", "◆"), ("v", "▼"))
STYLE: Any = {
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#777777",
    "axes.grid": True,
    "grid.color": _GRID,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _INK),
    "svg.hashsalt": "tfinv",  # the same results give the same file
}


@dataclass(frozen=True)
class Pen:
    colour: str
    marker: str
    symbol: str

    @property
    def css_colour(self) -> str:
        return self.colour.replace(_INK, "var(--ink)")


@dataclass
class Panel:
    """A captioned picture. `source` is a data URI."""

    title: str
    hint: str = ""
    source: str = field(default="", repr=False)


def pens_for(names: Sequence[str]) -> dict[str, Pen]:
    return {
        name: Pen(_COLOURS[index % len(_COLOURS)], *_MARKERS[index % len(_MARKERS)])
        for index, name in enumerate(names)
    }


@contextmanager
def plotting(panel: Panel, size: tuple[float, float] = (3.6, 2.9)) -> Iterator[Axes]:
    """Yields axes, and makes what is drawn on them the panel's picture."""
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=size, layout="constrained")
        yield figure.subplots()
        drawing = io.BytesIO()
        no_metadata = dict.fromkeys(("Date", "Creator", "Type", "Format"))
        figure.savefig(drawing, format="svg", metadata=no_metadata, transparent=True)
    svg = drawing.getvalue().decode().replace(_INK, "var(--ink)").replace(_GRID, "var(--grid)")
    panel.source = _data_uri("image/svg+xml", svg.replace("</svg>", f"{_DARK_MODE}</svg>").encode())


def round_ticks(axis: Axis, *, percent: bool = False, integer: bool = False) -> None:
    axis.set_major_locator(MaxNLocator(6, integer=integer, steps=[1, 2, 5, 10]))
    if percent:
        axis.set_major_formatter(lambda share, _: f"{round(100 * share, 6):zg}%")


def png(image: NDArray[Any], colours: int | None = None) -> str:
    """Returns a `(height, width, channels)` image of bytes. Any but three channels show as grey.

    With only so many `colours`, it takes about a third of the room.
    """
    exact = _as_image(image)
    (exact.quantize(colours) if colours else exact).save(encoded := io.BytesIO(), "PNG")
    return _data_uri("image/png", encoded.getvalue())


def picture(image: NDArray[Any], colours: int | None = None) -> str:
    """Like `png`. A photo is compressed and bounded, which keeps a page small at any input size.

    The arrays of the results have its exact pixels.
    """
    if max(image.shape[:2]) <= _LARGEST_PIXELATED_SIDE:
        return png(image, colours)
    photo = _as_image(image)
    photo.thumbnail((LARGEST_PHOTO_SIDE, LARGEST_PHOTO_SIDE))
    photo.save(encoded := io.BytesIO(), "WEBP", quality=90, method=2)
    return _data_uri("image/webp", encoded.getvalue())


def tiled(images: NDArray[Any]) -> NDArray[Any]:
    """Joins `(rows, columns, height, width, channels)` into one image."""
    rows, columns, height, width, channels = images.shape
    return images.swapaxes(1, 2).reshape(rows * height, columns * width, channels)


def _as_image(image: NDArray[Any]) -> Image.Image:
    pixels = image if image.shape[-1] == 3 else image.mean(axis=-1)
    return Image.fromarray(pixels.astype(np.uint8))


def _data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
