"""Standard streams that nobody reads: `| head`, or `>&-`. The command goes on as if someone did."""

import errno
import io
import os
import sys
from typing import Any, TextIO

# Windows has no error of its own for a pipe whose reader has left.
_READER_HAS_LEFT = (errno.EPIPE, errno.EINVAL if os.name == "nt" else errno.ECONNRESET)


def prepare_streams() -> None:
    # A closed stream's number would go to the next file, and a library's log into that.
    while (nowhere := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(nowhere, True)
    os.close(nowhere)
    sys.stdout = _forgiving(sys.stdout, 1)
    sys.stderr = _forgiving(sys.stderr, 2)


class _Pipe(io.FileIO):
    """Drops what is written once its reader has left."""

    def write(self, content: Any, /) -> int:
        try:
            return super().write(content)
        except OSError as error:
            if error.errno not in _READER_HAS_LEFT:
                raise
            return len(content)


def _forgiving(stream: TextIO | None, number: int) -> TextIO:
    """A name that the terminal cannot show is no error either."""
    if stream is None or (not stream.isatty() and stream in (sys.__stdout__, sys.__stderr__)):
        pipe = io.BufferedWriter(_Pipe(number, "w", closefd=False))
        stream = io.TextIOWrapper(pipe, stream.encoding if stream else "utf-8", line_buffering=True)
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
    return stream
