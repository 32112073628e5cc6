"""The user's own Python files, which define custom layers or make a model. They are run."""

import importlib
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tfinv.errors import InputError, first_line, unknown
from tfinv.loading.keras_file import CustomObjects
from tfinv.spelling import spell

_CALL = re.compile(r"(?P<file>.+\.py):(?P<name>\w+)")


def custom_objects(modules: Sequence[str]) -> CustomObjects:
    """Returns the classes and functions of modules that are given by name or as `.py` files."""
    objects: CustomObjects = {}
    for module in modules:
        with _imported(module, f"{spell('imports')} takes a module's name or a .py file.") as names:
            objects |= {name: member for name, member in names.items() if callable(member)}
    return objects


def is_call(text: str) -> bool:
    return bool(_CALL.fullmatch(text))


def made_by(call: str) -> tuple[str, Any]:
    """Returns a name for the model that FILE.py:FUNCTION returns, and that model."""
    file, name = call.rsplit(":", 1)
    path = Path(file).expanduser()
    if not path.is_file():
        raise InputError(f"{path} does not exist. FILE.py:FUNCTION names a file, and a function.")
    with _imported(str(path), "Correct that, or install what it needs.") as names:
        if name not in names:
            raise unknown(f"function of {file}", name, [n for n in names if callable(names[n])])
        member = names[name]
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


@contextmanager
def _imported(module: str, remedy: str) -> Iterator[dict[str, Any]]:
    """Yields its members. Meanwhile it can import its neighbours, as a script could."""
    is_file = module.endswith(".py")
    folder = str(Path(module).resolve().parent if is_file else Path.cwd())
    sys.path.insert(0, folder)
    try:
        try:
            importlib.invalidate_caches()
            members = vars(importlib.import_module(Path(module).stem if is_file else module))
        except Exception as error:  # the user's module may raise anything
            raise InputError(f"Cannot import {module} ({first_line(error)}). {remedy}") from error
        if is_file and Path(members.get("__file__") or "").resolve() != Path(module).resolve():
            raise InputError(
                f"Cannot import {module}, since another module has its name. Rename the file."
            )
        yield members
    finally:
        sys.path.remove(folder)
