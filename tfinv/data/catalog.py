"""The reader of tensorflow-datasets' image classification sets."""

import contextlib
import difflib
import sys
import threading
import urllib.error
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import requests
import tensorflow as tf
import tensorflow_datasets as tfds
from numpy.typing import NDArray

from tfinv.backend import Tensor
from tfinv.data.contents import Contents
from tfinv.data.copies import EARLIER_SPLITS, report_copies
from tfinv.data.graph_resizing import resize_in_graph
from tfinv.data.image_form import PRESET_IMAGE_SIZE, ImageForm, Size, usual_size
from tfinv.data.image_set import (
    ImageSet,
    Selection,
    Split,
    count_classes,
    no_validation_split,
    sample_each_class,
)
from tfinv.data.spool import Spool
from tfinv.data.walking import missed_files
from tfinv.errors import InputError, first_line
from tfinv.progress import Progress
from tfinv.spelling import spell

_SECONDS_TO_REACH_HOST = 5
_IMAGES_TO_SIZE_UP = 100
_RECORDS_A_BATCH = 512
_MOST_BYTES_TO_SURVEY = 2**29
_NETWORK_ERRORS = (
    requests.RequestException,
    urllib.error.URLError,
    ConnectionError,
    TimeoutError,
    tfds.download.DownloadError,
)


def read_catalog(
    name: str, data_dir: str | None, split: Split, selection: Selection, progress: Progress
) -> ImageSet:
    """Reads a split. Only the images wanted are kept, and they are resized as they come."""
    builder = _find_builder(name, data_dir)
    image_key, label_key = _feature_keys(builder, name)
    if not builder.is_prepared():
        _download(builder, name, progress)
    class_names = tuple(builder.info.features[label_key].names)
    feature = builder.info.features[image_key]
    channels = feature.shape[2]
    wanted = [index for index, name in enumerate(class_names) if name in (selection.classes or ())]

    def prepare(example: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        image = feature.decode_example(example[image_key])
        if image.dtype != tf.uint8:
            image = tf.image.convert_image_dtype(image, tf.float32) * 255
        if channels is None:
            image = tf.broadcast_to(image[..., :3], tf.concat([tf.shape(image)[:2], [3]], 0))
        image = resize_in_graph(tf.cast(image, tf.float32), form)
        return tf.saturate_cast(tf.round(image), tf.uint8), example[label_key]

    with _blaming_the_copy(builder, name):
        test_split = _test_split(builder, label_key)
        if split == "validation" and (test_split != "test" or split not in builder.info.splits):
            raise no_validation_split(name)
        slice_name = _choose_split(builder, split, test_split, selection.whole)
        earlier = [] if selection.keep_copies else _earlier(builder, split, test_split, slice_name)
        is_copy = np.zeros(builder.info.splits[slice_name].num_examples, bool)
        copies, is_all_copies = np.zeros(0, np.int64), False
        if earlier and _is_quick_to_survey(builder, slice_name, *earlier):
            own, *others = (
                _survey(builder, s, image_key, tf.string) for s in (slice_name, *earlier)
            )
            is_copy = np.isin(own, np.concatenate(others))
            is_all_copies = report_copies(name, split, selection, int(is_copy.sum()), len(own))
            is_copy &= not is_all_copies
            copies = own[is_copy]
        elif earlier and not selection.is_repeat:
            progress.say(f"{name} is too large to be searched for copies between its splits.")
        count = min(int((~is_copy).sum()), selection.limit or sys.maxsize)
        examples = builder.as_dataset(
            split=slice_name,
            read_config=_read_config(),
            decoders={image_key: tfds.decode.SkipDecoding()},
        )
        if len(copies):
            examples = examples.filter(
                lambda example: tf.reduce_all(_digests(example[image_key]) != tf.constant(copies))
            )
        if selection.classes:
            examples = examples.filter(
                lambda example: tf.reduce_any(example[label_key] == tf.constant(wanted, tf.int64))
            )
        if selection.by_class and selection.limit:
            examples = _spread_over_classes(examples, label_key, selection.limit)
        form = selection.form
        if form.image_size is None:
            form = replace(form, image_size=_own_size(examples, feature, image_key, form))
        spool, labels = Spool((*form.size, channels or 3), np.uint8, full_scale=255), []
        spool.require_room(count, f"The {split} split of {name}")
        for images, batch_labels in examples.take(count).map(prepare).batch(256):
            spool.append(images.numpy())
            labels += batch_labels.numpy().tolist()
        class_counts = None
        if not selection.limit:
            class_counts = count_classes(labels, len(class_names))
        elif selection.by_class or _is_quick_to_survey(builder, slice_name):
            every_label = _survey(builder, slice_name, label_key, tf.int64)
            class_counts = count_classes(every_label[~is_copy], len(class_names))
    counts = {key: part.num_examples for key, part in builder.info.splits.items()}
    contents = Contents(counts, class_names, test_split)
    data = ImageSet(spool, np.array(labels, np.int64), class_names, name, contents=contents)
    return replace(data, class_counts=class_counts, is_all_copies=is_all_copies)


def has_validation_split(name: str, data_dir: str | None) -> bool:
    """Tells whether the prepared set has one beside a labelled test split."""
    builder = _find_builder(name, data_dir)
    if not builder.is_prepared() or "validation" not in builder.info.splits:
        return False
    with _blaming_the_copy(builder, name):
        return _test_split(builder, _feature_keys(builder, name)[1]) == "test"


@contextlib.contextmanager
def _blaming_the_copy(builder: Any, name: str) -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        raise InputError(
            f"The copy of {name} in {builder.data_dir} is damaged or cut off "
            f"({first_line(error)}). Delete that folder to download it again."
        ) from error


def _survey(builder: Any, slice_name: str, key: str, dtype: tf.DType) -> NDArray[np.int64]:
    """Returns every label of a split, or a digest of every encoded image, in the files' order.

    It parses the records in batches, which is many times quicker than `as_dataset`.
    """
    found = [np.zeros(0, np.int64)]
    for part in builder.info.splits[slice_name].file_instructions:
        records = tf.data.TFRecordDataset(part.filename).skip(part.skip).take(part.take)
        for batch in records.batch(_RECORDS_A_BATCH):
            values = tf.io.parse_example(batch, {key: tf.io.FixedLenFeature([], dtype)})[key]
            found.append((_digests(values) if dtype == tf.string else values).numpy())
    return np.concatenate(found)


def _digests(encoded_images: Tensor) -> Tensor:
    return tf.strings.to_hash_bucket_fast(encoded_images, 2**63 - 1)


def _is_quick_to_survey(builder: Any, *slice_names: str) -> bool:
    splits = builder.info.splits
    return bool(sum(splits[name].num_bytes for name in slice_names) <= _MOST_BYTES_TO_SURVEY)


def _spread_over_classes(examples: tf.data.Dataset, label_key: str, limit: int) -> tf.data.Dataset:
    """Goes through the labels once, with the images left encoded."""
    batches = examples.map(lambda example: example[label_key]).batch(4096)
    labels = np.concatenate([np.zeros(0, np.int64), *batches.as_numpy_iterator()])
    is_chosen = np.isin(np.arange(len(labels)), sample_each_class(labels, limit))
    marked = tf.data.Dataset.zip(examples, tf.data.Dataset.from_tensor_slices(is_chosen))
    return marked.filter(lambda _, chosen: chosen).map(lambda example, _: example)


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


def is_prepared(name: str, data_dir: str | None) -> bool:
    return bool(_find_builder(name, data_dir).is_prepared())


def _read_config() -> Any:
    return tfds.ReadConfig(try_autocache=False)


def _find_builder(name: str, data_dir: str | None) -> Any:
    try:
        return tfds.builder(name, data_dir=data_dir, try_gcs=False)
    except tfds.core.registered.DatasetNotFoundError as error:
        if Path(name).is_dir():
            held = "".join(f", but {missed}" for missed in missed_files(Path(name)))
            raise InputError(
                f"The folder {name} holds no images that tfinv can read{held}. Check the path, or "
                "convert them to PNG or JPEG."
            ) from error
        known = [*tfds.list_builders(with_community_datasets=False), "digits"]
        nearest = difflib.get_close_matches(name.lower(), known, n=1)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise InputError(
            f"{name!r} is no file, folder or tensorflow-datasets name.{hint} Check the path or "
            "the name."
        ) from error
    except ImportError as error:
        raise _cannot_prepare(name, error) from error
    except Exception as error:  # each builder raises its own kind for a bad config or version
        raise InputError(
            f"tensorflow-datasets cannot open {name!r} ({first_line(error)}). Check the name, and "
            "the copy under TFDS_DATA_DIR if there is one."
        ) from error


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


def _test_split(builder: Any, label_key: str) -> str | None:
    def is_labelled(candidate: str) -> bool:
        first = builder.as_dataset(split=f"{candidate}[:1]", read_config=_read_config())
        return all(example[label_key] >= 0 for example in first)

    candidates = (key for key in ("test", "validation") if key in builder.info.splits)
    return next(filter(is_labelled, candidates), None)


def _choose_split(builder: Any, split: Split, test_split: str | None, whole: bool) -> str:
    """Returns a TFDS split name. A set with no labelled test split gives a tenth of `train`."""
    splits = builder.info.splits
    if split == "test" and test_split:
        return test_split
    if split == "validation":
        return split
    if "train" not in splits:
        raise InputError(
            f"{builder.name} has no {split} split, only {', '.join(splits)}. Choose another set, "
            "or save the splits that you want as an .npz file."
        )
    if test_split or whole:
        return "train"
    return "train[:90%]" if split == "train" else "train[90%:]"


def _earlier(builder: Any, split: Split, test_split: str | None, slice_name: str) -> list[str]:
    """Returns the TFDS splits that the one called `slice_name` may share no image with."""
    if test_split is None:
        return ["train[:90%]"] if slice_name == "train[90%:]" else []
    return [
        name for name in EARLIER_SPLITS[split] if name in builder.info.splits and name != slice_name
    ]


def _download(builder: Any, name: str, progress: Progress) -> None:
    try:
        # TFDS retries for minutes and sets no time-out, so find out first whether it is worth it.
        urls = [url for url in builder.url_infos or () if url.startswith("http")]
        if urls and not builder.MANUAL_DOWNLOAD_INSTRUCTIONS:
            _reach(urls[0])
        progress.say(f"Downloading {name} to {builder.data_dir}")
        with contextlib.redirect_stdout(sys.stderr):
            builder.download_and_prepare()
    except _NETWORK_ERRORS as error:
        raise InputError(
            f"{name} is not in {builder.data_dir_root}, and downloading it failed "
            f"({first_line(error)}). Check the connection and proxy, or set TFDS_DATA_DIR to a "
            f"folder with a prepared copy, or pass {spell('data')} an IDX folder, an .npz file, "
            "or `digits` (synthetic, no download)."
        ) from error
    except Exception as error:  # a missing package, a manual download, a checksum, a full disk
        raise _cannot_prepare(name, error) from error


def _cannot_prepare(name: str, error: Exception) -> InputError:
    """Quotes the library whole, since its later lines hold the instructions."""
    reason = str(error).strip() or type(error).__name__
    return InputError(f"tensorflow-datasets cannot prepare {name}. It says: {reason}")


def _reach(url: str) -> None:
    """Raises unless the host answers in time. A thread, because a name look-up has no time-out.

    It asks through requests, as the download will, so both use the same proxy and certificates.
    """
    outcome: list[OSError | None] = []

    def ask() -> None:
        try:
            answer = requests.head(url, timeout=_SECONDS_TO_REACH_HOST)
            if answer.status_code in (502, 503, 504):  # some hosts refuse HEAD and still serve GET
                answer.raise_for_status()
            outcome.append(None)
        except OSError as error:
            outcome.append(error)

    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(_SECONDS_TO_REACH_HOST)
    failure = outcome[0] if outcome else TimeoutError(f"no answer from {url}")
    if failure:
        raise failure
