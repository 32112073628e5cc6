"""Checks that a reloaded export's `serve_bytes` prepares files as an audit does."""

import io
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from PIL import ExifTags, Image

from tfinv.data.images.image_files import decode
from tfinv.data.images.image_form import ImageForm
from tfinv.errors import InputError, first_line
from tfinv.exporting.signatures import DECODER
from tfinv.loading.export_layout import BYTES_SIGNATURE, DEFAULT_SIGNATURE
from tfinv.loading.model import Model
from tfinv.loading.outputs import scores_agree

# The libraries may round a grey value apart by one level, which a bicubic filter can magnify.
_GREY_LEVELS = 2
_QUARTER_TURN = 6  # the EXIF orientation of a phone that is held upright
_MOST_ADDED_PIXELS = 512


class _TrialFile(NamedTuple):
    words: str
    content: bytes


def require_same_preparation(loaded: Any, model: Model) -> None:
    """Compares pixels with `decode`'s, and then scores with those of the export's own pixels.

    Scores of `decode`'s pixels would not do: one model magnifies rounding, another hides a fault.
    """
    if BYTES_SIGNATURE not in loaded.signatures:
        return
    form = model.preprocessing.form
    for file in _trial_files(form):
        try:
            fault = _fault(loaded, file, form)
        except tf.errors.InvalidArgumentError as error:
            fault = f"cannot decode {file.words} ({first_line(error.message)})"
        if fault:
            raise InputError(
                f"The export of {model.name} was discarded, as its {BYTES_SIGNATURE} signature "
                f"{fault}. It would not give the answers that an audit measures. Upgrade "
                "TensorFlow and Pillow, or export an ONNX or LiteRT file, which takes only pixels."
            )


def _fault(loaded: Any, file: _TrialFile, form: ImageForm) -> str | None:
    encoded = tf.constant([file.content])
    pixels = getattr(loaded, DECODER)(encoded)
    levels = 255 * np.abs(pixels.numpy()[0] - decode(io.BytesIO(file.content), form)).max()
    if not levels <= _GREY_LEVELS:
        return f"prepares {file.words} otherwise than tfinv does, by up to {levels:.0f} grey levels"
    served, expected = (
        np.nan_to_num(answer["scores"].numpy())  # a model need not be finite on every picture
        for answer in (
            loaded.signatures[BYTES_SIGNATURE](image_bytes=encoded),
            loaded.signatures[DEFAULT_SIGNATURE](images=pixels),
        )
    )
    if not scores_agree(served, expected):
        return f"scores {file.words} otherwise than {DEFAULT_SIGNATURE} scores its pixels"
    return None


def _trial_files(form: ImageForm) -> list[_TrialFile]:
    """Returns oblong files that must shrink, with detail fine enough to tell filters apart."""
    random = np.random.default_rng(0)
    height, width = form.size
    blocks = Image.fromarray(random.integers(0, 256, (height + 2, width + 2, 3), np.uint8))
    wide = blocks.resize((_longer(width, 1.3), _longer(height, 0.4)), Image.Resampling.NEAREST)
    tall = blocks.resize((_longer(width, 0.4), _longer(height, 1.3)), Image.Resampling.NEAREST)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = _QUARTER_TURN
    lying = tall.transpose(Image.Transpose.ROTATE_90)
    return [
        _TrialFile("a wide PNG", _encoded(wide, "PNG", compress_level=1)),
        _TrialFile("a tall JPEG", _encoded(tall, "JPEG")),
        _TrialFile("a JPEG with an EXIF rotation", _encoded(lying, "JPEG", exif=exif)),
    ]


def _longer(side: int, share: float) -> int:
    return side + 3 + round(share * min(side, _MOST_ADDED_PIXELS))


def _encoded(picture: Image.Image, file_format: str, **options: Any) -> bytes:
    stream = io.BytesIO()
    picture.save(stream, file_format, **options)
    return stream.getvalue()
