"""TOML tables that know where they stand, so that a mistake is reported with its key."""

import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfinv.data.text_files import read_text
from tfinv.errors import InputError, first_line, unknown

_LARGEST_FILE = 2**20
_KINDS = {str: "text in quotes", list: "a list", dict: "a table", bool: "true or false"}


@dataclass(frozen=True)
class Table:
    """`path` is the dotted key of the table in `file`, with a dot at its end."""

    content: dict[str, Any]
    file: str
    path: str = ""

    @staticmethod
    def read(path: Path) -> "Table":
        if path.is_file() and path.stat().st_size > _LARGEST_FILE:
            raise InputError(f"{path} is over the limit of 1 MiB for a study file. Check the path.")
        text = read_text(path).replace("\r\n", "\n").replace("\r", "\n")
        try:
            return Table(tomllib.loads(text), path.name)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            hint = "Text needs straight quotes, and a Windows path single ones."
            raise InputError(f"{path} is not valid TOML: {first_line(error)}. {hint}") from error

    def only(self, keys: Collection[str]) -> "Table":
        for key in self.content:
            if key not in keys:
                with self.at(key):
                    raise unknown("key", key, keys)
        return self

    def get(self, key: str, kind: type, default: Any = None) -> Any:
        value = self.content.get(key, default)
        if key in self.content and not isinstance(value, kind):
            with self.at(key):
                raise InputError(f"Expected {_KINDS[kind]}, not {value!r}.")
        return value

    def need(self, key: str, kind: type) -> Any:
        if not (value := self.get(key, kind)):
            with self.at(key):
                raise InputError(f"It is missing or empty. Give {_KINDS[kind]}.")
        return value

    def listed(self, key: str) -> list[Any]:
        """Returns a list, also where the file has one value or none."""
        value = self.content.get(key, [])
        return value if isinstance(value, list) else [value]

    def table(self, key: str) -> "Table":
        return Table(self.get(key, dict, {}), self.file, f"{self.path}{key}.")

    def tables(self, key: str, text_means: str | None = None) -> list["Table"]:
        """Returns an array of tables. A bare text stands for a table with the key `text_means`."""
        found = []
        for number, item in enumerate(self.listed(key), 1):
            item = {text_means: item} if text_means and isinstance(item, str) else item
            place = f"{key}[{number}]"
            found.append(Table({place: item}, self.file, self.path).table(place))
        return found

    @contextmanager
    def at(self, key: str = "") -> Iterator[None]:
        """Puts the place before an error, and words the commands' flags as keys."""
        try:
            yield
        except InputError as error:
            if str(error).startswith(f"{self.file}, "):
                raise
            text = re.sub(r"--([a-z-]+)", lambda flag: flag[1].replace("-", "_"), str(error))
            raise InputError(f"{self.file}, {(self.path + key).rstrip('.')}: {text}") from error
