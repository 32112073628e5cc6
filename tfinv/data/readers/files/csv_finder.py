"""Finds the file that a row of a table means: written on another system, or as a bare id."""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from typing import TypeAlias
from urllib.parse import unquote

from tfinv.data.images.image_files import is_image_name
from tfinv.data.readers.files.file_reader import Entry
from tfinv.data.readers.files.walking import image_names
from tfinv.data.splits import Split, parse_split
from tfinv.data.text import plain_text
from tfinv.errors import InputError
from tfinv.spelling import spell

Written: TypeAlias = Mapping[int, Entry]
"""By line number, with each name as it is written."""

_DEEPEST_SEARCH = 3
_LONGEST_PATH = 1024
_MASK_FOLDERS = {"masks", "trimaps", "segmentations"}
# Label Studio's addresses. It puts eight random letters before the name of an upload.
_UPLOAD = re.compile(r".*/upload/\d+/((?:[0-9a-f]{8}-)?([^/]+))")
_LOCAL_FILE = re.compile(r".*/data/local-files/\?d=(.+)")


class ImageFinder:
    """Looks for images from the root that the user gave, or else from the table's folder."""

    def __init__(self, table: Path, root: str | None = None, folder: Path | None = None) -> None:
        self._csv = table
        self._is_root_given = root is not None
        self.root = Path(root) if root else folder or table.parent
        self._listings: dict[str, dict[str, str]] = {}

    def has_id(self, text: str) -> bool:
        return bool(self._matches(text))

    def find_all(self, rows: Written) -> dict[int, str]:
        """Returns each line's path from the root. That of a missing file stays as it is written."""
        by_split: dict[Split | None, dict[int, Entry]] = defaultdict(dict)
        for number, row in rows.items():
            by_split[row.split][number] = row
        found: dict[int, str] = {}
        for split, own in by_split.items():
            found |= self._where_written(own) or self._searched_for(own, split)
        self._require_one_path_a_file(rows, found)
        if not found:
            raise self._none_found(next(iter(rows.values())).name)
        return {number: found.get(number, _slashed(row.name)) for number, row in rows.items()}

    def _none_found(self, example: str) -> InputError:
        number, _, rest = example.partition(" ")
        if number.isdecimal() and self.has_id(rest):
            return InputError(
                f"{self._csv} has a number before each path, as in {example!r}. List each path "
                f"before its label, or give the folder of the classes as {spell('data')}."
            )
        return InputError(
            f"No image that {self._csv} lists is in or below {self.root}, such as {example} "
            f"(missing). Name the folder that holds them with {spell('image_root')}."
        )

    def _where_written(self, rows: Written) -> dict[int, str]:
        found = {n: name for n, row in rows.items() if (name := self._follow(_slashed(row.name)))}
        # If /old/cats/1.jpg is cats/1.jpg here, then /old/dogs/2.jpg is not some 2.jpg.
        bases = {n: _parts(rows[n].name)[: -len(_parts(name))] for n, name in found.items()}
        known = set(bases.values())
        return {
            number: name
            for number, name in found.items()
            if not any(bases[number][:size] in known for size in range(1, len(bases[number])))
        }

    def _follow(self, name: str) -> str | None:
        """Goes by the path in any case. Of an absolute one from elsewhere, by its longest end."""
        if not is_image_name(name) or len(name) > _LONGEST_PATH:
            return None
        if local := _LOCAL_FILE.fullmatch(name):
            name = f"/{_slashed(unquote(local[1]))}"
        if os.path.isfile(self.root / name):  # noqa: PTH113  (unlike Path's, it survives a long name)
            return name
        parts = PurePosixPath(name).parts
        for start in range(1, len(parts)) if _is_absolute(name) else [0]:
            found = ""
            for part in parts[start:]:
                found = os.path.join(found, self._children(found).get(_folded(part), part))  # noqa: PTH118
            if os.path.isfile(self.root / found):  # noqa: PTH113
                return Path(found).as_posix()
        return None

    def _children(self, folder: str) -> dict[str, str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = {_folded(n): n for n in os.listdir(self.root / folder)}  # noqa: PTH208
            except (OSError, ValueError):
                return {}
        return self._listings[folder]

    def _searched_for(self, rows: Written, split: Split | None) -> dict[int, str]:
        """Looks in the folders beside the CSV, and with any image suffix."""
        choices = {number: self._matches(row.name) for number, row in rows.items()}
        named = parse_split(self._csv.stem)
        split = split or (named.split if named else None)

        def narrow(fits: Callable[[Entry, tuple[str, ...]], bool]) -> None:
            """What holds for one line holds for all, so a missing file is not found elsewhere."""
            kept = {
                number: [name for name in names if fits(rows[number], _parts(name)[:-1])]
                for number, names in choices.items()
            }
            choices.update(kept if any(kept.values()) else {})

        narrow(lambda _, folders: split is not None and split in map(_split_of, folders))
        for fits in (_is_where_written, _is_in_its_class):
            if any(len(names) > 1 for names in choices.values()):
                narrow(fits)
        for number, names in choices.items():
            if len(names) > 1:
                raise InputError(
                    f"Line {number} of {self._csv} names {rows[number].name}, which could be "
                    f"{names[0]} or {names[1]}. Name the images' folder with "
                    f"{spell('image_root')}, or write each path in full."
                )
        found = {number: names[0] for number, names in choices.items() if names}
        are_masks = [_MASK_FOLDERS & set(_parts(name)) for name in found.values()]
        if found and all(are_masks) and not self._is_root_given:
            raise InputError(
                f"{self._csv} names files that seem to be masks, such as {min(found.values())}. "
                f"Name the images' folder with {spell('image_root')}."
            )
        return found

    def _matches(self, written: str) -> list[str]:
        """Returns the images whose path ends as written, with or without the suffix."""
        if upload := _UPLOAD.fullmatch(written):
            return self._matches(unquote(upload[1])) or self._matches(unquote(upload[2]))
        if _is_absolute(_slashed(written)) or not (parts := _parts(written)):
            return []
        has_suffix = is_image_name(written)
        stem, size = parts[-1].rpartition(".")[0] if has_suffix else parts[-1], len(parts)
        names = [
            name
            for name in self._by_id.get(_id(stem), ())
            if _parts(name)[-size:-1] == parts[:-1]
            and (not has_suffix or _parts(name)[-1] == parts[-1])
        ]
        return [name for name in names if _parts(name)[-1].startswith(f"{stem}.")] or names

    @functools.cached_property
    def _by_id(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in image_names(self.root, self.root, _DEEPEST_SEARCH):
            names[_id(_parts(name)[-1].rpartition(".")[0])].append(name)
        return names

    def _require_one_path_a_file(self, rows: Written, found: Mapping[int, str]) -> None:
        first_lines: dict[str, int] = {}
        for number in sorted(n for n in found if _is_absolute(_slashed(rows[n].name))):
            first = first_lines.setdefault(found[number], number)
            if _parts(rows[first].name) != _parts(rows[number].name):
                raise InputError(
                    f"Lines {first} and {number} of {self._csv} name {rows[first].name} and "
                    f"{rows[number].name}. Neither is there, and {found[number]} beside the CSV "
                    "cannot be both. Write the paths from the CSV's folder."
                )


def _is_where_written(row: Entry, folders: tuple[str, ...]) -> bool:
    return folders == _parts(row.name)[:-1]


def _is_in_its_class(row: Entry, folders: tuple[str, ...]) -> bool:
    return _folded(row.label or "") in folders


def _split_of(folder: str) -> Split | None:
    return parsed.split if (parsed := parse_split(folder)) else None


def _id(stem: str) -> str:
    """A spreadsheet writes the id 007 as 7, and pandas may write it as 7.0."""
    number = re.fullmatch(r"([0-9]+)(\.0)?", stem)
    return number[1].lstrip("0") or "0" if number else stem


def _parts(name: str) -> tuple[str, ...]:
    return tuple(part for part in _folded(_slashed(name)).split("/") if part not in ("", "."))


def _is_absolute(name: str) -> bool:
    return bool(re.match("/|[A-Za-z]:|[a-z0-9]+://", name))


def _slashed(name: str) -> str:
    return name.replace("\\", "/")


def _folded(name: str) -> str:
    return plain_text(name).casefold()
