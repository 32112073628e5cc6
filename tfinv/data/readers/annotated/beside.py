"""What a folder of images is to a model of masks or boxes."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tfinv.data.readers.annotated.coco import coco_files, coco_index
from tfinv.data.readers.annotated.masks import MaskFolder
from tfinv.data.readers.annotated.pairing import Files
from tfinv.data.readers.annotated.voc import voc_index
from tfinv.data.readers.annotated.yolo import yolo_index
from tfinv.data.readers.files.file_reader import FileIndex, View
from tfinv.errors import InputError


def with_annotations(root: Path, by_classes: Callable[[], FileIndex]) -> FileIndex:
    """Returns the index that a classifier reads, with no mask in it, and views for other tasks."""
    files = Files.below(root)
    views: dict[str, View] = {}
    if masks := MaskFolder.find(files):
        views["masks"] = lambda _: masks.index()
        files = replace(files, images=[name for name in files.images if name not in masks.masks])
    index = _without(masks, by_classes) if masks else by_classes()
    if xml := files.partners(".xml"):
        views["boxes"] = lambda _: voc_index(files, xml)
    elif paths := coco_files(files):
        views["boxes"] = lambda _: coco_index(root, paths)
    elif text := files.partners(".txt"):
        views["boxes"] = lambda _: yolo_index(files, text)
    if "boxes" in views and index.doubts_images:  # as of VOC's folders; the boxes tell the photos
        index = views["boxes"](index)
    return replace(index, views={**index.views, **views}) if views else index


def _without(masks: MaskFolder, by_classes: Callable[[], FileIndex]) -> FileIndex:
    """Keeps the classes if each has photos, as in `benign/1.png` and `benign/1_mask.png`."""
    try:
        index = by_classes()
    except InputError:  # such as that `train_images` and `train_masks` are two sets of splits
        return masks.index()
    photos = [entry for entry in index.entries if entry.name not in masks.masks]
    classes = {entry.label for entry in photos} - {None}
    if len(classes) > 1 and classes == {entry.label for entry in index.entries} - {None}:
        return replace(index, entries=photos)
    return masks.index()
