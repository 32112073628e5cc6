"""Tags, masks and boxes that are given as arrays, and how they follow the images."""

import numpy as np
import pytest
from scenes import EXACT, detect, row_of, scenes, segment

import tfinv
from tfinv import InputError, TfinvWarning
from tfinv.data.dataset import Dataset
from tfinv.loading.groups import find_groups
from tfinv.loading.input_spec import InputSpec
from tfinv.matching.comparison import Comparison
from tfinv.matching.test_set import match
from tfinv.progress import SILENT

IMAGES = scenes(12)
MASKS = segment(IMAGES).argmax(axis=3)
TAGS = np.random.default_rng(0).random((12, 3)) < 0.5
LIT = np.tile(np.float32(TAGS)[:, None, None], (1, 8, 8, 1))


def tag(images):
    return 0.1 + 0.8 * images.mean(axis=(1, 2))


def bright(images):
    return images.max(axis=3, keepdims=True)


def matched(model, data, limit=None, split="test", ignore_labels=False, **options):
    groups = find_groups({"m": model}, InputSpec.of(options))
    source = Dataset.parse(data)
    whole = split == "test"
    return match(
        groups, source, limit, SILENT, split=split, whole=whole, ignore_labels=ignore_labels
    )


@pytest.mark.parametrize(
    "labels",
    [MASKS, MASKS[..., None], MASKS[:, None], np.float32(MASKS), np.eye(3)[MASKS], MASKS + 1],
    ids=["plain", "last", "first", "floats", "one-hot", "from 1"],
)
def test_masks_in_each_form(labels):
    assert (matched(segment, (IMAGES, labels)).targets[0] == MASKS).all()


@pytest.mark.parametrize("white", [True, 1.0, 0.9, np.uint8(255)])
def test_white_is_the_object_of_a_mask_that_has_nothing_else(white):
    assert (matched(bright, (IMAGES, (MASKS > 0) * white)).targets[0] == (MASKS > 0)).all()


def test_an_object_that_one_mask_of_many_has_is_found():
    masks = np.zeros((400, 48, 48), np.uint8)
    masks[0, :9] = 255
    assert matched(bright, (IMAGES[np.arange(400) % 12], masks)).targets[0].sum() == 9 * 48


def test_255_beside_classes_is_no_label():
    labels = np.where(np.arange(48) < 5, 255, MASKS)
    expected = np.where(labels == 255, -1, MASKS)
    assert (matched(segment, (IMAGES, labels)).targets[0] == expected).all()


@pytest.mark.parametrize("split", ["train", "test"])
def test_labels_stay_with_their_images(split):
    comparison = matched(segment, (IMAGES, MASKS), limit=5, split=split)
    data = comparison.data.take(np.array([3, 0]))
    for each in (comparison, Comparison.of_one(comparison.models[0], data)):
        assert (each.targets[0] == segment(each.images[0][:]).argmax(axis=3)).all()


def test_a_tf_dataset_of_masks_in_several_sizes():
    tf = pytest.importorskip("tensorflow")

    def examples():
        for n, (image, mask) in enumerate(zip(IMAGES, MASKS[..., None], strict=True)):
            yield tuple(each.repeat(1 + n % 2, 0).repeat(1 + n % 2, 1) for each in (image, mask))

    shapes = (tf.TensorSpec((None, None, 3)), tf.TensorSpec((None, None, 1), tf.int64))
    dataset = tf.data.Dataset.from_generator(examples, output_signature=shapes)
    assert (matched(segment, dataset, image_size=(48, 48)).targets[0] == MASKS).all()


def test_tags_as_rows_or_as_one_class_each(tmp_path):
    np.savez(tmp_path / "tags.npz", test_images=LIT, test_labels=TAGS.astype(np.uint8))
    for data in ((LIT, TAGS), tmp_path / "tags.npz"):
        assert (matched(tag, data, task="tags").targets[0] == TAGS).all()
    classes = np.arange(12) % 3
    for labels in (classes, np.eye(3)[classes]):
        assert (matched(tag, (LIT, labels), task="tags").targets[0] == np.eye(3)[classes]).all()
    one = matched(lambda x: tag(x)[:, :1], (LIT, TAGS[:, :1]), task="tags")
    assert (one.targets[0] == TAGS[:, :1]).all()


def test_boxes_are_matched_by_name_and_those_that_the_model_lacks_are_left_out():
    labels = [{"boxes": [[1, 2, 9, 8], [5, 5, 20, 20]], "labels": ["motorbike", "yak"]}] * 12
    with pytest.warns(TfinvWarning, match="has no class for: yak"):
        found = matched(detect, (IMAGES, labels), class_names=["N/A", "cat", "Motorcycle"])
    np.testing.assert_allclose(found.targets[0][0], [[1, 2, 9, 8, 1, 2], [0] * 6], atol=1e-5)


@pytest.mark.parametrize(
    ("model", "labels", "options", "message"),
    [
        (segment, MASKS[:, :20], {}, "Give masks of the images' size"),
        (segment, MASKS * 0.7, {}, "do not give each pixel one class"),
        (segment, MASKS * 100, {}, "but the masks .* have 100, 200"),
        (segment, (MASKS > 0) * 255, {}, "black and white, and m has 3 classes"),
        (tag, TAGS[:, :2], {"task": "tags"}, "has 2 tags"),
        (detect, [{"boxes": [[9, 9, 4, 4]], "labels": [0]}] * 12, {}, "ends before it begins"),
        (detect, [{"boxes": [[0, 0, 0.5, 0.5]], "labels": [0]}] * 12, {}, "in pixels"),
        (detect, [{"boxes": [[0, 0, 5, 5]]}] * 12, {}, "needs a dict"),
        (detect, [{"boxes": [[0, 0, 5, 5]], "labels": ["a"]}] * 12, {}, "`class_names`"),
        (
            detect,
            [{"boxes": [[0, 0, 5, 5]], "labels": ["a"]}] * 12,
            {"class_names": ["b", "c"]},
            "knows the classes b, c, but the boxes .* have a",
        ),
        (lambda x: 9 * tag(x) - 3, MASKS, {}, "one class an image"),
    ],
)
def test_labels_that_do_not_fit_stop_only_what_needs_them(model, labels, options, message):
    with pytest.raises(InputError, match=f"{message}.*ignore_labels"):
        matched(model, (IMAGES, labels), **options)
    assert matched(model, (IMAGES, labels), ignore_labels=True, **options).targets is None


@pytest.mark.filterwarnings("ignore::tfinv.TfinvWarning")
def test_a_baseline_notices_one_changed_pixel():
    def audit(masks, **options):
        return tfinv.audit(segment, IMAGES, masks, rotate=0, scale=(1, 1), **EXACT, **options)

    baseline = audit(MASKS)
    assert row_of(baseline, "true_overlap", "translate").value == 1
    audit(MASKS.astype(np.uint8), baseline=baseline)
    changed = MASKS.copy()
    changed[3, 0, 0] = 1
    with pytest.raises(InputError, match="not its labels"):
        audit(changed, baseline=baseline)
