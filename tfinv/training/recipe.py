"""How a model is trained: the two papers' recipes, and every option that changes them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from tfinv.data.augmentation import Augmentation
from tfinv.errors import InputError, number, unknown, whole_number
from tfinv.models.presets import Preset

History: TypeAlias = Sequence[Mapping[str, float]]
"""One row an epoch, as in `history.csv`."""

RECIPES: Mapping[str, Mapping[str, Any]] = {
    "gti": {},
    "mouton": {
        "epochs": 100,
        "validation": "auto",
        "decay": 0.95,
        "decay_every": 10,
        "extend": 15,
        "draw": "once",
    },
}
PRECISIONS = ("float32", "mixed_float16", "mixed_bfloat16")

_MOUTON_CIFAR_EPOCHS = 200
_MOUTON_VALIDATION_IMAGES = 5000
_RECENT_EPOCHS = 10


@dataclass(frozen=True)
class Recipe:
    """The settings of `tfinv.train` that shape training; its docstring explains each."""

    name: str = "gti"
    epochs: int = 10
    batch_size: int = 128
    learning_rate: float = 1e-3
    decay: float = 1.0
    decay_every: int = 1
    validation: int | str = 0
    keep: str | None = None
    extend: int = 0
    max_epochs: int | None = None
    translate: int | str = 0
    rotate: float = 0.0
    scale: tuple[float, float] = (1.0, 1.0)
    draw: str = "epoch"
    precision: str = "float32"
    devices: int = 1

    def __post_init__(self) -> None:
        checked: dict[str, Any] = {
            field: whole_number("--" + field.replace("_", "-"), getattr(self, field), least)
            for field, least in (
                ("epochs", 1),
                ("batch_size", 1),
                ("decay_every", 1),
                ("extend", 0),
            )
        }
        checked |= vars(self.augmentation)
        checked["devices"] = whole_number("--devices", self.devices, 1, 64)
        checked["learning_rate"] = number("--learning-rate", self.learning_rate, 1e-12, 100)
        checked["decay"] = number("--decay", self.decay, 0.001, 1)
        checked["validation"] = _checked_validation(self.validation)
        checked["keep"] = self.keep or ("best" if checked["validation"] else "last")
        if self.max_epochs is not None:
            checked["max_epochs"] = whole_number("--max-epochs", self.max_epochs, self.epochs)
        for field, value in checked.items():
            object.__setattr__(self, field, value)
        self._check_choices()

    def _check_choices(self) -> None:
        for flag, value, choices in (
            ("--keep", self.keep, ("best", "last")),
            ("--draw", self.draw, ("epoch", "once")),
            ("--precision", self.precision, PRECISIONS),
        ):
            if value not in choices:
                raise unknown(flag, value, choices)
        if self.keep == "best" and not self.validation:
            raise InputError("--keep best needs a validation set. Add --validation 10%.")
        if self.batch_size % self.devices:
            raise InputError(
                f"A batch of {self.batch_size} cannot be shared evenly by {self.devices} devices. "
                f"Choose a --batch-size that is a multiple of {self.devices}."
            )

    @property
    def augmentation(self) -> Augmentation:
        return Augmentation(self.translate, self.rotate, self.scale)

    def rate_at(self, epoch: int) -> float:
        """Returns the learning rate of an epoch, counted from 1."""
        return self.learning_rate * self.decay ** ((epoch - 1) // self.decay_every)

    def validation_count(self, available: int) -> int:
        """Returns how many training images to hold out."""
        if self.validation == "own":
            return 0
        if isinstance(self.validation, int):
            count = self.validation
        elif self.validation == "auto":
            count = min(_MOUTON_VALIDATION_IMAGES, max(1, available // 10))
        else:
            count = max(1, round(available * float(self.validation[:-1]) / 100))
        if count >= available:
            raise InputError(
                f"Holding out {count:,} of {available:,} images leaves none to train on. "
                "Lower --validation, or use more data."
            )
        return count

    def planned_epochs(self, history: History) -> int:
        """Returns the run's length as far as the history shows. It may grow at its last epoch."""
        planned, cap = self.epochs, self.max_epochs or 3 * self.epochs
        while self.extend and planned < cap and planned <= len(history):
            if not _recently_improved(history[:planned]):
                break
            planned = min(planned + self.extend, cap)
        return planned

    def kept_epoch(self, history: History) -> int:
        """Returns the epoch whose weights the run keeps. Of equally good ones, the first."""
        if self.keep == "last":
            return len(history)
        return int(max(history, key=lambda row: row["val_accuracy"])["epoch"])


def make_recipe(name: str, preset: Preset | None, changes: Mapping[str, Any]) -> Recipe:
    """Applies, in turn: the preset's own values, the named recipe's, and the user's."""
    if str(name) not in RECIPES:
        raise unknown("recipe", name, RECIPES)
    values = {**(preset.recipe if preset else {}), **RECIPES[name]}
    if name == "mouton" and preset and preset.for_cifar:
        values["epochs"] = _MOUTON_CIFAR_EPOCHS
    return Recipe(name=name, **{**values, **changes})


def _recently_improved(history: History) -> bool:
    """Tells whether training or validation accuracy set its record in the last ten epochs."""
    return any(
        max(history, key=lambda row: row[key])["epoch"] > len(history) - _RECENT_EPOCHS
        for key in ("accuracy", "val_accuracy")
        if key in history[0]
    )


def _checked_validation(value: Any) -> int | str:
    text = str(value).strip()
    if text.isdecimal():
        return int(text)
    if text in ("auto", "own") or (
        re.fullmatch(r"\d+(\.\d+)?%", text) and 0 < float(text[:-1]) < 100
    ):
        return text
    raise InputError(
        f"--validation takes a number of images, a share such as 10%, auto or own, not {value!r}."
    )
