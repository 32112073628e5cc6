"""The user's own Python files, with custom layers, a model or a transform. They are run."""

import functools
import importlib
import re
import runpy
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tfinv.errors import InputError, first_line, unknown
from tfinv.spelling import spell

_CALL = re.compile(r"(?P<file>.+\.py):(?P<name>\w+)")
_CORRECT_IT = "Correct that, or install what it needs."


def custom_objects(modules: Sequence[str]) -> dict[str, Any]:
    """Returns the classes and functions of modules that are given by name or as `.py` files."""
    objects: dict[str, Any] = {}
    for module in modules:
        with _imported(module, f"{spell('imports')} takes a module's name or a .py file.") as names:
            objects |= {name: member for name, member in names.items() if callable(member)}
    return objects


def is_call(text: str) -> bool:
    return bool(_CALL.fullmatch(text))


def made_by(call: str) -> tuple[str, Any]:
    """Returns a name for the model that FILE.py:FUNCTION returns, and that model."""
    path, name = _file_and_name(call)
    with _imported(str(path), _CORRECT_IT) as names:
        member = _member(names, name, path)
        is_model = hasattr(member, "parameters") or hasattr(member, "weights")
        try:
            made = member if is_model and not isinstance(member, type) else member()
        except Exception as error:  # the user's function may raise anything
            raise InputError(
                f"{call} fails ({first_line(error)}). It must take no arguments, and return the "
                "trained model."
            ) from error
    if not callable(made):
        raise InputError(f"{call} must return the model, but returns {type(made).__name__}.")
    return path.stem, made


def function_named(call: str) -> tuple[Path, str, Callable[..., Any]]:
    """Returns the file, the name and the function of FILE.py:FUNCTION."""
    path, name = _file_and_name(call)
    function = _member(_run(path.resolve(), path.read_bytes()), name, path)
    if not callable(function):
        raise InputError(f"{call} must be a function, but is {type(function).__name__}.")
    return path, name, function


def _file_and_name(call: str) -> tuple[Path, str]:
    file, name = call.rsplit(":", 1)
    path = Path(file).expanduser()
    if not path.is_file():
        raise InputError(f"{path} does not exist. FILE.py:FUNCTION names a file, and a function.")
    return path, name


def _member(members: dict[str, Any], name: str, path: Path) -> Any:
    if name not in members:
        raise unknown(f"function of {path}", name, [n for n in members if callable(members[n])])
    return members[name]


@functools.cache
def _run(path: Path, content: bytes) -> dict[str, Any]:
    """Runs a file once for each content. As no module, it can have any name, and go to Ray."""
    with _on_the_path(path.parent):
        try:
            return runpy.run_path(str(path))
        except Exception as error:  # the user's file may raise anything
            raise InputError(f"Cannot run {path} ({first_line(error)}). {_CORRECT_IT}") from error


@contextmanager
def _on_the_path(folder: Path) -> Iterator[None]:
    """Lets a file import its neighbours, as a script could."""
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path.remove(str(folder))


@contextmanager
def _imported(module: str, remedy: str) -> Iterator[dict[str, Any]]:
    """Yields its members."""
    is_file = module.endswith(".py")
    with _on_the_path(Path(module).resolve().parent if is_file else Path.cwd()):
        try:
            members = vars(importlib.import_module(Path(module).stem if is_file else module))
        except Exception as error:  # the user's module may raise anything
            raise InputError(f"Cannot import {module} ({first_line(error)}). {remedy}") from error
        if is_file and Path(members.get("__file__") or "").resolve() != Path(module).resolve():
            raise InputError(
                f"Cannot import {module}, since another module has its name. Rename the file."
            )
        yield members
