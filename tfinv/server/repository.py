"""The models under a root folder, kept in step with the disk."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfinv.classifiers.sources import export_versions
from tfinv.errors import first_line
from tfinv.progress import Progress
from tfinv.server.limits import RefusedError

if TYPE_CHECKING:
    from tfinv.server.servable import Servable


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


class Repository:
    """Names in requests are only ever looked up here, and never become paths.

    Attributes:
        models: The versions of each model, newest first. `refresh` replaces a model's entry whole,
            after loading, so a request sees the old versions or the new.
    """

    def __init__(
        self, root: Path, load: Callable[[Path], "Servable"], kept: int, progress: Progress
    ) -> None:
        self._root, self._load, self._kept, self._progress = root, load, kept, progress
        self.models: dict[str, dict[int, Version]] = {}

    def refresh(self) -> None:
        on_disk = scan(self._root)
        for name, paths in on_disk.items():
            self.models = self.models | {name: self._refreshed(name, paths)}
        self.models = {name: self.models[name] for name in on_disk}

    def _refreshed(self, name: str, paths: dict[int, Path]) -> dict[int, Version]:
        earlier, versions = self.models.get(name, {}), {}
        for number in sorted(paths, reverse=True):
            versions[number] = self._tried(f"{name}/{number}", paths[number], earlier.get(number))
            if len(_working(versions)) == self._kept:
                break
        # A working version that was deleted stays until there is one to take its place.
        return versions if _working(versions) else versions | _working(earlier)

    def _tried(self, title: str, path: Path, earlier: Version | None) -> Version:
        stamp = _stamp(path)
        if earlier and earlier.stamp == stamp:
            return earlier
        try:
            version = Version(stamp, self._load(path))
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
