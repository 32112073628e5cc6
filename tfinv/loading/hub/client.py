"""Fetches a model's files from the Hugging Face hub, or finds them in a folder."""

import importlib
import json
import logging
import os
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from tfinv.errors import InputError, first_line
from tfinv.files import damaged

CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"


def is_hub_name(path: Path) -> bool:
    """`hf://OWNER/NAME` counts as a path, which has lost one of the two slashes."""
    return path.parts[:1] == ("hf:",)


@dataclass(frozen=True)
class HubRepository:
    """The files of one model: `hf://OWNER/NAME`, or a folder with the same content."""

    path: Path

    def __str__(self) -> str:
        return f"hf://{self._id}" if is_hub_name(self.path) else str(self.path)

    @property
    def _id(self) -> str:
        return "/".join(self.path.parts[1:])

    def fetch(self, name: str) -> Path | None:
        """Returns a file, from the client's cache if it is there, or None if the model lacks it."""
        if not is_hub_name(self.path):
            return self.path / name if (self.path / name).is_file() else None
        hub = _import("huggingface_hub")
        errors = _import("huggingface_hub.errors")
        # It retries for half a minute and logs each try. The error below says it all.
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        try:
            return Path(hub.hf_hub_download(self._id, name))
        except errors.HFValidationError as error:
            raise InputError(f"{self} is no name of a model. Write hf://OWNER/NAME.") from error
        except errors.LocalEntryNotFoundError as error:
            raise self._out_of_reach(error.__cause__ or error) from error
        except errors.EntryNotFoundError:
            return None
        except Exception as error:  # the client lets its HTTP library's errors through
            raise self._out_of_reach(error) from error

    def cache_folder(self) -> Path | None:
        """Returns where to keep what is made of it. A user's own folder is copied nowhere."""
        if not is_hub_name(self.path):
            return None
        try:
            return Path(_import("huggingface_hub").cached_assets_path("tfinv", self._id, "keras"))
        except OSError:  # a home that cannot be written
            return None

    def read_json(self, name: str) -> dict[str, Any] | None:
        if (path := self.fetch(name)) is None:
            return None
        try:
            return dict(json.loads(path.read_text("utf-8-sig")))
        except (OSError, ValueError, TypeError) as error:
            raise damaged(path, error) from error

    def _out_of_reach(self, error: BaseException) -> InputError:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            return InputError(
                f"The hub does not offer {self} (HTTP {status}). Check the name. For a private or "
                "gated model, accept its terms and set HF_TOKEN."
            )
        return InputError(
            f"{self} is not in the cache, and the hub cannot be reached ({first_line(error)}). "
            "Check the connection, or download the model's folder elsewhere and give its path."
        )


def import_keras_hub() -> ModuleType:
    return _import("keras_hub")


def _import(name: str) -> ModuleType:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # it is read on import
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"Cannot import {name} ({first_line(error)}). Install tfinv with its `hub` extra, "
            "which also picks a release of Keras that keras-hub works with."
        ) from error
