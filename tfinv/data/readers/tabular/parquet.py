"""The reader of parquet and Arrow files that hold images, as the Hugging Face hub keeps them."""

import atexit
import functools
import hashlib
import re
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tfinv.data import identity
from tfinv.data.identity import SampleHashes
from tfinv.data.images.image_files import is_deep
from tfinv.data.readers.files.csv_file import listed_rows
from tfinv.data.readers.files.csv_finder import ImageFinder
from tfinv.data.readers.files.file_reader import FileIndex, FileReader
from tfinv.data.readers.files.walking import file_names, holds_images
from tfinv.data.readers.tabular.columns import Table
from tfinv.data.readers.tabular.rows import Rows, index_of, read_rows
from tfinv.data.readers.tabular.shard import SHARD_SUFFIXES, Shard
from tfinv.data.splits import Positions, plain_split
from tfinv.data.text import some
from tfinv.errors import InputError, first_line
from tfinv.spelling import spell

_LARGEST_SEARCHED_BYTES = 2 * 2**30
_DEEPEST_SHARD = 2
_SHARD_NUMBER = re.compile(r"[-_]?\d+(-of-\d+.*)?$")
_COUNTED = re.compile(r".*-\d+-of-(\d+)\b.*")


@dataclass(frozen=True)
class _Contents:
    """`places` has the shard, the column and the row of each entry whose bytes a shard holds."""

    index: FileIndex
    places: Sequence[tuple[Shard, str, int]]


class ParquetReader(FileReader):
    """Writes out the images that are used, and no others, so that they are files like any."""

    kind = "parquet"
    suffixes = SHARD_SUFFIXES
    has_columns = True

    @classmethod
    def reads(cls, path: Path) -> bool:
        if not path.is_dir():
            return super().reads(path)
        # A repository may have a picture for its README, and a folder of images a stray table.
        return any(path.glob("data/*-of-*.parquet")) or (
            not holds_images(path) and bool(_shard_names(path))
        )

    def list_files(self) -> FileIndex:
        return self._contents.index

    @functools.cached_property
    def _contents(self) -> _Contents:
        by_title, notes = _shards_by_title(self.path)
        parts: list[Rows] = []
        places: list[tuple[Shard, str, int]] = []
        root = None
        for title, shards in by_title.items():
            count = 0
            for shard in shards:
                if not (table := replace(shard.table(), split=plain_split(title))).body:
                    continue
                if column := self._column_of_bytes(shard, table):
                    rows = read_rows(table, table.header.index(column), self.table, self.group_by)
                    rows = _named_by_row(rows, title, count)
                    places += [(shard, column, row) for row in rows.entries]
                else:
                    finder = ImageFinder(shard.path, self.table.image_root, self._folder)
                    rows, root = listed_rows(table, finder, self.table, self.group_by), finder.root
                count += len(rows.entries)
                parts.append(rows)
        if not parts:
            raise InputError(f"{self.path} has no rows. Choose other data.")
        if root and places:
            raise InputError(
                f"Some files of {self.path} hold images, and some only paths. Give one kind as "
                f"{spell('data')}."
            )
        if len({part.classes for part in parts if part.classes}) > 1:
            raise InputError(
                f"The files of {self.path} name different classes. Give one as {spell('data')}."
            )
        index = index_of(root or _folder_for(places), parts, self.path)
        if _size(places) > _LARGEST_SEARCHED_BYTES:
            notes.append(
                f"{self.name} is over {_LARGEST_SEARCHED_BYTES >> 30} GiB, so its splits are not "
                "searched for copies."
            )
        titles = {plain_split(title): title for title in by_title if plain_split(title)}
        return _Contents(replace(index, titles=titles, notes=[*notes, *index.notes]), places)

    @property
    def _folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    def _column_of_bytes(self, shard: Shard, table: Table) -> str | None:
        """Returns None for a table of paths, which the hub's library writes for local files."""
        columns = shard.image_columns()
        if (chosen := table.chosen(self.table, "image_column")) is not None:
            columns = [name for name in columns if name == table.header[chosen]]
        if len(columns) > 1 and "image" not in columns:
            raise InputError(
                f"{shard.path} has {len(columns)} columns of images: {some(columns)}. Name one "
                f"with {spell('image_column')}."
            )
        column = "image" if "image" in columns else next(iter(columns), None)
        return column if column and dict(shard.images(column, {0}))[0] is not None else None

    def _bytes(self, positions: Sequence[int]) -> Iterator[tuple[int, bytes]]:
        wanted: dict[tuple[Shard, str], dict[int, int]] = defaultdict(dict)
        for position in positions:
            shard, column, row = self._contents.places[position]
            wanted[shard, column][row] = position
        for (shard, column), rows in wanted.items():
            yield from ((rows[row], data or b"") for row, data in shard.images(column, rows))

    def files(self, positions: Positions) -> list[Path]:
        paths = dict(zip(positions.tolist(), super().files(positions), strict=True))
        lacking = [n for n, path in paths.items() if self._contents.places and not path.exists()]
        try:
            for position, content in self._bytes(lacking):
                paths[position].parent.mkdir(parents=True, exist_ok=True)
                (partial := self.index.root / ".partial").write_bytes(content)
                partial.replace(paths[position])
        except OSError as error:
            raise InputError(
                f"The images of {self.name} cannot be written to {tempfile.gettempdir()} "
                f"({first_line(error)}). Point TMPDIR elsewhere, or use {spell('limit')}."
            ) from error
        return super().files(positions)

    def files_to_survey(self, paths: Sequence[Path]) -> list[Path]:
        """They lie all over the shards, so they are read only for a set that needs them."""
        try:
            return super().files_to_survey(paths) if is_deep(paths[0]) else []
        except Exception:  # Pillow raises many kinds, and decoding will name the file
            return []

    def copied_files(self, own: Positions, earlier: Positions) -> Mapping[str, str]:
        if not self._contents.places:
            return super().copied_files(own, earlier)
        names, digests = self.index.names, self._digests
        first = {digests[n]: names[n] for n in earlier[::-1] if n in digests}
        return {names[n]: first[digests[n]] for n in own if digests.get(n) in first}

    @functools.cached_property
    def _digests(self) -> dict[int, bytes]:
        places = self._contents.places
        positions = range(len(places) * (_size(places) <= _LARGEST_SEARCHED_BYTES))
        return {n: hashlib.sha256(data).digest() for n, data in self._bytes(positions) if data}

    def is_known_by(self, hashes: SampleHashes, location: str) -> bool:
        names = self.index.names
        self.files(np.flatnonzero(np.isin(names, identity.sampled_names(hashes, names.tolist()))))
        # Its names are only row numbers, so in the same place too the bytes must agree.
        return identity.knows_files(hashes, self.index.root, names.tolist(), in_place=False)


def _shard_names(folder: Path) -> list[str]:
    """The library keeps what it has computed beside a saved set, as `cache-*.arrow`."""

    def is_shard(name: str) -> bool:
        return name.lower().endswith(SHARD_SUFFIXES) and not name.startswith("cache-")

    return file_names(folder, folder, is_shard, _DEEPEST_SHARD)


def _shards_by_title(path: Path) -> tuple[dict[str, list[Shard]], list[str]]:
    """Returns the shards of each split, under the name of their files or folder, and notes."""
    if not path.is_dir():
        return {"": [Shard(path)]}, []
    found: dict[tuple[Path, str], list[Shard]] = defaultdict(list)
    for file in (path / name for name in _shard_names(path)):
        title = _SHARD_NUMBER.sub("", file.stem)
        is_in_its_folder = title in ("", "data", "part") and file.parent != path
        place = (file.parent.parent, file.parent.name) if is_in_its_folder else (file.parent, title)
        found[place].append(Shard(file))
    used = {place: shards for place, shards in found.items() if plain_split(place[1])} or found
    folders = {folder for folder, _ in used}
    if len(folders) != 1 or (used is found and len(found) > 1):
        names = some([shards[0].path.relative_to(path).as_posix() for shards in used.values()])
        raise InputError(
            f"{path} holds {len(used)} sets of images: {names}. Give the file or the folder of one "
            f"as {spell('data')}."
        )
    notes = []
    if others := [title for place in found if place not in used for title in place[1:]]:
        notes.append(f"Left out {some(others)} of {path.name}: they are not train, val or test.")
    for (_, title), shards in used.items():
        totals = Counter(int(m[1]) for s in shards if (m := _COUNTED.fullmatch(s.path.name)))
        if len(totals) > 1:
            raise InputError(
                f"{path} has {title} twice, in {' and in '.join(map(str, totals))} files. Remove "
                "the older ones."
            )
        notes += [
            f"{path.name} has only {count} of the {total} files of {title}."
            for total, count in totals.items()
            if count < total
        ]
    is_split = len(used) > 1
    return {title * is_split: shards for (_, title), shards in used.items()}, notes


def _named_by_row(rows: Rows, title: str, first: int) -> Rows:
    """Names an image as `train/17-cat.jpg`. No folder in the shard's own path is followed."""

    def name(row: int, path: str) -> str:
        own = re.sub(r"[^\w.-]", "_", re.split(r"[/\\]", path)[-1])[-60:]
        return f"{title}/" * bool(title) + f"{first + row}" + f"-{own}" * bool(own)

    entries = {n: replace(entry, name=name(n, entry.name)) for n, entry in rows.entries.items()}
    return replace(rows, entries=entries)


def _size(places: Sequence[tuple[Shard, str, int]]) -> int:
    return sum(shard.path.stat().st_size for shard, _, row in places if row == 0)


def _folder_for(places: Sequence[tuple[Shard, str, int]]) -> Path:
    """Returns where these images are written. Shards that have changed get another folder."""
    states = [
        (shard.path, column, shard.path.stat().st_size, shard.path.stat().st_mtime_ns)
        for shard, column, row in places
        if row == 0
    ]
    return _scratch() / hashlib.sha256(repr(states).encode()).hexdigest()[:12]


@functools.cache
def _scratch() -> Path:
    """It lasts as long as the process, since decoded images go back to their files."""
    folder = tempfile.mkdtemp(prefix="tfinv-images-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
