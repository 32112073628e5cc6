"""An image classification set of tensorflow-datasets, for `TfdsReader`. Imports TensorFlow."""

import contextlib
import functools
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds
from numpy.typing import NDArray

from tfinv.backend import Tensor
from tfinv.data.image_set import Contents, ImageSet, Selection, count_classes
from tfinv.data.images.image_form import (
    PRESET_IMAGE_SIZE,
    ImageForm,
    Size,
    resize_in_graph,
    usual_size,
)
from tfinv.data.images.spool import Spool
from tfinv.data.readers.listing import Copies
from tfinv.data.readers.tfds_download import download, find_builder
from tfinv.data.splits import (
    EARLIER_SPLITS,
    Mask,
    Split,
    last_tenth,
    sample_each_class,
    serving,
)
from tfinv.errors import InputError, first_line
from tfinv.progress import Progress

_IMAGES_TO_SIZE_UP = 100
_RECORDS_A_BATCH = 512
_MOST_BYTES_TO_SURVEY = 2**29
_READ_CONFIG = tfds.ReadConfig(try_autocache=False)


class TfdsSet:
    """Streams its splits. Only the images wanted are kept, and they are resized as they come."""

    def __init__(self, name: str, data_dir: str | None) -> None:
        self.name = name
        self._builder = find_builder(name, data_dir)

    def is_prepared(self) -> bool:
        return bool(self._builder.is_prepared())

    def prepare(self, progress: Progress) -> None:
        _feature_keys(self._builder, self.name)  # refuses a set of another sort before a download
        if not self.is_prepared():
            download(self._builder, self.name, progress)

    @functools.cached_property
    def splits(self) -> dict[Split, Split]:
        """Of a prepared set. A split whose labels are withheld cannot serve for testing."""
        stored = [split for split in EARLIER_SPLITS if split in self._builder.info.splits]
        with self._blaming_the_copy():
            for split in ("test", "validation"):
                if split in stored and self._is_labelled(split):
                    break
                stored = [other for other in stored if other != split]
        return serving(stored)

    def read(self, split: Split, selection: Selection, progress: Progress) -> ImageSet:
        slices = self._slices(selection.whole)
        if split not in slices:
            raise InputError(
                f"{self._builder.name} has no {split} split, only "
                f"{', '.join(self._builder.info.splits)}. Choose another set, or save the splits "
                "that you want as an .npz file."
            )
        own = slices[split]
        earlier = [slices[s] for s in EARLIER_SPLITS[split] if slices.get(s, own) != own]
        if selection.keep_copies:
            earlier = []
        elif earlier and not self._is_quick_to_survey(own, *earlier):
            earlier = []
            if not selection.is_repeat:
                progress.say(
                    f"{self.name} is too large to be searched for copies between its splits."
                )
        with self._blaming_the_copy():
            is_copy, copy_hashes = self._copies(own, earlier)
            is_all_copies = Copies(is_copy).report(self.name, split, selection)
            if is_all_copies:
                is_copy, copy_hashes = ~is_copy, copy_hashes[:0]
            count = min(int((~is_copy).sum()), selection.limit or sys.maxsize)
            examples = self._examples(own, copy_hashes, selection)
            images, labels = self._decode(examples, count, selection.form, split)
            class_counts = None
            if not selection.limit:
                class_counts = count_classes(labels, len(self._class_names))
            elif selection.by_class or self._is_quick_to_survey(own):
                every_label = self._survey(own, self._label_key, tf.int64)
                class_counts = count_classes(every_label[~is_copy], len(self._class_names))
        counts = {key: part.num_examples for key, part in self._builder.info.splits.items()}
        return ImageSet(
            images,
            np.array(labels, np.int64),
            self._class_names,
            self.name,
            contents=Contents(counts, self._class_names, self.splits.get("test")),
            class_counts=class_counts,
            is_all_copies=is_all_copies,
        )

    @functools.cached_property
    def _image_key(self) -> str:
        return _feature_keys(self._builder, self.name)[0]

    @functools.cached_property
    def _label_key(self) -> str:
        return _feature_keys(self._builder, self.name)[1]

    @functools.cached_property
    def _class_names(self) -> tuple[str, ...]:
        return tuple(self._builder.info.features[self._label_key].names)

    def _is_labelled(self, stored: Split) -> bool:
        first = self._builder.as_dataset(split=f"{stored}[:1]", read_config=_READ_CONFIG)
        return all(example[self._label_key] >= 0 for example in first)

    def _slices(self, whole: bool) -> Mapping[Split, str]:
        """Returns what tensorflow-datasets calls each split."""
        if "test" in self.splits or "train" not in self.splits:
            return self.splits
        return {"train": "train", "test": "train"} if whole else last_tenth()

    def _is_quick_to_survey(self, *slice_names: str) -> bool:
        splits = self._builder.info.splits
        return bool(sum(splits[name].num_bytes for name in slice_names) <= _MOST_BYTES_TO_SURVEY)

    @contextlib.contextmanager
    def _blaming_the_copy(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.OpError as error:
            raise InputError(
                f"The copy of {self.name} in {self._builder.data_dir} is damaged or cut off "
                f"({first_line(error)}). Delete that folder to download it again."
            ) from error

    def _survey(self, slice_name: str, key: str, dtype: tf.DType) -> NDArray[np.int64]:
        """Returns every label of a split, or a hash of every encoded image, in the files' order.

        It parses the records in batches, which is many times quicker than `as_dataset`.
        """
        found = [np.zeros(0, np.int64)]
        for part in self._builder.info.splits[slice_name].file_instructions:
            records = tf.data.TFRecordDataset(part.filename).skip(part.skip).take(part.take)
            for batch in records.batch(_RECORDS_A_BATCH):
                values = tf.io.parse_example(batch, {key: tf.io.FixedLenFeature([], dtype)})[key]
                found.append((_hashes(values) if dtype == tf.string else values).numpy())
        return np.concatenate(found)

    def _copies(self, own: str, earlier: Sequence[str]) -> tuple[Mask, NDArray[np.int64]]:
        """Returns which images are in an earlier split too, and the hashes of those."""
        if not earlier:
            count = self._builder.info.splits[own].num_examples
            return np.zeros(count, bool), np.zeros(0, np.int64)
        hashes, *others = (
            self._survey(name, self._image_key, tf.string) for name in (own, *earlier)
        )
        is_copy = np.isin(hashes, np.concatenate(others))
        return is_copy, hashes[is_copy]

    def _examples(
        self, slice_name: str, copy_hashes: NDArray[np.int64], selection: Selection
    ) -> tf.data.Dataset:
        """Returns the examples that are wanted, with the images still encoded."""
        image_key, label_key = self._image_key, self._label_key
        examples = self._builder.as_dataset(
            split=slice_name,
            read_config=_READ_CONFIG,
            decoders={image_key: tfds.decode.SkipDecoding()},
        )
        if len(copy_hashes):
            copies = tf.constant(copy_hashes)
            examples = examples.filter(
                lambda each: tf.reduce_all(_hashes(each[image_key]) != copies)
            )
        if selection.classes:
            numbers = [n for n, name in enumerate(self._class_names) if name in selection.classes]
            wanted = tf.constant(numbers, tf.int64)
            examples = examples.filter(lambda each: tf.reduce_any(each[label_key] == wanted))
        if selection.by_class and selection.limit:
            examples = _spread_over_classes(examples, label_key, selection.limit)
        return examples

    def _decode(
        self, examples: tf.data.Dataset, count: int, form: ImageForm, split: Split
    ) -> tuple[Spool, list[int]]:
        image_key, label_key = self._image_key, self._label_key
        feature = self._builder.info.features[image_key]
        channels = feature.shape[2]
        if form.image_size is None:
            form = replace(form, image_size=_own_size(examples, feature, image_key, form))

        def prepare(example: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
            image = feature.decode_example(example[image_key])
            if image.dtype != tf.uint8:
                image = tf.image.convert_image_dtype(image, tf.float32) * 255
            if channels is None:
                image = tf.broadcast_to(image[..., :3], tf.concat([tf.shape(image)[:2], [3]], 0))
            image = resize_in_graph(tf.cast(image, tf.float32), form, (0, 255))
            return tf.saturate_cast(tf.round(image), tf.uint8), example[label_key]

        spool = Spool((*form.size, channels or 3), np.uint8, full_scale=255)
        spool.require_room(count, f"The {split} split of {self.name}")
        labels = []
        for images, batch_labels in examples.take(count).map(prepare).batch(256):
            spool.append(images.numpy())
            labels += batch_labels.numpy().tolist()
        return spool, labels


def _hashes(encoded_images: Tensor) -> Tensor:
    return tf.strings.to_hash_bucket_fast(encoded_images, 2**63 - 1)


def _spread_over_classes(examples: tf.data.Dataset, label_key: str, limit: int) -> tf.data.Dataset:
    """Goes through the labels once, with the images left encoded."""
    batches = examples.map(lambda example: example[label_key]).batch(4096)
    labels = np.concatenate([np.zeros(0, np.int64), *batches.as_numpy_iterator()])
    is_chosen = np.isin(np.arange(len(labels)), sample_each_class(labels, limit))
    flagged = tf.data.Dataset.zip(examples, tf.data.Dataset.from_tensor_slices(is_chosen))
    return flagged.filter(lambda _, chosen: chosen).map(lambda example, _: example)


def _own_size(
    examples: tf.data.Dataset, feature: tfds.features.Image, image_key: str, form: ImageForm
) -> Size:
    height, width, _ = feature.shape
    if height and width:
        return height, width
    if not form.keeps_own_size:
        return PRESET_IMAGE_SIZE
    first = examples.take(_IMAGES_TO_SIZE_UP)
    sizes = [tuple(feature.decode_example(example[image_key]).shape[:2]) for example in first]
    return usual_size(sizes or [PRESET_IMAGE_SIZE])


def _feature_keys(builder: Any, name: str) -> tuple[str, str]:
    features = builder.info.features
    for keys in (builder.info.supervised_keys, ("image", "label")):
        with contextlib.suppress(KeyError, TypeError, ValueError):
            image_key, label_key = keys
            if isinstance(features[image_key], tfds.features.Image) and isinstance(
                features[label_key], tfds.features.ClassLabel
            ):
                return image_key, label_key
    raise InputError(
        f"{name} is not an image classification set: it lacks an image with one class label. "
        "Choose another, such as mnist or cifar10."
    )
