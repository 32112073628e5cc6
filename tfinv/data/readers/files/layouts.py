"""Tells which folders are splits, which are classes, and which only wrap the others."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from tfinv.data.readers.files.walking import holds_images, subfolders
from tfinv.data.splits import Split, parse_split, plain_split
from tfinv.data.text import some
from tfinv.errors import InputError
from tfinv.spelling import spell

_IMAGE_FOLDERS = ("images", "imgs", "jpegimages")
_PART = re.compile(r".*(part|batch|shard|images)[ _-]?\d+", re.IGNORECASE)


def filled_subfolders(folder: Path) -> list[Path]:
    return list(filter(holds_images, subfolders(folder)))


def unwrapped(folder: Path, stops_at_split: bool = False) -> Path:
    """Steps through folders that hold only one other, as an unpacked archive has them."""
    inner = folder
    while len(filled := filled_subfolders(inner)) == 1 and not holds_images(inner, depth=0):
        if stops_at_split and plain_split(filled[0].name):
            return inner
        inner = filled[0]
    return inner if len(filled) > 1 else folder


def split_folders(top: Path) -> dict[Path, Split]:
    """Returns the sub-folders that are splits.

    A name alone does not tell: `train` is a class among vehicles, and `test_tube` in ImageNet. A
    split also has a partner (`seg_train` and `seg_test`), or holds the class folders.
    """
    filled = filled_subfolders(top)
    names = {path: name for path in filled if (name := parse_split(path.name))}
    families: dict[str, dict[Path, Split]] = defaultdict(dict)
    for path, name in names.items():
        families[name.qualifier][path] = name.split
    plain = families.get("", {})
    paired = [family for family in families.values() if len(set(family.values())) > 1]
    # As in `train` beside `seg_test`, or beside `test_public`.
    further = {
        path: name.split
        for path, name in names.items()
        if name.split not in plain.values() and _holds_classes(path)
    }
    if plain in paired or len(plain) == len(filled) or any(map(subfolders, plain)):
        return _with_eval_placed(dict(sorted((plain | further).items())))
    if len(paired) > 1:
        listed = some([path.name for family in paired for path in family])
        raise InputError(
            f"{top} has several sets of splits: {listed}. Arrange the images as train/CLASS and "
            "test/CLASS, or list them in a CSV."
        )
    if paired or len(further) == len(filled):
        return _with_eval_placed(paired[0] if paired else further)
    return {}


def splits_below_classes(top: Path) -> dict[Path, Split]:
    """Returns the folders of a layout such as `cat/train` and `cat/test`, if that is all it has."""
    classes = filled_subfolders(top)
    if any(holds_images(folder, depth=0) for folder in classes):
        return {}
    inner = list(itertools.chain(*map(filled_subfolders, classes)))
    splits = {path: split for path in inner if (split := plain_split(path.name))}
    return splits if len(splits) == len(inner) and len(set(splits.values())) > 1 else {}


def doubt_about_classes(top: Path) -> str | None:
    """Says why the sub-folders may be no classes, if these seem to lie one level further down."""
    nests = {
        folder.name: [path.name for path in filled_subfolders(unwrapped(folder))]
        for folder in filled_subfolders(top)
        if not holds_images(folder, depth=0)
    }
    counts = Counter(itertools.chain(*nests.values()))
    shared = [name for name, count in counts.items() if count > 1]
    if len(shared) > 1:
        outer, inner = [name for name in nests if set(nests[name]) & set(shared)], shared
    elif outer := [name for name in nests if parse_split(name) and len(nests[name]) > 1]:
        inner = nests[outer[0]]
    else:
        return None
    return (
        f"The classes of {top} could be the folders {some(outer)}, or those inside them: "
        f"{some(inner)}. If the outer ones are splits, call them train, val and test, or give one "
        f"of them as {spell('data')}. If they are the classes, name them: {spell('classes')} in "
        f"training, {spell('class_names')} in measuring."
    )


def are_kinds_of_files(folders: Sequence[str]) -> bool:
    """Tells `images` beside `masks` or `annotations` from classes."""
    return len(folders) > 1 and any(name.lower() in _IMAGE_FOLDERS for name in folders)


def may_be_parts(folders: Sequence[str]) -> bool:
    """Tells folders such as `images_part_1`, into which a large set was divided."""
    return bool(folders) and all(map(_PART.fullmatch, folders))


def _holds_classes(folder: Path) -> bool:
    return not holds_images(folder, depth=0) and len(filled_subfolders(unwrapped(folder))) > 1


def _with_eval_placed(splits: dict[Path, Split]) -> dict[Path, Split]:
    """`eval` is the validation set, but beside `val` or `dev` it is a test set."""
    validation = [path for path in splits if splits[path] == "validation"]
    evals = [path for path in validation if "eval" in path.name.lower()]
    if len(evals) == len(validation):
        return splits
    if "test" in splits.values():
        return {path: split for path, split in splits.items() if path not in evals}
    return {path: "test" if path in evals else split for path, split in splits.items()}
