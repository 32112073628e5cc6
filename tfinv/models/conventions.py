"""What a user must say of a model that tfinv did not train: how to feed it and read it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tfinv.data.listing import plain_text
from tfinv.data.preprocessing import checked_image_size, checked_pad
from tfinv.data.text_files import read_text
from tfinv.errors import InputError, number, pair, unknown
from tfinv.models.card import OutputKind


@dataclass(frozen=True)
class Conventions:
    """The model options of `tfinv.load`; its docstring explains each."""

    image_size: tuple[int, int] | None = None
    pad: int = 0
    input_range: tuple[float, float] = (0.0, 1.0)
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    bgr: bool = False
    output: str | None = None
    scores: OutputKind | None = None
    class_names: tuple[str, ...] | None = None
    imports: tuple[str, ...] = ()

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> Self:
        """Checks options as a caller or a command gives them. None stands for the default."""
        checks: dict[str, Any] = {
            "image_size": checked_image_size,
            "pad": checked_pad,
            "input_range": _checked_range,
            "mean": lambda value: _per_channel("--mean", value, least=-1e6),
            "std": lambda value: _per_channel("--std", value, least=1e-6),
            "bgr": bool,
            "output": str,
            "scores": _checked_kind,
            "class_names": _class_names,
            "imports": lambda value: (value,) if isinstance(value, str) else tuple(map(str, value)),
        }
        for name in options.keys() - checks.keys():
            raise unknown("argument", name, (field.name for field in fields(cls)))
        return cls(
            **{key: checks[key](value) for key, value in options.items() if value is not None}
        )

    def filled_from(self, other: Self) -> Self:
        """Takes the other's value wherever this one has the default."""
        unset = [key for key, value in vars(type(self)()).items() if getattr(self, key) == value]
        return replace(self, **{key: getattr(other, key) for key in unset})

    def normalise(self, canvases: NDArray[np.float32]) -> NDArray[np.float32]:
        """Returns a copy in the input range, with its channels in order, then standardised."""
        channels = canvases.shape[-1]
        if {len(self.mean), len(self.std)} - {1, channels}:
            raise InputError(
                f"--mean and --std take one number, or one for each of {channels} channels."
            )
        low, high = self.input_range
        if (low, high, self.mean, self.std, self.bgr) == (0, 1, (0,), (1,), False):
            return canvases.copy()
        values = canvases[..., :: -1 if self.bgr else 1] * np.float32(high - low) + np.float32(low)
        return np.asarray((values - np.array(self.mean, "f")) / np.array(self.std, "f"))

    def pick_output(self, outputs: Mapping[str, Any], model_name: str) -> Any:
        """Returns the output that `output` names, by its name or its position."""
        names = list(outputs)
        if self.output is not None and self.output in outputs:
            return outputs[self.output]
        if len(names) == 1:
            return outputs[names[0]]
        if self.output is None:
            raise InputError(
                f"{model_name} has several outputs: {', '.join(names)}. Say which holds the class "
                "scores with --output NAME."
            )
        if self.output.isdecimal() and int(self.output) < len(names):
            return outputs[names[int(self.output)]]
        raise unknown(f"output of {model_name}", self.output, names)


def _checked_range(value: Any) -> tuple[float, float]:
    ends = pair("--input-range", value, "0 255")
    low, high = (number("--input-range", end, -1e6, 1e6) for end in ends)
    if low == high:
        raise InputError("--input-range takes the values of black and of white, such as 0 255.")
    return low, high


def _per_channel(flag: str, value: Any, least: float) -> tuple[float, ...]:
    try:
        items = value.replace(",", " ").split() if isinstance(value, str) else np.ravel(value)
        numbers = [float(item) for item in items]
    except (TypeError, ValueError):
        numbers = []
    if not numbers:
        raise InputError(f"{flag} takes one number a channel, such as 0.5,0.4,0.3, not {value!r}.")
    return tuple(number(flag, item, least, 1e6) for item in numbers)


def _checked_kind(value: Any) -> str:
    if value not in (kinds := ("logits", "probabilities", "lengths")):
        raise unknown("--scores", value, kinds)
    return str(value)


def _class_names(value: str | os.PathLike[str] | Sequence[str]) -> tuple[str, ...]:
    """Takes the names, or a file with one on each line."""
    is_file = isinstance(value, str | os.PathLike)
    lines = read_text(Path(str(value))).splitlines() if is_file else value
    return tuple(
        name for line in np.ravel(np.array(lines)) if (name := plain_text(str(line).strip()))
    )
