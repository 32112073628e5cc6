"""Text for the terminal. A name from a file must not move the cursor or recolour the screen."""

import re
from typing import Any, TextIO

import rich.console
from rich.text import Text

# The control characters but tab and newline, and those that reverse the direction of writing.
# The surrogates stand for the bytes of a file's name that are not UTF-8.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def as_text(text: str) -> str:
    """Shows each control character as an escape, of a form that JSON reads too."""
    return _CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", text)


def show(*lines: object, file: TextIO | None = None) -> None:
    print(as_text("\n".join(map(str, lines))), file=file)


class Console(rich.console.Console):
    """Prints every string as it is: no markup, no emoji and no control character."""

    def __init__(self, **options: Any) -> None:
        super().__init__(markup=False, emoji=False, highlight=False, **options)

    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(as_text(text), **options)
