"""Lists a folder of images: flat, by class, or by split and then class."""

import os
from pathlib import Path

from tfinv.data.image_files import is_image_name
from tfinv.data.image_set import Split
from tfinv.data.listing import SPLIT_NAMES, Entry, Listing, plain_text
from tfinv.errors import InputError, warn

_LITTER = ("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN")


def list_folder(root: Path) -> Listing:
    """Classes are the sub-folders in sorted order, as in Keras."""
    splits = {path: SPLIT_NAMES.get(path.name.lower()) for path in _subfolders(root)}
    # One folder called "train" among other folders of images is a class, as in vehicles.
    is_split = any(splits.values()) and (
        all(splits.values()) or any(_subfolders(path) for path, split in splits.items() if split)
    )
    parts: dict[Path, Split | None] = {root: None}
    if is_split:
        parts = {path: split for path, split in splits.items() if split}
    entries, class_folders = [], set()
    for folder, split in parts.items():
        classes = _subfolders(folder)
        labelled = [
            Entry(name, plain_text(path.name), split)
            for path in classes
            for name in image_names(path, root)
        ]
        loose = [Entry(name, None, split) for name in image_names(folder, root, deep=False)]
        if labelled:
            class_folders |= {path.name for path in classes}
        if labelled and loose:
            warn(f"{len(loose):,} images in {folder} are in no class folder, and are left out.")
        entries += labelled or loose
    if not entries:
        raise InputError(f"{root} holds no images. Check the path.")
    names = tuple(dict.fromkeys(map(plain_text, sorted(class_folders))))
    return Listing(plain_text(root.name), root, entries, names)


def image_names(folder: Path, root: Path, deep: bool = True) -> list[str]:
    """Returns the images in a folder, sorted, as paths from `root`. Hidden ones are passed over."""
    names, visited = [], set()
    for current, children, files in os.walk(folder, followlinks=True):
        visited.add(os.path.realpath(current))
        children[:] = [
            child
            for child in sorted(children)
            if deep and _is_shown(child) and os.path.realpath(Path(current, child)) not in visited
        ]
        place = Path(current).relative_to(root)
        names += [
            (place / file).as_posix()
            for file in sorted(files)
            if _is_shown(file) and is_image_name(file)
        ]
    return names


def holds_images(folder: Path) -> bool:
    return any(is_image_name(file) for _, _, files in os.walk(folder) for file in files) or any(
        image_names(path, folder) for path in _subfolders(folder) if path.is_symlink()
    )


def _subfolders(folder: Path) -> list[Path]:
    return sorted(
        (path for path in folder.iterdir() if _is_shown(path.name) and path.is_dir()),
        key=lambda path: path.name,
    )


def _is_shown(name: str) -> bool:
    return not name.startswith(".") and name not in _LITTER
