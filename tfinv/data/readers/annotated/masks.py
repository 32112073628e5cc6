"""Folders that hold a mask for each image."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from tfinv.data.annotations.mask_values import COLOURED, MaskSet
from tfinv.data.images.image_files import open_image, why_unreadable
from tfinv.data.readers.annotated.frames import upright_mask
from tfinv.data.readers.annotated.pairing import (
    IMAGE_WORDS,
    MASK_WORDS,
    Files,
    annotated_index,
    folder_of,
    key_of,
    left_out,
)
from tfinv.data.readers.files.file_reader import FileIndex
from tfinv.data.text import some
from tfinv.errors import InputError

_MASK_FOLDER = re.compile(f"(?<![a-z])(?:{MASK_WORDS})(?![a-z])|annot$", re.IGNORECASE)
_MASK_AFFIX = re.compile(
    rf"^(?:{MASK_WORDS})(?:[_-]|(?=\d))|[_.-](?:{MASK_WORDS})(?:_\d)?$", re.IGNORECASE
)
_IMAGE_AFFIX = re.compile(rf"^(?:{IMAGE_WORDS})(?:[_-]|(?=\d))|[_.-](?:{IMAGE_WORDS})$")


def is_mask_folder(folder: str) -> bool:
    return bool(_MASK_FOLDER.search(folder))


@dataclass(frozen=True)
class MaskFolder:
    """A folder's images and their masks.

    Attributes:
        masks: All the files that are masks, whether or not they have an image.
        by_image: The masks of each image that has any.
    """

    files: Files
    masks: frozenset[str]
    by_image: Mapping[str, Sequence[str]]

    @classmethod
    def find(cls, files: Files) -> Self | None:
        """A name alone does not tell, since `mask` is also a class: some must pair with images."""
        folders = set(filter(is_mask_folder, set(map(folder_of, files.images))))
        masks = [x for x in files.images if folder_of(x) in folders or _MASK_AFFIX.search(_stem(x))]
        by_key: dict[tuple[str, str], list[str]] = defaultdict(list)
        for mask in masks:
            place, stem = key_of(mask)
            stem = _bare(_MASK_AFFIX.sub("", stem))
            for each in {stem, stem.removesuffix("_l")}:  # as CamVid names them
                by_key[place, each].append(mask)
        photos = sorted(set(files.images) - set(masks)) if masks else []
        keys = {photo: (key[0], _bare(key[1])) for photo in photos if (key := key_of(photo))}
        by_image = {photo: by_key[key] for photo, key in keys.items() if key in by_key}
        has_own_folder = any(folder_of(own[0]) in folders for own in by_image.values())
        if not by_image or not (has_own_folder or 2 * len(by_image) >= len(photos)):
            return None
        return cls(files, frozenset(masks), by_image)

    def index(self) -> FileIndex:
        files, root = self.files, self.files.root
        splits = files.splits(self.by_image, "segmentation")
        photos = (name for name in files.images if name not in self.masks)
        notes = left_out(root, photos, self.by_image, "no mask")
        notes += left_out(root, self.by_image, splits, "no split")
        labels = _MaskFiles(files, [(image, self.by_image[image]) for image in splits])
        folders = dict.fromkeys(folder_of(self.by_image[image][0]) or "." for image in splits)
        return annotated_index(root, splits, labels, some(list(folders), 3), notes)


def _stem(name: str) -> str:
    return name.rpartition("/")[2].rpartition(".")[0]


def _bare(stem: str) -> str:
    return _IMAGE_AFFIX.sub("", stem)


@dataclass(frozen=True, eq=False)
class _MaskFiles(MaskSet):
    files: Files
    pairs: Sequence[tuple[str, Sequence[str]]]

    def __len__(self) -> int:
        return len(self.pairs)

    def name_of(self, position: int) -> str:
        image, masks = self.pairs[position]
        if len(masks) > 1:
            raise InputError(
                f"{image} in {self.files.root} has {len(masks)} masks ({some(masks, 3)}). Keep one "
                "for each image, with all its classes."
            )
        return str(self.files.root / masks[0])

    @functools.cached_property
    def class_names(self) -> Mapping[int, str]:
        numbers, names = super().class_names, self.files.class_names()
        if 0 in names and max(numbers, default=0) == len(names):  # it lists only the objects
            names = {number + 1: name for number, name in names.items()}
        return {0: "background"} | names if names else numbers

    def is_lossy(self, position: int) -> bool:
        with self._opened(position) as image:
            return image.format in ("JPEG", "MPO")

    def stored(self, position: int) -> NDArray[np.int32]:
        by_index = self._has_indices
        with self._opened(position) as image:
            ImageOps.exif_transpose(image, in_place=True)
            return _values(image, by_index)

    def label(self, position: int) -> NDArray[np.int16]:
        photo = self.files.root / self.pairs[position][0]
        return upright_mask(super().label(position), photo, self.name_of(position))

    @functools.cached_property
    def _has_indices(self) -> bool:
        """An optimiser or a GIF encoder numbers each file's colours anew. Then those count."""
        used: set[tuple[int, tuple[int, ...]]] = set()
        for position in self.surveyed:
            with self._opened(position) as image:
                if image.mode == "P":
                    palette = image.getpalette() or []
                    indices = np.flatnonzero(image.histogram()).tolist()
                    used |= {(n, tuple(palette[3 * n : 3 * n + 3])) for n in indices}
        black = {index for index, colour in used if not any(colour)}
        return len(dict(used)) == len(used) and (0 in black or black <= {255})

    @contextmanager
    def _opened(self, position: int) -> Iterator[Image.Image]:
        name = self.name_of(position)
        try:
            with open_image(self.files.root / name) as image:
                yield image
        except Exception as error:  # Pillow's decoders raise many kinds on broken files
            raise InputError(f"Cannot read {name} ({why_unreadable(error)}). Mend it.") from error


def _values(image: Image.Image, by_index: bool) -> NDArray[Any]:
    """Returns indices, grey levels or packed colours. What is transparent is background."""
    if image.mode == "F" and (np.asarray(image) % 1).any():
        raise ValueError("it holds fractions, and no class numbers")
    if image.mode[0] in "IF" or image.mode == "L" or (image.mode == "P" and by_index):
        return np.asarray(image).astype(np.int32)
    red, green, blue, alpha = np.moveaxis(np.asarray(image.convert("RGBA"), np.int32), 2, 0)
    if image.format in ("JPEG", "MPO"):  # which tints even grey
        return np.asarray(np.max([red, green, blue], axis=0))
    is_grey = (red == green) & (green == blue)
    values = np.where(is_grey, red, COLOURED + (red << 16) + (green << 8) + blue)
    is_drawn_in_alpha = alpha.min() < 255 and not values[alpha > 0].any()
    return np.asarray(alpha if is_drawn_in_alpha else values * (alpha > 0))
