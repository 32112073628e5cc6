"""Names the format of a file that Pillow does not open, so that a sound one is not called junk."""

import contextlib
import struct
from pathlib import Path
from typing import IO

from PIL import ExifTags, TiffImagePlugin

_TAG = ExifTags.Base
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SAMPLE_FORMATS = {1: "integers", 2: "signed integers", 3: "floats"}
# A signature, and where it stands.
_OTHER_FORMATS = {
    "an AVIF file, which this build of Pillow": [(4, b"ftypavi")],
    "a HEIC file, which Pillow": [(4, b"ftyphe"), (4, b"ftypmif1"), (4, b"ftypmsf1")],
    "a JPEG XL file, which Pillow": [(0, b"\xff\x0a"), (4, b"JXL ")],
    "a DICOM file, which Pillow": [(128, b"DICM")],
}


def why_undecodable(file: Path | IO[bytes]) -> str | None:
    """Returns the cause and the remedy, if the content has a signature that tells."""
    with file.open("rb") if isinstance(file, Path) else contextlib.nullcontext(file) as stream:
        stream.seek(0)
        head = stream.read(132)
        if head.startswith(_TIFF_STARTS):
            return _why_not_this_tiff(stream, head)
    if not head:
        return "an empty file"
    for words, signatures in _OTHER_FORMATS.items():
        if any(head.startswith(signature, start) for start, signature in signatures):
            return f"{words} cannot decode; convert it to JPEG or PNG"
    return None


def _why_not_this_tiff(stream: IO[bytes], head: bytes) -> str:
    try:
        tags = TiffImagePlugin.ImageFileDirectory_v2(head[: 16 if b"+" in head[:4] else 8])
        stream.seek(tags.next)
        tags.load(stream)
        bits, channels = tags[_TAG.BitsPerSample][0], tags.get(_TAG.SamplesPerPixel, 1)
        values = _SAMPLE_FORMATS.get(tags.get(_TAG.SampleFormat, (1,))[0], "values")
    except (OSError, LookupError, TypeError, ValueError, OverflowError, SyntaxError, struct.error):
        return "a TIFF whose header is damaged or cut off"
    return (
        f"a TIFF with {channels} channel(s) of {bits}-bit {values}, in a form that Pillow cannot "
        "decode; save it as 8- or 16-bit RGB or grey, or as one channel of 32-bit floats"
    )
