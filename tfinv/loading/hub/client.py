"""Fetches a model's files from the Hugging Face hub, or finds them in a folder."""

import functools
import importlib
import json
import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from tfinv.data.text import refuse_pointer
from tfinv.errors import InputError, first_line
from tfinv.files import damaged
from tfinv.loading.adapters.adapter import first_bytes
from tfinv.loading.hub.libraries import import_library

CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"
_INDEX_FILE = "model.safetensors.index.json"


def is_hub_name(path: Path) -> bool:
    """`hf://OWNER/NAME` counts as a path, which has lost one of the two slashes."""
    return path.parts[:1] == ("hf:",)


def is_hub_model(path: Path) -> bool:
    return is_hub_name(path) or (path / CONFIG_FILE).is_file()


@dataclass(frozen=True)
class HubRepository:
    """The files of one model: `hf://OWNER/NAME[@REVISION]`, or a folder with the same content.

    A branch is resolved once, so all files are of one commit.
    """

    path: Path

    def __str__(self) -> str:
        return f"hf://{self._reference}" if is_hub_name(self.path) else str(self.path)

    @property
    def _reference(self) -> str:
        return "/".join(self.path.parts[1:])

    @property
    def _id(self) -> str:
        return self._reference.partition("@")[0]

    @property
    def name(self) -> str:
        """What reports call the model. It names files too, so `refs/pr/1` loses its slashes."""
        if not is_hub_name(self.path):
            return self.path.resolve().name
        model, at, revision = self._reference.partition("@")
        return model.rpartition("/")[2] + at + revision.replace("/", "-")

    @property
    def revision(self) -> str | None:
        """`hf://OWNER/NAME@COMMIT`, which always gives these files. A folder has none."""
        if not is_hub_name(self.path) or self._config is None:
            return None
        return f"hf://{self._id}@{self.folder.name}"

    @property
    def folder(self) -> Path:
        """Where the files lie that have been fetched."""
        return self._config.parent if is_hub_name(self.path) and self._config else self.path

    @functools.cached_property
    def _config(self) -> Path | None:
        """The client names its folder by the commit."""
        return self._download(CONFIG_FILE, self._reference.partition("@")[2] or None)

    def fetch(self, name: str) -> Path | None:
        """Returns a file, from the client's cache if it is there, or None if the model lacks it."""
        if not is_hub_name(self.path):
            return self.path / name if (self.path / name).is_file() else None
        if name == CONFIG_FILE or self._config is None:
            return self._config
        commit = self.folder.name
        hub = _client()
        if hub.try_to_load_from_cache(self._id, name, revision=commit) is hub._CACHED_NO_EXIST:
            return None
        return self._download(name, commit)

    def fetch_weights(self) -> list[Path]:
        """Returns the safetensors files: one, or the shards. No other format is read."""
        if self._has_adapter():
            raise InputError(
                f"{self} holds a PEFT adapter, without which it would give other answers. Call "
                "`merge_and_unload` on the model, and save that in a new folder."
            )
        if whole := self.fetch(WEIGHTS_FILE):
            return [_not_a_pointer(whole)]
        if (index := self.read_json(_INDEX_FILE)) is None:
            raise InputError(
                f"{self} has no {WEIGHTS_FILE}, and reading PyTorch's own format can run code. If "
                "you trust it, load it in Python, and pass the module or save it as safetensors."
            )
        shards = []
        for name in sorted(set(map(str, dict(index.get("weight_map") or {}).values()))):
            if name != Path(name).name or (shard := self.fetch(name)) is None:
                raise InputError(f"{self} lacks {name}, which {_INDEX_FILE} lists. Copy it again.")
            shards.append(_not_a_pointer(shard))
        return shards

    def cache_folder(self) -> Path | None:
        """Returns where to keep what is made of it. A user's own folder is copied nowhere."""
        if not is_hub_name(self.path):
            return None
        try:
            return Path(_client().cached_assets_path("tfinv", self._id, "keras"))
        except OSError:  # a home that cannot be written
            return None

    def read_json(self, name: str) -> dict[str, Any] | None:
        if (path := self.fetch(name)) is None:
            return None
        try:
            return dict(json.loads(path.read_text("utf-8-sig")))
        except (OSError, ValueError, TypeError) as error:
            raise damaged(path, error) from error

    def _has_adapter(self) -> bool:
        """A model of transformers may. One that is in the cache still loads without the hub."""
        with suppress(InputError):
            is_of_transformers = "model_type" in (self.read_json(CONFIG_FILE) or ())
            return is_of_transformers and self.fetch("adapter_config.json") is not None
        return False

    def _download(self, name: str, revision: str | None) -> Path | None:
        hub = _client()
        errors = importlib.import_module("huggingface_hub.errors")
        # It retries for half a minute and logs each try. The error below says it all.
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        try:
            return Path(hub.hf_hub_download(self._id, name, revision=revision))
        except errors.HFValidationError as error:
            raise InputError(f"{self} is no name of a model. Write hf://OWNER/NAME.") from error
        except errors.RevisionNotFoundError as error:
            raise InputError(
                f"hf://{self._id} has no revision {revision}. Give a branch, a tag or a commit."
            ) from error
        except errors.LocalEntryNotFoundError as error:
            cause = error.__cause__ or error
            if name != CONFIG_FILE and _status(cause) == 404:  # as a mirror says it
                return None
            raise self._out_of_reach(cause) from error
        except errors.EntryNotFoundError:
            return None
        except Exception as error:  # the client lets its HTTP library's errors through
            raise self._out_of_reach(error) from error

    def _out_of_reach(self, error: BaseException) -> InputError:
        if (status := _status(error)) in (401, 403, 404):
            return InputError(
                f"The hub does not offer {self} (HTTP {status}). Check the name. For a private or "
                "gated model, accept its terms and set HF_TOKEN."
            )
        return InputError(
            f"{self} is not in the cache, and the hub cannot be reached ({first_line(error)}). "
            "Check the connection, or download the model's folder elsewhere and give its path."
        )


def _status(error: BaseException) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _not_a_pointer(path: Path) -> Path:
    refuse_pointer(first_bytes(path), path)
    return path


def _client() -> ModuleType:
    return import_library("huggingface_hub", "hub", "timm", "transformers")
