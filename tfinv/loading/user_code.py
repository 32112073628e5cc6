"""Imports the modules that a user names for the custom layers of a model."""

import importlib
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from tfinv.errors import InputError, first_line
from tfinv.spelling import spell

CustomObjects: TypeAlias = dict[str, object]


def custom_objects(modules: Sequence[str]) -> CustomObjects:
    """Returns the classes and functions of modules that are given by name or as `.py` files."""
    objects: CustomObjects = {}
    for module in modules:
        is_file = module.endswith(".py")
        folder = str(Path(module).resolve().parent if is_file else Path.cwd())
        sys.path.insert(0, folder)
        try:
            importlib.invalidate_caches()
            members = vars(importlib.import_module(Path(module).stem if is_file else module))
        except Exception as error:  # the user's module may raise anything
            raise InputError(
                f"Cannot import {module} ({first_line(error)}). {spell('imports')} takes a "
                "module's name or a .py file."
            ) from error
        finally:
            sys.path.remove(folder)
        objects |= {name: member for name, member in members.items() if callable(member)}
    return objects
