"""How a model is trained: the named recipes, and every option that changes them."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import PlainValidator, model_validator

from tfinv.data.feeding.edges import describe_choice, fitted
from tfinv.data.images.spool import Images
from tfinv.errors import InputError, unknown
from tfinv.models.presets import Preset
from tfinv.options import Count, between, checked, option
from tfinv.spelling import spell
from tfinv.transforms.ranges import MOUTON_SAMPLING, ProtocolRanges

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
    "transfer": {
        "epochs": 6,
        "batch_size": 32,
        "schedule": "cosine",
        "label_smoothing": 0.1,
        "freeze": "50%",
        "flip": True,
    },
}

_MOUTON_CIFAR_EPOCHS = 200
_MOUTON_VALIDATION_IMAGES = 5000
_RECENT_EPOCHS = 10
_WARM_UP_SHARE = 0.1
_ClassWeight: TypeAlias = Annotated[float, between(1e-6, 1e6)]


def _held_out(value: object) -> int | str:
    text = str(value).strip()
    if text.isdecimal():
        return int(text)
    is_share = re.fullmatch(r"\d+(\.\d+)?%", text) and 0 < float(text[:-1]) < 100
    if is_share or text in ("auto", "own"):
        return text
    raise InputError(
        f"{spell('validation')} takes a number of images, a share such as 10%, auto or own, not "
        f"{value!r}."
    )


def _share(value: object) -> str:
    text = str(value).strip()
    if not re.fullmatch(r"0|\d+(\.\d+)?%", text) or float(text.rstrip("%")) > 100:
        raise InputError(
            f"{spell('freeze')} takes a share from 0% to 100%, such as 50%, not {value!r}."
        )
    return f"{float(text.rstrip('%')):g}%"


def _class_weights(value: object) -> str | dict[str, float] | None:
    if value is None or (isinstance(value, str) and value == "balanced"):
        return value
    if isinstance(value, Mapping):
        pairs = [(str(name), weight) for name, weight in value.items()]
    else:
        pairs = [part.rpartition("=")[::2] for part in str(value).split(",")]
    weights = {name.strip(): weight for name, weight in pairs}
    if not weights or "" in weights or len(weights) < len(pairs):
        raise InputError(
            f"{spell('class_weights')} takes balanced, or one weight for each named class, such as "
            f"cat=2,dog=0.5, not {value!r}."
        )
    return {name: checked("class_weights", weights[name], _ClassWeight) for name in sorted(weights)}


class Recipe(ProtocolRanges):
    """The settings of `tfinv.train` that shape training."""

    name: str = "gti"
    epochs: Count = option(10, "The number of epochs, or the least if they are extended.", "N")
    batch_size: Count = option(128, "Images a step, over all devices.", "N")
    learning_rate: Annotated[float, between(1e-12, 100)] = option(
        1e-3, "Adam's highest rate. Default: the preset's, or what suits a trained model.", "RATE"
    )
    schedule: Literal["steps", "cosine"] = option(
        "steps", "cosine warms up, then falls to 0 by the last epoch.", "steps|cosine"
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
    patience: Count | None = option(
        None, "Stop after this many epochs with no better validation accuracy.", "N"
    )
    class_weights: Annotated[str | dict[str, float] | None, PlainValidator(_class_weights)] = (
        option(None, "How much each class counts in the loss.", "balanced|NAME=W,...")
    )
    label_smoothing: Annotated[float, between(0, 0.5)] = option(
        0.0, "The share of each label that is spread over all classes.", "SHARE"
    )
    freeze: Annotated[str, PlainValidator(_share)] = option(
        "0%", "The share of a trained model's layers, from the input on, to hold fixed.", "50%"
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
        self.require_shifts_if_cropped()
        if self.max_epochs is not None:
            checked("max_epochs", self.max_epochs, Annotated[int, between(self.epochs)])
        if self.keep == "best" and not self.validation:
            raise InputError(
                f"{spell('keep', 'best')} needs a validation set. Add {spell('validation', '10%')}."
            )
        if self.patience and not self.validation:
            raise InputError(
                f"{spell('patience')} needs a validation set. Add {spell('validation', '10%')}."
            )
        if self.schedule == "cosine" and self.extend:
            raise InputError(
                f"{spell('schedule', 'cosine')} needs a fixed length. Add {spell('extend', 0)}."
            )
        if self.batch_size % self.devices:
            raise InputError(
                f"A batch of {self.batch_size} cannot be shared evenly by {self.devices} devices. "
                f"Choose a {spell('batch_size')} that is a multiple of {self.devices}."
            )
        return self

    def fitted_to(self, images: Images, pad: int) -> tuple[Self, str]:
        """Returns the recipe with the sampling that fits its images, and that choice in words.

        Where the papers' sampling gives the same images it takes that, so that a run has one
        digest under either protocol.
        """
        recipe, reason = fitted(self, images, pad) if self.leaves_gaps else (self, "")
        is_named = "interpolation" in self.model_fields_set
        if recipe.edge == "zeros" and not self.resamples and not is_named:
            recipe = recipe.model_copy(update=MOUTON_SAMPLING)
        return recipe.as_recorded(), describe_choice(recipe, reason)

    def as_recorded(self) -> Self:
        """A record has the sampling itself, and not the protocol that gave it."""
        return self.model_copy(update={"protocol": None})

    @property
    def is_transfer(self) -> bool:
        return self.name == "transfer"

    @property
    def frozen_share(self) -> float:
        return float(self.freeze[:-1]) / 100

    def rate_at(self, epoch: int, step: int = 0, steps: int = 1) -> float:
        """Returns the learning rate at one of an epoch's `steps`. Epochs count from 1."""
        rate = self.learning_rate * self.decay ** ((epoch - 1) // self.decay_every)
        if self.schedule == "steps":
            return rate
        # The middle of the step, so that neither the first nor the last has a rate of 0.
        done = (epoch - 1 + (step + 0.5) / steps) / self.epochs
        if done < _WARM_UP_SHARE:
            return rate * done / _WARM_UP_SHARE
        return rate * (1 + math.cos(math.pi * (done - _WARM_UP_SHARE) / (1 - _WARM_UP_SHARE))) / 2

    def weights_of(self, class_names: Sequence[str], counts: Sequence[int]) -> list[float] | None:
        """Returns each class's weight in the loss, from its number of training images."""
        if self.class_weights is None:
            return None
        if isinstance(self.class_weights, str):
            usual = sum(counts) / sum(count > 0 for count in counts)
            return [usual / max(count, 1) for count in counts]
        for name in self.class_weights:
            if name not in class_names:
                raise unknown(f"class in {spell('class_weights')}", name, class_names)
        return [self.class_weights.get(name, 1.0) for name in class_names]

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
                f"Lower {spell('validation')}, or use more data."
            )
        return count

    def planned_epochs(self, history: History) -> int:
        """Returns the run's length as far as the history shows. It may grow at its last epoch."""
        planned, cap = self.epochs, self.max_epochs or 3 * self.epochs
        while self.extend and planned < cap and planned <= len(history):
            if not _recently_improved(history[:planned]):
                break
            planned = min(planned + self.extend, cap)
        return min(planned, len(history)) if self.is_out_of_patience(history) else planned

    def is_out_of_patience(self, history: History) -> bool:
        if not (self.patience and history):
            return False
        return len(history) - _best_epoch(history) >= self.patience

    def kept_epoch(self, history: History) -> int:
        """Returns the epoch whose weights the run keeps. Of equally good ones, the first."""
        return len(history) if self.keep == "last" else _best_epoch(history)


def make_recipe(name: str, preset: Preset | None, changes: Mapping[str, Any]) -> Recipe:
    """Applies, in turn: the preset's own values, the named recipe's, and the user's."""
    if str(name) not in RECIPES:
        raise unknown("recipe", name, RECIPES)
    values = {**(preset.recipe if preset else {}), **RECIPES[name]}
    if name == "mouton" and preset and preset.for_cifar:
        values["epochs"] = _MOUTON_CIFAR_EPOCHS
    recipe = Recipe.of({**values, **changes, "name": name})
    if preset and (recipe.is_transfer or recipe.frozen_share):
        asked = spell("recipe", "transfer") if recipe.is_transfer else spell("freeze")
        raise InputError(f"{asked} is for a trained model, and a preset is none. Leave it out.")
    return recipe


def _best_epoch(history: History) -> int:
    return int(max(history, key=lambda row: row["val_accuracy"])["epoch"])


def _recently_improved(history: History) -> bool:
    """Tells whether training or validation accuracy set its record in the last ten epochs."""
    return any(
        max(history, key=lambda row: row[key])["epoch"] > len(history) - _RECENT_EPOCHS
        for key in ("accuracy", "val_accuracy")
        if key in history[0]
    )
