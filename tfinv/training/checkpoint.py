"""All the state between two epochs, in one file that is replaced whole."""

import json
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tfinv.errors import InputError, first_line
from tfinv.files import parse_stored
from tfinv.migrations import current_format
from tfinv.spelling import spell

_OPTIONAL = ("right_at_start", "callback_sets_rate")


@dataclass
class Checkpoint:
    """Where training stands.

    Attributes:
        history: One row for each finished epoch.
        state: The model's variables, dropout's seed state among them, then the optimiser's.
        best_weights: The weights of the best epoch so far, if the recipe keeps that one.
        right_at_start: For a fine-tuned model, whether it had each test image right before.
        callback_sets_rate: Whether a user's callback has taken the rate over from the recipe.
    """

    history: list[dict[str, float]] = field(default_factory=list)
    state: Sequence[NDArray[Any]] = ()
    best_weights: Sequence[NDArray[Any]] = ()
    right_at_start: Sequence[bool] = ()
    callback_sets_rate: bool = False

    def save(self, path: Path) -> None:
        header = {"format": current_format("checkpoint"), "history": self.history}
        header |= {name: getattr(self, name) for name in _OPTIONAL if getattr(self, name)}
        arrays: dict[str, Any] = {
            f"{group}/{index}": array
            for group in ("state", "best_weights")
            for index, array in enumerate(getattr(self, group))
        }
        np.savez(path, header=json.dumps(header), **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file, np.load(file) as archive:
                text = str(archive["header"])
                state, best_weights = (
                    [archive[key] for key in archive.files if key.startswith(group)]
                    for group in ("state/", "best_weights/")
                )
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(
                f"{path} is damaged or missing ({first_line(error)}), so the run cannot go on. "
                f"Start it again with {spell('overwrite', True)}."
            ) from error
        header = parse_stored("checkpoint", text, path)
        optional = {name: header[name] for name in _OPTIONAL if name in header}
        return cls(header["history"], state, best_weights, **optional)
