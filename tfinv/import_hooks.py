"""Does something around another library's import, whenever that comes."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType


def around_import(module: str, context: Callable[[], AbstractContextManager[None]]) -> None:
    class Finder:
        def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
            spec = PathFinder.find_spec(name) if name == module else None
            if spec and spec.loader:
                execute = spec.loader.exec_module

                def exec_module(loaded: ModuleType) -> None:
                    with context():
                        execute(loaded)

                spec.loader.exec_module = exec_module  # type: ignore[assignment]
            return spec

    sys.meta_path.insert(0, Finder())
