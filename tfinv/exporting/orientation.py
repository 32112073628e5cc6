"""Reads a JPEG's or a PNG's orientation in a TensorFlow graph, and sets its pixels upright.

It goes by Pillow's rule, which `decode` uses: the EXIF tag, or else XMP's. Every read is clipped to
the file, so damaged metadata means upright and never an error.
"""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tfinv.backend import Tensor

_ABSENT = -1
# For the orientations 1 to 8: whether to transpose, and then to reverse the rows and the columns.
_STEPS = ((0, 0, 0), (0, 0, 1), (0, 1, 1), (0, 1, 0), (1, 0, 0), (1, 0, 1), (1, 1, 1), (1, 1, 0))
# A file of nothing but empty blocks must not hold a server. Metadata nearly always comes first.
_MOST_BLOCKS = 2**12

_JPEG_START, _PNG_START = 2, 8
_APP1, _START_OF_SCAN = 0xE1, 0xDA
_JPEG_EXIF, _JPEG_XMP = b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0"
_PNG_XMP = b"XML:com.adobe.xmp\0"
_XMP_ORIENTATION = r'^\C*?tiff:Orientation(?:="|>)([1-8])\C*'

_ORIENTATION_TAG, _SHORT, _LONG = 0x0112, 3, 4
_ENTRY_BYTES = 12


class _Block(NamedTuple):
    """A JPEG's segment or a PNG's chunk. `exif` and `xmp` are empty unless it holds them."""

    end: Tensor
    exif: Tensor
    xmp: Tensor


class _Bytes:
    """A string that reads as zeros beyond its end."""

    def __init__(self, content: Tensor) -> None:
        self._content = content
        self._values = tf.io.decode_raw(content + b"\0", tf.uint8)
        self.length = tf.size(self._values, tf.int64) - 1

    def text(self, start: Tensor, count: Tensor) -> Tensor:
        start = tf.minimum(tf.cast(start, tf.int64), self.length)
        count = tf.clip_by_value(tf.cast(count, tf.int64), 0, self.length - start)
        return tf.strings.substr(self._content, start, count)

    def number(self, start: Tensor, width: int, little_endian: Tensor = False) -> Tensor:
        """Returns the unsigned integer at each `start`."""
        places = tf.cast(start, tf.int64)[..., None] + list(range(width))
        digits = tf.cast(tf.gather(self._values, tf.minimum(places, self.length)), tf.int64)
        rising = tf.constant([256**place for place in range(width)], tf.int64)
        weights = tf.where(little_endian, rising, tf.reverse(rising, [0]))
        return tf.reduce_sum(digits * weights, axis=-1)

    def after(self, prefix: bytes, start: Tensor, end: Tensor, is_wanted: Tensor) -> Tensor:
        """Returns what follows `prefix` in this span, or nothing if it starts otherwise."""
        is_wanted &= self.text(start, len(prefix)) == prefix
        start += len(prefix)
        return self.text(start, tf.where(is_wanted, end, start) - start)


def upright(pixels: Tensor, content: Tensor) -> Tensor:
    """Turns and mirrors `(height, width, channels)` pixels as their file's metadata says."""
    steps = tf.gather(tf.constant(_STEPS), orientation_of(content) - 1) > 0
    turned = tf.cond(steps[0], lambda: tf.transpose(pixels, (1, 0, 2)), lambda: pixels)
    axes = tf.where(steps[1:])[:, 0]
    return tf.cond(tf.size(axes) > 0, lambda: tf.reverse(turned, axes), lambda: turned)


def orientation_of(content: Tensor) -> Tensor:
    """Returns 1 to 8, as EXIF numbers them."""
    file = _Bytes(content)
    exif, xmp = tf.cond(
        tf.io.is_jpeg(content),
        lambda: _metadata(file, _JPEG_START, _jpeg_segment),
        lambda: _metadata(file, _PNG_START, _png_chunk),
    )
    # Some writers put JPEG's prefix into a PNG's chunk too, or twice into a JPEG.
    exif = tf.strings.regex_replace(exif, r"^Exif\x00\x00", "")
    tagged = _exif_orientation(_Bytes(exif))
    found = tf.where(tagged == _ABSENT, _xmp_orientation(xmp), tagged)
    return tf.where((found >= 1) & (found <= len(_STEPS)), found, 1)


def _metadata(
    file: _Bytes, start: int, block_at: Callable[[_Bytes, Tensor], _Block]
) -> tuple[Tensor, Tensor]:
    """Returns the EXIF and the XMP. A search for their marks could find a thumbnail's."""

    def step(at: Tensor, exif: Tensor, xmp: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        block = block_at(file, at)
        return (
            block.end,
            tf.where(exif == b"", block.exif, exif),
            tf.where(xmp == b"", block.xmp, xmp),
        )

    _, exif, xmp = tf.while_loop(
        lambda at, *_: at < file.length,
        step,
        (tf.constant(start, tf.int64), tf.constant(b""), tf.constant(b"")),
        maximum_iterations=_MOST_BLOCKS,
    )
    return exif, xmp


def _jpeg_segment(file: _Bytes, at: Tensor) -> _Block:
    marker = file.number(at + 1, 1)
    # Decoders pass over padding, stray bytes and the markers that have no length.
    is_bare = (marker <= 1) | (marker == 0xFF) | ((marker >= 0xD0) & (marker <= 0xD9))
    is_segment = (file.number(at, 1) == 0xFF) & ~is_bare
    end = tf.where(is_segment, at + 2 + file.number(at + 2, 2), at + 1)
    is_app1 = is_segment & (marker == _APP1)
    return _Block(
        tf.where(is_segment & (marker == _START_OF_SCAN), file.length, end),
        file.after(_JPEG_EXIF, at + 4, end, is_app1),
        file.after(_JPEG_XMP, at + 4, end, is_app1),
    )


def _png_chunk(file: _Bytes, at: Tensor) -> _Block:
    kind = file.text(at + 4, 4)
    end = at + 8 + file.number(at, 4)
    return _Block(
        tf.where(kind == b"IEND", file.length, end + 4),  # a checksum follows
        file.after(b"", at + 8, end, kind == b"eXIf"),
        file.after(_PNG_XMP, at + 8, end, kind == b"iTXt"),
    )


def _exif_orientation(tiff: _Bytes) -> Tensor:
    """Looks through the entries of the first directory, IFD0, which describes the main image."""
    is_little = tiff.text(0, 4) == b"II*\0"
    is_tiff = is_little | (tiff.text(0, 4) == b"MM\0*")

    def number(start: Tensor, width: int) -> Tensor:
        return tiff.number(start, width, is_little)

    directory = number(4, 4)
    entries = directory + 2 + _ENTRY_BYTES * tf.range(number(directory, 2))
    kinds = number(entries + 2, 2)
    is_orientation = (
        is_tiff
        & (entries + _ENTRY_BYTES <= tiff.length)
        & (number(entries, 2) == _ORIENTATION_TAG)
        & ((kinds == _SHORT) | (kinds == _LONG))
        & (number(entries + 4, 4) == 1)
    )
    values = tf.where(kinds == _SHORT, number(entries + 8, 2), number(entries + 8, 4))
    return tf.maximum(tf.reduce_max(tf.where(is_orientation, values, _ABSENT)), _ABSENT)


def _xmp_orientation(xmp: Tensor) -> Tensor:
    digit = tf.strings.regex_replace(xmp, _XMP_ORIENTATION, r"\1")
    is_each = digit == tf.constant(list("12345678"))
    return tf.reduce_max(tf.where(is_each, tf.range(1, 9, dtype=tf.int64), _ABSENT))
