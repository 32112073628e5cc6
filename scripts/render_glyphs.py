"""Renders the ten GTI glyphs. Their bitmaps are shipped, so that every machine has the same set.

    python scripts/render_glyphs.py texgyreheros-regular.otf > tfinv/evaluation/measures/glyphs.txt

TeX Gyre Heros is a free Helvetica clone by the GUST e-foundry (Debian: fonts-texgyre).
"""

import sys

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

HEIGHT, WIDTH = 15, 11
_OVERSAMPLING = 32


def render(font_path: str) -> NDArray[np.uint8]:
    """Returns `(10, HEIGHT, WIDTH)` bitmaps: the digits at the one size that fills the height."""
    box = (WIDTH * _OVERSAMPLING, HEIGHT * _OVERSAMPLING)
    _, top, _, bottom = ImageFont.truetype(font_path, 1000).getbbox("0123456789", anchor="ls")
    scale = box[1] / (bottom - top)
    font = ImageFont.truetype(font_path, 1000 * scale)
    glyphs = []
    for digit in "0123456789":
        sheet = Image.new("L", (2 * box[0], box[1]))
        ImageDraw.Draw(sheet).text((0, -top * scale), digit, fill=255, font=font, anchor="ls")
        inked = np.flatnonzero(np.asarray(sheet).any(axis=0))
        left = (inked[0] + inked[-1] + 1 - box[0]) // 2
        glyphs.append(sheet.crop((left, 0, left + box[0], box[1])).reduce(_OVERSAMPLING))
    return np.stack([np.asarray(glyph) for glyph in glyphs])


if __name__ == "__main__":
    print(f"# The digits 0 to 9 of TeX Gyre Heros, {HEIGHT} rows each. Made by render_glyphs.py.")
    for bitmap in render(sys.argv[1]):
        print()
        np.savetxt(sys.stdout, bitmap, fmt="%3d")
