"""The models under a root folder, kept in step with the disk."""

import json
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfinv.errors import first_line
from tfinv.loading.export_layout import export_versions
from tfinv.progress import Progress
from tfinv.server.limits import RefusedError, bad_request

if TYPE_CHECKING:
    from tfinv.server.servable import Servable

LABELS_FILE = "version_labels.json"
_CALL_ENDINGS = (":predict", ":classify", ":regress")


@dataclass(frozen=True)
class Version:
    """A version that was tried.

    Attributes:
        stamp: Its files' sizes and times. It is tried again when they change.
        servable: What answers for it, if it ever loaded.
        error: Why the last try failed.
    """

    stamp: Any = field(repr=False)
    servable: "Servable | None"
    error: str = ""


def scan(root: Path) -> dict[str, dict[int, Path]]:
    """Returns the version folders of each model. `root` may itself be one model's folder."""

    def versions(folder: Path) -> dict[int, Path]:
        try:
            found = export_versions(folder).items()
        except OSError:  # no folder, or one that has just gone
            return {}
        return {
            n: path for n, path in found if path.is_dir() and path.resolve().is_relative_to(root)
        }

    if any((path / "saved_model.pb").exists() for path in versions(root).values()):
        return {root.name: versions(root)}
    models = {path.name: versions(path) for path in sorted(root.iterdir())}
    return {name: found for name, found in models.items() if found and not name.startswith(".")}


def _is_reachable(name: str) -> bool:
    """Tells whether a path can hold the name, and be read in only one way."""
    return name.isprintable() and not name.endswith(_CALL_ENDINGS)


def _read_labels(path: Path) -> dict[str, int]:
    try:
        labels = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    if not isinstance(labels, dict) or any(type(number) is not int for number in labels.values()):
        raise ValueError('it must give a version number for each label, as in {"stable": 1}')
    return labels


class Repository:
    """Names in requests are only ever looked up here, and never become paths.

    Attributes:
        models: The versions of each model, newest first. `refresh` replaces a model's entry whole,
            after loading, so a request sees the old versions or the new.
    """

    def __init__(
        self, root: Path, load: Callable[[str, Path], "Servable"], kept: int, progress: Progress
    ) -> None:
        self._root = root
        self._load = load
        self._kept = kept
        self._progress = progress
        self.models: dict[str, dict[int, Version]] = {}
        self._labels: dict[str, dict[str, int]] = {}
        self._problems: set[str] = set()

    def refresh(self) -> None:
        on_disk = scan(self._root)
        problems = set[str]()
        for name, paths in on_disk.items():
            if _is_reachable(name):
                problems |= self._refresh_model(name, paths)
            else:
                problems.add(f"Cannot serve {name!r}: no request could name it. Rename its folder.")
        self.models = {name: self.models[name] for name in on_disk if name in self.models}
        self._labels = {name: self._labels[name] for name in self.models}
        for problem in sorted(problems - self._problems):
            self._progress.say(problem)
        self._problems = problems

    def _refresh_model(self, name: str, paths: dict[int, Path]) -> set[str]:
        """Returns what is wrong with its labels. One that cannot move stays where it was."""
        earlier = self._labels.get(name, {})
        problems = set()
        try:
            wanted = _read_labels(paths[max(paths)].with_name(LABELS_FILE))
        except (OSError, ValueError, RecursionError) as error:
            wanted = earlier
            problems.add(f"Cannot read {name}/{LABELS_FILE}: {first_line(error)}.")
        # A label's old version stays for this round, so that no request falls between the two.
        versions = self._refreshed(name, paths, {*wanted.values(), *earlier.values()})
        labels = {label: earlier[label] for label in wanted if label in earlier}
        for label, number in wanted.items():
            if number in _working(versions):
                labels[label] = number
            else:
                problems.add(f"Cannot give the label {label!r} to {name}/{number}: not loaded.")
        self.models = self.models | {name: versions}
        self._labels[name] = labels
        return problems

    def _refreshed(
        self, name: str, paths: dict[int, Path], labelled: Collection[int]
    ) -> dict[int, Version]:
        earlier = self.models.get(name, {})
        versions = dict[int, Version]()
        for number in sorted(paths, reverse=True):
            if len(_working(versions)) < self._kept or number in labelled:
                versions[number] = self._tried(name, number, paths[number], earlier.get(number))
        # A working version that was deleted stays until there is one to take its place.
        return versions if _working(versions) else versions | _working(earlier)

    def _tried(self, name: str, number: int, path: Path, earlier: Version | None) -> Version:
        title = f"{name}/{number}"
        stamp = _stamp(path)
        if earlier and earlier.stamp == stamp:
            return earlier
        try:
            version = Version(stamp, self._load(name, path))
        except (
            Exception
        ) as error:  # protobuf, the checkpoint reader and the loader each have theirs
            reason = first_line(str(error).replace(f"{self._root}{os.sep}", "") or error)
            self._progress.say(f"Cannot load {title}: {reason}")
            return Version(stamp, earlier.servable if earlier else None, reason)
        self._progress.say(f"Loaded {title}")
        return version

    def versions_of(self, name: str, number: int | None) -> dict[int, Version]:
        versions = self.models.get(name, {})
        if not (found := {n: v for n, v in versions.items() if number in (None, n)}):
            which = "any versions" if number is None else f"version {number}"
            raise RefusedError(404, f"Could not find {which} of model {name}")
        return found

    def labelled(self, name: str, label: str) -> int:
        self.versions_of(name, None)
        if (number := self._labels.get(name, {}).get(label)) is None:
            raise bad_request(f"Unrecognized servable version label: {label}")
        return number

    def find(self, name: str, number: int | None) -> tuple[int, "Servable"]:
        """Returns the version that is asked for, or else the newest that works."""
        for found, version in self.models.get(name, {}).items():
            if version.servable and number in (None, found):
                return found, version.servable
        wanted = f"Latest({name})" if number is None else f"Specific({name}, {number})"
        raise RefusedError(404, f"Servable not found for request: {wanted}")

    def newest(self) -> dict[str, tuple[int, "Servable"]]:
        return {
            name: (number, version.servable)
            for name, versions in self.models.items()
            for number, version in reversed(versions.items())
            if version.servable
        }


def _working(versions: dict[int, Version]) -> dict[int, Version]:
    return {number: version for number, version in versions.items() if version.servable}


def _stamp(folder: Path) -> Any:
    try:
        files = [(path, path.stat()) for path in sorted(folder.rglob("*"))]
    except OSError:  # it is being changed
        return None
    return [(path, status.st_size, status.st_mtime_ns) for path, status in files]
