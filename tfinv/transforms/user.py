"""The user's own transforms: functions that are given in Python, or as FILE.py:FUNCTION."""

import hashlib
import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import PlainSerializer, PlainValidator

from tfinv.errors import InputError, first_line
from tfinv.options import option
from tfinv.spelling import spell
from tfinv.transforms.table import WORDS
from tfinv.transforms.transform import Floats, PixelTransform, TransformOption, seeds_from
from tfinv.user_code import function_named, is_call

ImageFunction: TypeAlias = Callable[[NDArray[np.float32], np.random.Generator], ArrayLike]

_LONGEST_NAME = 60
_LARGEST_OVERSHOOT = 8  # beyond it, the values are on another scale, such as 0 to 255
_CONTRACT = (
    "It must take `(images, rng)`, where `images` is a batch of shape (1, height, width, channels) "
    "in 0 to 1, and return floats in 0 to 1 of the same shape."
)


@dataclass(frozen=True)
class UserTransform(PixelTransform):
    """A function of `(images, rng)`. The amount is the seed of an image's `rng`, and 0 is none.

    Attributes:
        digest: That of its source, which tells a changed function from the one that was recorded.
        function: None in one that was read from a record, since opening one runs no code.
    """

    name: str
    digest: str
    function: ImageFunction | None = field(default=None, compare=False, repr=False)

    ranged_numbers = 0

    def __str__(self) -> str:
        return self.name

    def sample(self, uniform: Floats, max_magnitude: float) -> Floats:
        return seeds_from(uniform[:, 0])

    def apply(self, images: NDArray[np.float32], amounts: Floats) -> NDArray[np.float32]:
        """Calls it on one image at a time, so that no batch size changes what an image gets."""
        changed = images.copy()
        for place in np.flatnonzero(amounts):
            changed[place] = self._changed(images[place, None], int(amounts[place]))[0]
        return changed

    def describe(self, amount: Floats) -> str:
        return f"changed by {self.name}" if amount else ""

    def _changed(self, batch: NDArray[np.float32], seed: int) -> NDArray[Any]:
        if self.function is None:
            raise InputError(
                f"A record does not hold the function {self.name}. Give it again with "
                f"{spell('transforms')}."
            )
        try:
            changed = np.asarray(self.function(batch.copy(), np.random.default_rng(seed)))
        except Exception as error:  # the user's function may raise anything
            problem = f"fails ({type(error).__name__}: {first_line(error)})"
            raise InputError(f"The transform {self.name} {problem}. {_CONTRACT}") from error
        if fault := _fault_of(changed, batch):
            raise InputError(f"The transform {self.name} returns {fault}. {_CONTRACT}")
        return changed


def _fault_of(changed: NDArray[Any], given: NDArray[np.float32]) -> str | None:
    if changed.dtype.kind not in "biuf":
        return "no array of numbers"
    if changed.shape != given.shape:
        return f"the shape {changed.shape} for {given.shape}"
    if not np.isfinite(changed).all():
        return "NaN or infinite values"
    most = _LARGEST_OVERSHOOT if changed.dtype.kind == "f" else 1
    if changed.max() > most or changed.min() < -most:
        return f"values from {changed.min():g} to {changed.max():g}"
    if given.any() and np.allclose(changed * 255.0, given):
        return "its input divided by 255"
    return None


def _parsed(given: object) -> tuple[UserTransform, ...]:
    transforms = tuple(_each(given))
    names = [each.name.lower() for each in transforms]
    for each in transforms:
        name = each.name
        if not (name.strip() and name.isprintable()) or len(name) > _LONGEST_NAME or "/" in name:
            raise InputError(
                f"A transform's name is 1 to {_LONGEST_NAME} printable characters with no slash, "
                f"not {name!r}."
            )
        if _is_taken(name) or names.count(name.lower()) > 1:
            raise InputError(f"There is a transform called {name!r} already. Rename yours.")
    return transforms


def _each(given: object) -> Iterator[UserTransform]:
    if isinstance(given, Mapping):
        yield from (_transform(source, str(name)) for name, source in given.items())
    else:
        yield from map(_transform, given if isinstance(given, list | tuple) else [given])


def _transform(source: object, name: str | None = None) -> UserTransform:
    if isinstance(source, UserTransform):
        return source
    if name and isinstance(source, Mapping) and source.keys() == {"digest"}:
        return UserTransform(name, str(source["digest"]))
    if callable(source):
        text = ""
        with suppress(OSError, TypeError):  # not every callable has a source
            text = inspect.getsource(source).strip()
        own_name = getattr(source, "__name__", type(source).__name__)
        return UserTransform(own_name if name is None else name, _digest(text), source)
    if not (isinstance(source, str | os.PathLike) and is_call(call := os.fspath(source))):
        raise InputError(
            f"{spell('transforms')} takes FILE.py:FUNCTION or, in Python, a dict from names to "
            f"functions, not {source!r}."
        )
    path, own_name, function = function_named(call)
    if _is_taken(own_name):
        own_name = f"{path.stem}_{own_name}"
    digest = _digest(path.read_text("utf-8", errors="replace"))
    return UserTransform(own_name if name is None else name, digest, function)


def _is_taken(name: str) -> bool:
    return name.lower() in WORDS


def _digest(source: str) -> str:
    return hashlib.sha256(source.encode()).hexdigest()[:12]


def _stored(transforms: tuple[UserTransform, ...]) -> dict[str, dict[str, str]]:
    return {each.name: {"digest": each.digest} for each in transforms}


USER_OPTION = TransformOption(
    "transforms",
    Annotated[tuple[UserTransform, ...], PlainValidator(_parsed), PlainSerializer(_stored)],
    option(
        (),
        "Your own function(images, rng), of floats in 0 to 1. Its file is run. In Python, a dict "
        "from names to functions.",
        "FILE.py:FUNCTION",
        repeated=True,
    ),
)
UserTransform.option = USER_OPTION
