"""How a model is trained: the two papers' recipes, and every option that changes them."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import PlainValidator, model_validator

from tfinv.errors import InputError, unknown
from tfinv.models.presets import Preset
from tfinv.options import Count, between, checked, option
from tfinv.transforms.augmentation import require_shifts_if_cropped
from tfinv.transforms.ranges import Ranges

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
FIRST_OPTIONS = frozenset(
    "name epochs batch_size learning_rate decay decay_every validation keep extend max_epochs "  # noqa: SIM905
    "translate rotate scale draw precision devices".split()
)
"""The options of format 1. Every record and digest has these."""

_MOUTON_CIFAR_EPOCHS = 200
_MOUTON_VALIDATION_IMAGES = 5000
_RECENT_EPOCHS = 10


def _held_out(value: object) -> int | str:
    text = str(value).strip()
    if text.isdecimal():
        return int(text)
    is_share = re.fullmatch(r"\d+(\.\d+)?%", text) and 0 < float(text[:-1]) < 100
    if is_share or text in ("auto", "own"):
        return text
    raise InputError(
        f"`validation` takes a number of images, a share such as 10%, auto or own, not {value!r}."
    )


class Recipe(Ranges):
    """The settings of `tfinv.train` that shape training."""

    name: str = "gti"
    epochs: Count = option(10, "The number of epochs, or the least if they are extended.", "N")
    batch_size: Count = option(128, "Images a step, over all devices.", "N")
    learning_rate: Annotated[float, between(1e-12, 100)] = option(
        1e-3, "Adam's first rate. Default: the preset's.", "RATE"
    )
    decay: Annotated[float, between(0.001, 1)] = option(1.0, "Multiplies the rate.", "FACTOR")
    decay_every: Count = option(1, "The epochs between two decays.", "N")
    validation: Annotated[int | str, PlainValidator(_held_out)] = option(
        0, "Images to hold out. Data with a validation split uses its own.", "N|10%|auto"
    )
    keep: Literal["best", "last"] = option(
        ...,
        "The epoch to keep. Default: the best, if there is validation.",
        "best|last",
        default_factory=lambda earlier: "best" if earlier["validation"] else "last",
    )
    extend: Annotated[int, between(0)] = option(
        0, "Epochs to add whenever accuracy set a record in the last ten.", "N"
    )
    max_epochs: Count | None = option(
        None, "Where extending stops. Default: three times the epochs.", "N"
    )
    draw: Literal["epoch", "once"] = option(
        "epoch", "Transform afresh each epoch, or each image once.", "epoch|once"
    )
    precision: Literal["float32", "mixed_float16", "mixed_bfloat16"] = option(
        "float32", "float32, mixed_float16 or mixed_bfloat16.", "POLICY"
    )
    devices: Annotated[int, between(1, 64)] = option(
        1, "The number of GPUs or, where there is none, of logical CPU devices.", "N"
    )

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        require_shifts_if_cropped(self)
        if self.max_epochs is not None:
            checked("max_epochs", self.max_epochs, Annotated[int, between(self.epochs)])
        if self.keep == "best" and not self.validation:
            raise InputError('`keep="best"` needs a validation set. Add `validation="10%"`.')
        if self.batch_size % self.devices:
            raise InputError(
                f"A batch of {self.batch_size} cannot be shared evenly by {self.devices} devices. "
                f"Choose a `batch_size` that is a multiple of {self.devices}."
            )
        return self

    def to_dict(self) -> dict[str, object]:
        """Leaves out the later options that are not used, so that stored digests stay the same."""
        changed = self.model_dump(exclude_defaults=True)
        return {key: value for key, value in self if key in FIRST_OPTIONS or key in changed}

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
                "Lower `validation`, or use more data."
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
    return Recipe.of({**values, **changes, "name": name})


def _recently_improved(history: History) -> bool:
    """Tells whether training or validation accuracy set its record in the last ten epochs."""
    return any(
        max(history, key=lambda row: row[key])["epoch"] > len(history) - _RECENT_EPOCHS
        for key in ("accuracy", "val_accuracy")
        if key in history[0]
    )
