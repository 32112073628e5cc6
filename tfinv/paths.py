"""Takes absolute paths out of what is meant to be shared: they name a user and a machine."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

_ROOT = re.compile(r"""(?<![^\s'"`=:,;(\[{<])(?:/(?=[^\s/])|[A-Za-z]:[\\/]+)""")
_FOLDER = re.compile(r"([^/\n]+)/+")
_WINDOWS_FOLDER = re.compile(r"([^\\/\n]+)[\\/]+")
_PLAIN_NAME = re.compile(r"""[^\s'"`,;=]+""")
_END_OF_PATH = re.compile(r"""$|['"`]|[.,;:)\]]*(\s|$)""")
_QUOTE_FOR_THE_SHELL = "'\"'\"'"
# These are a user's own words, even if they look like "/m/01g317".
_NO_PATHS = (
    "class",
    "class_name",
    "class_names",
    "class_aliases",
    "layer",
    "group_by",
    "image_column",
    "label_column",
    "split_column",
    "prediction",
    "other_prediction",
)


def shareable(content: Any, names: Collection[str] = ()) -> Any:
    """Returns JSON's types with no absolute path in any text, be it prose or a command.

    A path under the working directory becomes relative. Any other shrinks to its last name, or
    to its last two if it is a file's and stands alone, since an image's folder is its class.

    Args:
        content: It is not changed.
        names: Texts that must stay different from each other, such as the models' names.
    """
    absolute = sorted((name for name in names if Path(name).is_absolute()), key=len, reverse=True)
    are_distinct = len(set(map(_shortened, names))) == len(set(names))
    shared = "" if are_distinct or not absolute else Path(os.path.commonpath(absolute)).parent
    longer = {name: os.path.relpath(name, shared) for name in absolute if shared}

    def walk(part: Any) -> Any:
        if isinstance(part, str):
            for name, relative in longer.items():
                part = part.replace(name, relative)
            return _shortened(part)
        if isinstance(part, Mapping):
            return {
                walk(key): value if key in _NO_PATHS else walk(value) for key, value in part.items()
            }
        return [walk(item) for item in part] if isinstance(part, list | tuple) else part

    return walk(content)


def _shortened(text: str) -> str:
    position = 0
    while root := _ROOT.search(text, position):
        short, end = _shorter_start(text, root)
        text, position = text[: root.start()] + short + text[end:], root.start() + len(short) + 1
    return text


def _shorter_start(text: str, root: re.Match[str]) -> tuple[str, int]:
    """Returns what replaces a path's first folders, and where those end.

    Prose does not say where a path ends, but only its start has to go.
    """
    start, here = root.start(), Path.cwd()
    if here.parent != here:  # everything lies under the root
        for spelling in (str(here), str(here).replace("'", _QUOTE_FOR_THE_SHELL)):
            if text.startswith(spelling + os.sep, start):
                end = start + len(spelling) + 1
                return "./" if _END_OF_PATH.match(text, end) else "", end
            if text[start:] == spelling or re.match(
                re.escape(spelling) + r"""(['"`]|[.,;:)\]]+(\s|$)|\s(?![^\s/]*/))""", text[start:]
            ):
                return ".", start + len(spelling)
    ends = _ends_of_folders(text, root)
    first = _PLAIN_NAME.match(text, root.end())
    top = text[start : ends[1]] if ends[1:] else root[0] + (first[0] if first else "?")
    if root[0] == "/" and len(ends) < 3 and not os.path.lexists(top.rstrip(".:)")):
        return root[0], root.end()  # it only looks like a path
    is_file = start == 0 and os.path.isfile(text)  # noqa: PTH113  (it takes any text)
    keeps_folder = is_file and Path(text).parent != Path.home()
    if ends[1:] and (keeps_folder or _END_OF_PATH.match(text, ends[-1])):
        ends.pop()
    return "", ends[-1]


def _ends_of_folders(text: str, root: re.Match[str]) -> list[int]:
    """A name with a space in it counts if it is between quotes, or if there is such a folder."""
    start, ends = root.start(), [root.end()]
    quote = text[start - 1] if start and text[start - 1] in "'\"`" else None
    while folder := (_FOLDER if root[0] == "/" else _WINDOWS_FOLDER).match(text, ends[-1]):
        name = folder[1].replace(_QUOTE_FOR_THE_SHELL, "")
        path = text[start : folder.end()].replace(_QUOTE_FOR_THE_SHELL, "'")
        is_quoted = quote is not None and quote not in name
        if not (is_quoted or _PLAIN_NAME.fullmatch(name) or os.path.isdir(path)):  # noqa: PTH112
            break
        ends.append(folder.end())
    return ends
